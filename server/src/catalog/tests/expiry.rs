//! A writer by path that expires snapshots while its files are taken in.

use serde_json::json;

use super::World;
use super::writer::NONE;

#[tokio::test(start_paused = true)]
async fn a_writer_that_has_expired_the_head_is_followed() {
    for (earliest, has_hint) in [(2, true), (4, true), (2, false), (4, false)] {
        let world = World::new().await;
        let first = world.insert(&world.a, &["1"]).await;
        world.insert_by_path(&first, &["2", "3", "4", "5"]).await;
        world.expire(earliest).await;
        if !has_hint {
            world.delete("snapshot/EARLIEST").await;
        }
        world.insert(&world.a, &["6"]).await;
        assert_eq!(world.select().await, ["1", "2", "3", "4", "5", "6"]);
        assert_eq!(world.snapshot_files().await[0], earliest.to_string());
        assert_eq!(world.set_aside().await, NONE);
    }
}

#[tokio::test(start_paused = true)]
async fn a_writer_by_path_is_expiring_the_target_of_an_earlier_rollback() {
    let world = World::new().await;
    let first = world.insert(&world.a, &["1"]).await;
    world.insert(&world.a, &["old"]).await;
    world.a.roll_back(1).await.unwrap();
    world.insert_by_path(&first, &["p2", "p3", "p4"]).await;
    world.delete_lists(&["1", "p2"]).await;
    world.assert_head("p4").await;
}

#[tokio::test(start_paused = true)]
async fn a_writer_by_path_is_expiring_a_tagged_head() {
    let world = World::new().await;
    let first = world.insert(&world.a, &["1"]).await;
    world.a.tag("t", "one", 1).await;
    world.insert_by_path(&first, &["p2", "p3", "p4"]).await;
    world.delete_lists(&["p2"]).await;
    world.delete_snapshots(&[1, 2]).await;
    world.assert_head("p4").await;
}

#[tokio::test(start_paused = true)]
async fn snapshots_that_expire_while_a_file_is_taken_in_stay_away() {
    let world = World::new().await;
    let third = world.insert(&world.a, &["1", "2", "3"]).await;
    let fourth = world.insert_by_path(&third, &["p4"]).await;
    let stalled = world.a.disk.stall_read("snapshot-1");
    tokio::join!(world.a.head("t"), async {
        let _resume = stalled.await.unwrap();
        world.expire(3).await;
    });
    let raced = world.snapshot_files().await;

    // No race from here on. Expiry starts at the hint.
    world.insert_by_path(&fourth, &["p5"]).await;
    world.delete_lists(&["3"]).await;
    world.delete_snapshots(&[3]).await;
    world.plant("snapshot/EARLIEST", &json!(4)).await;
    world.a.head("t").await;
    let later = world.snapshot_files().await;
    let rolls_back = world.a.roll_back(2).await.is_ok();
    assert_eq!(
        json!([raced, later, rolls_back]),
        json!([["3", "p4"], ["p4", "p5"], false])
    );
}
