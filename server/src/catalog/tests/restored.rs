//! A store that goes back to a backup, while the warehouse stays as it is.

use serde_json::json;

use super::writer::{NONE, add_column};
use super::{World, name};
use crate::paimon::Route;

impl World {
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
    let world = World::new().await;
    world.insert(&world.a, &["1"]).await;
    let later = async {
        world.insert(&world.a, &["2", "3", "4"]).await;
        world
            .a
            .ok(Route::AlterTable(name("t")), add_column("v"))
            .await;
    };
    world.forget(later).await;
    world.insert(&world.a, &["5"]).await;
    assert_eq!(world.select().await, ["1", "2", "3", "4", "5"]);
    assert_eq!(world.columns().await, ["k", "v"]);
    assert_eq!(world.set_aside().await, NONE);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_since_the_backup_stands_with_the_commits_after_it() {
    let after: [&[&str]; 4] = [&[], &["n2"], &["n2", "n3"], &["n2", "n3", "n4"]];
    for rows in after {
        let world = World::new().await;
        world.insert(&world.a, &["1", "old2", "old3"]).await;
        let later = async {
            world.a.roll_back(1).await.unwrap();
            world.insert(&world.a, rows).await;
        };
        world.forget(later).await;
        world.insert(&world.a, &["z"]).await;
        assert_eq!(world.select().await, [&["1"], rows, &["z"]].concat());
        assert_eq!(world.set_aside().await, NONE);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_that_left_the_backups_head_alone_does_not_move_it_later() {
    let world = World::new().await;
    world.insert(&world.a, &["1"]).await;
    let later = async {
        world.insert(&world.a, &["old"]).await;
        world.a.roll_back(1).await.unwrap();
    };
    world.forget(later).await;
    let head = world.prepare(&world.a.head("t").await, "2").await;
    world.a.disk.fail_after(0);
    world.a.commit("t", &head, 0).await.unwrap();
    assert_eq!(world.select().await, ["1", "2"]);

    // The next marker must not take the name of the one that the store forgot.
    world.b.roll_back(1).await.unwrap();
    world.plant("snapshot/snapshot-2", &head).await;
    assert_eq!(world.select().await, ["1"]);
}

#[tokio::test(start_paused = true)]
async fn a_schema_rollback_since_the_backup_stands() {
    let world = World::new().await;
    world
        .a
        .ok(Route::AlterTable(name("t")), add_column("v"))
        .await;
    let back = world
        .a
        .ok(Route::RollbackSchema(name("t")), json!({"schemaId": 0}));
    world.forget(back).await;
    assert_eq!(world.columns().await, ["k"]);
}

#[tokio::test(start_paused = true)]
async fn a_restored_head_that_expired_before_a_rollback_to_a_tag() {
    let world = World::new().await;
    world.insert(&world.a, &["1", "old2"]).await;
    world.a.tag("t", "one", 1).await;
    let later = async {
        world.insert(&world.a, &["old3", "old4"]).await;
        world.delete_lists(&["old2", "old3"]).await;
        world.delete_snapshots(&[1, 2, 3]).await;
        world.plant("snapshot/EARLIEST", &json!(4)).await;
        let tag = json!({"instant": {"type": "tag", "tagName": "one"}});
        world.a.ok(Route::Rollback(name("t")), tag).await;
        world.insert(&world.a, &["n2", "n3"]).await;
    };
    world.forget(later).await;
    world.assert_head("n3").await;
}

#[tokio::test(start_paused = true)]
async fn a_restore_from_before_a_rollback_that_a_fast_forward_undid() {
    let world = World::new().await;
    world.insert(&world.a, &["1"]).await;
    let later = async {
        world.insert(&world.a, &["2"]).await;
        world.a.tag("t", "two", 2).await;
        let branch = json!({"branch": "b", "fromTag": "two"});
        world.a.ok(Route::CreateBranch(name("t")), branch).await;
        world.a.roll_back(1).await.unwrap();
        let forward = Route::ForwardBranch(name("t"), "b".into());
        world.a.ok(forward, json!({})).await;
        world.insert(&world.a, &["3", "4"]).await;
    };
    world.forget(later).await;
    world.assert_head("4").await;
}
