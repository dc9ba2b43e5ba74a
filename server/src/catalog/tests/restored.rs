//! A store that goes back to a backup, while the warehouse stays as it is.

use serde_json::json;

use super::writer::{NONE, add_column};
use super::{Pair, name};
use crate::paimon::Route;

impl Pair {
    /// Runs `later`, and then puts main's records back as they were.
    async fn forget(&self, later: impl Future) {
        let (catalog, name) = (&self.b.catalog, name("t"));
        let (then, schema_then) = catalog.load_with_schema(&name).await.unwrap();
        later.await;
        let (now, schema_now) = catalog.load_with_schema(&name).await.unwrap();
        let mut txn = catalog.metadata.begin();
        txn.alter(&now.table, then.table.body.clone()).unwrap();
        txn.alter(&now.entity, then.entity.body.clone()).unwrap();
        txn.alter(&schema_now.entity, schema_then.entity.body)
            .unwrap();
        txn.then([now.forget_recent()]);
        assert!(catalog.metadata.commit(txn).await.unwrap().succeeded);
    }
}

#[tokio::test(start_paused = true)]
async fn commits_and_schemas_since_the_backup_come_back() {
    let (pair, _) = Pair::with_a_row().await;
    let later = async {
        pair.insert(&pair.a, &["2", "3", "4"]).await;
        pair.a.alter("t", add_column("v")).await;
    };
    pair.forget(later).await;
    pair.insert(&pair.a, &["5"]).await;
    assert_eq!(pair.select().await, ["1", "2", "3", "4", "5"]);
    assert_eq!(pair.columns().await, ["k", "v"]);
    assert_eq!(pair.set_aside().await, NONE);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_since_the_backup_stands_with_the_commits_after_it() {
    let after: [&[&str]; 4] = [&[], &["n2"], &["n2", "n3"], &["n2", "n3", "n4"]];
    for rows in after {
        let pair = Pair::new().await;
        pair.insert(&pair.a, &["1", "old2", "old3"]).await;
        let later = async {
            pair.a.roll_back(1).await.unwrap();
            pair.insert(&pair.a, rows).await;
        };
        pair.forget(later).await;
        pair.insert(&pair.a, &["z"]).await;
        assert_eq!(pair.select().await, [&["1"], rows, &["z"]].concat());
        assert_eq!(pair.set_aside().await, NONE);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_that_left_the_backups_head_alone_does_not_move_it_later() {
    let (pair, _) = Pair::with_a_row().await;
    let later = async {
        pair.insert(&pair.a, &["old"]).await;
        pair.a.roll_back(1).await.unwrap();
    };
    pair.forget(later).await;
    let head = pair.prepare(&pair.a.head("t").await, "2").await;
    pair.a.disk.fail_after(0);
    pair.a.commit("t", &head, 0).await.unwrap();
    assert_eq!(pair.select().await, ["1", "2"]);

    // The next marker must not take the name of the one that the store forgot.
    pair.b.roll_back(1).await.unwrap();
    pair.plant("snapshot/snapshot-2", &head).await;
    assert_eq!(pair.select().await, ["1"]);
}

#[tokio::test(start_paused = true)]
async fn a_schema_rollback_since_the_backup_stands() {
    let pair = Pair::new().await;
    pair.a.alter("t", add_column("v")).await;
    let back = pair
        .a
        .ok(Route::RollbackSchema(name("t")), json!({"schemaId": 0}));
    pair.forget(back).await;
    assert_eq!(pair.columns().await, ["k"]);
}

#[tokio::test(start_paused = true)]
async fn a_restored_head_that_expired_before_a_rollback_to_a_tag() {
    let pair = Pair::new().await;
    pair.insert(&pair.a, &["1", "old2"]).await;
    pair.a.tag("t", "one", 1).await;
    let later = async {
        pair.insert(&pair.a, &["old3", "old4"]).await;
        pair.delete_lists(&["old2", "old3"]).await;
        pair.delete_snapshots(&[1, 2, 3]).await;
        pair.plant("snapshot/EARLIEST", &json!(4)).await;
        let tag = json!({"instant": {"type": "tag", "tagName": "one"}});
        pair.a.ok(Route::Rollback(name("t")), tag).await;
        pair.insert(&pair.a, &["n2", "n3"]).await;
    };
    pair.forget(later).await;
    pair.assert_head("n3").await;
}

#[tokio::test(start_paused = true)]
async fn a_restore_from_before_a_rollback_that_a_fast_forward_undid() {
    let (pair, _) = Pair::with_a_row().await;
    let later = async {
        pair.insert(&pair.a, &["2"]).await;
        pair.a.tag("t", "two", 2).await;
        pair.a.create_branch("b", Some("two")).await;
        pair.a.roll_back(1).await.unwrap();
        pair.a.forward_branch("b").await;
        pair.insert(&pair.a, &["3", "4"]).await;
    };
    pair.forget(later).await;
    pair.assert_head("4").await;
}
