//! What many leases, waiters and sidecars cost in time, memory and history.

use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use leasegate::cli::bench::load::Worker;
use leasegate_client::{Acquire, Client, Guard};
use leasegate_tests::deployment::Deployment;
use leasegate_tests::etcd::Etcd;
use leasegate_tests::process::PATIENCE;
use leasegate_tests::sidecar::Sidecar;
use tokio::time::sleep;

use crate::peers::etcd::Use;
use crate::rig::{LEASEGATE, Rig, cpu_seconds, cyclers, peak_mb, resident_mb};
use crate::speed::{CYCLES, HANDOFFS, handoff_rate, probes};

const PEAK: &str = "sidecar's peak MB";

async fn acquire_many(rig: &Rig, client: &Client, count: usize) -> Vec<Guard> {
    let acquire =
        |index| client.acquire(Acquire::new(format!("many/{index}")).ttl(rig.options.ttl));
    let guards = stream::iter(0..count)
        .map(acquire)
        .buffer_unordered(rig.options.clients);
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
async fn hold_for(rig: &Rig, count: usize, time: Duration, subject: &str) {
    let deployment = rig.deploy().await;
    let (sidecar, client, began) = (deployment.sidecar(0), deployment.client(), Instant::now());
    let guards = acquire_many(rig, &client, count).await;
    rig.record("seconds to acquire", subject, began.elapsed().as_secs_f64());

    let cpu = cpu_seconds(sidecar);
    sleep(time).await;
    rig.record(
        "sidecar's cores",
        subject,
        (cpu_seconds(sidecar) - cpu) / time.as_secs_f64(),
    );
    rig.record(PEAK, subject, peak_mb(sidecar));
    // Lost by either account: the holder's or the store's.
    let held = guards
        .iter()
        .filter(|guard| guard.is_held())
        .count()
        .min(count_listed(&client).await);
    rig.record("leases lost", subject, (count - held) as f64);
    guards.into_iter().for_each(Guard::abandon);
}

pub async fn hold(rig: &Rig) {
    let (count, time) = (rig.options.leases, rig.options.hold);
    hold_for(rig, count, time, &format!("{count} leases for {time:?}")).await;
}

pub async fn leases(rig: &Rig) {
    for count in [rig.options.leases, rig.options.leases / 10] {
        hold_for(
            rig,
            count,
            rig.options.ttl * 2 / 3,
            &format!("{count} leases"),
        )
        .await;
    }
}

pub async fn abandon(rig: &Rig) {
    let (deployment, ttl) = (rig.deploy().await, rig.options.ttl);
    let (client, other) = (deployment.client(), deployment.client());
    let guards = acquire_many(rig, &client, rig.options.leases).await;
    let bystander = other
        .acquire(Acquire::new("bystander").ttl(ttl / 5))
        .await
        .unwrap();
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
    let subject = &format!("{} leases", rig.options.leases);
    rig.record(
        "seconds past the TTL until all are gone",
        subject,
        (abandoned.elapsed() - ttl).as_secs_f64(),
    );
    let held = other
        .check("bystander", bystander.token())
        .await
        .unwrap()
        .held
        && bystander.is_held();
    rig.record("bystanders lost", subject, f64::from(!held));
    rig.record(PEAK, subject, peak_mb(deployment.sidecar(0)));
}

pub async fn waiters(rig: &Rig) {
    for count in [rig.options.waiters, rig.options.waiters / 10] {
        let (deployment, subject) = (rig.deploy().await, format!("{count} waiters"));
        rig.record(
            HANDOFFS,
            &subject,
            handoff_rate(rig, &deployment.client(), count).await,
        );
        rig.record(PEAK, &subject, peak_mb(deployment.sidecar(0)));
    }
}

pub async fn ten_sidecars(rig: &Rig) {
    let (ten, one) = tokio::join!(Deployment::on_etcd_with(1, 10, rig.sidecar()), rig.deploy());
    for _ in 0..rig.options.repeats {
        for (subject, deployment) in [("10 sidecars", &ten), ("1 sidecar", &one)] {
            let clients: Vec<_> = deployment.sidecars.iter().map(Sidecar::client).collect();
            rig.rate(CYCLES, subject, cyclers(&clients, rig.options.clients))
                .await;
            rig.record(
                PEAK,
                subject,
                deployment.sidecars.iter().map(peak_mb).fold(0.0, f64::max),
            );
        }
    }
}

pub async fn idle(rig: &Rig) {
    let etcd = Etcd::start(1).await;
    let http = reqwest::Client::builder()
        .no_proxy()
        .timeout(PATIENCE)
        .build()
        .unwrap();
    for _ in 0..rig.options.repeats {
        for (subject, builder) in [
            ("on etcd", rig.sidecar().etcd(etcd.endpoints())),
            ("embedded", rig.sidecar()),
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
            rig.record(
                "ms until ready",
                subject,
                began.elapsed().as_secs_f64() * 1000.0,
            );
            sleep(rig.options.duration / 2).await;
            rig.record("resident MB", subject, resident_mb(&sidecar));
        }
    }
}

async fn growth(rig: &Rig, etcd: &Etcd, subject: &str, workers: Vec<impl Worker>) {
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
    let tally = rig.load(subject, workers, Duration::ZERO).await;
    let grown = size().await - before;
    rig.record(
        "bytes of history each",
        subject,
        grown / (tally.confirmed() as f64 + uncounted),
    );
    rig.record(
        "MB a minute at full speed",
        subject,
        grown / 1e6 * 60.0 / tally.elapsed.as_secs_f64(),
    );
}

pub async fn history(rig: &Rig) {
    let (deployment, count) = (rig.deploy().await, rig.options.clients);
    let (etcd, client) = (deployment.etcd(), deployment.client());
    growth(
        rig,
        etcd,
        "Leasegate cycle",
        cyclers(std::slice::from_ref(&client), count),
    )
    .await;
    growth(
        rig,
        etcd,
        &format!("{LEASEGATE} renewal"),
        probes(&client, count, true).await,
    )
    .await;
    if rig.peers() {
        growth(
            rig,
            etcd,
            Use::LongLived.name(),
            Use::LongLived.workers(rig, etcd, count).await,
        )
        .await;
    }
}
