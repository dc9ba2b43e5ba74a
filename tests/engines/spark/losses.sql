-- What once lost data. The rows are stated, so that the control cannot be wrong with us.
CREATE TABLE r (id INT);
INSERT INTO r VALUES (1), (2);
CALL sys.create_tag(table => 'r', tag => 'before');
CREATE OR REPLACE TABLE r AS SELECT id+1 id FROM r;
SELECT * FROM r;
-- gives 2
-- gives 3
SELECT * FROM r VERSION AS OF 1;
-- gives 1
-- gives 2
SELECT * FROM r VERSION AS OF 'before';
-- gives 1
-- gives 2
REPLACE TABLE r (name STRING);
INSERT INTO r VALUES ('a');
SELECT * FROM r;
-- gives a
SELECT snapshot_id, schema_id, commit_kind FROM `r$snapshots`;

-- A write by path makes a snapshot without calling the catalog.
CREATE TABLE w (id INT);
INSERT INTO w VALUES (1);
PYTHON spark.sql("SELECT 2 id").write.format("paimon").mode("append").save(location("w"));
INSERT INTO w VALUES (3);
SELECT * FROM w;
-- gives 1
-- gives 2
-- gives 3

-- This one makes a schema too.
PYTHON spark.sql("SELECT 4 id, 'd' v").write.format("paimon").mode("append").option("write.merge-schema", "true").save(location("w"));
REFRESH TABLE w;
INSERT INTO w VALUES (5, 'e');
ALTER TABLE w ADD COLUMN n INT;
SELECT * FROM w;
-- gives 1|NULL|NULL
-- gives 2|NULL|NULL
-- gives 3|NULL|NULL
-- gives 4|d|NULL
-- gives 5|e|NULL

-- So does each batch of a stream, here as the table's first commit.
CREATE TABLE s (id INT, v STRING, n INT) PARTITIONED BY (id);
PYTHON spark.readStream.table("w").writeStream.format("paimon").option("checkpointLocation", "${outside}/checkpoints").trigger(availableNow=True).start(location("s")).awaitTermination();
INSERT INTO s VALUES (6, 'f', 6);
SELECT count(*), sum(id) FROM s;
-- gives 6|21
SELECT `partition`, record_count FROM `s$partitions`;

ALTER TABLE w SET TBLPROPERTIES ('file.format' = 'parquett');
-- fails parquett
INSERT INTO w VALUES (6, 'f', 6);
SELECT count(*) FROM w;
-- gives 6
SHOW TABLES;
DROP TABLE w;
