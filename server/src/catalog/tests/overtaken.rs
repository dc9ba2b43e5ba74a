//! Calls that go on after the branch has changed under them.

use serde_json::{Value, json};

use super::interleavings::{diverged, set_option};
use super::writer::add_column;
use super::{Pair, name};
use crate::paimon::{Catalog, Commit, Route};
use crate::rest::Origin;
use crate::turns::Outcome;

fn uuids(listed: &Value) -> Vec<&str> {
    let snapshots = listed["snapshots"].as_array().unwrap().iter();
    snapshots.map(|it| it["uuid"].as_str().unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_sidecar_that_lost_the_lock_does_not_empty_the_branch_that_it_was_making() {
    let pair = diverged().await;
    let stalled = pair.a.disk.stall_read("branch-c");
    let create = pair.a.create_branch("c", None);
    let (_, wanted) = tokio::join!(create, async {
        let _resume = stalled.await.unwrap();
        pair.revoke_lock().await;
        pair.b.append("t$branch_c", &["c1", "c2"]).await;
        pair.b.alter("t$branch_c", set_option()).await;
        pair.files().await
    });
    assert_eq!(pair.files().await, wanted);
}

#[tokio::test(start_paused = true)]
async fn a_repair_that_deletes_a_file_after_losing_the_lock_puts_it_back() {
    let pair = Pair::new().await;
    pair.a.append("t", &["a1"]).await;
    for path in ["snapshot/snapshot-2", "snapshot/snapshot-3"] {
        pair.plant(path, &json!({"uuid": "stray"})).await;
    }
    let stalled = pair.a.disk.stall("snapshot-3");
    tokio::join!(pair.a.head("t"), async {
        let _resume = stalled.await.unwrap();
        pair.revoke_lock().await;
        pair.b.append("t", &["b2", "b3", "b4"]).await;
    });
    assert_eq!(pair.snapshot_files().await, ["a1", "b2", "b3", "b4"]);
}

#[tokio::test(start_paused = true)]
async fn a_late_file_does_not_join_the_next_branch_of_that_name() {
    let pair = diverged().await;
    pair.b.create_branch("c", None).await;
    let stalled = pair.a.disk.stall("snapshot-1");
    tokio::join!(pair.a.append("t$branch_c", &["late"]), async {
        let _resume = stalled.await.unwrap();
        pair.b.drop_branch("c").await;
        pair.b.create_branch("c", Some("two")).await;
    });
    let path = "branch/branch-c/snapshot/snapshot-1";
    assert!(!pair.files().await.contains_key(path));

    // It stays if its sidecar dies.
    let late = json!({"id": 1, "uuid": "late", "commitUser": "w"});
    pair.plant(path, &late).await;
    let list = Route::ListSnapshots(name("t$branch_c"));
    assert_eq!(uuids(&pair.b.ok(list, json!({})).await), ["a2"]);
    pair.b.forward_branch("c").await;
    assert_eq!(pair.snapshot_files().await, ["a1", "a2"]);
}

#[tokio::test(start_paused = true)]
async fn clearing_a_late_file_does_not_bring_back_expired_snapshots() {
    let pair = diverged().await;
    pair.b.create_branch("c", None).await;
    let expired = "branch/branch-c/snapshot/snapshot-3";
    let stalled = pair.a.disk.stall("snapshot-1");
    tokio::join!(pair.a.append("t$branch_c", &["late"]), async {
        let _resume = stalled.await.unwrap();
        pair.b.drop_branch("c").await;
        pair.b.create_branch("c", Some("two")).await;
        pair.b.append("t$branch_c", &["c3", "c4", "c5"]).await;
        for path in ["branch/branch-c/snapshot/snapshot-2", expired] {
            let key = pair.key(path).await;
            pair.b.catalog.warehouse.delete(&key).await.unwrap();
        }
    });
    let list = Route::ListSnapshots(name("t$branch_c"));
    assert_eq!(uuids(&pair.b.ok(list, json!({})).await), ["c5", "c4"]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_does_not_bring_back_a_head_that_has_expired_since() {
    let pair = Pair::new().await;
    pair.a.append("t", &["a1"]).await;
    let stalled = pair.a.disk.stall_read("snapshot-1");
    tokio::join!(pair.a.head("t"), async {
        let _resume = stalled.await.unwrap();
        pair.b.append("t", &["b2"]).await;
        let expired = pair.key("snapshot/snapshot-1").await;
        pair.b.catalog.warehouse.delete(&expired).await.unwrap();
    });
    assert_eq!(pair.snapshot_files().await, ["b2"]);
    assert_eq!(pair.files().await["snapshot/LATEST"], "2");
}

#[tokio::test(start_paused = true)]
async fn a_list_that_a_rollback_overtakes_shows_one_history() {
    let pair = Pair::new().await;
    pair.a.append("t", &["a1", "a2", "a3"]).await;
    let stalled = pair.a.disk.stall_read("snapshot-2");
    let list = pair.a.ok(Route::ListSnapshots(name("t")), json!({}));
    let (listed, ()) = tokio::join!(list, async {
        let _resume = stalled.await.unwrap();
        pair.b.roll_back(1).await.unwrap();
        pair.b.append("t", &["b2"]).await;
    });
    assert_eq!(uuids(&listed), ["b2", "a1"]);
}

#[tokio::test(start_paused = true)]
async fn a_read_that_a_rollback_overtakes_shows_no_unpublished_file() {
    let pair = Pair::new().await;
    pair.a.append("t", &["a1", "a2", "a3"]).await;
    let stalled = pair.a.disk.stall_read("snapshot-2");
    let get = pair
        .a
        .call(Route::GetSnapshot(name("t"), "2".into()), json!({}));
    let (shown, ()) = tokio::join!(get, async {
        let _resume = stalled.await.unwrap();
        pair.b.roll_back(1).await.unwrap();
        let stray = json!({"id": 2, "uuid": "stray", "commitUser": "w"});
        pair.plant("snapshot/snapshot-2", &stray).await;
    });
    assert_eq!(shown.unwrap_err().status, 404);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_fails_because_the_table_was_dropped_is_no_server_error() {
    let pair = Pair::new().await;
    pair.a.disk.fail_after(0);
    pair.a.append("t", &["a1"]).await;
    let stalled = pair.a.disk.stall("snapshot-1");
    let get = pair.a.call(Route::GetHead(name("t")), json!({}));
    let (shown, ()) = tokio::join!(get, async {
        let _resume = stalled.await.unwrap();
        pair.b.ok(Route::DropTable(name("t")), json!({})).await;
    });
    assert_eq!(shown.unwrap_err().status, 404);
}

#[tokio::test(start_paused = true)]
async fn a_commit_whose_schema_a_fast_forward_deleted_is_refused() {
    let pair = diverged().await;
    for value in ["1", "2"] {
        let change = json!({"changes": [{"action": "setOption", "key": "x", "value": value}]});
        pair.a.alter("t", change).await;
    }
    let (catalog, origin) = (&pair.a.catalog, Origin::default());
    let table = catalog.table(&origin, &name("t")).await.unwrap();
    pair.b.forward_branch("b").await;

    let snapshot = json!({"id": 4, "schemaId": 2, "commitUser": "w"});
    let body = json!({"baseSnapshotUuid": "b3", "snapshot": snapshot});
    let commit = Commit::parse(body.to_string().into()).unwrap();
    let error = catalog
        .publish(&origin, &table, &commit, 0)
        .await
        .unwrap_err();
    assert_eq!(error.status, 400);
    assert!(error.message.contains("needs schema 2"), "{error}");

    pair.add_column_by_path(1, "v").await;
    let outcome = catalog.publish(&origin, &table, &commit, 0).await;
    assert_eq!(outcome, Ok(Outcome::Published));
}

#[tokio::test(start_paused = true)]
async fn a_tag_whose_write_was_sent_twice_is_not_reported_as_taken() {
    let pair = Pair::new().await;
    pair.a.append("t", &["a1"]).await;
    pair.a.disk.send_twice();
    pair.a.tag("t", "one", 1).await;
    let again = pair
        .a
        .call(Route::CreateTag(name("t")), json!({"tagName": "one"}));
    assert_eq!(again.await.unwrap_err().status, 409);
}

#[tokio::test(start_paused = true)]
async fn an_alter_of_an_external_table_whose_write_is_sent_twice_succeeds() {
    let pair = Pair::new().await;
    let fields = json!([{"id": 0, "name": "k", "type": "INT"}]);
    let schema = json!({"fields": fields, "options": {"path": "memory://w/outside/e"}});
    let table = json!({"identifier": name("e"), "schema": schema});
    pair.a.ok(Route::CreateTable("d".into()), table).await;
    pair.a.disk.send_twice();
    let alter = Route::AlterTable(name("e"));
    assert_eq!(pair.a.call(alter, add_column("v")).await.map(drop), Ok(()));
}
