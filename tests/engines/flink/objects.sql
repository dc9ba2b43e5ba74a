-- What the filesystem catalog lacks.
CREATE DATABASE shop COMMENT 'first week' WITH ('team' = 'sales');
ALTER DATABASE shop SET ('team' = 'stock');
USE shop;
CREATE TABLE t (id INT, v STRING);
INSERT INTO t VALUES (1, 'a'), (2, 'b');

CREATE VIEW big AS SELECT * FROM t WHERE id > 1;
CREATE VIEW big AS SELECT 1 AS n;
-- fails already exists
SELECT * FROM big;
-- gives 2|b
SHOW VIEWS;
-- gives big
ALTER VIEW big RENAME TO bigger;
SHOW CREATE VIEW bigger;
-- mentions `id` > 1
DROP VIEW bigger;
SHOW VIEWS;

CREATE FUNCTION scaled AS 'Flink$Twice' LANGUAGE JAVA;
SHOW USER FUNCTIONS;
-- gives scaled
SELECT scaled(id) FROM t;
-- gives 2
-- gives 4
ALTER FUNCTION scaled AS 'Flink$Thrice' LANGUAGE JAVA;
SELECT scaled(5);
-- gives 15
DROP FUNCTION scaled;
SHOW USER FUNCTIONS;

-- Partitions that the catalog keeps.
CREATE TABLE p (id INT, dt STRING) PARTITIONED BY (dt)
  WITH ('metastore.partitioned-table' = 'true', 'partition.mark-done-action' = 'mark-event');
INSERT INTO p VALUES (1, 'a');
ALTER TABLE p ADD PARTITION (dt = 'b');
CALL sys.mark_partition_done('shop.p', 'dt=a');
-- gives Success
SHOW PARTITIONS p;
-- gives dt=a

CREATE TABLE plain (id INT, v STRING) WITH ('type' = 'format-table', 'file.format' = 'csv');
INSERT INTO plain VALUES (1, 'a');
SELECT * FROM plain;
-- gives 1|a
DROP TABLE plain;

-- A table that a filesystem catalog wrote.
CREATE CATALOG files WITH ('type' = 'paimon', 'warehouse' = '${warehouse}/external');
CREATE TABLE files.`default`.made (id INT);
INSERT INTO files.`default`.made VALUES (1);
CREATE TABLE adopted (id INT) WITH ('path' = '${warehouse}/external/default.db/made');
SELECT * FROM adopted;
-- gives 1
