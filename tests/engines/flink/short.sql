-- A little of everything, for each other way to set up a catalog.
CREATE DATABASE shop;
USE shop;
CREATE TABLE t (id INT, v STRING, dt STRING, PRIMARY KEY (id, dt) NOT ENFORCED) PARTITIONED BY (dt)
  WITH ('bucket' = '1', 'rest.commit.lock-enabled' = 'true');
INSERT INTO t VALUES (1, 'a', '2020-01-01'), (2, 'b', '2999-01-01');
CALL sys.create_tag(`table` => 'shop.t', tag => 'first');
-- gives Success
SHOW PARTITIONS t;
-- gives dt=2020-01-01
-- gives dt=2999-01-01
CALL sys.expire_partitions(`table` => 'shop.t', expiration_time => '1 d', timestamp_formatter => 'yyyy-MM-dd');
-- gives dt=2020-01-01
ALTER TABLE t ADD n INT;
CREATE VIEW seen AS SELECT id, v, n FROM t;
SELECT * FROM seen;
-- gives 2|b|NULL
SELECT id, v FROM t /*+ OPTIONS('scan.tag-name' = 'first') */;
-- gives 1|a
-- gives 2|b
DROP VIEW seen;
DROP TABLE t;
SHOW TABLES;
