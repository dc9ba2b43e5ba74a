use std::time::Duration;

use futures::future::join_all;
use leasegate_client::Acquire;
use serde_json::{Value, json};

use super::{Node, Pair, name};
use crate::paimon::{Catalog, Route};
use crate::rest::Origin;
use crate::turns::Outcome;

impl Node {
    pub(super) async fn create_branch(&self, branch: &str, tag: Option<&str>) {
        let mut body = json!({"branch": branch});
        tag.inspect(|tag| body["fromTag"] = json!(tag));
        self.ok(Route::CreateBranch(name("t")), body).await;
    }

    pub(super) async fn drop_branch(&self, branch: &str) {
        let route = Route::DropBranch(name("t"), branch.into());
        self.ok(route, json!({})).await;
    }

    pub(super) async fn forward_branch(&self, branch: &str) {
        let route = Route::ForwardBranch(name("t"), branch.into());
        self.ok(route, json!({})).await;
    }

    pub(super) async fn alter(&self, object: &str, changes: Value) {
        self.ok(Route::AlterTable(name(object)), changes).await;
    }
}

/// Main has a1..a4. Branch `b` has a2, b3 and a schema of its own. Both have tags.
pub(super) async fn diverged() -> Pair {
    let pair = Pair::new().await;
    let node = &pair.b;
    node.append("t", &["a1", "a2", "a3", "a4"]).await;
    node.tag("t", "two", 2).await;
    node.tag("t", "four", 4).await;
    node.create_branch("b", Some("two")).await;
    node.alter("t$branch_b", set_option()).await;
    node.append("t$branch_b", &["b3"]).await;
    node.tag("t$branch_b", "three", 3).await;
    pair
}

pub(super) fn set_option() -> Value {
    json!({"changes": [{"action": "setOption", "key": "x", "value": "y"}]})
}

