//! Rates and times of the lease calls, beside the peers'. Within a repeat the subjects take turns.

use std::time::Duration;

use futures::future::try_join_all;
use leasegate::cli::bench::load::Tally;
use leasegate::cli::bench::workers::Probe;
use leasegate_client::{Acquire, Client};
use leasegate_tests::etcd::Etcd;

use crate::peers::etcd::Use;
use crate::peers::redis::Redis;
use crate::peers::zookeeper::{self, ZooKeeper};
use crate::testbed::{LEASEGATE, Testbed, contenders, cyclers};

pub const CYCLES: &str = "cycles a second";
pub const HANDOFFS: &str = "hand-offs a second";

const LOCKS: [Use; 3] = [Use::OwnTtl, Use::OwnTtlNoUnlock, Use::LongLived];

pub async fn cycles(testbed: &Testbed) {
    let (deployment, options) = (testbed.deploy().await, &testbed.options);
    let mut others = None;
    if testbed.peers() {
        others = Some(tokio::join!(Redis::start(), ZooKeeper::start()));
    }
    for _ in 0..options.repeats {
        testbed
            .rate(
                CYCLES,
                LEASEGATE,
                cyclers(&[deployment.client()], options.clients),
            )
            .await;
        for lock in LOCKS {
            lock.rate(testbed, CYCLES, deployment.etcd()).await;
        }
        if let Some((redis, zookeeper)) = &others {
            redis.rate(testbed, CYCLES).await;
            let rate = zookeeper
                .rate(options.clients, 10 * options.warm_up, options.duration)
                .await;
            testbed.record(CYCLES, zookeeper::NAME, rate);
        }
    }
}

pub async fn latency(testbed: &Testbed) {
    let (deployment, warm_up) = (testbed.deploy().await, testbed.options.warm_up);
    let record = |subject, tally: Tally| {
        testbed.record("median ms", subject, tally.millis_at(0.5));
        testbed.record("p99 ms", subject, tally.millis_at(0.99));
    };
    for _ in 0..testbed.options.repeats {
        record(
            LEASEGATE,
            testbed
                .load(LEASEGATE, cyclers(&[deployment.client()], 1), warm_up)
                .await,
        );
        for lock in LOCKS.into_iter().filter(|_| testbed.peers()) {
            let worker = lock.workers(testbed, deployment.etcd(), 1).await;
            record(
                lock.name(),
                testbed.load(lock.name(), worker, warm_up).await,
            );
        }
    }
}

/// Hand-offs a second, counted once the queue has had time to form.
pub async fn handoff_rate(testbed: &Testbed, client: &Client, waiters: usize) -> f64 {
    let warm_up = testbed.options.warm_up + Duration::from_micros(250) * waiters as u32;
    testbed
        .load(LEASEGATE, contenders(client, waiters), warm_up)
        .await
        .rate()
}

pub async fn handoffs(testbed: &Testbed) {
    let (deployment, options) = (testbed.deploy().await, &testbed.options);
    for _ in 0..options.repeats {
        testbed.record(
            HANDOFFS,
            LEASEGATE,
            handoff_rate(testbed, &deployment.client(), options.clients).await,
        );
        let crowded = format!("{LEASEGATE}, {} queued", options.waiters);
        testbed.record(
            HANDOFFS,
            &crowded,
            handoff_rate(testbed, &deployment.client(), options.waiters).await,
        );
        Use::Contend
            .rate(testbed, HANDOFFS, deployment.etcd())
            .await;
    }
}

/// Workers that each check or renew a lease of their own, which outlasts the run.
pub async fn probes(client: &Client, count: usize, renew: bool) -> Vec<Probe> {
    let prefix = client.fresh_id();
    let grant = |index| {
        client
            .grant(Acquire::new(format!("{}/{index}", &prefix[..8])).ttl(Duration::from_secs(3600)))
    };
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
        Use::Get.rate(testbed, metric, deployment.etcd()).await;
    }
}

pub async fn embedded(testbed: &Testbed) {
    let (sidecar, clients) = (testbed.sidecar().start().await, testbed.options.clients);
    for _ in 0..testbed.options.repeats {
        testbed
            .rate(CYCLES, LEASEGATE, cyclers(&[sidecar.client()], clients))
            .await;
        if testbed.peers() {
            Redis::start().await.rate(testbed, CYCLES).await;
        }
    }
}

pub async fn three_members(testbed: &Testbed) {
    let etcd = Etcd::start(3).await;
    // Like the peers, the sidecar is given the leader first.
    let mut urls = etcd.urls();
    urls.rotate_left(etcd.leader().await);
    let sidecar = testbed.sidecar().etcd(urls.join(",")).start().await;
    for _ in 0..testbed.options.repeats {
        testbed
            .rate(
                CYCLES,
                LEASEGATE,
                cyclers(&[sidecar.client()], testbed.options.clients),
            )
            .await;
        for lock in [Use::OwnTtl, Use::LongLived] {
            lock.rate(testbed, CYCLES, &etcd).await;
        }
    }
}
