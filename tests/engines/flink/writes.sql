-- Every way to change rows, and partitions.
CREATE TABLE k (id INT, v STRING, PRIMARY KEY (id) NOT ENFORCED) WITH ('bucket' = '1');
INSERT INTO k VALUES (1, 'a'), (2, 'b'), (3, 'c');
UPDATE k SET v = 'C' WHERE id = 3;
DELETE FROM k WHERE id = 1;
SELECT id, v FROM k;
CREATE TABLE news AS SELECT * FROM (VALUES (3, 'new'), (4, 'd')) AS given (id, v);
CALL sys.merge_into(target_table => 'default.k', source_table => 'default.news', merge_condition => 'k.id = news.id',
  matched_upsert_setting => 'v = news.v', not_matched_insert_values => '*');
SELECT * FROM k;
TRUNCATE TABLE k;
SELECT count(*) FROM k;

CREATE TABLE p (id INT, dt STRING) PARTITIONED BY (dt) WITH ('rest.commit.lock-enabled' = 'true');
INSERT INTO p VALUES (1, '2020-01-01'), (2, '2020-01-02'), (3, '2999-01-01'), (4, '2999-01-02');
INSERT OVERWRITE p PARTITION (dt = '2999-01-01') VALUES (30), (31);
SHOW PARTITIONS p;
ALTER TABLE p DROP PARTITION (dt = '2999-01-02');
ALTER TABLE p DROP PARTITION (dt = 'never');
-- fails never
CALL sys.mark_partition_done('default.p', 'dt=2020-01-02');
SELECT `partition`, record_count, file_count FROM `p$partitions`;
CALL sys.expire_partitions(`table` => 'default.p', expiration_time => '1 d', timestamp_formatter => 'yyyy-MM-dd');
SHOW PARTITIONS p;
SELECT * FROM p;

CREATE OR REPLACE TABLE news AS SELECT id FROM p;
SELECT * FROM news;