#[tokio::test(start_paused = true)]
async fn work_that_stops_after_any_step_is_finished_by_another_sidecar() {
    let rollback = json!({"instant": {"type": "tag", "tagName": "two"}});
    let branch = json!({"branch": "c", "fromTag": "four"});
    for (route, body) in [
        (Route::Rollback(name("t")), rollback),
        (Route::CreateBranch(name("t")), branch),
        (Route::ForwardBranch(name("t"), "b".into()), json!({})),
        (Route::DropBranch(name("t"), "b".into()), json!({})),
        (Route::AlterTable(name("t")), set_option()),
        (
            Route::RollbackSchema(name("t$branch_b")),
            json!({"schemaId": 0}),
        ),
    ] {
        let whole = diverged().await;
        whole.a.ok(route.clone(), body.clone()).await;
        let wanted = whole.files().await;
        for steps in 0.. {
            let pair = diverged().await;
            pair.a.disk.fail_after(steps);
            pair.a.ok(route.clone(), body.clone()).await;
            if pair.files().await == wanted {
                assert!(steps > 0, "{route:?} wrote nothing");
                break;
            }
            for object in ["t", "t$branch_b", "t$branch_c"] {
                let loaded = pair.b.call(Route::GetTable(name(object)), json!({})).await;
                assert!(loaded.is_ok() || loaded.is_err_and(|error| error.status == 404));
            }
            assert_eq!(pair.files().await, wanted, "{route:?} after {steps} steps");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_fast_forward_replaces_history_from_the_branchs_first_snapshot() {
    let pair = diverged().await;
    pair.a.forward_branch("b").await;
    let mut files = pair.files().await;
    files.retain(|path, _| !path.starts_with("branch/"));
    let wanted = json!({
        "schema/schema-0": "{}", "schema/schema-1": "{x:y}",
        "snapshot/EARLIEST": "1", "snapshot/LATEST": "3",
        "snapshot/snapshot-1": "a1", "snapshot/snapshot-2": "a2", "snapshot/snapshot-3": "b3",
        "tag/tag-three": "b3", "tag/tag-two": "a2",
    });
    assert_eq!(json!(files), wanted);
}

#[tokio::test(start_paused = true)]
async fn a_head_without_its_file_is_neither_shown_nor_built_on() {
    let pair = Pair::new().await;
    pair.a.disk.fail_after(0);
    pair.a.append("t", &["a1"]).await;
    let shown = pair.a.call(Route::GetHead(name("t")), json!({})).await;
    assert_eq!(shown.unwrap_err().status, 503);
    let base = json!({"id": 1, "uuid": "a1"});
    let next = pair.a.publish("t", &base, "a2", 0).await;
    assert_eq!(next.unwrap_err().status, 503);

    let next = pair.b.publish("t", &base, "a2", 0).await;
    assert_eq!(next, Ok(Outcome::Published));
    assert_eq!(pair.snapshot_files().await, ["a1", "a2"]);
}

/// Commits `late` on sidecar A, and holds its file back while `meanwhile` runs.
async fn with_late_file(pair: &Pair, meanwhile: impl Future<Output = ()>) {
    pair.a.append("t", &["a1"]).await;
    let stalled = pair.a.disk.stall("snapshot-2");
    tokio::join!(pair.a.append("t", &["late"]), async {
        let _resume = stalled.await.unwrap();
        meanwhile.await;
    });
}

#[tokio::test(start_paused = true)]
async fn a_file_that_lands_after_its_rollback_is_taken_away() {
    let pair = Pair::new().await;
    with_late_file(&pair, async { drop(pair.b.roll_back(1).await.unwrap()) }).await;
    assert_eq!(pair.snapshot_files().await, ["a1"]);
    assert_eq!(pair.files().await["snapshot/LATEST"], "1");
}

#[tokio::test(start_paused = true)]
async fn a_late_file_does_not_replace_the_snapshot_that_reused_its_id() {
    let pair = Pair::new().await;
    with_late_file(&pair, async {
        pair.b.roll_back(1).await.unwrap();
        pair.b.append("t", &["b2", "b3"]).await;
    })
    .await;
    assert_eq!(pair.snapshot_files().await, ["a1", "b2", "b3"]);
}

#[tokio::test(start_paused = true)]
async fn a_file_that_lands_after_its_table_was_dropped_is_taken_away() {
    let pair = Pair::new().await;
    with_late_file(&pair, async {
        pair.b.ok(Route::DropTable(name("t")), json!({})).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert!(pair.files().await.is_empty());
    })
    .await;
    assert!(pair.files().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_drop_that_could_not_delete_the_files_is_swept_up_later() {
    let pair = diverged().await;
    pair.a.disk.fail_after(2);
    pair.a.ok(Route::DropDatabase("d".into()), json!({})).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert!(!pair.files().await.is_empty());
    tokio::time::sleep(Duration::from_secs(120)).await;
    assert!(pair.files().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_sidecar_that_deletes_a_file_after_losing_the_lock_puts_it_back() {
    for is_s3 in [false, true] {
        let pair = Pair::new().await;
        if is_s3 {
            pair.a.disk.like_s3();
        }
        pair.a.append("t", &["a1", "a2"]).await;
        let stalled = pair.a.disk.stall("snapshot-2");
        let (rolled_back, ()) = tokio::join!(pair.a.roll_back(1), async {
            let _resume = stalled.await.unwrap();
            pair.revoke_lock().await;
            pair.b.append("t", &["b2", "b3"]).await;
        });
        rolled_back.unwrap();
        assert_eq!(pair.snapshot_files().await, ["a1", "b2", "b3"]);
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_leases_own_token_publishes_and_that_ends_the_lease() {
    let pair = Pair::new().await;
    let node = &pair.a;
    let table = node.catalog.table(&Origin::default(), &name("t")).await;
    let resource = table.unwrap().resource;
    let acquire = async || node.catalog.leases.acquire(Acquire::new(&resource)).await;
    let earlier = acquire().await.unwrap();
    let stale = earlier.token();
    earlier.release().await.unwrap();
    let held = acquire().await.unwrap();

    for token in [0, stale] {
        let outcome = node.publish("t", &Value::Null, "x", token).await;
        assert_eq!(outcome, Ok(Outcome::Fenced));
    }
    let outcome = node.publish("t", &Value::Null, "a1", held.token()).await;
    assert_eq!(outcome, Ok(Outcome::Published));
    let _next = acquire().await.unwrap();
    let outcome = node.publish("t", &Value::Null, "a1", held.token()).await;
    assert_eq!(outcome, Ok(Outcome::Replayed));
}

#[tokio::test(start_paused = true)]
async fn commits_that_race_rollbacks_leave_one_unbroken_history() {
    let write = async |node: &Node, writer: usize| {
        for n in 0..12 {
            let uuid = format!("{writer}-{n}");
            let base = node.head("t").await;
            node.publish("t", &base, &uuid, 0).await.unwrap();
        }
    };
    let roll_back = async |node: &Node| {
        for _ in 0..4 {
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..300))).await;
            let head = node.head("t").await["id"].as_i64().unwrap();
            let result = node.roll_back((head - fastrand::i64(1..3)).max(1)).await;
            assert!(result.is_ok() || result.is_err_and(|error| error.status == 404));
        }
    };
    for seed in 0..40 {
        fastrand::seed(seed);
        let pair = Pair::new().await;
        pair.a.append("t", &["first"]).await;
        let nodes = [&pair.a, &pair.b];
        nodes.iter().for_each(|node| node.disk.dawdle());
        tokio::join!(
            join_all((0..4).map(|writer| write(nodes[writer % 2], writer))),
            join_all(nodes.map(roll_back)),
        );

        let files = pair.snapshot_files().await;
        let listed = pair.a.ok(Route::ListSnapshots(name("t")), json!({})).await;
        let listed = listed["snapshots"].as_array().unwrap();
        assert_eq!(json!(files.len()), listed[0]["id"], "seed {seed}");
        assert_eq!(files.len(), listed.len(), "seed {seed}");
        for pair in listed.windows(2) {
            assert_eq!(pair[0]["base"], pair[1]["uuid"], "seed {seed}");
        }
    }
}
