-- For a caller who may write shop.mine, and nothing else.
SHOW DATABASES;
-- gives shop
USE shop;
SHOW TABLES;
-- gives mine
INSERT INTO mine VALUES (1), (2);
SELECT k FROM shop.mine WHERE abs(k) > 1;
-- gives 2
SELECT count(*) FROM paimon.shop.`mine$snapshots`;
-- gives 1
INSERT INTO theirs VALUES (1);
-- fails theirs
