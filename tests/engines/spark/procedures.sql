-- Upkeep.
CREATE TABLE m (id INT, v STRING) TBLPROPERTIES ('primary-key' = 'id', 'bucket' = '1', 'rest.commit.lock-enabled' = 'true');
INSERT INTO m VALUES (1, 'a'), (2, 'b');
INSERT INTO m VALUES (1, 'A');
CALL sys.create_tag(table => 'm', tag => 'kept', snapshot => 1);
CALL sys.create_tag(table => 'm', tag => 'brief', time_retained => '1 d');
CALL sys.compact(table => 'm');
SELECT level, record_count FROM `m$files`;
SELECT * FROM `m$ro`;
CALL sys.compact_manifest(table => 'm');
CALL sys.reset_consumer(table => 'm', consumerId => 'reader', nextSnapshotId => 2L);
SELECT * FROM `m$consumers`;
CALL sys.clear_consumers(table => 'm');
CALL sys.expire_snapshots(table => 'm', retain_max => 1, retain_min => 1);
SELECT snapshot_id, commit_kind FROM `m$snapshots`;
CALL sys.remove_orphan_files(table => 'm');
SELECT * FROM m VERSION AS OF 'kept';
CALL sys.expire_tags(table => 'm', older_than => '2000-01-01 00:00:00');
SHOW TAGS m;
CALL sys.rescale(table => 'm', bucket_num => 2);
SELECT * FROM m;
CALL sys.rollback(table => 'm', version => 'kept');
SELECT * FROM m;
CALL sys.purge_files(table => 'm');
INSERT INTO m VALUES (7, 'g');
SELECT * FROM m;

CREATE TABLE log (a INT, b INT);
INSERT INTO log VALUES (2, 1), (1, 2);
INSERT INTO log VALUES (3, 0);
CALL sys.compact(table => 'log', order_strategy => 'order', order_by => 'a');
ALTER TABLE log SET TBLPROPERTIES ('file-index.bloom-filter.columns' = 'b');
CALL sys.rewrite_file_index(table => 'log');
CALL sys.remove_unexisting_files(table => 'log');
SELECT * FROM log WHERE b = 2;
CALL sys.copy(source_table => 'default.log', target_table => 'default.log_copy');
SELECT * FROM log_copy;
CALL sys.compact_database(including_databases => 'default', including_tables => 'm');

-- Tags and expiry that writers see to by themselves.
CREATE TABLE auto (id INT) TBLPROPERTIES ('tag.automatic-creation' = 'process-time', 'tag.creation-period' = 'daily',
  'tag.num-retained-max' = '1', 'snapshot.num-retained.min' = '1', 'snapshot.num-retained.max' = '1');
INSERT INTO auto VALUES (1);
INSERT INTO auto VALUES (2);
CALL sys.trigger_tag_automatic_creation(table => 'auto');
SELECT count(*) FROM `auto$tags`;
SELECT snapshot_id FROM `auto$snapshots`;
