//! What many leases, waiters and sidecars cost in time, memory and history.

use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use leasegate::cli::bench::load::Worker;
use leasegate_client::{Acquire, Client, Guard};
use leasegate_tests::deployment::Deployment;
use leasegate_tests::etcd::Etcd;
use leasegate_tests::process::{PATIENCE, until};
use leasegate_tests::rest::pooled;
use leasegate_tests::sdk::{guard_of, is_held, lasting};
use leasegate_tests::sidecar::Sidecar;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::peers::etcd::Use;
use crate::speed::{cycle_rate, handoff_rate, probes};
use crate::testbed::{LEASEGATE, Testbed, cpu_seconds, cyclers, resident_mb};

async fn acquire_many(testbed: &Testbed, client: &Client, count: usize) -> Vec<Guard> {
    let acquire =
        |index| client.acquire(Acquire::new(format!("many/{index}")).ttl(testbed.options.ttl));
    let guards = stream::iter(0..count)
        .map(acquire)
        .buffer_unordered(testbed.options.clients);
    guards
        .try_collect()
        .await
        .expect("every lease to be granted")
}

async fn count_listed(client: &Client) -> usize {
    let (mut count, mut next) = (0, None);
    loop {
        let page = client.list("many/", 1000, next.as_deref()).await.unwrap();
        count += page
            .resources
            .iter()
            .filter(|resource| resource.lease.is_some())
            .count();
        next = page.next;
        if next.is_none() {
            return count;
        }
    }
}

/// Holds leases on a new deployment, and records what that costs.
async fn hold_for(testbed: &Testbed, count: usize, time: Duration, suffix: &str) {
    let subject = &format!("{count} leases{suffix}");
    let deployment = testbed.deploy().await;
    let (sidecar, client, began) = (deployment.sidecar(0), deployment.client(), Instant::now());
    let guards = acquire_many(testbed, &client, count).await;
    testbed.record("seconds to acquire", subject, began.elapsed().as_secs_f64());

    let cpu = cpu_seconds(sidecar);
    sleep(time).await;
    testbed.record(
        "sidecar's cores",
        subject,
        (cpu_seconds(sidecar) - cpu) / time.as_secs_f64(),
    );
    testbed.record_peak(subject, &deployment);
    // Lost by either account: the holder's or the store's.
    let held = guards
        .iter()
        .filter(|guard| guard.is_held())
        .count()
        .min(count_listed(&client).await);
    testbed.record("leases lost", subject, (count - held) as f64);
    guards.into_iter().for_each(Guard::abandon);
}

pub async fn hold(testbed: &Testbed) {
    let (count, time) = (testbed.options.leases, testbed.options.hold);
    hold_for(testbed, count, time, &format!(" for {time:?}")).await;
}

pub async fn leases(testbed: &Testbed) {
    for count in [testbed.options.leases, testbed.options.leases / 10] {
        hold_for(testbed, count, testbed.options.ttl * 2 / 3, "").await;
    }
}

pub async fn abandon(testbed: &Testbed) {
    let (deployment, ttl) = (testbed.deploy().await, testbed.options.ttl);
    let (client, other) = (deployment.client(), deployment.client());
    let guards = acquire_many(testbed, &client, testbed.options.leases).await;
    let bystander = guard_of(&other, Acquire::new("bystander").ttl(ttl / 5)).await;
    guards.into_iter().for_each(Guard::abandon);
    let abandoned = Instant::now();

    // Each look makes etcd walk every key that is left, so none is taken early.
    sleep(ttl).await;
    while !client
        .list("many/", 1, None)
        .await
        .unwrap()
        .resources
        .is_empty()
    {
        assert!(
            abandoned.elapsed() < ttl + PATIENCE,
            "the leases are still there"
        );
        sleep(Duration::from_millis(200)).await;
    }
    let subject = &format!("{} leases", testbed.options.leases);
    testbed.record(
        "seconds past the TTL until all are gone",
        subject,
        (abandoned.elapsed() - ttl).as_secs_f64(),
    );
    let held = is_held(&other, "bystander", bystander.token()).await && bystander.is_held();
    testbed.record("bystanders lost", subject, f64::from(!held));
    testbed.record_peak(subject, &deployment);
}

pub async fn waiters(testbed: &Testbed) {
    for count in [testbed.options.waiters, testbed.options.waiters / 10] {
        let (deployment, subject) = (testbed.deploy().await, format!("{count} waiters"));
        handoff_rate(testbed, &subject, &deployment.client(), count).await;
        testbed.record_peak(&subject, &deployment);
    }
}

