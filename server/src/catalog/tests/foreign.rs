//! Files of a writer that goes by the table's path.

use std::time::Duration;

use serde_json::{Value, json};

use super::writer::{NONE, add_column};
use super::{Pair, name};
use crate::paimon::Route;
use crate::turns::Outcome;

impl Pair {
    /// With the row `1` committed through sidecar A. Also gives that snapshot.
    pub(super) async fn with_a_row() -> (Self, Value) {
        let pair = Self::new().await;
        let first = pair.insert(&pair.a, &["1"]).await;
        (pair, first)
    }
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_that_was_built_on_the_head_is_taken_in() {
    let pair = Pair::new().await;
    let first = pair.insert_by_path(&Value::Null, &["1"]).await;
    assert_eq!(pair.a.head("t").await, first);
    let second = pair.insert(&pair.a, &["2"]).await;
    let fourth = pair.insert_by_path(&second, &["3", "4"]).await;
    let merged = pair.prepare_merged(&fourth, "5").await;
    assert!(pair.commit_by_path(&merged).await);
    let shown = pair.a.ok(Route::GetHead(name("t")), json!({})).await;
    // The one commit that came through the catalog reported no files.
    assert_eq!(shown["snapshot"]["fileCount"], 4);
    pair.insert(&pair.b, &["6"]).await;
    assert_eq!(pair.select().await, ["1", "2", "3", "4", "5", "6"]);
    assert_eq!(pair.set_aside().await, NONE);
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_was_prepared_before_a_foreign_snapshot_is_stale() {
    let (pair, first) = Pair::with_a_row().await;
    let ours = pair.prepare(&first, "ours").await;
    pair.insert_by_path(&first, &["theirs"]).await;
    assert_eq!(pair.a.commit("t", &ours, 0).await, Ok(Outcome::Stale));
    assert_eq!(pair.select().await, ["1", "theirs"]);
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_that_would_erase_the_head_is_set_aside_with_its_successors() {
    for merges in [false, true] {
        let (pair, first) = Pair::with_a_row().await;
        let rival = pair.prepare(&first, "rival").await;
        pair.insert(&pair.a, &["2"]).await;
        let third = match merges {
            true => pair.prepare_merged(&rival, "p3").await,
            false => pair.prepare(&rival, "p3").await,
        };
        assert!(pair.commit_by_path(&third).await);
        pair.insert_by_path(&third, &["p4"]).await;
        assert_eq!(pair.select().await, ["1", "2"]);
        assert_eq!(pair.set_aside().await, ["p3", "p4"]);
        assert_eq!(pair.files().await["snapshot/LATEST"], "2");
    }
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_beyond_a_gap_is_set_aside_before_its_writer_goes_on_from_it() {
    let (pair, first) = Pair::with_a_row().await;
    let lost = pair.prepare(&first, "lost").await;
    pair.insert_by_path(&lost, &["p3"]).await;
    assert_eq!(pair.select().await, ["1"]);
    assert_eq!(pair.set_aside().await, ["p3"]);
}

#[tokio::test(start_paused = true)]
async fn manifests_that_are_not_avro_leave_the_proof_to_the_row_counts() {
    for (total, is_taken) in [(2, true), (3, false)] {
        let (pair, first) = Pair::with_a_row().await;
        let mut next = pair.prepare(&first, "2").await;
        next["totalRecordCount"] = json!(total);
        pair.plant_bytes("manifest/base-2", b"ORC".into()).await;
        assert!(pair.commit_by_path(&next).await);
        assert_eq!(pair.a.head("t").await == next, is_taken);
        assert_eq!(pair.set_aside().await.is_empty(), is_taken);
    }
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_that_nobody_could_read_is_set_aside() {
    for (field, value) in [
        ("schemaId", json!(1)),
        ("id", json!(7)),
        ("deltaManifestList", json!("missing")),
        ("padding", json!("x".repeat(600_000))),
    ] {
        let (pair, first) = Pair::with_a_row().await;
        let mut next = pair.prepare(&first, "bad").await;
        next[field] = value;
        pair.plant("snapshot/snapshot-2", &next).await;
        pair.insert(&pair.a, &["2"]).await;
        assert_eq!(pair.select().await, ["1", "2"], "{field}");
        assert_eq!(pair.set_aside().await, ["bad"], "{field}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_half_written_file_is_waited_for_and_set_aside_only_if_it_stays_so() {
    let (pair, first) = Pair::with_a_row().await;
    let next = pair.prepare(&first, "2").await;
    let half = || next.to_string().as_bytes()[..20].to_vec();
    pair.plant_bytes("snapshot/snapshot-2", half()).await;
    let (head, ()) = tokio::join!(pair.a.head("t"), async {
        tokio::time::sleep(Duration::from_secs(3)).await;
        pair.plant("snapshot/snapshot-2", &next).await;
    });
    assert_eq!(head, next);

    pair.plant_bytes("snapshot/snapshot-3", half()).await;
    pair.insert(&pair.a, &["3"]).await;
    assert_eq!(pair.select().await, ["1", "2", "3"]);
    assert_eq!(pair.set_aside().await, ["snapshot-3"]);
}

#[tokio::test(start_paused = true)]
async fn a_foreign_schema_is_taken_in_before_it_is_shown_or_built_on() {
    let pair = Pair::new().await;
    pair.add_column_by_path(0, "p").await;
    assert_eq!(pair.columns().await, ["k", "p"]);
    pair.add_column_by_path(1, "q").await;
    pair.a.alter("t", add_column("r")).await;
    assert_eq!(pair.columns().await, ["k", "p", "q", "r"]);

    pair.add_column_by_path(3, "s").await;
    let mut snapshot = pair.prepare(&Value::Null, "1").await;
    snapshot["schemaId"] = json!(4);
    assert!(pair.commit_by_path(&snapshot).await);
    assert_eq!(pair.select().await, ["1"]);
    assert_eq!(pair.set_aside().await, NONE);
}

#[tokio::test(start_paused = true)]
async fn tags_branches_and_fast_forwards_see_foreign_snapshots() {
    let pair = Pair::new().await;
    pair.insert_by_path(&Value::Null, &["1"]).await;
    pair.a.tag("t", "one", 1).await;
    pair.a.create_branch("b", Some("one")).await;
    let next = pair.prepare(&pair.a.head("t$branch_b").await, "2").await;
    pair.plant("branch/branch-b/snapshot/snapshot-2", &next)
        .await;
    pair.a.forward_branch("b").await;
    assert_eq!(pair.select().await, ["1", "2"]);
}

#[tokio::test(start_paused = true)]
async fn a_new_branch_sets_aside_what_lies_in_its_directory() {
    let pair = Pair::new().await;
    let old = pair.prepare(&Value::Null, "old").await;
    pair.plant("branch/branch-b/snapshot/snapshot-1", &old)
        .await;
    pair.a.create_branch("b", None).await;
    assert_eq!(pair.a.head("t$branch_b").await, Value::Null);
    assert_eq!(pair.set_aside().await, ["old"]);
}
