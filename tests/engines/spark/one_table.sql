-- For a caller who may write shop.mine, and nothing else.
SHOW DATABASES;
-- gives shop
USE shop;
SHOW TABLES;
-- gives shop|mine|False
INSERT INTO mine VALUES (1), (2);
DELETE FROM shop.mine WHERE k = 1;
SELECT abs(k) FROM paimon.shop.mine;
-- gives 2
SELECT count(*) FROM `mine$snapshots`;
-- gives 2
CALL sys.create_branch(table => 'shop.mine', branch => 'b');
-- gives True
SELECT count(*) FROM `mine$branch_b`;
-- gives 0
INSERT INTO theirs VALUES (1);
-- fails theirs
