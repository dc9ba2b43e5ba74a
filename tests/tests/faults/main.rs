//! Real processes under real faults. `traffic` records a history, and `check` judges it.
//!
//! `LEASEGATE_FAULT_SECONDS` sets the length of the cluster's run, and `LEASEGATE_FAULT_SEED` the
//! choice of faults and calls. Real processes do not replay exactly, so a failed run saves its history.

mod check;
mod cluster;
mod election;
mod embedded;
mod history;
mod nemesis;
mod traffic;

use std::time::Duration;

use fastrand::Rng;

use cluster::Cluster;
use traffic::Traffic;

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty())?;
    let number = text.parse();
    Some(number.unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")))
}

fn seeded() -> Rng {
    let seed = setting("LEASEGATE_FAULT_SEED").unwrap_or(1);
    println!("LEASEGATE_FAULT_SEED={seed}");
    Rng::with_seed(seed)
}

async fn pause(rng: &mut Rng, millis: std::ops::Range<u64>) {
    tokio::time::sleep(Duration::from_millis(rng.u64(millis))).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn three_sidecars_on_etcd_keep_their_guarantees_under_faults() {
    let length = Duration::from_secs(setting("LEASEGATE_FAULT_SECONDS").unwrap_or(30));
    let mut rng = seeded();
    let cluster = Cluster::start().await;
    let mut traffic = Traffic::start(cluster.routes(), &mut rng).await;
    traffic.add_appenders(&cluster.iceberg, &mut rng).await;
    let recorder = traffic.recorder();
    let upgrade = async {
        tokio::time::sleep(Duration::from_secs(5)).await;
        cluster.upgrade().await;
        recorder.fault("the store is upgraded".into());
    };
    tokio::join!(nemesis::run(&cluster, &recorder, length, &mut rng), upgrade);
    let history = traffic.finish().await;
    for sidecar in &cluster.sidecars {
        let log = sidecar.log();
        let alarming = |line: &&str| line.contains("panicked") || line.contains("stopped serving");
        assert_eq!(log.lines().find(alarming), None);
    }
    check::all(&history, "etcd");
    // A short run may miss these by chance.
    if length >= Duration::from_secs(300) {
        let fenced = history.holds.values().any(|holds| holds.fenced_off > 0);
        let mut calls = history.leases.values().flatten();
        assert!(fenced, "the faults left no stale holder to fence off");
        assert!(
            calls.any(|call| call.answered.is_none()),
            "the faults left no call in doubt"
        );
    }
}
