//! A writer by path that expires snapshots while its files are taken in.

use serde_json::json;

use super::Pair;
use super::writer::NONE;

#[tokio::test(start_paused = true)]
async fn a_writer_that_has_expired_the_head_is_followed() {
    for (earliest, has_hint) in [(2, true), (4, true), (2, false), (4, false)] {
        let (pair, first) = Pair::with_a_row().await;
        pair.insert_by_path(&first, &["2", "3", "4", "5"]).await;
        pair.expire(earliest).await;
        if !has_hint {
            pair.delete("snapshot/EARLIEST").await;
        }
        pair.insert(&pair.a, &["6"]).await;
        assert_eq!(pair.select().await, ["1", "2", "3", "4", "5", "6"]);
        assert_eq!(pair.snapshot_files().await[0], earliest.to_string());
        assert_eq!(pair.set_aside().await, NONE);
    }
}

#[tokio::test(start_paused = true)]
async fn a_writer_by_path_is_expiring_the_target_of_an_earlier_rollback() {
    let (pair, first) = Pair::with_a_row().await;
    pair.insert(&pair.a, &["old"]).await;
    pair.a.roll_back(1).await.unwrap();
    pair.insert_by_path(&first, &["p2", "p3", "p4"]).await;
    pair.delete_lists(&["1", "p2"]).await;
    pair.assert_head("p4").await;
}

#[tokio::test(start_paused = true)]
async fn a_writer_by_path_is_expiring_a_tagged_head() {
    let (pair, first) = Pair::with_a_row().await;
    pair.a.tag("t", "one", 1).await;
    pair.insert_by_path(&first, &["p2", "p3", "p4"]).await;
    pair.delete_lists(&["p2"]).await;
    pair.delete_snapshots(&[1, 2]).await;
    pair.assert_head("p4").await;
}

#[tokio::test(start_paused = true)]
async fn snapshots_that_expire_while_a_file_is_taken_in_stay_away() {
    let pair = Pair::new().await;
    let third = pair.insert(&pair.a, &["1", "2", "3"]).await;
    let fourth = pair.insert_by_path(&third, &["p4"]).await;
    let stalled = pair.a.disk.stall_read("snapshot-1");
    tokio::join!(pair.a.head("t"), async {
        let _resume = stalled.await.unwrap();
        pair.expire(3).await;
    });
    let raced = pair.snapshot_files().await;

    // No race from here on. Expiry starts at the hint.
    pair.insert_by_path(&fourth, &["p5"]).await;
    pair.delete_lists(&["3"]).await;
    pair.delete_snapshots(&[3]).await;
    pair.plant("snapshot/EARLIEST", &json!(4)).await;
    pair.a.head("t").await;
    let later = pair.snapshot_files().await;
    let rolls_back = pair.a.roll_back(2).await.is_ok();
    assert_eq!(
        json!([raced, later, rolls_back]),
        json!([["3", "p4"], ["p4", "p5"], false])
    );
}
