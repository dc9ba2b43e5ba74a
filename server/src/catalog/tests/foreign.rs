//! Files of a writer that goes by the table's path.

use std::time::Duration;

use serde_json::{Value, json};

use super::writer::{NONE, add_column};
use super::{World, name};
use crate::paimon::Route;
use crate::turns::Outcome;

#[tokio::test(start_paused = true)]
async fn a_snapshot_that_was_built_on_the_head_is_taken_in() {
    let world = World::new().await;
    let first = world.insert_by_path(&Value::Null, &["1"]).await;
    assert_eq!(world.a.head("t").await, first);
    let second = world.insert(&world.a, &["2"]).await;
    let fourth = world.insert_by_path(&second, &["3", "4"]).await;
    let merged = world.prepare_merged(&fourth, "5").await;
    assert!(world.commit_by_path(&merged).await);
    let shown = world.a.ok(Route::GetHead(name("t")), json!({})).await;
    // The one commit that came through the catalog reported no files.
    assert_eq!(shown["snapshot"]["fileCount"], 4);
    world.insert(&world.b, &["6"]).await;
    assert_eq!(world.select().await, ["1", "2", "3", "4", "5", "6"]);
    assert_eq!(world.set_aside().await, NONE);
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_was_prepared_before_a_foreign_snapshot_is_stale() {
    let world = World::new().await;
    let first = world.insert(&world.a, &["1"]).await;
    let ours = world.prepare(&first, "ours").await;
    world.insert_by_path(&first, &["theirs"]).await;
    assert_eq!(world.a.commit("t", &ours, 0).await, Ok(Outcome::Stale));
    assert_eq!(world.select().await, ["1", "theirs"]);
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_that_would_erase_the_head_is_set_aside_with_its_successors() {
    for merges in [false, true] {
        let world = World::new().await;
        let first = world.insert(&world.a, &["1"]).await;
        let rival = world.prepare(&first, "rival").await;
        world.insert(&world.a, &["2"]).await;
        let third = match merges {
            true => world.prepare_merged(&rival, "p3").await,
            false => world.prepare(&rival, "p3").await,
        };
        assert!(world.commit_by_path(&third).await);
        world.insert_by_path(&third, &["p4"]).await;
        assert_eq!(world.select().await, ["1", "2"]);
        assert_eq!(world.set_aside().await, ["p3", "p4"]);
        assert_eq!(world.files().await["snapshot/LATEST"], "2");
    }
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_beyond_a_gap_is_set_aside_before_its_writer_goes_on_from_it() {
    let world = World::new().await;
    let first = world.insert(&world.a, &["1"]).await;
    let lost = world.prepare(&first, "lost").await;
    world.insert_by_path(&lost, &["p3"]).await;
    assert_eq!(world.select().await, ["1"]);
    assert_eq!(world.set_aside().await, ["p3"]);
}

#[tokio::test(start_paused = true)]
async fn manifests_that_are_not_avro_leave_the_proof_to_the_row_counts() {
    for (total, is_taken) in [(2, true), (3, false)] {
        let world = World::new().await;
        let first = world.insert(&world.a, &["1"]).await;
        let mut next = world.prepare(&first, "2").await;
        next["totalRecordCount"] = json!(total);
        world.plant_bytes("manifest/base-2", b"ORC".into()).await;
        assert!(world.commit_by_path(&next).await);
        assert_eq!(world.a.head("t").await == next, is_taken);
        assert_eq!(world.set_aside().await.is_empty(), is_taken);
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
        let world = World::new().await;
        let first = world.insert(&world.a, &["1"]).await;
        let mut next = world.prepare(&first, "bad").await;
        next[field] = value;
        world.plant("snapshot/snapshot-2", &next).await;
        world.insert(&world.a, &["2"]).await;
        assert_eq!(world.select().await, ["1", "2"], "{field}");
        assert_eq!(world.set_aside().await, ["bad"], "{field}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_half_written_file_is_waited_for_and_set_aside_only_if_it_stays_so() {
    let world = World::new().await;
    let first = world.insert(&world.a, &["1"]).await;
    let next = world.prepare(&first, "2").await;
    let half = || next.to_string().as_bytes()[..20].to_vec();
    world.plant_bytes("snapshot/snapshot-2", half()).await;
    let (head, ()) = tokio::join!(world.a.head("t"), async {
        tokio::time::sleep(Duration::from_secs(3)).await;
        world.plant("snapshot/snapshot-2", &next).await;
    });
    assert_eq!(head, next);

    world.plant_bytes("snapshot/snapshot-3", half()).await;
    world.insert(&world.a, &["3"]).await;
    assert_eq!(world.select().await, ["1", "2", "3"]);
    assert_eq!(world.set_aside().await, ["snapshot-3"]);
}

#[tokio::test(start_paused = true)]
async fn a_foreign_schema_is_taken_in_before_it_is_shown_or_built_on() {
    let world = World::new().await;
    world.add_column_by_path(0, "p").await;
    assert_eq!(world.columns().await, ["k", "p"]);
    world.add_column_by_path(1, "q").await;
    world
        .a
        .ok(Route::AlterTable(name("t")), add_column("r"))
        .await;
    assert_eq!(world.columns().await, ["k", "p", "q", "r"]);

    world.add_column_by_path(3, "s").await;
    let mut snapshot = world.prepare(&Value::Null, "1").await;
    snapshot["schemaId"] = json!(4);
    assert!(world.commit_by_path(&snapshot).await);
    assert_eq!(world.select().await, ["1"]);
    assert_eq!(world.set_aside().await, NONE);
}

#[tokio::test(start_paused = true)]
async fn tags_branches_and_fast_forwards_see_foreign_snapshots() {
    let world = World::new().await;
    world.insert_by_path(&Value::Null, &["1"]).await;
    world.a.tag("t", "one", 1).await;
    let branch = json!({"branch": "b", "fromTag": "one"});
    world.a.ok(Route::CreateBranch(name("t")), branch).await;
    let next = world.prepare(&world.a.head("t$branch_b").await, "2").await;
    world
        .plant("branch/branch-b/snapshot/snapshot-2", &next)
        .await;
    let forward = Route::ForwardBranch(name("t"), "b".into());
    world.a.ok(forward, json!({})).await;
    assert_eq!(world.select().await, ["1", "2"]);
}

#[tokio::test(start_paused = true)]
async fn a_new_branch_sets_aside_what_lies_in_its_directory() {
    let world = World::new().await;
    let old = world.prepare(&Value::Null, "old").await;
    world
        .plant("branch/branch-b/snapshot/snapshot-1", &old)
        .await;
    world
        .a
        .ok(Route::CreateBranch(name("t")), json!({"branch": "b"}))
        .await;
    assert_eq!(world.a.head("t$branch_b").await, Value::Null);
    assert_eq!(world.set_aside().await, ["old"]);
}
