-- Every way to change rows.
CREATE TABLE k (id INT, v STRING) TBLPROPERTIES ('primary-key' = 'id', 'bucket' = '1', 'changelog-producer' = 'input');
INSERT INTO k VALUES (1, 'a'), (2, 'b'), (3, 'c');
INSERT INTO k VALUES (2, 'B');
UPDATE k SET v = 'C' WHERE id = 3;
DELETE FROM k WHERE id = 1;
SELECT * FROM k;
CREATE TABLE changes AS SELECT * FROM VALUES (2, 'gone'), (3, 'new'), (4, 'd') AS given (id, v);
MERGE INTO k USING changes c ON k.id = c.id
  WHEN MATCHED AND c.v = 'gone' THEN DELETE WHEN MATCHED THEN UPDATE SET v = c.v WHEN NOT MATCHED THEN INSERT *;
SELECT * FROM k;
INSERT OVERWRITE k VALUES (9, 'z');
SELECT * FROM k;
TRUNCATE TABLE k;
SELECT count(*) FROM k;
SELECT snapshot_id, commit_kind, total_record_count FROM `k$snapshots`;

-- Without a key, and with deletion vectors.
CREATE TABLE a (id INT, v STRING) TBLPROPERTIES ('deletion-vectors.enabled' = 'true');
INSERT INTO a VALUES (1, 'a'), (2, 'b'), (3, 'c');
DELETE FROM a WHERE id = 1;
MERGE INTO a USING changes c ON a.id = c.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *;
SELECT * FROM a;
ANALYZE TABLE a COMPUTE STATISTICS FOR ALL COLUMNS;
SELECT mergedRecordCount FROM `a$statistics`;

-- Buckets that grow, and a merge engine.
CREATE TABLE sums (id INT, n INT)
  TBLPROPERTIES ('primary-key' = 'id', 'merge-engine' = 'aggregation', 'fields.n.aggregate-function' = 'sum');
INSERT INTO sums VALUES (1, 1), (2, 2);
INSERT INTO sums VALUES (1, 10);
SELECT * FROM sums;

-- Row ids, which each snapshot carries on.
CREATE TABLE tracked (id INT) TBLPROPERTIES ('row-tracking.enabled' = 'true');
INSERT INTO tracked VALUES (5);
INSERT INTO tracked VALUES (6);
SELECT id, _ROW_ID, _SEQUENCE_NUMBER FROM tracked;

-- DataFrames, by name.
PYTHON spark.sql("SELECT 1 id, 'a' v").write.format("paimon").saveAsTable("frames");
PYTHON spark.sql("SELECT 2 id, 'b' v").writeTo("frames").append();
SET `spark.paimon.write.merge-schema` = true;
INSERT INTO frames BY NAME SELECT 3 id, 'c' v, 1.5 w;
SELECT * FROM frames;
PYTHON spark.sql("SELECT 4 id").write.format("paimon").mode("overwrite").saveAsTable("frames");
SELECT * FROM frames;
