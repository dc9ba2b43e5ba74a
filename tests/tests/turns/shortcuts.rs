//! A sidecar commits without a read, on what it last saw. Here another has changed that since.

use http::Method;
use leasegate::store::{StoreError, Txn};
use leasegate_tests::rest::TURNS;
use serde_json::{Value, json};

use crate::far::{Far, TABLE};

/// The first sidecar has made snapshots 1 and 2, and its mirror learns nothing.
async fn behind_and_ahead(options: &[(&str, &str)]) -> (Far, Far) {
    let ahead = Far::built_in(options).await;
    let behind = ahead.another_with(|link| link.is_deaf = true).await;
    for id in 1..=2 {
        assert!(behind.commit("a", id).await.success());
    }
    (behind, ahead)
}

async fn head(far: &Far, table: &str) -> Value {
    far.get(&format!("{table}/snapshot")).await.ok()["snapshot"]["snapshot"].take()
}

async fn lease_call(far: &Far, call: &str, user: &str) -> Value {
    let request = json!({"tableId": far.get(TABLE).await.ok()["id"], "commitUser": user});
    far.post(&format!("{TABLE}/{call}"), &request).await.ok()
}

#[tokio::test(start_paused = true)]
async fn a_commit_on_the_remembered_head_overwrites_no_later_one_and_takes_its_turn() {
    let (behind, ahead) = behind_and_ahead(&[TURNS]).await;
    assert!(ahead.commit("b", 3).await.success());
    assert!(!behind.commit("a", 3).await.success());
    assert_eq!(head(&ahead, TABLE).await["commitUser"], "b");
    assert!(!ahead.commit("b", 4).await.success());
    assert!(behind.commit("a", 4).await.success());
}

#[tokio::test(start_paused = true)]
async fn a_replay_of_what_another_sidecar_published_succeeds_even_on_a_full_store() {
    let ahead = Far::built_in(&[TURNS]).await;
    assert!(ahead.commit("a", 1).await.success());
    let full = |batch: &[Txn]| {
        batch
            .iter()
            .any(Txn::has_put)
            .then(|| StoreError::Full("full".into()))
    };
    let behind = ahead.another_with(|link| link.fault = full).await;
    assert!(behind.commit("a", 1).await.success());
    assert!(ahead.commit("a", 2).await.success());
    assert!(behind.commit("a", 2).await.success());
}

#[tokio::test(start_paused = true)]
async fn a_rolled_back_head_takes_no_successor_and_its_file_stays_away() {
    let (behind, ahead) = behind_and_ahead(&[]).await;
    let back = json!({"instant": {"type": "snapshot", "snapshotId": 1}});
    ahead.post(&format!("{TABLE}/rollback"), &back).await.ok();
    assert!(!behind.commit("a", 3).await.success());
    assert!(ahead.commit("b", 2).await.success());
    assert_eq!(head(&behind, TABLE).await["commitUser"], "b");
}

#[tokio::test(start_paused = true)]
async fn a_table_that_has_lost_its_name_takes_no_commit_under_it() {
    let (behind, ahead) = behind_and_ahead(&[]).await;
    let name = |object| json!({"database": "d", "object": object});
    let rename = json!({"source": name("t"), "destination": name("u")});
    ahead.post("tables/rename", &rename).await.ok();
    behind.commit("a", 3).await.fails(404, "does not exist");
    assert_eq!(head(&ahead, "databases/d/tables/u").await["id"], 2);

    let (behind, ahead) = behind_and_ahead(&[]).await;
    ahead.call(Method::DELETE, TABLE, &Value::Null).await.ok();
    ahead.create("d", "t", &[]).await;
    assert!(!behind.commit("a", 3).await.success());
    assert!(behind.commit("a", 1).await.success());
}

#[tokio::test(start_paused = true)]
async fn no_commit_passes_a_holder_or_a_waiter_that_its_sidecar_has_not_heard_of() {
    // In the second case, it has not heard that the table has turns either.
    for (options, holder_has_left) in [(&[TURNS][..], false), (&[TURNS], true), (&[], true)] {
        let (behind, ahead) = behind_and_ahead(options).await;
        let change = json!({"action": "setOption", "key": TURNS.0, "value": TURNS.1});
        ahead.post(TABLE, &json!({"changes": [change]})).await.ok();
        assert_eq!(
            lease_call(&ahead, "commit-lock", "holder").await["acquired"],
            true
        );
        if holder_has_left {
            assert_eq!(
                lease_call(&ahead, "commit-lock", "waiter").await["acquired"],
                false
            );
            lease_call(&ahead, "commit-lock/release", "holder").await;
        }
        assert!(!behind.commit("a", 3).await.success());
        assert_eq!(head(&ahead, TABLE).await["id"], 2);
    }
}
