-- System tables, time travel, tags, branches, rollback and upkeep.
CREATE TABLE h (id INT, v STRING, PRIMARY KEY (id) NOT ENFORCED) WITH ('bucket' = '1');
INSERT INTO h VALUES (1, 'a');
INSERT INTO h VALUES (2, 'b');
INSERT INTO h VALUES (1, 'A');
SELECT snapshot_id, schema_id, commit_kind, total_record_count FROM `h$snapshots`;
SELECT schema_id, fields, primary_keys FROM `h$schemas`;
SELECT * FROM sys.all_table_options WHERE key = 'bucket';
SELECT * FROM h /*+ OPTIONS('scan.snapshot-id' = '1') */;
SELECT * FROM `h$audit_log` /*+ OPTIONS('incremental-between' = '1,3') */;

CALL sys.create_tag(`table` => 'default.h', tag => 'one', snapshot_id => CAST(1 AS BIGINT));
CALL sys.create_tag(`table` => 'default.h', tag => 'two', snapshot_id => CAST(2 AS BIGINT), time_retained => '3 d');
CALL sys.create_tag(`table` => 'default.h', tag => 'last');
CALL sys.delete_tag(`table` => 'default.h', tag => 'last');
SELECT tag_name, snapshot_id, time_retained FROM `h$tags`;
SELECT * FROM h /*+ OPTIONS('scan.tag-name' = 'two') */;

CALL sys.create_branch('default.h', 'fix', 'one');
CALL sys.create_branch('default.h', 'blank');
INSERT INTO `h$branch_fix` VALUES (3, 'c');
SELECT * FROM `h$branch_fix`;
CALL sys.fast_forward(`table` => 'default.h', branch => 'fix');
CALL sys.delete_branch(`table` => 'default.h', branch => 'blank');
SELECT branch_name FROM `h$branches`;
SELECT * FROM h;
INSERT INTO h VALUES (4, 'd');
CALL sys.rollback_to(`table` => 'default.h', snapshot_id => CAST(2 AS BIGINT));

CALL sys.compact(`table` => 'default.h');
SELECT level, record_count FROM `h$files`;
CALL sys.compact_manifest(`table` => 'default.h');
CALL sys.reset_consumer(`table` => 'default.h', consumer_id => 'reader', next_snapshot_id => CAST(3 AS BIGINT));
SELECT * FROM `h$consumers`;
CALL sys.expire_snapshots(`table` => 'default.h', retain_max => 1, retain_min => 1);
CALL sys.remove_orphan_files(`table` => 'default.h', mode => 'local');
SELECT * FROM h;
CALL sys.rollback_to(`table` => 'default.h', tag => 'one');
SELECT * FROM h;
