//! Tables that a filesystem catalog made come in, live through a wrong DROP and a lost store, and
//! leave again. Spark reads the same of them at every step.

use leasegate_tests::lake::catalog;
use leasegate_tests::s3::S3;
use leasegate_tests::sidecar::{Builder, Sidecar};

use crate::engine::{Engine, Session};
use crate::setups::rest;

type Settings = Vec<(&'static str, String)>;

const BUILD: &str = "
    CREATE DATABASE shop;
    CREATE TABLE shop.keyed (id INT, v STRING) TBLPROPERTIES ('primary-key' = 'id', 'bucket' = '1');
    INSERT INTO shop.keyed VALUES (1, 'a'), (2, 'b');
    CALL sys.create_tag(table => 'shop.keyed', tag => 'one');
    CALL sys.create_branch(table => 'shop.keyed', branch => 'fix', tag => 'one');
    INSERT INTO shop.`keyed$branch_fix` VALUES (9, 'z');
    ALTER TABLE shop.keyed ADD COLUMN w INT;
    INSERT INTO shop.keyed VALUES (1, 'A', 10);
    CREATE TABLE shop.parts (id INT, dt STRING) PARTITIONED BY (dt)
        TBLPROPERTIES ('snapshot.num-retained.min' = '1', 'snapshot.num-retained.max' = '2');
    INSERT INTO shop.parts VALUES (1, 'mon');
    CALL sys.create_tag(table => 'shop.parts', tag => 'expired');
    INSERT INTO shop.parts VALUES (2, 'tue');
    INSERT INTO shop.parts VALUES (3, 'tue');
    CALL sys.reset_consumer(table => 'shop.parts', consumerId => 'job', nextSnapshotId => 3)";

async fn run(session: &Session, script: &str) {
    for statement in script.split(';') {
        session.run(statement.trim()).await;
    }
}

/// Through a new session, which remembers nothing. The tables have these names by now.
async fn read(settings: &Settings, [keyed, parts]: [&str; 2]) -> Vec<Vec<String>> {
    let spark = Engine::Spark.connect(settings).await;
    let history = |table: &str| {
        format!(
            "SELECT 'snapshot', concat_ws(' ', snapshot_id, schema_id, commit_user, delta_manifest_list) FROM shop.`{table}$snapshots` \
            UNION ALL SELECT tag_name, string(snapshot_id) FROM shop.`{table}$tags` \
            UNION ALL SELECT consumer_id, string(next_snapshot_id) FROM shop.`{table}$consumers` \
            UNION ALL SELECT branch_name, '' FROM shop.`{table}$branches`"
        )
    };
    let rows = |table: &str, version: &str| {
        format!("SELECT to_json(struct(*)) FROM shop.`{table}` {version}")
    };
    let mut found = Vec::new();
    for query in [
        history(keyed),
        history(parts),
        rows(keyed, ""),
        rows(&format!("{keyed}$branch_fix"), ""),
        rows(parts, ""),
        rows(parts, "VERSION AS OF 'expired'"),
    ] {
        found.push(spark.run(&query).await);
    }
    found
}

async fn journey(builder: Builder, warehouse: String, storage: Settings) {
    let files = [vec![("warehouse", warehouse)], storage.clone()].concat();
    let through = |sidecar: &Sidecar| [rest(&sidecar.http(), "none"), storage.clone()].concat();
    let (old_job, names) = (Engine::Spark.connect(&files).await, ["keyed", "parts"]);
    run(&old_job, BUILD).await;
    let built = read(&files, names).await;
    assert_eq!(
        Vec::from_iter(built.iter().map(Vec::len)),
        [4, 4, 2, 3, 3, 1],
        "{built:#?}"
    );

    let sidecar = builder.clone().start().await;
    catalog(&sidecar, 0, "adopt").await;
    assert_eq!(read(&through(&sidecar), names).await, built);

    // Jobs move one at a time, so both catalogs write.
    let new_job = Engine::Spark.connect(&through(&sidecar)).await;
    run(&new_job, "INSERT INTO shop.keyed VALUES (3, 'new', 30)").await;
    run(&old_job, "INSERT INTO shop.keyed VALUES (4, 'old', 40); INSERT INTO shop.`keyed$branch_fix` VALUES (8, 'old')").await;
    run(
        &new_job,
        "INSERT INTO shop.keyed VALUES (5, 'new', 50); INSERT INTO shop.parts VALUES (4, 'wed')",
    )
    .await;
    let written = read(&files, names).await;
    assert_eq!(
        Vec::from_iter(written.iter().map(Vec::len)),
        [8, 4, 5, 4, 4, 1],
        "{written:#?}"
    );

    let swapped = ["parts", "keyed"];
    let changes = "USE shop; ALTER TABLE keyed RENAME TO x; ALTER TABLE parts RENAME TO keyed; ALTER TABLE x RENAME TO parts;
        CREATE TABLE made AS SELECT 1 id; CREATE TABLE gone AS SELECT 2 id; CREATE VIEW v AS SELECT id FROM shop.made;
        DROP TABLE gone; DROP TABLE parts";
    run(&new_job, changes).await;
    catalog(&sidecar, 0, "undrop shop.parts").await;
    assert_eq!(read(&through(&sidecar), swapped).await, written);

    drop(sidecar);
    let sidecar = builder.start().await;
    // Spark connects first, and so creates `default`.
    let spark = Engine::Spark.connect(&through(&sidecar)).await;
    catalog(&sidecar, 0, "adopt").await;
    assert_eq!(read(&through(&sidecar), swapped).await, written);
    assert_eq!(spark.run("SELECT * FROM shop.v").await, ["1"]);

    catalog(&sidecar, 0, "export --quiet-for 0s").await;
    drop(sidecar);
    assert_eq!(read(&files, swapped).await, written);
    let spark = Engine::Spark.connect(&files).await;
    let tables = ["keyed", "made", "parts"].map(|it| format!("shop|{it}|False"));
    assert_eq!(spark.run("SHOW TABLES IN shop").await, tables);
    run(&spark, "INSERT INTO shop.made VALUES (2)").await;
    assert_eq!(spark.run("SELECT * FROM shop.made").await, ["1", "2"]);
}

#[tokio::test]
async fn on_a_disk() {
    let dir = tempfile::tempdir().unwrap();
    let builder = Sidecar::builder().warehouse(dir.path());
    journey(builder, dir.path().display().to_string(), Vec::new()).await;
}

#[tokio::test]
async fn on_s3() {
    let s3 = S3::start().await;
    journey(
        s3.sidecar("moving"),
        "s3://lake/moving".into(),
        s3.paimon_options(),
    )
    .await;
}
