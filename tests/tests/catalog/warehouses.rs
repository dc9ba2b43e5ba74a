//! A store belongs to one warehouse.

use std::path::Path;

use leasegate_tests::sidecar::{Builder, Sidecar};

use crate::calls::Rig;

fn beside(rig: &Rig, warehouse: &Path) -> Builder {
    let builder = Sidecar::builder().etcd(rig.deployment.etcd().endpoints());
    builder.warehouse(warehouse)
}

#[tokio::test]
async fn a_sidecar_with_another_warehouse_does_not_start() {
    let rig = Rig::two_on_etcd().await;
    let table = rig.table(1).await;
    let (first, second) = (
        rig.dir.path().join("warehouse"),
        rig.dir.path().join("second"),
    );
    let both = format!("{}, not in file://{}", first.display(), second.display());
    beside(&rig, &second).refuses(&both).await;
    let moved = || beside(&rig, &second).args(["--warehouse-moved"]);
    moved().refuses("is not the warehouse").await;

    // As on another host, where the same path is another disk.
    rig.deployment.sidecars.iter().for_each(Sidecar::kill);
    std::fs::rename(&first, &second).unwrap();
    beside(&rig, &first).refuses("is not the warehouse").await;

    beside(&rig, &second).refuses("--warehouse-moved").await;
    let sidecar = moved().start().await;
    let table = table.through(sidecar.api());
    assert!(table.dir().await.starts_with(&second));
    table.append("moved", 1).await;
    assert_eq!(table.committers().await, ["main", "moved"]);
}

#[tokio::test]
async fn a_sidecar_that_starts_while_etcd_is_down_waits_for_it() {
    let rig = Rig::two_on_etcd().await;
    let (table, etcd) = (rig.table(1).await, rig.deployment.etcd());
    etcd.kill_all();
    let sidecar = beside(&rig, &rig.dir.path().join("warehouse")).spawn();
    let process = sidecar.process();
    process.wait_for_line("waits for its store").await;
    etcd.restart_all().await;
    sidecar.serving().await;
    table.through(sidecar.api()).append("late", 1).await;
}

#[tokio::test]
async fn the_default_warehouse_is_in_the_data_directory() {
    let sidecar = Sidecar::embedded().await;
    let table = sidecar.first_table("t", &[]).await;
    sidecar.restart().await;
    assert!(
        table
            .dir()
            .await
            .starts_with(sidecar.data_dir().join("warehouse"))
    );
}

#[tokio::test]
async fn a_warehouse_that_cannot_be_opened_is_named() {
    for uri in ["hdfs://host/w", "/dev/null/w"] {
        let builder = Sidecar::builder().args(["--warehouse", uri]);
        builder.refuses(uri).await;
    }
}
