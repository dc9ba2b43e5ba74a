//! Replacing a table, and taking its schema back.

use std::sync::Arc;

use serde_json::{Value, json};

use super::writer::{NONE, add_column};
use super::{Node, Pair, name};
use crate::catalog::Result;
use crate::paimon::Route;
use crate::store::{Batcher, Memory};
use crate::turns::Outcome;

impl Node {
    async fn replace(&self) -> Result<Value> {
        let schema = json!({"fields": [{"id": 0, "name": "new", "type": "STRING"}]});
        self.call(Route::ReplaceTable(name("t")), json!({"schema": schema}))
            .await
    }

    async fn refuses_schema_rollback(&self, id: i64, why: &str) {
        let error = self.roll_schema_back(id).await.unwrap_err();
        assert_eq!(error.status, 400, "{error}");
        assert!(error.message.contains(why), "{error}");
    }

    async fn roll_schema_back(&self, id: i64) -> Result<Value> {
        self.call(Route::RollbackSchema(name("t")), json!({"schemaId": id}))
            .await
    }
}

#[tokio::test(start_paused = true)]
async fn a_replaced_table_is_empty_and_keeps_its_history() {
    let pair = Pair::new().await;
    let second = pair.insert(&pair.a, &["1", "2"]).await;
    pair.a.tag("t", "two", 2).await;
    let third = pair.insert_by_path(&second, &["3"]).await;
    pair.a.replace().await.unwrap();
    assert_eq!(pair.columns().await, ["new"]);
    assert_eq!(pair.select().await, NONE);
    let head = pair.a.head("t").await;
    assert_eq!([&head["id"], &head["deltaRecordCount"]], [4, -3]);
    assert_eq!(pair.read("snapshot/snapshot-3").await, Some(third));
    assert_eq!(pair.files().await["tag/tag-two"], "2");

    // The rows that the first one deleted must not be deleted again.
    pair.insert(&pair.a, &["4"]).await;
    pair.b.replace().await.unwrap();
    assert_eq!(pair.select().await, NONE);
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_lands_during_a_replace_is_replaced_too() {
    let (pair, _) = Pair::with_a_row().await;
    let stalled = pair.a.disk.stall_read("rows-1");
    let (replaced, _) = tokio::join!(pair.a.replace(), async {
        let _resume = stalled.await.unwrap();
        pair.insert(&pair.b, &["2"]).await
    });
    replaced.unwrap();
    assert_eq!(pair.select().await, NONE);
    assert_eq!(pair.snapshot_files().await[..2], ["1", "2"]);
}

#[tokio::test(start_paused = true)]
async fn a_replace_that_stops_after_any_step_happens_whole_or_not_at_all() {
    let mut outcomes = Vec::new();
    for steps in 0..7 {
        let (pair, _) = Pair::with_a_row().await;
        pair.a.disk.fail_after(steps);
        let is_done = pair.a.replace().await.is_ok();
        assert_eq!(pair.select().await.is_empty(), is_done, "{steps} steps");
        assert_eq!(pair.columns().await == ["new"], is_done, "{steps} steps");
        outcomes.push(is_done);
    }
    assert_eq!(outcomes, [false, false, false, true, true, true, true]);
}

#[tokio::test(start_paused = true)]
async fn a_table_whose_manifests_cannot_be_read_is_not_replaced() {
    let pair = Pair::new().await;
    let head = pair.insert(&pair.a, &["1"]).await;
    pair.plant_bytes("manifest/rows-1", b"ORC".into()).await;
    assert_eq!(pair.a.replace().await.unwrap_err().status, 400);
    assert_eq!(pair.a.head("t").await, head);
    assert_eq!(pair.columns().await, ["k"]);
}

#[tokio::test(start_paused = true)]
async fn a_schema_goes_back_only_as_far_as_nothing_was_written_with_it() {
    let pair = Pair::new().await;
    for column in ["a", "b", "c"] {
        pair.a.alter("t", add_column(column)).await;
    }
    let mut snapshot = pair.prepare(&Value::Null, "1").await;
    snapshot["schemaId"] = json!(1);
    assert_eq!(
        pair.a.commit("t", &snapshot, 0).await,
        Ok(Outcome::Published)
    );
    for (id, why) in [(0, "schema 1 is still referenced"), (9, "does not exist")] {
        pair.a.refuses_schema_rollback(id, why).await;
    }
    let discarded = pair.read("schema/schema-2").await.unwrap();
    pair.a.roll_schema_back(1).await.unwrap();
    assert_eq!(pair.read("schema/schema-3").await, None);

    // As a frozen sidecar would write it.
    let file = serde_json::from_value::<crate::catalog::schema::Schema>(discarded).unwrap();
    pair.plant_bytes("schema/schema-2", serde_json::to_vec(&file).unwrap())
        .await;
    assert_eq!(pair.columns().await, ["k", "a"]);
    assert_eq!(pair.set_aside().await, NONE);
}

#[tokio::test(start_paused = true)]
async fn a_published_head_never_names_a_schema_that_is_then_removed() {
    let pair = Pair::new().await;
    let stalled = pair.a.disk.stall("schema-1");
    let alter = pair.a.alter("t", add_column("v"));
    tokio::join!(alter, async {
        let _resume = stalled.await.unwrap();
        pair.revoke_lock().await;
        let back = Route::RollbackSchema(name("t"));
        pair.b.ok(back, json!({"schemaId": 0})).await;
    });
    let mut snapshot = pair.prepare(&Value::Null, "1").await;
    snapshot["schemaId"] = json!(1);
    let outcome = pair.b.commit("t", &snapshot, 0).await;
    assert_eq!(pair.columns().await, ["k"]);
    let has_schema = pair.read("schema/schema-1").await.is_some();
    assert!(
        outcome != Ok(Outcome::Published) || has_schema,
        "{outcome:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn format_1_serves_a_replace_and_takes_files_in_but_rolls_no_schema_back() {
    let pair = Pair::on(Batcher::start(Arc::new(Memory::of_format_1()))).await;
    pair.insert_by_path(&Value::Null, &["1"]).await;
    assert_eq!(pair.select().await, ["1"]);
    pair.a.replace().await.unwrap();
    assert_eq!(pair.select().await, NONE);
    pair.a.refuses_schema_rollback(0, "admin upgrade").await;
}
