-- System tables, time travel, tags, branches and rollback.
CREATE TABLE h (id INT, v STRING) TBLPROPERTIES ('primary-key' = 'id', 'bucket' = '1');
INSERT INTO h VALUES (1, 'a');
INSERT INTO h VALUES (2, 'b');
INSERT INTO h VALUES (1, 'A');
SELECT snapshot_id, schema_id, commit_kind, total_record_count, delta_record_count FROM `h$snapshots`;
SELECT * FROM `h$options` WHERE key IN ('bucket', 'primary-key');
SELECT bucket, level, record_count, min_key, max_key FROM `h$files`;
SELECT num_added_files, num_deleted_files, schema_id FROM `h$manifests`;
SELECT bucket, record_count, file_count FROM `h$buckets`;
SELECT * FROM `h$audit_log`;
SELECT database_name, table_name, table_type, partitioned, primary_key FROM sys.tables;
SELECT * FROM sys.all_table_options WHERE key = 'bucket';
SELECT * FROM h VERSION AS OF 1;
SELECT * FROM h VERSION AS OF 9;
-- fails 9
SELECT * FROM h TIMESTAMP AS OF '2999-01-01 00:00:00';
SET `spark.paimon.incremental-between` = 1,3;
SELECT * FROM h;
RESET `spark.paimon.incremental-between`;

CALL sys.create_tag(table => 'h', tag => 'one', snapshot => 1);
CALL sys.create_tag(table => 'h', tag => 'one', snapshot => 2);
-- fails already exists
ALTER TABLE h CREATE TAG two AS OF VERSION 2 RETAIN 3 DAYS;
ALTER TABLE h CREATE TAG last;
ALTER TABLE h RENAME TAG last TO three;
CALL sys.create_tag_from_timestamp(table => 'h', tag => 'early', timestamp => 1000L);
-- mentions early|1|
CALL sys.replace_tag(table => 'h', tag => 'early', snapshot => 2);
SELECT tag_name, snapshot_id, time_retained FROM `h$tags`;
CALL sys.delete_tag(table => 'h', tag => 'early');
SHOW TAGS h;
SELECT * FROM h VERSION AS OF 'two';

CALL sys.create_branch(table => 'h', branch => 'fix', tag => 'two');
CALL sys.create_branch(table => 'h', branch => 'fix');
-- fails already exists
CALL sys.create_branch(table => 'h', branch => 'blank');
SELECT branch_name FROM `h$branches`;
ALTER TABLE `h$branch_fix` ADD COLUMN w INT;
INSERT INTO `h$branch_fix` VALUES (3, 'c', 30);
SELECT * FROM `h$branch_fix`;
SELECT snapshot_id, schema_id FROM `h$branch_fix$snapshots`;
SELECT count(*) FROM `h$branch_blank`;
SELECT * FROM h;
CALL sys.fast_forward(table => 'h', branch => 'fix');
REFRESH TABLE h;
INSERT INTO h VALUES (4, 'd', 40);
SELECT * FROM h;
CALL sys.delete_branch(table => 'h', branch => 'blank');
SELECT branch_name FROM `h$branches`;

CALL sys.rollback(table => 'h', version => '3');
SELECT * FROM h;
CALL sys.rollback(table => 'h', version => 'one');
INSERT INTO h VALUES (5, 'e', 50);
SELECT * FROM h;
SHOW TAGS h;
CALL sys.rollback_to_timestamp(table => 'h', timestamp => 32503680000000L);

-- A branch that fills in for main's missing partitions.
CREATE TABLE f (id INT, dt STRING) PARTITIONED BY (dt);
CALL sys.create_branch(table => 'f', branch => 'live');
ALTER TABLE f SET TBLPROPERTIES ('scan.fallback-branch' = 'live');
INSERT INTO `f$branch_live` VALUES (1, 'x'), (2, 'y');
INSERT INTO f VALUES (10, 'x');
SELECT * FROM f;
