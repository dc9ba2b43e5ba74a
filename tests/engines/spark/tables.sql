-- Databases, tables and their changes.
CREATE DATABASE shop COMMENT 'first week' WITH DBPROPERTIES ('team' = 'sales');
CREATE DATABASE shop;
-- fails already exists
CREATE DATABASE IF NOT EXISTS shop;
SHOW DATABASES;
USE shop;
CREATE TABLE t (id INT NOT NULL COMMENT 'the key', name STRING, price DECIMAL(10, 2)) COMMENT 'goods'
  TBLPROPERTIES ('primary-key' = 'id', 'bucket' = '2');
CREATE TABLE t (id INT);
-- fails already exists
CREATE TABLE IF NOT EXISTS t (id INT);
SELECT * FROM missing;
-- fails cannot be found
SELECT missing(1);
-- fails missing
DROP TABLE missing;
-- fails missing
DROP TABLE IF EXISTS missing;
DESCRIBE t;
DESCRIBE EXTENDED t;
-- mentions goods
SHOW CREATE TABLE t;
-- mentions 'primary-key' = 'id'
SHOW TABLE EXTENDED LIKE 't';
-- mentions price
INSERT INTO t VALUES (1, 'tea', 2.5), (2, 'café', 3);
ALTER TABLE t SET TBLPROPERTIES ('snapshot.num-retained.min' = '20', 'note' = 'a b+c/d');
SHOW TBLPROPERTIES t ('note');
ALTER TABLE t UNSET TBLPROPERTIES ('note');
COMMENT ON TABLE t IS 'wares';
ALTER TABLE t ADD COLUMNS (stock INT COMMENT 'on hand' AFTER id, size STRUCT<w: INT, h: INT>);
ALTER TABLE t ADD COLUMN name STRING;
-- fails already exists
ALTER TABLE t RENAME COLUMN name TO title;
ALTER TABLE t ALTER COLUMN stock TYPE BIGINT;
ALTER TABLE t ALTER COLUMN title COMMENT 'as shown';
ALTER TABLE t ALTER COLUMN price FIRST;
ALTER TABLE t ADD COLUMN size.d INT;
ALTER TABLE t DROP COLUMN size.h;
ALTER TABLE t ALTER COLUMN stock SET DEFAULT 7;
ALTER TABLE t DROP COLUMN id;
-- fails key
INSERT INTO t (id, title, size) VALUES (3, 'jam', named_struct('w', 1, 'd', 2));
DESCRIBE t;
SELECT * FROM t;
ALTER TABLE t DROP COLUMN price;
ALTER TABLE t RENAME TO goods;
SELECT * FROM goods;
SELECT schema_id, fields, primary_keys, comment FROM `goods$schemas`;
CREATE TABLE copied TBLPROPERTIES ('file.format' = 'orc') AS SELECT id, title FROM goods;
ALTER TABLE copied RENAME TO goods;
-- fails already exists
SELECT * FROM copied;
CREATE TABLE alike LIKE goods;
DESCRIBE alike;
CREATE TABLE kinds (a BOOLEAN, b TINYINT, c FLOAT, d DOUBLE DEFAULT 1.5D, e DATE, f TIMESTAMP, g TIMESTAMP_NTZ, h BINARY,
  i ARRAY<INT>, j MAP<STRING, INT>, k VARCHAR(5), l CHAR(2), `名 字` STRING);
INSERT INTO kinds VALUES (true, 1, 0.5, DEFAULT, DATE '2024-02-29', TIMESTAMP '2024-02-29 01:02:03.456789',
  TIMESTAMP_NTZ '2024-02-29 01:02:03', X'00ff', array(1, NULL), map('x', 1), 'abc', 'z', '茶');
SELECT * FROM kinds;
SHOW TABLES;
DROP TABLE copied;
CREATE TABLE copied (other STRING);
SELECT count(*) FROM copied;
USE default;
DROP DATABASE shop;
-- fails not empty
DROP DATABASE shop CASCADE;
SHOW DATABASES;
