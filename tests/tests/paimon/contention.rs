//! Stock writers, which know nothing of leases, take turns.

use std::time::Instant;

use leasegate_tests::asserts::assert_fields;
use leasegate_tests::paimon_clients::{java, output};
use leasegate_tests::process::eventually;
use leasegate_tests::rest::{LEASE, TURNS, new_table};
use leasegate_tests::sidecar::Sidecar;
use serde_json::json;

use leasegate_tests::rig::{Mode, Rig};

use crate::writers::{lossless, writers};

/// On a loaded machine, fifteen turns or even one can take more than the default 5 s.
const PATIENT: &[&str] = &["--commit-wait=60s", "--commit-lease=60s"];

async fn take_turns(mode: Mode) {
    let rig = Rig::on_etcd(mode, 2, PATIENT).await;
    let deployment = &rig.deployment;

    let sixteen = ["--table=race.sixteen", "--writers=16", "--commits=5"];
    let report = lossless(writers(&deployment.sidecars, &sixteen)).await;
    assert_eq!(
        (&report["rows"], &report["fast"]["most_attempts"]),
        (&json!(80), &json!(2))
    );

    let one_slow = ["--table=race.slow", "--writers=4", "--slow=0.5"];
    let report = lossless(writers(&deployment.sidecars, &one_slow)).await;
    assert_fields(&report["slow"], json!({"commits": 1, "most_attempts": 2}));
    assert_eq!(report["fast"]["most_attempts"], 2);

    let mut race = java("client", "Race.java");
    race.args(deployment.sidecars.iter().map(Sidecar::http));
    assert_eq!(output(race).await, format!("{:?}\n", Vec::from_iter(0..48)));
}

#[tokio::test]
async fn many_writers_and_a_slow_one_need_two_attempts_on_the_built_in_catalog() {
    take_turns(Mode::BuiltIn).await;
}

#[tokio::test]
async fn many_writers_and_a_slow_one_need_two_attempts_in_front_of_an_upstream() {
    take_turns(Mode::Paimon).await;
}

#[tokio::test]
async fn a_writer_with_default_retries_outlasts_a_lease_of_thirty_seconds() {
    let rig = Rig::embedded().await;
    let fields =
        json!([{"id": 0, "name": "writer", "type": "INT"}, {"id": 1, "name": "n", "type": "INT"}]);
    let mut creation = new_table("d", "t", &[TURNS, (LEASE, "30s")]);
    creation["schema"]["fields"] = fields;
    rig.api(0).post("/databases/d/tables", &creation).await.ok();
    let table = rig.api(0).table("t").await;
    assert_eq!(table.lock("holder").await.ok()["leaseMillis"], 30_000);

    // The thirty seconds start over once the writer is waiting, however long Python took to start.
    let restart = async {
        eventually("the writer to queue", async || rig.queue().await.pop()).await;
        let began = Instant::now();
        assert_eq!(table.renew("holder").await.ok()["leaseMillis"], 30_000);
        began
    };
    let writer = writers([rig.sidecar(0)], &["--table=d.t", "--writers=1"]);
    let (report, began) = tokio::join!(lossless(writer), restart);
    assert!(began.elapsed().as_secs() >= 30);
    assert_eq!(report["rows"], 1);
}
