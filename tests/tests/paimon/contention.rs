//! Stock writers, which know nothing of leases, take turns.

use std::time::Instant;

use leasegate_tests::paimon_clients::{java, output};
use leasegate_tests::sidecar::Sidecar;
use serde_json::json;

use crate::rig::{Catalog, call, lossless, writers};

/// On a loaded machine, fifteen turns or even one can take more than the default 5 s.
const PATIENT: &[&str] = &["--commit-wait=60s", "--commit-lease=60s"];

async fn take_turns(catalog: Catalog) {
    let deployment = catalog.two_sidecars_on_etcd(PATIENT).await;

    let sixteen = ["--table=race.sixteen", "--writers=16", "--commits=5"];
    let report = lossless(writers(&deployment.sidecars, &sixteen)).await;
    assert_eq!(
        (&report["rows"], &report["fast"]["most_attempts"]),
        (&json!(80), &json!(2))
    );

    let one_slow = ["--table=race.slow", "--writers=4", "--slow=0.5"];
    let report = lossless(writers(&deployment.sidecars, &one_slow)).await;
    assert_eq!(
        (&report["slow"]["commits"], &report["slow"]["most_attempts"]),
        (&json!(1), &json!(2))
    );
    assert_eq!(report["fast"]["most_attempts"], 2);

    let mut race = java("client", "Race.java");
    race.args(deployment.sidecars.iter().map(Sidecar::http));
    assert_eq!(output(race).await, format!("{:?}\n", Vec::from_iter(0..48)));
}

#[tokio::test]
async fn many_writers_and_a_slow_one_need_two_attempts_on_the_built_in_catalog() {
    take_turns(Catalog::built_in()).await;
}

#[tokio::test]
async fn many_writers_and_a_slow_one_need_two_attempts_in_front_of_an_upstream() {
    take_turns(Catalog::upstream().await).await;
}

#[tokio::test]
async fn a_writer_with_default_retries_outlasts_a_lease_of_thirty_seconds() {
    let sidecar = Sidecar::embedded().await;
    let fields =
        json!([{"id": 0, "name": "writer", "type": "INT"}, {"id": 1, "name": "n", "type": "INT"}]);
    let options = json!({"rest.commit.lock-enabled": "true", "leasegate.commit-lease": "30s"});
    let schema =
        json!({"fields": fields, "partitionKeys": [], "primaryKeys": [], "options": options});
    let table = json!({"identifier": {"database": "race", "object": "rows"}, "schema": schema});
    call(&sidecar, "/databases", Some(json!({"name": "race"}))).await;
    call(&sidecar, "/databases/race/tables", Some(table)).await;
    let id = call(&sidecar, "/databases/race/tables/rows", None).await["id"].take();
    let lock = async |tail: &str| {
        let path = format!("/databases/race/tables/rows/commit-lock{tail}");
        let grant = call(
            &sidecar,
            &path,
            Some(json!({"tableId": id, "commitUser": "holder"})),
        )
        .await;
        assert_eq!(grant["leaseMillis"], 30_000);
    };
    lock("").await;

    // The thirty seconds start over once the writer is waiting, however long Python took to start.
    let restart = async {
        let client = sidecar.client();
        let queued = async || {
            client
                .list("", 1, None)
                .await
                .unwrap()
                .resources
                .pop()?
                .waiters
                .pop()
        };
        leasegate_tests::process::eventually("the writer to queue", queued).await;
        let began = Instant::now();
        lock("/renew").await;
        began
    };
    let (report, began) = tokio::join!(lossless(writers([&sidecar], &["--writers=1"])), restart);
    assert!(began.elapsed().as_secs() >= 30);
    assert_eq!(report["rows"], 1);
}
