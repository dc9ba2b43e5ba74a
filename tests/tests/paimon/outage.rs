//! Java and Python go on committing, with and without turns, while etcd comes and goes.

use std::time::Duration;

use leasegate_tests::etcd::Etcd;
use leasegate_tests::paimon_clients::{java, pypaimon};
use leasegate_tests::process::{Process, eventually, until};
use leasegate_tests::tripwire::Tripwire;
use tokio::time::sleep;

use leasegate_tests::rig::{Mode, Rig};

/// Longer than either client repeats a 503 by itself.
const LONG: Duration = Duration::from_secs(45);
const SHORT: Duration = Duration::from_secs(6);
const TABLES: [&str; 4] = ["java_turns", "java_plain", "python_turns", "python_plain"];

#[tokio::test]
async fn no_commit_fails_or_is_doubled() {
    let (catalog, etcd) = (
        Rig::unstarted(Mode::BuiltIn, &[]).await,
        Etcd::start(1).await,
    );
    let wire = Tripwire::to(etcd.address(0)).await;
    let sidecar = catalog.builder.clone().etcd(wire.url()).start().await;
    let (api, stop) = (sidecar.api(), sidecar.dir().join("stop"));
    api.create_database("d").await;
    let mut in_java = java("client", "Edges.java");
    in_java.args([api.0.as_str(), "write"]).arg(&stop);
    let mut in_python = pypaimon("2.1.0", "tests/paimon/python/write_until.py");
    in_python.arg(&api.0).arg(&stop);
    let writers = [("Java", in_java), ("Python", in_python)];
    let writers = writers.map(|(name, command)| Process::spawn(name, command));

    // One more commit could be the one that the outage caught, and its writer may have failed.
    let all_go_on = async || {
        for table in TABLES {
            let head = async || {
                let path = format!("/databases/d/tables/{table}/snapshot");
                api.get(&path).await.body["snapshot"]["snapshot"]["id"].as_i64()
            };
            let first = eventually(table, head).await;
            eventually(table, async || head().await.filter(|id| *id > first + 1)).await;
        }
    };
    all_go_on().await;

    // etcd takes a commit, and nothing more is heard from it.
    wire.arm("deltaManifestList");
    until("a commit", async || wire.has_tripped()).await;
    sleep(SHORT).await;
    wire.reset();
    all_go_on().await;

    etcd.kill_all();
    sleep(LONG).await;
    etcd.restart_all().await;
    all_go_on().await;

    std::fs::write(stop, "").unwrap();
    for writer in writers {
        assert!(writer.exited().await.success());
    }
}
