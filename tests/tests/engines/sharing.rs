//! Three jobs share a table through two sidecars, set up as docs/engines.md prints it.

use std::process::Command;

use leasegate_tests::deployment::Deployment;
use leasegate_tests::manual::blocks;
use leasegate_tests::paimon_clients::output;
use leasegate_tests::process::{Port, Process, eventually};
use leasegate_tests::rest::{Api, HTTP, Table, text_of};
use leasegate_tests::sidecar::Sidecar;

use crate::engine::{Engine, Jvm, PATIENCE, Session, scratch};
use crate::manual::{ADDRESS, PAGE};
use crate::script::parse;
use crate::setups::rest;
use leasegate_tests::process::within;

const JOBS: [&str; 3] = ["ingest_", "compactor_", "backfill_"];

/// As `eventually`, for what takes an engine.
async fn until(what: &str, mut done: impl AsyncFnMut() -> bool) {
    within(PATIENCE / 2, what, async || done().await.then_some(())).await
}

async fn run_all(session: &Session, block: &str) {
    for statement in parse(block) {
        session.run(&statement.text).await;
    }
}

async fn haproxy(port: &Port, sidecars: &[Sidecar]) -> Process {
    let [mut config] = blocks(PAGE, "haproxy");
    for (printed, address) in [
        (ADDRESS, port.address()),
        ("sidecar-a:7421", sidecars[0].http_address()),
        ("sidecar-b:7421", sidecars[1].http_address()),
    ] {
        assert!(config.contains(printed));
        config = config.replace(printed, &address.to_string());
    }
    let file = scratch("haproxy").join("haproxy.cfg");
    std::fs::write(&file, config).unwrap();
    let mut command = Command::new("haproxy");
    command.args(["-db", "-n", "200", "-f"]).arg(file);
    let process = Process::spawn("haproxy", command);
    let api = Api(format!("http://{}", port.address()));
    let serves = async || (api.get("/databases").await.status == 200).then_some(());
    eventually("HAProxy", serves).await;
    process
}

/// Waits until each of these jobs has a snapshot after the first `skipped`.
async fn commits(table: &Table, skipped: usize, jobs: &[&str]) {
    let mut missing = jobs.to_vec();
    let mut next = skipped + 1;
    until(&format!("commits by {jobs:?}"), async || {
        let snapshot = async |id| table.get(&format!("/snapshots/{id}")).await.body;
        while let Some(user) = snapshot(next).await["snapshot"]["commitUser"].as_str() {
            missing.retain(|job| !user.starts_with(job));
            next += 1;
        }
        missing.is_empty()
    })
    .await;
}

#[tokio::test]
async fn a_stream_a_compactor_and_spark_lose_no_row_when_a_sidecar_is_killed() {
    let [connect, create, flink_jobs, spark_job, ask_for_leases] = blocks(PAGE, "sql");
    let [list] = blocks(PAGE, "sh");
    let warehouse = tempfile::tempdir().unwrap();
    let builder = Sidecar::builder().warehouse(warehouse.path());
    let deployment = Deployment::on_etcd_with(1, 2, builder).await;
    let (victim, survivor) = (deployment.sidecar(0), deployment.sidecar(1));
    let port = Port::reserve();
    let _proxy = haproxy(&port, &deployment.sidecars).await;
    let address = port.address().to_string();

    // Its own JVM, whose end stops the jobs. A job that fails is not restarted.
    let flink = Jvm::start(Engine::Flink2, "flink-streaming").session("streaming");
    assert!(connect.contains(ADDRESS));
    run_all(&flink, &connect.replace(ADDRESS, &address)).await;
    run_all(&flink, &create).await;
    run_all(&flink, &ask_for_leases).await;
    // Every amount is 1 and they add up, so a row that is written twice shows.
    let extras = "
        ALTER TABLE orders SET ('merge-engine' = 'aggregation', 'fields.amount.aggregate-function' = 'sum',
          'continuous.discovery-interval' = '1 s', 'num-sorted-run.compaction-trigger' = '2');
        CREATE TEMPORARY TABLE incoming (id BIGINT, amount AS 1) WITH ('connector' = 'datagen', 'rows-per-second' = '10',
          'fields.id.kind' = 'sequence', 'fields.id.start' = '1', 'fields.id.end' = '20000');
        SET 'execution.checkpointing.interval' = '2 s';";
    run_all(&flink, extras).await;
    let spark = Engine::Spark
        .connect(&rest(&format!("http://{address}"), "none"))
        .await;
    run_all(&spark, &spark_job).await;
    run_all(&flink, &flink_jobs).await;

    let path = "/databases/default/tables/orders";
    let table = survivor.api().table_at(path.into()).await;
    commits(&table, 0, &JOBS).await;
    for sidecar in [victim, survivor] {
        until("each sidecar to publish a commit", async || {
            let metrics = text_of(HTTP.get(format!("{}/metrics", sidecar.http()))).await;
            let counter = r#"leasegate_paimon_commits_total{outcome="published"} "#;
            let mut counts = metrics
                .lines()
                .filter_map(|line| line.strip_prefix(counter));
            counts.any(|count| count != "0")
        })
        .await;
    }

    // While the test holds the table, the sidecars hold the jobs' commits back. That is when one dies.
    until("the table", async || table.lock("test").await.acquired()).await;
    let kill = async {
        until("the writers to queue", async || {
            let held = table.lock("test").await.acquired();
            let listed = output(survivor.command(list.split_whitespace().skip(1))).await;
            held && listed.contains("ingest_") && listed.contains("backfill_")
        })
        .await;
        victim.kill();
        let before = table.head().await["id"].as_u64().unwrap();
        table.release("test").await.ok();
        before as usize
    };
    let (before, _) = tokio::join!(kill, spark.run("INSERT INTO orders VALUES (-2, 1)"));
    commits(&table, before, &JOBS).await;
    spark.run("INSERT INTO orders VALUES (-3, 1)").await;
    // Rows that were lost at the kill are a gap only once later ones have come.
    commits(&table, table.history().await.len(), &JOBS[..2]).await;
    drop(flink);

    let rows = spark.run("SELECT id, amount FROM orders").await;
    let streamed = rows.len() as i64 - 3;
    let ids = (-3..0).chain(1..=streamed);
    let mut exact = Vec::from_iter(ids.map(|id| format!("{id}|1")));
    exact.sort();
    assert!(streamed > 0);
    assert_eq!(rows, exact);
    let compactors = "SELECT DISTINCT left(commit_user, 10) FROM `orders$snapshots` WHERE commit_kind = 'COMPACT'";
    assert_eq!(spark.run(compactors).await, ["compactor_"]);
}
