//! A writer that goes by the path, against commits, rollbacks and sidecars that freeze or die.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};

use super::writer::{NONE, add_column};
use super::{Node, Pair, name};
use crate::catalog::warehouse::{BranchDir, Series};
use crate::paimon::Route;
use crate::turns::Outcome;

#[tokio::test(start_paused = true)]
async fn the_loser_of_a_race_for_one_id_is_kept_and_so_is_what_it_builds_next() {
    let (pair, first) = Pair::with_a_row().await;
    let stalled = pair.a.disk.stall("snapshot-2");
    let (_, third) = tokio::join!(pair.insert(&pair.a, &["2"]), async {
        let _resume = stalled.await.unwrap();
        let rival = pair.insert_by_path(&first, &["p2"]).await;
        pair.prepare(&rival, "p3").await
    });
    assert_eq!(pair.set_aside().await, ["p2"]);
    assert!(pair.commit_by_path(&third).await);
    let head = pair.insert(&pair.b, &["3"]).await;
    pair.insert_by_path(&head, &["4"]).await;
    assert_eq!(pair.select().await, ["1", "2", "3", "4"]);
    assert_eq!(pair.set_aside().await, ["p2", "p3"]);
}

#[tokio::test(start_paused = true)]
async fn a_schema_that_lost_a_race_is_kept_with_what_was_written_for_it() {
    let pair = Pair::new().await;
    let stalled = pair.a.disk.stall("schema-1");
    let alter = pair.a.alter("t", add_column("ours"));
    let (_, successor) = tokio::join!(alter, async {
        let _resume = stalled.await.unwrap();
        pair.add_column_by_path(0, "theirs").await;
        let successor = pair.add_column_by_path(1, "more").await;
        pair.delete("schema/schema-2").await;
        successor
    });
    pair.plant("schema/schema-2", &successor).await;
    let mut snapshot = pair.prepare(&Value::Null, "p1").await;
    snapshot["schemaId"] = json!(1);
    assert!(pair.commit_by_path(&snapshot).await);
    assert_eq!(pair.columns().await, ["k", "ours"]);
    assert_eq!(pair.select().await, NONE);
    assert_eq!(pair.set_aside().await, ["p1", "schema-1", "schema-2"]);
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_was_rolled_back_stays_away_when_its_sidecar_writes_it_late_and_dies() {
    let rollback = (
        Route::Rollback(name("t")),
        json!({"instant": {"type": "tag", "tagName": "one"}}),
    );
    let forward = (Route::ForwardBranch(name("t"), "b".into()), json!({}));
    for (route, body) in [rollback, forward] {
        let (pair, _) = Pair::with_a_row().await;
        pair.b.tag("t", "one", 1).await;
        pair.b.create_branch("b", Some("one")).await;
        let stalled = pair.a.disk.stall("snapshot-2");
        tokio::join!(pair.insert(&pair.a, &["late"]), async {
            let _resume = stalled.await.unwrap();
            pair.b.ok(route, body).await;
            pair.a.disk.fail_after(1);
        });
        assert_eq!(pair.snapshot_files().await, ["1", "late"]);
        assert_eq!(pair.select().await, ["1"]);
        assert_eq!(pair.snapshot_files().await, ["1"]);
        assert_eq!(pair.set_aside().await, NONE);
    }
}

#[tokio::test(start_paused = true)]
async fn a_commit_to_a_dropped_branch_stays_out_of_the_next_branch_of_that_name() {
    let pair = Pair::new().await;
    let create = || pair.b.create_branch("b", None);
    create().await;
    let late = pair.prepare(&Value::Null, "late").await;
    let stalled = pair.a.disk.stall("snapshot-1");
    let (outcome, ()) = tokio::join!(pair.a.commit("t$branch_b", &late, 0), async {
        let _resume = stalled.await.unwrap();
        pair.b.drop_branch("b").await;
        create().await;
        pair.a.disk.fail_after(1);
    });
    assert_eq!(outcome, Ok(Outcome::Published));
    assert_eq!(
        pair.files().await["branch/branch-b/snapshot/snapshot-1"],
        "late"
    );
    assert_eq!(pair.b.head("t$branch_b").await, Value::Null);
}

#[tokio::test(start_paused = true)]
async fn after_a_rollback_that_recorded_nothing_only_newer_files_are_taken_in() {
    for (time, rows) in [(0, &["1"][..]), (1_i64 << 50, &["1", "p2"])] {
        let (pair, first) = Pair::with_a_row().await;
        pair.insert(&pair.a, &["2"]).await;
        pair.a.roll_back(1).await.unwrap();
        let markers = pair.key("_leasegate").await;
        pair.warehouse().purge(&markers, || true).await.unwrap();
        let mut next = pair.prepare(&first, "p2").await;
        next["timeMillis"] = json!(time);
        assert!(pair.commit_by_path(&next).await);
        assert_eq!(pair.select().await, rows);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_that_is_finished_twice_spares_what_was_written_in_between() {
    let (pair, first) = Pair::with_a_row().await;
    pair.insert(&pair.a, &["2"]).await;
    // Its last step.
    let stalled = pair.a.disk.stall("EARLIEST");
    let (rolled_back, ()) = tokio::join!(pair.a.roll_back(1), async {
        let _resume = stalled.await.unwrap();
        pair.insert_by_path(&first, &["p2"]).await;
        pair.a.disk.fail_after(0);
    });
    rolled_back.unwrap();
    assert_eq!(pair.select().await, ["1", "p2"]);
}

#[tokio::test(start_paused = true)]
async fn a_frozen_rollback_does_not_delete_a_file_that_the_store_has_not_seen() {
    let (pair, first) = Pair::with_a_row().await;
    pair.insert(&pair.a, &["2"]).await;
    let stalled = pair.a.disk.stall("snapshot-2");
    let (rolled_back, ()) = tokio::join!(pair.a.roll_back(1), async {
        let _resume = stalled.await.unwrap();
        pair.revoke_lock().await;
        assert_eq!(pair.b.head("t").await, first);
        pair.insert_by_path(&first, &["p2"]).await;
    });
    rolled_back.unwrap();
    assert_eq!(pair.select().await, ["1", "p2"]);
    assert_eq!(pair.set_aside().await, NONE);
}

#[tokio::test(start_paused = true)]
async fn a_sidecar_that_freezes_while_it_takes_a_file_in_does_not_undo_a_rollback() {
    let (pair, first) = Pair::with_a_row().await;
    pair.insert_by_path(&first, &["p2"]).await;
    let stalled = pair.a.disk.stall_read("rows-p2");
    let (head, ()) = tokio::join!(pair.a.head("t"), async {
        let _resume = stalled.await.unwrap();
        pair.revoke_lock().await;
        pair.b.roll_back(1).await.unwrap();
    });
    assert_eq!(head, first);
    assert_eq!(pair.snapshot_files().await, ["1"]);
}

#[tokio::test(start_paused = true)]
async fn setting_aside_that_stops_after_any_step_loses_nothing() {
    for steps in 0..8 {
        let (pair, first) = Pair::with_a_row().await;
        let stalled = pair.a.disk.stall("snapshot-2");
        tokio::join!(pair.insert(&pair.a, &["2"]), async {
            let _resume = stalled.await.unwrap();
            pair.insert_by_path(&first, &["p2", "p3", "p4"]).await;
            pair.a.disk.fail_after(steps);
        });
        assert_eq!(pair.select().await, ["1", "2"], "{steps} steps");
        assert_eq!(pair.set_aside().await, ["p2", "p3", "p4"], "{steps} steps");
    }
}

async fn pause(up_to_millis: u64) {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(..up_to_millis))).await;
}

impl Pair {
    /// The newest snapshot file, which is all that a writer by path knows of the table.
    async fn newest_file(&self) -> Value {
        let dir = BranchDir::new(self.key("").await.trim_end_matches('/'), "main");
        let ids = self.warehouse().ids(&dir, Series::Snapshot).await.unwrap();
        let path = format!("snapshot/snapshot-{}", ids.last().unwrap());
        self.read(&path).await.unwrap()
    }
}

/// Two writers go through the sidecars and two by path. Returns the rows that each kind was told
/// are committed.
async fn race(pair: &Pair) -> [BTreeSet<String>; 2] {
    let acknowledged = [(); 2].map(|()| RefCell::new(BTreeSet::new()));
    let [through, by_path] = &acknowledged;
    let nodes = [&pair.a, &pair.b];
    nodes.iter().for_each(|node| node.disk.dawdle());
    let commit = async |(writer, node): (usize, &&Node)| {
        for n in 0..8 {
            let row = format!("c{writer}-{n}");
            let snapshot = pair.prepare(&node.head("t").await, &row).await;
            if node.commit("t", &snapshot, 0).await.unwrap() == Outcome::Published {
                through.borrow_mut().insert(row);
            }
        }
    };
    let bypass = async |writer: usize| {
        for n in 0..6 {
            pause(1500).await;
            let row = format!("p{writer}-{n}");
            let snapshot = pair.prepare(&pair.newest_file().await, &row).await;
            pause(100).await;
            if pair.commit_by_path(&snapshot).await {
                by_path.borrow_mut().insert(row);
            }
        }
    };
    tokio::join!(
        join_all(nodes.iter().enumerate().map(commit)),
        join_all((0..2).map(bypass))
    );
    acknowledged.map(RefCell::into_inner)
}

#[tokio::test(start_paused = true)]
async fn every_acknowledged_commit_is_in_the_table_or_if_it_went_by_path_set_aside() {
    let (mut taken, mut kept) = (0, 0);
    for seed in 0..15 {
        fastrand::seed(seed);
        let pair = Pair::new().await;
        pair.insert(&pair.a, &["first"]).await;
        let [through, by_path] = race(&pair).await;
        let rows = BTreeSet::from_iter(pair.select().await);
        let aside = BTreeSet::from_iter(pair.set_aside().await);
        assert!(through.is_subset(&rows), "seed {seed}");
        assert_eq!(&by_path - &rows, aside, "seed {seed}");
        assert_eq!(rows.len() + aside.len(), 1 + through.len() + by_path.len());
        taken += by_path.len() - aside.len();
        kept += aside.len();
    }
    assert!(taken > 15 && kept > 3, "{taken} taken in, {kept} set aside");
}

#[tokio::test(start_paused = true)]
async fn writers_of_both_kinds_that_race_rollbacks_leave_one_unbroken_history() {
    for seed in 0..15 {
        fastrand::seed(seed);
        let pair = Pair::new().await;
        pair.insert(&pair.a, &["first"]).await;
        let roll_back = async |node: &Node| {
            for _ in 0..3 {
                pause(2000).await;
                let head = node.head("t").await["id"].as_i64().unwrap();
                let result = node.roll_back((head - fastrand::i64(1..3)).max(1)).await;
                assert!(result.is_ok() || result.is_err_and(|error| error.status == 404));
            }
        };
        tokio::join!(race(&pair), roll_back(&pair.a), roll_back(&pair.b));

        let listed = pair.a.ok(Route::ListSnapshots(name("t")), json!({})).await;
        let listed = listed["snapshots"].as_array().unwrap();
        assert_eq!(json!(listed.len()), listed[0]["id"], "seed {seed}");
        assert_eq!(pair.select().await.len(), listed.len(), "seed {seed}");
        for pair in listed.windows(2) {
            assert_eq!(pair[0]["base"], pair[1]["uuid"], "seed {seed}");
        }
    }
}
