//! How many round trips to the store a caller waits for, one after another.

use futures::future::join_all;
use http::Method;
use leasegate::metadata::{Metadata, Path, Query, Segment};
use leasegate_tests::rest::TURNS;
use serde_json::{Value, json};

use crate::far::{Far, TABLE, trips};

async fn commit_trips(far: &Far, user: &str, id: i64) -> u32 {
    let (answer, trips) = trips(far.commit(user, id)).await;
    assert!(answer.success());
    trips
}

#[tokio::test(start_paused = true)]
async fn a_built_in_commit_takes_two_and_one_more_after_another_sidecars() {
    for options in [&[TURNS][..], &[]] {
        let far = Far::built_in(options).await;
        assert_eq!(commit_trips(&far, "a", 1).await, 3);
        assert_eq!(commit_trips(&far, "a", 2).await, 2);
        assert_eq!(commit_trips(&far, "b", 3).await, 2);
        assert!(far.another().await.commit("c", 4).await.success());
        assert_eq!(commit_trips(&far, "a", 5).await, 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_commit_in_its_writers_turn_takes_two_and_ends_the_turn() {
    let far = Far::built_in(&[TURNS]).await;
    assert!(far.commit("a", 1).await.success());
    assert!(!far.commit("b", 1).await.success());
    assert!(!far.commit("a", 2).await.success());
    assert_eq!(commit_trips(&far, "b", 2).await, 2);
    assert!(far.commit("a", 3).await.success());
}

#[tokio::test(start_paused = true)]
async fn a_commit_to_an_upstream_takes_two_and_without_turns_none() {
    for (options, wanted) in [(&[TURNS][..], 2), (&[], 0)] {
        let far = Far::before_an_upstream(options).await;
        for id in 1..=3 {
            assert_eq!(commit_trips(&far, "a", id).await, wanted);
        }
    }
}

/// Asks a sidecar that has read nothing yet, and then asks it again.
async fn assert_listed(far: &Far, path: &str, key: &str, count: usize) {
    let new = far.another().await;
    for most in [9, 5] {
        let (page, trips) = trips(new.get(path)).await;
        assert_eq!(page.ok()[key].as_array().unwrap().len(), count, "{path}");
        assert!(trips <= most, "{path} took {trips}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_page_of_any_listing_of_the_catalog_takes_under_ten() {
    let far = Far::built_in(&[]).await;
    for n in 0..100 {
        let name = format!("x{n}");
        far.create("d", &name, &[]).await;
        let view = json!({"fields": [], "query": "select 1", "dialects": {}, "options": {}});
        let view =
            json!({"identifier": {"database": "d", "object": format!("v{n}")}, "schema": view});
        far.post("databases/d/views", &view).await.ok();
        let function = json!({"name": name, "definitions": {}, "options": {}});
        far.post("databases/d/functions", &function).await.ok();
        far.post("databases", &json!({"name": name})).await.ok();
        far.create(&name, "t", &[]).await;
        assert!(far.commit("a", n + 1).await.success());
    }
    for (path, key, count) in [
        ("databases", "databases", 101),
        ("databases/d/tables", "tables", 101),
        ("databases/d/tables?tableType=table", "tables", 100),
        ("databases/d/table-details", "tableDetails", 100),
        ("databases/d/views", "views", 100),
        ("databases/d/view-details", "viewDetails", 100),
        ("databases/d/function-details", "functionDetails", 100),
        ("tables", "tables", 201),
        ("views", "views", 100),
        ("functions", "functions", 100),
        (&format!("{TABLE}/snapshots"), "snapshots", 100),
        (&format!("{TABLE}/schemas"), "schemas", 1),
        (&format!("{TABLE}/tags"), "tags", 0),
        (&format!("{TABLE}/branches"), "branches", 0),
        (&format!("{TABLE}/consumers"), "consumers", 0),
    ] {
        assert_listed(&far, path, key, count).await;
    }
    let new = far.another().await;
    let (page, trips) = trips(new.get_filtered("databases/d/table-details")).await;
    assert_eq!(page.ok()["tableDetails"].as_array().unwrap().len(), 100);
    assert!(trips < 10, "{trips}");
    for n in 0..100 {
        let table = format!("databases/d/tables/x{n}");
        far.call(Method::DELETE, &table, &Value::Null).await.ok();
    }
    assert_listed(&far, "leasegate/dropped", "dropped", 100).await;
}

#[tokio::test(start_paused = true)]
async fn the_tables_of_all_databases_come_once_and_in_order_at_any_page_size() {
    let far = Far::built_in(&[]).await;
    let mut all = vec![json!({"database": "d", "object": "t"})];
    for (database, count) in [("e", 0), ("f", 32), ("g", 70), ("h", 1), ("i", 33)] {
        far.post("databases", &json!({"name": database})).await.ok();
        for name in (0..count).map(|n| format!("t{n:02}")) {
            far.create(database, &name, &[]).await;
            all.push(json!({"database": database, "object": name}));
        }
    }
    for size in [1, 31, 32, 33, 34, 66, 137, 1000] {
        let (mut listed, mut token) = (Vec::new(), Some(String::new()));
        while let Some(after) = token {
            let page = far
                .get(&format!("tables?maxResults={size}&pageToken={after}"))
                .await
                .ok();
            let tables = page["tables"].as_array().unwrap();
            assert_eq!(tables.len(), size.min(all.len() - listed.len()));
            listed.extend(tables.iter().cloned());
            token = page["nextPageToken"].as_str().map(str::to_owned);
        }
        assert_eq!(listed, all, "{size}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_thousand_entities_with_their_bodies_take_under_ten() {
    let far = Far::built_in(&[]).await;
    let (tree, path) = (
        Metadata::new(far.store.clone()),
        Path::root().child("p", "p"),
    );
    let parent = tree.ensure(&path).await.unwrap();
    join_all((0..1000).map(|n| {
        let mut txn = tree.begin();
        txn.create(&parent, Segment::new("c", n.to_string()), "body")
            .unwrap();
        tree.commit(txn)
    }))
    .await;
    let query = Query {
        limit: 1000,
        bodies: true,
        ..Query::default()
    };
    let (listing, trips) = trips(Metadata::new(far.store.clone()).list(&path, &query)).await;
    let entities = listing.unwrap().entities;
    assert_eq!(entities.iter().filter(|it| it.body == "body").count(), 1000);
    assert!(trips < 10, "{trips}");
}
