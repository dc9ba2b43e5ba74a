//! The other ways to set up a catalog, and a store that is restored under one.

use std::process::Command;

use leasegate_tests::paimon_clients::{TOKEN, output, rest_server};
use leasegate_tests::rest::{Answer, HTTP, TURNS, new_table};
use leasegate_tests::s3::S3;
use leasegate_tests::sidecar::{self, Sidecar};
use serde_json::json;

use crate::engine::Engine;
use crate::script::{check, load};

const SCOPED: &str = "a-scoped-secret-for-the-engines";

/// A catalog's settings.
pub fn rest(uri: &str, token: &str) -> Vec<(&'static str, String)> {
    vec![
        ("metastore", "rest".into()),
        ("uri", uri.into()),
        ("token.provider", "bear".into()),
        ("token", token.into()),
    ]
}

async fn short_set(engine: Engine, settings: &[(&str, String)]) {
    check(
        &load(engine, "short"),
        &engine.connect(settings).await,
        None,
    )
    .await;
}

/// In front of Paimon's own REST test server, which so vouches for the rows that the short set states.
pub async fn upstream(engine: Engine) {
    let warehouse = tempfile::tempdir().unwrap();
    let (_server, url) = rest_server(warehouse.path()).await;
    let sidecar = Sidecar::builder().args(["--upstream", &url]).start().await;
    let mut settings = rest(&sidecar.http(), TOKEN);
    settings.push(("warehouse", "tests".into()));
    short_set(engine, &settings).await;
}

pub async fn s3(engine: Engine) {
    let s3 = S3::start().await;
    let sidecar = s3.sidecar("paimon").start().await;
    short_set(
        engine,
        &[rest(&sidecar.http(), "none"), s3.paimon_options()].concat(),
    )
    .await;
}

pub async fn format_1(engine: Engine) {
    let sidecar = Sidecar::builder().format_1().start().await;
    short_set(engine, &rest(&sidecar.http(), "none")).await;
}

/// A sidecar on which `SCOPED` may write only `scope`.
async fn guarded(scope: &str) -> Sidecar {
    let admin = format!("token admin {}\n write *\n", SCOPED.to_uppercase());
    let tokens = format!("{admin}token job {SCOPED}\n write {scope}\n");
    Sidecar::builder().tokens(tokens).start().await
}

pub async fn database_token(engine: Engine) {
    let sidecar = guarded("paimon:shop").await;
    short_set(engine, &rest(&sidecar.http(), SCOPED)).await;
}

/// The administrator goes round the engines, which would create the database `default`.
pub async fn table_token(engine: Engine) {
    let sidecar = guarded("paimon:shop.mine").await;
    let create = async |path: &str, body: serde_json::Value| {
        let url = format!("{}/v1/p/databases{path}", sidecar.http());
        let request = HTTP.post(url).bearer_auth(SCOPED.to_uppercase());
        Answer::to(request.json(&body)).await.ok();
    };
    create("", json!({"name": "shop"})).await;
    for table in ["mine", "theirs"] {
        create("/shop/tables", new_table("shop", table, &[TURNS])).await;
    }
    let session = engine.connect(&rest(&sidecar.http(), SCOPED)).await;
    check(&load(engine, "one_table"), &session, None).await;
}

#[tokio::test]
async fn a_store_restored_three_commits_old_loses_no_row() {
    let dir = tempfile::tempdir().unwrap();
    let (warehouse, backup) = (dir.path().join("warehouse"), dir.path().join("backup"));
    let builder = Sidecar::builder().warehouse(warehouse);
    let sidecar = builder.start().await;
    let spark = Engine::Spark.connect(&rest(&sidecar.http(), "none")).await;
    spark.run("CREATE TABLE t AS SELECT 1 id").await;

    sidecar.terminate().await;
    let mut copy = Command::new("cp");
    copy.arg("-a").arg(sidecar.data_dir()).arg(&backup);
    output(copy).await;
    sidecar.restart().await;
    for id in 2..=4 {
        spark.run(&format!("INSERT INTO t VALUES ({id})")).await;
    }

    sidecar.terminate().await;
    std::fs::remove_dir_all(sidecar.data_dir()).unwrap();
    std::fs::rename(backup, sidecar.data_dir()).unwrap();
    let mut restore = sidecar::command();
    restore.args("admin restore --above 100000 --longest-ttl 1s --data-dir".split(' '));
    restore.arg(sidecar.data_dir());
    output(restore).await;
    sidecar.restart().await;

    // A new session remembers nothing of the table.
    let spark = Engine::Spark.connect(&rest(&sidecar.http(), "none")).await;
    spark.run("INSERT INTO t VALUES (5)").await;
    assert_eq!(
        spark.run("SELECT * FROM t").await,
        ["1", "2", "3", "4", "5"]
    );
    assert_eq!(
        spark.run("SELECT * FROM t VERSION AS OF 3").await,
        ["1", "2", "3"]
    );
}
