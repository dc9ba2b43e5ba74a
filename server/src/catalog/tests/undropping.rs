//! What is dropped stays for its retention, and comes back whole.

use std::time::Duration;

use tokio::time::sleep;

use super::lake::{Lake, RETENTION, named};
use super::*;

const MINUTES: Duration = Duration::from_secs(120);

#[tokio::test(start_paused = true)]
async fn a_table_comes_back_whole_until_its_time_is_up_and_then_leaves_nothing() {
    let (lake, node) = Lake::used().await;
    let before = node.picture().await;
    node.ok(Route::DropTable(name("a")), json!({})).await;
    sleep(RETENTION - MINUTES).await;
    assert_eq!(node.undrop("d.a", "d.b").await, Ok(json!("taken")));
    assert_eq!(node.undrop("d.a", "d.a").await, Ok(json!("undropped")));
    assert_eq!(node.undrop("d.a", "d.a").await, Ok(json!("already")));
    assert_eq!(node.picture().await, before);

    node.ok(Route::DropDatabase("d".into()), json!({})).await;
    sleep(RETENTION + MINUTES).await;
    assert_eq!(node.undrop("d", "d").await.unwrap_err().status, 404);
    let mut left = lake.keys().await;
    left.retain(|it| {
        !["_leasegate/databases", "_leasegate/folders"]
            .iter()
            .any(|own| it.starts_with(own))
    });
    assert_eq!(left, ["_leasegate-warehouse"]);
}

#[tokio::test(start_paused = true)]
async fn the_last_drop_of_a_name_comes_back_and_one_table_can_leave_a_dropped_database() {
    let (_lake, node) = Lake::used().await;
    sleep(MINUTES).await;
    node.create("d.gone").await;
    node.append("gone", &["second"]).await;
    node.ok(Route::DropTable(name("gone")), json!({})).await;
    node.undrop("d.gone", "d.gone").await.unwrap();
    assert_eq!(node.head("gone").await["uuid"], "second");

    assert!(
        node.undrop("e.c", "e.c")
            .await
            .unwrap_err()
            .message
            .contains("undrop or create it first")
    );
    node.undrop("e.c", "d.saved").await.unwrap();
    sleep(RETENTION + MINUTES).await;
    assert_eq!(node.head("saved").await["uuid"], "e.db/c#1");
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_lands_after_the_drop_takes_nothing_from_what_is_kept() {
    let (_lake, node) = Lake::used().await;
    let stalled = node.disk.stall("snapshot-3");
    tokio::join!(node.append("c", &["late"]), async {
        let _resume = stalled.await.unwrap();
        node.ok(Route::DropTable(name("c")), json!({})).await;
    });
    node.undrop("d.c", "d.c").await.unwrap();
    assert_eq!(node.picture().await["d.c"]["ids"], json!([1, 2, 3]));
}

#[tokio::test(start_paused = true)]
async fn a_table_that_a_filesystem_job_has_made_in_a_dropped_one_s_place_is_not_purged() {
    let (lake, node) = Lake::used().await;
    lake.warehouse().purge("e.db/c", || true).await.unwrap();
    lake.plant("e.db/c", 1..=1).await;
    sleep(RETENTION + MINUTES).await;
    assert_eq!(lake.by_path().await["e.c"].len(), 2);
    node.adopt_all().await;
    node.ok(Route::GetHead(named("e.c")), json!({})).await;
}

#[tokio::test(start_paused = true)]
async fn a_store_from_before_an_undrop_does_not_purge_the_table() {
    let (lake, node) = Lake::used().await;
    // A second store stands for the future that the first one has lost.
    let later = Lake::over(lake.files.clone()).sidecar().await;
    later.adopt_all().await;
    later.undrop("d.gone", "d.gone").await.unwrap();
    drop(later);
    sleep(RETENTION + MINUTES).await;
    let dropped = node.ok(Route::ListDropped, json!({})).await;
    assert!(
        dropped["dropped"][0]["held"]
            .as_str()
            .unwrap()
            .contains("restored")
    );
    node.undrop("d.gone", "d.gone").await.unwrap();
    assert_eq!(node.picture().await["d.gone"]["ids"], json!([1]));
}

#[tokio::test(start_paused = true)]
async fn nor_one_that_has_left_its_dropped_database_since() {
    let (lake, _node) = Lake::used().await;
    let later = Lake::over(lake.files.clone()).sidecar().await;
    later.adopt_all().await;
    later.undrop("e.c", "d.saved").await.unwrap();
    sleep(RETENTION + MINUTES).await;
    assert_eq!(lake.by_path().await["e.c"].len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_purge_stops_when_a_job_replaces_the_table_under_it() {
    let (lake, node) = Lake::used().await;
    let stalled = node.disk.stall("data-1").await.unwrap();
    lake.warehouse().purge("e.db/c", || true).await.unwrap();
    lake.plant("e.db/c", 2..=2).await;
    drop(stalled);
    sleep(MINUTES).await;
    assert_eq!(lake.by_path().await["e.c"].len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_rebuild_does_not_hide_that_a_job_wrote_to_a_dropped_table() {
    let (lake, node) = Lake::used().await;
    // Files have the real time.
    let dropped = node.catalog.metadata.now() + Duration::from_millis(2);
    std::thread::sleep(
        dropped
            .duration_since(SystemTime::now())
            .unwrap_or_default(),
    );
    lake.plant("e.db/c", 2..=2).await;
    drop(node);
    let lake = Lake::over(Arc::new(lake.files.fork()));
    let node = lake.sidecar().await;
    node.adopt_all().await;
    sleep(Duration::from_secs(3600) + MINUTES).await;
    assert_eq!(lake.by_path().await["e.c"].len(), 4);
}
