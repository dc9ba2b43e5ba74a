-- What Paimon 1.3.1 lacks: empty partitions in `$partitions`, and writes to external tables.
CREATE TABLE p (id INT, dt STRING) PARTITIONED BY (dt) WITH ('metastore.partitioned-table' = 'true');
ALTER TABLE p ADD PARTITION (dt = 'b');
SELECT `partition`, record_count FROM `p$partitions`;
-- gives dt=b|0

CREATE TABLE away (id INT) WITH ('path' = '${warehouse}/external/away');
INSERT INTO away VALUES (1);
DROP TABLE away;
CREATE TABLE back (id INT) WITH ('path' = '${warehouse}/external/away');
SELECT * FROM back;
-- gives 1
