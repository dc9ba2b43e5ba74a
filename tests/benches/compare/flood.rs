//! A quiet writer's commits, while another caller sends all that it can.

use std::time::Duration;

use leasegate::cli::bench::load::{Load, Worker};
use leasegate::metadata::MAX_BODY;
use leasegate_client::Client;
use tokio::sync::oneshot;

use crate::catalog::alterers;
use crate::paimon::{Rest, built_in};
use crate::testbed::{Testbed, cyclers};

const ACQUIRERS: usize = 20_000;
const LARGE_WRITERS: usize = 64;

async fn quiet_commits(testbed: &Testbed, subject: &str, rest: &Rest, table: &str) {
    let committer = rest.committer(table.into(), true).await;
    let tally = testbed
        .load(subject, vec![committer], testbed.options.warm_up)
        .await;
    for (metric, quantile) in [("slowest ms", 1.0), ("p99 ms", 0.99), ("median ms", 0.5)] {
        testbed.record(metric, subject, tally.millis_at(quantile));
    }
}

/// The flood has a thread of its own, or the quiet writer would wait in the benchmark itself.
async fn beside<W: Worker>(
    testbed: &Testbed,
    subject: &str,
    workers: impl AsyncFnOnce(Client) -> Vec<W> + Send + 'static,
) {
    let (deployment, _warehouse) = built_in(testbed).await;
    let rest = Rest::of(deployment.sidecar(0)).with_database().await;
    quiet_commits(testbed, "alone", &rest, "alone").await;

    let (endpoint, warm_up) = (deployment.endpoints(), testbed.options.warm_up);
    let ((started, has_started), (stop, stopped)) = (oneshot::channel(), oneshot::channel::<()>());
    let flood = tokio::task::spawn_blocking(move || {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_all().build().unwrap().block_on(async {
            let workers = workers(Client::connect(&endpoint).await.unwrap()).await;
            let load = Load::start(workers, warm_up, Duration::from_secs(3600));
            let _ = started.send(());
            let _ = stopped.await;
            load.tally()
        })
    });
    has_started.await.unwrap();
    quiet_commits(testbed, subject, &rest, "beside").await;
    drop(stop);
    let flood = flood.await.unwrap();
    assert!(flood.confirmed() > 0, "the flood got nothing done");
    testbed.record("the flood's operations a second", subject, flood.rate());
}

pub async fn run(testbed: &Testbed) {
    for _ in 0..testbed.options.repeats {
        let acquirers = async |client| cyclers(&[client], ACQUIRERS);
        beside(testbed, "beside a flood of acquires", acquirers).await;
        let writers = async |client| alterers(&client, LARGE_WRITERS, MAX_BODY).await;
        beside(testbed, "beside a flood of 1 MiB bodies", writers).await;
    }
}
