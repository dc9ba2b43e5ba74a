//! kill -9 at the worst moment. A named pipe in place of a file stops the sidecar exactly there,
//! since opening it waits for a writer that never comes.

use std::path::Path;

use leasegate_client::metadata;
use leasegate_tests::process::until;

use crate::calls::{Rig, branch, create_branch, create_tag, forward, names, read_json, roll_back};

fn trap(path: &Path) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let made = std::process::Command::new("mkfifo").arg(path).status();
    assert!(made.unwrap().success());
}

/// Kills the first sidecar once `reached` holds. On the embedded store it is then started again.
async fn kill_when(rig: &Rig, trap: &Path, reached: impl AsyncFn() -> bool) {
    until("the sidecar to get there", reached).await;
    rig.deployment.sidecar(0).kill();
    let removed = std::fs::remove_file(trap).or_else(|_| std::fs::remove_dir(trap));
    removed.unwrap();
    if rig.deployment.etcd.is_none() {
        rig.deployment.sidecar(0).restart().await;
    }
}

async fn between_the_stores_commit_and_the_file(rig: Rig) {
    let table = rig.table(1).await;
    let file = table.dir().await.join("snapshot/snapshot-2");
    let head = metadata::Path::root()
        .child("leasegate.paimon", "default")
        .child("database", "d")
        .child("table", "t")
        .child("branch", "main");
    let store = rig.deployment.client().metadata();
    let before = store.get(&head).await.unwrap().version;
    let commit = table.prepare("killed").await;
    // A pipe would stop the look that comes before the commit. This stops only the write.
    std::fs::create_dir(&file).unwrap();
    let is_stored = async || store.get(&head).await.unwrap().version > before;
    let (answer, ()) = tokio::join!(table.send(&commit), kill_when(&rig, &file, is_stored));
    assert_eq!(answer.status, 0, "{answer:?}");
    assert!(!file.exists());

    let table = table.through(rig.api(1));
    assert_eq!(table.head().await, commit["snapshot"]);
    assert_eq!(read_json(&file), commit["snapshot"]);
    assert!(table.send(&commit).await.success(), "the writer's retry");
    table.append("next", 1).await;
    assert_eq!(table.committers().await, ["main", "killed", "next"]);
}

#[tokio::test]
async fn a_kill_between_the_embedded_stores_commit_and_the_file_loses_nothing() {
    between_the_stores_commit_and_the_file(Rig::embedded().await).await;
}

#[tokio::test]
async fn a_kill_between_etcds_commit_and_the_file_loses_nothing() {
    between_the_stores_commit_and_the_file(Rig::two_on_etcd().await).await;
}

#[tokio::test]
async fn a_rollback_killed_half_way_is_finished_before_the_next_commit() {
    let rig = Rig::two_on_etcd().await;
    let table = rig.table(5).await;
    create_tag(&table, "four", 4).await.ok();
    let next = table.prepare_on(&table.history().await[1], "next");
    let dir = table.dir().await;
    // It is read after the tags are deleted, and before the snapshots are.
    let hint = dir.join("changelog/LATEST");
    trap(&hint);
    let half_way = async || names(dir.join("tag")).is_empty();
    let (answer, ()) = tokio::join!(roll_back(&table, 2, None), kill_when(&rig, &hint, half_way));
    assert_eq!(answer.status, 0, "{answer:?}");
    assert!(dir.join("snapshot/snapshot-5").exists());

    let table = table.through(rig.api(1));
    assert!(table.send(&next).await.success());
    assert_eq!(
        names(dir.join("snapshot"))[2..],
        ["snapshot-1", "snapshot-2", "snapshot-3"]
    );
    assert_eq!(table.committers().await, ["main", "main", "next"]);
}

#[tokio::test]
async fn a_fast_forward_killed_half_way_is_finished_before_its_head_is_shown() {
    let rig = Rig::embedded().await;
    let table = rig.table(4).await;
    create_tag(&table, "one", 1).await.ok();
    create_branch(&table, "b", Some("one")).await.ok();
    branch(&table, "b").append("b", 2).await;
    let dir = table.dir().await;
    let hint = dir.join("changelog/LATEST");
    trap(&hint);
    let [own, theirs] = ["", "branch/branch-b"].map(|it| dir.join(it).join("snapshot/snapshot-2"));
    let half_way = async || std::fs::read(&own).ok() == std::fs::read(&theirs).ok();
    let (answer, ()) = tokio::join!(forward(&table, "b"), kill_when(&rig, &hint, half_way));
    assert_eq!(answer.status, 0, "{answer:?}");
    assert!(dir.join("snapshot/snapshot-4").exists());

    assert_eq!(table.committers().await, ["main", "b", "b"]);
    assert!(!dir.join("snapshot/snapshot-4").exists());
}
