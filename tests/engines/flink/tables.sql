-- Databases, tables and their changes.
CREATE DATABASE shop;
CREATE DATABASE shop;
-- fails already exists
SHOW DATABASES;
USE shop;
CREATE TABLE t (id INT COMMENT 'the key', name STRING, price DECIMAL(10, 2), PRIMARY KEY (id) NOT ENFORCED)
  COMMENT 'goods' WITH ('bucket' = '2');
CREATE TABLE t (id INT);
-- fails already exists
CREATE TABLE IF NOT EXISTS t (id INT);
SELECT * FROM missing;
-- fails not found
SELECT missing(1);
-- fails No match found
DROP TABLE missing;
-- fails does not exist
DROP TABLE IF EXISTS missing;
SHOW CREATE TABLE t;
-- mentions 'bucket' = '2'
INSERT INTO t VALUES (1, 'tea', 2.5), (2, 'café', 3);
ALTER TABLE t SET ('note' = 'a b+c/d', 'snapshot.num-retained.min' = '20');
ALTER TABLE t RESET ('snapshot.num-retained.min');
ALTER TABLE t SET ('file.format' = 'parquett');
-- fails parquett
ALTER TABLE t ADD (stock INT COMMENT 'on hand' AFTER id);
ALTER TABLE t RENAME name TO title;
ALTER TABLE t MODIFY stock BIGINT;
ALTER TABLE t DROP price;
ALTER TABLE t RENAME TO goods;
DESCRIBE goods;
INSERT INTO goods VALUES (3, 7, 'jam');
SELECT id, stock, title FROM goods;
CREATE TABLE copied AS SELECT id, title FROM goods;
SELECT * FROM copied;
CREATE TABLE alike WITH ('bucket' = '1') LIKE goods (EXCLUDING OPTIONS);
DESCRIBE alike;

-- Flink keeps computed columns and watermarks in options.
CREATE TABLE events (id INT, seen TIMESTAMP(3), next_id AS id + 1, WATERMARK FOR seen AS seen - INTERVAL '5' SECOND);
ALTER TABLE events MODIFY WATERMARK FOR seen AS seen - INTERVAL '9' SECOND;
DESCRIBE events;
SHOW TABLES;
DROP TABLE copied;
SHOW TABLES;
USE `default`;
DROP DATABASE shop;
-- fails not empty
DROP DATABASE shop CASCADE;
SHOW DATABASES;
