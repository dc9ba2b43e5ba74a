//! A sidecar dies between the store's commit and the snapshot file.

use etcd_client::GetOptions;
use leasegate_tests::etcd::Etcd;
use leasegate_tests::paimon_clients::{output, pypaimon};
use leasegate_tests::process::until;
use leasegate_tests::tripwire::Tripwire;

use leasegate_tests::rig::{Mode, Rig};

use crate::writers::writers;

/// Of all that a sidecar sends to etcd, only a snapshot holds this.
const IN_A_SNAPSHOT: &str = "deltaManifestList";

#[tokio::test]
async fn a_kill_between_the_commit_and_its_snapshot_file_loses_nothing() {
    let (catalog, etcd) = (
        Rig::unstarted(Mode::BuiltIn, &[]).await,
        Etcd::start(1).await,
    );
    let wire = Tripwire::to(etcd.address(0)).await;
    let sidecar = catalog.builder.clone().etcd(wire.url()).start().await;
    wire.arm(IN_A_SNAPSHOT);

    let kill = async {
        let mut store = etcd.client(0).await;
        let stored = async || {
            let all = store
                .get("", Some(GetOptions::new().with_all_keys()))
                .await
                .unwrap();
            let is_snapshot = |value| String::from_utf8_lossy(value).contains(IN_A_SNAPSHOT);
            all.kvs().iter().any(|entry| is_snapshot(entry.value()))
        };
        until("the commit in etcd", stored).await;
        sidecar.kill();
        assert!(wire.has_tripped());
        assert_eq!(files_named(catalog.dir.path(), "snapshot-1"), 0);
        wire.reset();
        sidecar.restart().await;
    };
    // The writer may ride the crash out, or find the sidecar gone and give up.
    let mut first = tokio::process::Command::from(writers([&sidecar], &["--writers=1"]));
    tokio::join!(first.kill_on_drop(true).output(), kill)
        .0
        .unwrap();

    let mut next = pypaimon("2.1.0", "tests/paimon/python/after_crash.py");
    next.arg(sidecar.http());
    assert_eq!(output(next).await, "[(0, 1)]\n[(0, 1), (1, 1)]\n");
    assert_eq!(files_named(catalog.dir.path(), "snapshot-1"), 1);
}

fn files_named(dir: &std::path::Path, name: &str) -> usize {
    let count = |entry: std::fs::DirEntry| match entry.path() {
        path if path.is_dir() => files_named(&path, name),
        path => path.ends_with(name).into(),
    };
    dir.read_dir().unwrap().flatten().map(count).sum()
}
