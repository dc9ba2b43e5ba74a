//! The REST port's limits.

use bytes::Bytes;
use futures::future::join_all;
use serde_json::{Value, json};

use crate::capped::{COMMIT, Capped, DATABASES, MIB, TABLE, TABLES, column, snapshot, table};

const LARGEST: usize = 16 * MIB;

fn padded(body: Value, size: usize) -> String {
    let body = body.to_string();
    " ".repeat(size - body.len()) + &body
}

/// A commit whose statistics are `item`, so many times.
fn commit_with(item: &str, count: usize) -> String {
    format!(
        r#"{{"snapshot":{},"statistics":[{}{item}]}}"#,
        snapshot(1),
        format!("{item},").repeat(count - 1)
    )
}

#[tokio::test]
async fn a_body_of_16_mib_is_served_and_one_more_byte_is_not() {
    let sidecar = Capped::start().await;
    let body = |size| padded(json!({"name": "large"}), size);
    sidecar
        .refuses(DATABASES, body(LARGEST + 1), "16 MiB")
        .await;
    sidecar.accepts(DATABASES, body(LARGEST)).await;
    sidecar.assert_serves().await;
}

#[tokio::test]
async fn a_commit_to_100_000_partitions_is_served() {
    let sidecar = Capped::start().await;
    let partition = json!({
        "spec": {"dt": "[{,\",}]"}, "recordCount": 1, "fileSizeInBytes": 931, "fileCount": 1,
        "lastFileCreationTime": 1, "totalBuckets": -1,
    });
    let commit = commit_with(&partition.to_string(), 100_000);
    assert_eq!(sidecar.accepts(COMMIT, commit).await["success"], true);
    sidecar.assert_serves().await;
}

#[tokio::test]
async fn json_that_would_take_far_more_memory_than_its_bytes_is_refused() {
    let sidecar = Capped::start().await;
    for (item, count) in [(r#"{"":0}"#, LARGEST / 7 - 100), ("0", 1_000_000)] {
        let body = commit_with(item, count);
        sidecar.refuses(COMMIT, body, "1,000,000 JSON values").await;
    }
    sidecar
        .accepts(COMMIT, commit_with(r#"{"":0}"#, 499_990))
        .await;
    sidecar.assert_serves().await;
}

#[tokio::test]
async fn many_large_bodies_at_once_are_each_served_or_told_to_come_back() {
    let sidecar = Capped::start().await;
    let bodies = [
        padded(json!({"snapshot": snapshot(1)}), LARGEST),
        commit_with(r#"{"":0}"#, 200_000),
    ]
    .map(Bytes::from);
    let sends = (0..24).map(|index| sidecar.send("POST", COMMIT, bodies[index % 2].clone()));
    for (status, text) in join_all(sends).await {
        assert!(
            status == 200 || (status == 503 && text.contains("too many large requests")),
            "{status} {text}"
        );
    }
    sidecar.assert_serves().await;
}

#[tokio::test]
async fn json_that_nests_without_end_is_refused() {
    let sidecar = Capped::start().await;
    let nested = "[".repeat(400_000) + &"]".repeat(400_000);
    let change = format!(
        r#"{{"changes":[{{"action":"addColumn","fieldNames":["a"],"dataType":{nested}}}]}}"#
    );
    sidecar.refuses(TABLE, change, "recursion limit").await;
    sidecar
        .refuses(COMMIT, commit_with(&nested, 1), "recursion limit")
        .await;
    sidecar.assert_serves().await;
}

#[tokio::test]
async fn each_limit_of_the_catalog_is_reached_and_then_named() {
    let sidecar = Capped::start().await;
    let (_, loaded) = sidecar.send("GET", TABLE, "").await;
    let id = serde_json::from_str::<Value>(&loaded).unwrap()["id"].clone();
    let text = |length| "x".repeat(length);
    let under = |call| format!("{TABLE}/{call}");

    let check = async |path: &str, limit: usize, named: &str, body: &dyn Fn(usize) -> Value| {
        sidecar.refuses(path, body(limit + 1), named).await;
        sidecar.accepts(path, body(limit)).await;
    };
    let named = |field: &'static str| move |size| json!({field: text(size)});
    check(DATABASES, 255, "255 bytes", &named("name")).await;
    check(TABLES, 255, "255 bytes", &|size| {
        table(&text(size), json!([column(0, "k", json!("INT"))]))
    })
    .await;
    check(TABLES, 20_000, "20,000 columns", &|count| {
        table(
            "wide",
            (0..count)
                .map(|id| column(id, &format!("c{id}"), json!("INT")))
                .collect(),
        )
    })
    .await;
    check(TABLES, 32, "32", &|depth| {
        let row = |inner, id| json!({"type": "ROW", "fields": [column(id, "a", inner)]});
        table(
            "deep",
            json!([column(0, "a", (1..depth).fold(json!("INT"), row))]),
        )
    })
    .await;
    check(TABLE, 2000, "2,000 changes", &|count| {
        json!({"changes": vec![json!({"action": "updateComment", "comment": "c"}); count]})
    })
    .await;
    check(&under("branches"), 200, "200 bytes", &named("branch")).await;
    check(&under("commit"), 512 << 10, "512 KiB", &|size| {
        let mut snapshot = snapshot(1);
        snapshot["padding"] = "".into();
        snapshot["padding"] = text(size - snapshot.to_string().len()).into();
        json!({"snapshot": snapshot})
    })
    .await;
    check(&under("tags"), 200, "200 bytes", &named("tagName")).await;
    check(
        &under("commit-lock/release"),
        255,
        "255",
        &|size| json!({"tableId": id, "commitUser": text(size)}),
    )
    .await;

    // What was accepted at a limit can be read again, and a schema too large to store is refused.
    for name in ["wide", "deep", &text(255)] {
        assert_eq!(
            sidecar.send("GET", &format!("{TABLES}/{name}"), "").await.0,
            200,
            "{name}"
        );
    }
    let comment = json!({"changes": [{"action": "updateComment", "comment": text(MIB)}]});
    sidecar.refuses(TABLE, comment, "1 MiB").await;
    sidecar.assert_serves().await;
}

#[tokio::test]
async fn a_table_takes_1000_branches_and_still_commits() {
    let sidecar = Capped::start().await;
    let (path, branch) = (
        format!("{TABLE}/branches"),
        |index| json!({"branch": format!("b{index}")}),
    );
    for index in 1..1000 {
        sidecar.accepts(&path, branch(index)).await;
    }
    sidecar.refuses(&path, branch(1000), "1,000 branches").await;
    sidecar.assert_serves().await;
}

#[tokio::test]
async fn an_enormous_name_in_a_path_is_the_callers_fault() {
    let sidecar = Capped::start().await;
    let name = "x".repeat(60_000);
    for path in [
        format!("{DATABASES}/{name}"),
        format!("{TABLES}/{name}"),
        format!("{TABLE}/tags/{name}"),
    ] {
        let (status, text) = sidecar.send("GET", &path, "").await;
        assert!(
            matches!(status, 400 | 404 | 414 | 431),
            "{status} {text:.200}"
        );
    }
    sidecar.assert_serves().await;
}
