//! Going back to a snapshot or a tag.

use std::cell::Cell;

use futures::future::join_all;
use leasegate_tests::rest::TURNS;
use serde_json::json;

use crate::calls::{Rig, create_tag, names, read_json, roll_back};

#[tokio::test]
async fn a_rollback_deletes_what_came_later_and_ignores_the_lease() {
    let rig = Rig::embedded().await;
    let table = rig.api(0).create_table("t", &[TURNS]).await;
    table.append("main", 4).await;
    create_tag(&table, "two", 2).await.ok();
    create_tag(&table, "three", 3).await.ok();
    let dir = table.dir().await;
    std::fs::create_dir(dir.join("changelog")).unwrap();
    for (name, text) in [
        ("changelog-1", "{}"),
        ("changelog-3", "{}"),
        ("LATEST", "3"),
    ] {
        std::fs::write(dir.join("changelog").join(name), text).unwrap();
    }
    assert!(table.lock("holder").await.acquired());
    let overtaken = table.prepare("holder").await;

    roll_back(&table, 9, None)
        .await
        .fails_for("SNAPSHOT", 404, "9");
    roll_back(&table, 2, Some(3))
        .await
        .fails(409, "snapshot 4 is not 3");
    let other = json!({"instant": {"type": "snapshot", "snapshotId": 2}, "tableId": "other"});
    table
        .post("/rollback", &other)
        .await
        .fails_for("TABLE", 404, "d.t");
    roll_back(&table, 2, Some(4)).await.ok();

    assert_eq!(
        names(dir.join("snapshot")),
        ["EARLIEST", "LATEST", "snapshot-1", "snapshot-2"]
    );
    assert_eq!(names(dir.join("tag")), ["tag-two"]);
    assert_eq!(names(dir.join("changelog")), ["LATEST", "changelog-1"]);
    assert_eq!(read_json(dir.join("snapshot/LATEST")), 2);
    assert_eq!(read_json(dir.join("changelog/LATEST")), 1);
    assert!(!table.send(&overtaken).await.success());
    table.append("holder", 1).await;
    assert_eq!(table.committers().await, ["main", "main", "holder"]);
}

#[tokio::test]
async fn a_tag_brings_back_an_expired_snapshot_and_nothing_else_does() {
    let rig = Rig::embedded().await;
    let table = rig.table(4).await;
    let first = table.history().await.remove(0);
    create_tag(&table, "one", 1).await.ok();
    let files = table.dir().await.join("snapshot");
    for name in ["snapshot-1", "snapshot-2"] {
        std::fs::remove_file(files.join(name)).unwrap();
    }
    std::fs::write(files.join("EARLIEST"), "3").unwrap();

    roll_back(&table, 2, None).await.fails(404, "Snapshot 2");
    let to_tag = |name| json!({"instant": {"type": "tag", "tagName": name}});
    table
        .post("/rollback", &to_tag("nope"))
        .await
        .fails(404, "Tag nope");
    table.post("/rollback", &to_tag("one")).await.ok();
    assert_eq!(names(&files), ["EARLIEST", "LATEST", "snapshot-1"]);
    assert_eq!(read_json(files.join("snapshot-1")), first);
    assert_eq!(read_json(files.join("EARLIEST")), 1);
}

#[tokio::test]
async fn undoing_a_compaction_twice_does_not_undo_the_commit_that_took_its_id() {
    let rig = Rig::embedded().await;
    let table = rig.table(1).await;
    for _ in 0..2 {
        let mut compaction = table.prepare("compactor").await;
        compaction["snapshot"]["commitKind"] = json!("COMPACT");
        assert!(table.send(&compaction).await.success());
        roll_back(&table, 1, Some(2)).await.ok();
    }
    table.append("rival", 1).await;
    roll_back(&table, 1, Some(2)).await.fails(409, "reused");
    assert_eq!(table.committers().await, ["main", "rival"]);
}

#[tokio::test]
async fn steps_back_follow_each_other_while_no_id_is_reused() {
    let rig = Rig::embedded().await;
    let table = rig.table(4).await;
    roll_back(&table, 3, Some(4)).await.ok();
    roll_back(&table, 2, Some(3)).await.ok();
    table.append("rival", 2).await;
    roll_back(&table, 3, None).await.ok();
    roll_back(&table, 2, Some(3)).await.fails(409, "reused");
}

#[tokio::test]
async fn rollbacks_that_race_commits_leave_one_history_in_the_store_and_the_files() {
    let rig = Rig::two_on_etcd().await;
    let table = rig.table(1).await;
    let (writing, rollbacks) = (Cell::new(4), Cell::new(0));
    let write = async |n: usize| {
        let table = table.through(rig.api(n));
        for _ in 0..30 {
            let mut commit = table.prepare("w").await;
            commit["snapshot"]["base"] = commit["baseSnapshotUuid"].clone();
            table.send(&commit).await.ok();
        }
        writing.set(writing.get() - 1);
    };
    let roll = async {
        while writing.get() > 0 {
            let table = table.through(rig.api(rollbacks.get()));
            if let head @ 4.. = table.head().await["id"].as_i64().unwrap() {
                roll_back(&table, head - 1, None).await.ok();
                rollbacks.set(rollbacks.get() + 1);
            }
        }
    };
    tokio::join!(join_all((0..4).map(write)), roll);

    assert!(rollbacks.get() > 0);
    let files = names(table.dir().await.join("snapshot"));
    let history = table.history().await;
    assert_eq!(files.len(), history.len() + 2, "{files:?}");
    for pair in history.windows(2) {
        assert_eq!(pair[1]["base"], pair[0]["uuid"]);
    }
    assert_eq!(
        table.get("/snapshots/EARLIEST").await.ok()["snapshot"],
        history[0]
    );
}
