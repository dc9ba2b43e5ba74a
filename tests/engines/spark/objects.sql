-- What the filesystem catalog lacks.
ALTER DATABASE default SET DBPROPERTIES ('team' = 'sales');
DESCRIBE DATABASE EXTENDED default;
-- mentions (team,sales)
CREATE TABLE t (id INT, v STRING);
INSERT INTO t VALUES (1, 'a'), (2, 'b');

CREATE VIEW big COMMENT 'over one' AS SELECT * FROM t WHERE id > 1;
CREATE VIEW big AS SELECT 1;
-- fails already exists
CREATE VIEW IF NOT EXISTS big AS SELECT 1 one;
SELECT * FROM big;
-- gives 2|b
SHOW VIEWS;
-- gives default|big|False
SHOW CREATE TABLE big;
-- mentions id > 1
CREATE OR REPLACE VIEW big AS SELECT v FROM t WHERE id > 0;
SELECT count(*) FROM big;
-- gives 2
CALL sys.alter_view_dialect('default.big', 'update', 'spark', 'SELECT v FROM t WHERE id = 1');
-- gives True
SELECT * FROM big;
-- gives a
DROP VIEW big;
DROP VIEW IF EXISTS big;
SELECT * FROM big;
-- fails cannot be found

CREATE FUNCTION plus(x INT, y INT DEFAULT 10) RETURNS INT RETURN x + y;
SELECT plus(id) FROM t;
-- gives 11
-- gives 12
CREATE OR REPLACE FUNCTION plus(x INT) RETURNS INT RETURN x + 100;
SELECT plus(1);
-- gives 101
SHOW USER FUNCTIONS;
-- mentions plus
DROP FUNCTION plus;
SELECT plus(1);
-- fails plus
CALL sys.create_function(`function` => 'default.area', `deterministic` => true,
  `inputParams` => '[{"id": 0, "name": "w", "type": "INT"}, {"id": 1, "name": "h", "type": "INT"}]',
  `returnParams` => '[{"id": 0, "name": "area", "type": "INT"}]');
-- gives True
CALL sys.alter_function(`function` => 'default.area', `change` => '{"action": "addDefinition", "name": "spark",
  "definition": {"type": "lambda", "language": "JAVA", "definition": "(Integer w, Integer h) -> { return w * h; }"}}');
-- gives True
SELECT paimon.default.area(3, 4);
-- gives 12
CALL sys.drop_function(`function` => 'default.area');
-- gives True

-- Partitions that the catalog keeps.
CREATE TABLE p (id INT, dt STRING) PARTITIONED BY (dt)
  TBLPROPERTIES ('metastore.partitioned-table' = 'true', 'partition.mark-done-action' = 'mark-event');
INSERT INTO p VALUES (1, 'a'), (2, 'b');
ALTER TABLE p ADD PARTITION (dt = 'c');
CALL sys.mark_partition_done(table => 'p', partitions => 'dt=a');
-- gives True
ALTER TABLE p DROP PARTITION (dt = 'b');
SELECT `partition`, record_count, done FROM `p$partitions` WHERE record_count > 0;
-- gives dt=a|1|True

-- Format tables.
CREATE TABLE plain (id INT, dt STRING) USING csv PARTITIONED BY (dt);
INSERT INTO plain VALUES (1, 'a'), (2, 'b');
INSERT OVERWRITE plain PARTITION (dt = 'a') VALUES (10);
SELECT * FROM plain;
-- gives 10|a
-- gives 2|b
SHOW PARTITIONS plain;
-- gives dt=a
-- gives dt=b
DROP TABLE plain;
PYTHON spark.sql("SELECT 7 id").write.parquet("${outside}/parquet");
CREATE TABLE found (id INT) USING parquet LOCATION '${outside}/parquet';
SELECT * FROM found;
-- gives 7

-- A table at a place of the user's outlives its drop.
CREATE TABLE away (id INT) LOCATION '${warehouse}/external/away';
INSERT INTO away VALUES (1);
ALTER TABLE away ADD COLUMN v STRING;
INSERT INTO away VALUES (2, 'b');
SELECT * FROM away;
-- gives 1|NULL
-- gives 2|b
DROP TABLE away;
CREATE TABLE back LOCATION '${warehouse}/external/away';
SELECT * FROM back;
-- gives 1|NULL
-- gives 2|b

-- Outside the warehouse, the place must already hold a table.
SET spark.sql.catalog.files = org.apache.paimon.spark.SparkCatalog;
-- mentions files
SET spark.sql.catalog.files.warehouse = ${outside};
-- mentions files
CREATE TABLE files.default.old AS SELECT 1 id;
CREATE TABLE old LOCATION '${outside}/default.db/old';
INSERT INTO old VALUES (2);
SELECT * FROM old;
-- gives 1
-- gives 2
DROP TABLE old;
REFRESH TABLE files.default.old;
SELECT * FROM files.default.old;
-- gives 1
-- gives 2

-- Paimon's REST client refuses this by itself, as the manual says.
CALL sys.create_branch(table => 't', branch => 'b');
-- gives True
CALL sys.merge_branch(table => 't', source_branch => 'b');
-- fails not supported via catalog
