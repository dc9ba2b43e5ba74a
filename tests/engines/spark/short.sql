-- A little of everything, for each other way to set up a catalog.
CREATE DATABASE shop;
USE shop;
CREATE TABLE t (id INT, v STRING, dt STRING) PARTITIONED BY (dt)
  TBLPROPERTIES ('primary-key' = 'id,dt', 'bucket' = '1', 'rest.commit.lock-enabled' = 'true');
INSERT INTO t VALUES (1, 'a', '2020-01-01'), (2, 'b', '2999-01-01');
CALL sys.create_tag(table => 'shop.t', tag => 'first');
-- gives True
UPDATE t SET v = 'B' WHERE id = 2;
SHOW PARTITIONS t;
-- gives dt=2020-01-01
-- gives dt=2999-01-01
CALL sys.expire_partitions(table => 'shop.t', expiration_time => '1 d', timestamp_formatter => 'yyyy-MM-dd');
-- gives dt=2020-01-01
ALTER TABLE t ADD COLUMN n INT;
CREATE VIEW seen AS SELECT id, v, n FROM t;
SELECT * FROM seen;
-- gives 2|B|NULL
SELECT id, v FROM t VERSION AS OF 'first';
-- gives 1|a
-- gives 2|b
CREATE TABLE r AS SELECT 1 id;
CREATE OR REPLACE TABLE r AS SELECT id+1 id FROM r;
SELECT * FROM r;
-- gives 2
SELECT * FROM r VERSION AS OF 1;
-- gives 1
DROP TABLE r;
SHOW TABLES;
-- gives shop|t|False