pub async fn idle_waiters(testbed: &Testbed) {
    let (deployment, count) = (testbed.deploy().await, testbed.options.waiters);
    let (client, other, etcd) = (deployment.client(), deployment.client(), deployment.etcd());
    let subject = &format!("{count} waiters");
    let _holder = client.grant(lasting("awaited", 3600)).await.unwrap();
    let bystander = guard_of(&other, lasting("bystander", 2)).await;
    let mut waiters = JoinSet::new();
    for _ in 0..count {
        let client = client.clone();
        waiters.spawn(async move {
            client
                .acquire(Acquire::new("awaited").wait(Duration::MAX))
                .await
        });
    }
    let queued = async || other.list("awaited", 1, None).await.unwrap().resources[0].waiter_count;
    until("all to queue", async || queued().await == count).await;

    let time = 5 * testbed.options.duration;
    let (puts, cpu) = (etcd.puts().await, cpu_seconds(deployment.sidecar(0)));
    sleep(time).await;
    let rate = |amount: f64| amount / time.as_secs_f64();
    testbed.record(
        "etcd's puts a second",
        subject,
        rate(etcd.puts().await - puts),
    );
    testbed.record(
        "sidecar's cores",
        subject,
        rate(cpu_seconds(deployment.sidecar(0)) - cpu),
    );
    testbed.record("waiters lost", subject, (count - queued().await) as f64);
    testbed.record("bystanders lost", subject, f64::from(!bystander.is_held()));
    testbed.record_peak(subject, &deployment);
}

pub async fn ten_sidecars(testbed: &Testbed) {
    let (ten, one) = tokio::join!(
        Deployment::on_etcd_with(1, 10, testbed.sidecar()),
        testbed.deploy()
    );
    for _ in 0..testbed.options.repeats {
        for (subject, deployment) in [("10 sidecars", &ten), ("1 sidecar", &one)] {
            let clients: Vec<_> = deployment.sidecars.iter().map(Sidecar::client).collect();
            cycle_rate(testbed, subject, &clients).await;
            testbed.record_peak(subject, deployment);
        }
    }
}

pub async fn idle(testbed: &Testbed) {
    let etcd = Etcd::start(1).await;
    let http = pooled(PATIENCE);
    for _ in 0..testbed.options.repeats {
        for (subject, builder) in [
            ("on etcd", testbed.sidecar().etcd(etcd.endpoints())),
            ("embedded", testbed.sidecar()),
        ] {
            let (began, sidecar) = (Instant::now(), builder.spawn());
            let ready = format!("{}/readyz", sidecar.http());
            while !http
                .get(&ready)
                .send()
                .await
                .is_ok_and(|reply| reply.status().is_success())
            {
                assert!(began.elapsed() < PATIENCE, "the sidecar never became ready");
                sleep(Duration::from_millis(2)).await;
            }
            testbed.record(
                "ms until ready",
                subject,
                began.elapsed().as_secs_f64() * 1000.0,
            );
            sleep(testbed.options.duration / 2).await;
            testbed.record("resident MB", subject, resident_mb(&sidecar));
        }
    }
}

async fn growth(testbed: &Testbed, etcd: &Etcd, subject: &str, workers: Vec<impl Worker>) {
    let size = async || {
        // etcd commits to its file every 100 ms.
        sleep(Duration::from_millis(300)).await;
        etcd.client(0)
            .await
            .status()
            .await
            .unwrap()
            .raft_used_db_size() as f64
    };
    // Each worker also finishes one operation after the counting has ended.
    let (before, uncounted) = (size().await, workers.len() as f64);
    let tally = testbed.load(subject, workers, Duration::ZERO).await;
    let grown = size().await - before;
    testbed.record(
        "bytes of history each",
        subject,
        grown / (tally.confirmed() as f64 + uncounted),
    );
    testbed.record(
        "MB a minute at full speed",
        subject,
        grown / 1e6 * 60.0 / tally.elapsed.as_secs_f64(),
    );
}

pub async fn history(testbed: &Testbed) {
    let (deployment, count) = (testbed.deploy().await, testbed.options.clients);
    let (etcd, client) = (deployment.etcd(), deployment.client());
    growth(
        testbed,
        etcd,
        "Leasegate cycle",
        cyclers(std::slice::from_ref(&client), count),
    )
    .await;
    growth(
        testbed,
        etcd,
        &format!("{LEASEGATE} renewal"),
        probes(&client, count, true).await,
    )
    .await;
    if testbed.peers() {
        growth(
            testbed,
            etcd,
            Use::LongLived.name(),
            Use::LongLived.workers(etcd, count, 1).await,
        )
        .await;
    }
}
