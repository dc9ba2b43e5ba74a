//! Rates and times of the lease calls, beside the peers'. Within a repeat the subjects take turns.

use std::time::Duration;

use futures::future::{OptionFuture, try_join_all};
use leasegate::cli::bench::load::Worker;
use leasegate::cli::bench::workers::Probe;
use leasegate_client::Client;
use leasegate_tests::etcd::Etcd;
use leasegate_tests::sdk::lasting;

use crate::peers::etcd::Use;
use crate::peers::redis::Redis;
use crate::peers::zookeeper::{self, ZooKeeper};
use crate::testbed::{LEASEGATE, Testbed, contenders, cyclers};

const CYCLES: &str = "cycles a second";
const HANDOFFS: &str = "hand-offs a second";

const LOCKS: [Use; 3] = [Use::OwnTtl, Use::OwnTtlNoUnlock, Use::LongLived];

/// Records the cycles a second of workers that are spread over these clients.
pub async fn cycle_rate(testbed: &Testbed, subject: &str, clients: &[Client]) {
    let workers = cyclers(clients, testbed.options.clients);
    testbed.rate(CYCLES, subject, workers).await;
}

pub async fn cycles(testbed: &Testbed) {
    let options = &testbed.options;
    let mut others = None;
    if testbed.peers() {
        others = Some(tokio::join!(Redis::start(), ZooKeeper::start()));
    }
    for _ in 0..options.repeats {
        let deployment = testbed.deploy().await;
        cycle_rate(testbed, LEASEGATE, &[deployment.client()]).await;
        drop(deployment);
        for lock in LOCKS {
            lock.rate(testbed, CYCLES, 1).await;
        }
        if let Some((redis, zookeeper)) = &others {
            redis.rate(testbed, CYCLES).await;
            let rate = zookeeper.rate("mutex", options).await;
            testbed.record(CYCLES, zookeeper::NAME, rate);
        }
    }
}

async fn record_latency(testbed: &Testbed, subject: &str, worker: Vec<impl Worker>) {
    let tally = testbed.load(subject, worker, testbed.options.warm_up).await;
    testbed.record("median ms", subject, tally.millis_at(0.5));
    testbed.record("p99 ms", subject, tally.millis_at(0.99));
}

pub async fn latency(testbed: &Testbed) {
    for _ in 0..testbed.options.repeats {
        let deployment = testbed.deploy().await;
        record_latency(testbed, LEASEGATE, cyclers(&[deployment.client()], 1)).await;
        drop(deployment);
        for lock in LOCKS.into_iter().filter(|_| testbed.peers()) {
            let etcd = Etcd::start(1).await;
            let worker = lock.workers(&etcd, 1, 1).await;
            record_latency(testbed, lock.name(), worker).await;
        }
    }
}

/// Records hand-offs a second, counted once the queue has had time to form.
pub async fn handoff_rate(testbed: &Testbed, subject: &str, client: &Client, waiters: usize) {
    let warm_up = testbed.options.warm_up + Duration::from_micros(250) * waiters as u32;
    let tally = testbed.load(LEASEGATE, contenders(client, waiters, |it| it), warm_up);
    testbed.record(HANDOFFS, subject, tally.await.rate());
}

pub async fn handoffs(testbed: &Testbed) {
    let (deployment, options) = (testbed.deploy().await, &testbed.options);
    for _ in 0..options.repeats {
        handoff_rate(testbed, LEASEGATE, &deployment.client(), options.clients).await;
        let crowded = format!("{LEASEGATE}, {} queued", options.waiters);
        handoff_rate(testbed, &crowded, &deployment.client(), options.waiters).await;
        Use::Contend.rate(testbed, HANDOFFS, 1).await;
    }
}

pub async fn shared(testbed: &Testbed) {
    let (deployment, options) = (testbed.deploy().await, &testbed.options);
    let zookeeper = OptionFuture::from(testbed.peers().then(ZooKeeper::start)).await;
    for _ in 0..options.repeats {
        for (metric, limit, recipe) in [
            ("shared cycles a second", 0, "shared"),
            ("cycles a second with a limit of 3", 3, "3"),
        ] {
            let workers = contenders(&deployment.client(), options.clients, |it| it.limit(limit));
            testbed.rate(metric, LEASEGATE, workers).await;
            if let Some(zookeeper) = &zookeeper {
                testbed.record(
                    metric,
                    zookeeper::NAME,
                    zookeeper.rate(recipe, options).await,
                );
            }
        }
    }
}

/// Workers that each check or renew a lease of their own, which outlasts the run.
pub async fn probes(client: &Client, count: usize, renew: bool) -> Vec<Probe> {
    let prefix = client.fresh_id();
    let grant = |index| client.grant(lasting(&format!("{}/{index}", &prefix[..8]), 3600));
    let grants = try_join_all((0..count).map(grant))
        .await
        .unwrap()
        .into_iter();
    grants
        .map(|grant| Probe {
            client: client.clone(),
            token: grant.lease.token,
            resource: grant.lease.resource,
            renew,
        })
        .collect()
}

pub async fn check(testbed: &Testbed) {
    let (deployment, metric) = (testbed.deploy().await, "reads a second");
    for _ in 0..testbed.options.repeats {
        testbed
            .rate(
                metric,
                LEASEGATE,
                probes(&deployment.client(), testbed.options.clients, false).await,
            )
            .await;
        Use::Get.rate(testbed, metric, 1).await;
    }
}

pub async fn embedded(testbed: &Testbed) {
    let sidecar = testbed.sidecar().start().await;
    for _ in 0..testbed.options.repeats {
        cycle_rate(testbed, LEASEGATE, &[sidecar.client()]).await;
        if testbed.peers() {
            Redis::start().await.rate(testbed, CYCLES).await;
        }
    }
}

pub async fn three_members(testbed: &Testbed) {
    for _ in 0..testbed.options.repeats {
        let etcd = Etcd::start(3).await;
        // Like the peers, the sidecar is given the leader first.
        let mut urls = etcd.urls();
        urls.rotate_left(etcd.leader().await);
        let sidecar = testbed.sidecar().etcd(urls.join(",")).start().await;
        cycle_rate(testbed, LEASEGATE, &[sidecar.client()]).await;
        drop((sidecar, etcd));
        for lock in [Use::OwnTtl, Use::LongLived] {
            lock.rate(testbed, CYCLES, 3).await;
        }
    }
}
