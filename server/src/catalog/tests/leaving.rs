//! An export lays the warehouse out for a filesystem catalog.

use leasegate_client::Acquire;

use super::lake::Lake;
use super::*;

/// The tables of [`Lake::used`], under the names that they have in the catalog.
pub async fn exported(lake: &Lake) -> BTreeMap<String, Vec<String>> {
    let mut files = lake.by_path().await;
    let made = files
        .keys()
        .find(|it| it.starts_with("d.made-"))
        .unwrap()
        .clone();
    let mut take = |old: &str| files.remove(old).unwrap();
    BTreeMap::from([
        ("d.a".into(), take("d.b")),
        ("d.b".into(), take("d.a")),
        ("d.c".into(), take(&made)),
    ])
}

#[tokio::test(start_paused = true)]
async fn each_table_lies_under_its_name_and_the_catalog_goes_on() {
    let (lake, node) = Lake::used().await;
    let (before, expected) = (node.picture().await, exported(&lake).await);
    node.export().await.unwrap();
    assert_eq!(
        (lake.by_path().await, node.picture().await),
        (expected, before.clone())
    );

    let rebuilt = Lake::over(Arc::new(lake.files.fork())).sidecar().await;
    rebuilt.adopt_all().await;
    assert_eq!(rebuilt.picture().await, before);
    node.undrop("d.gone", "d.gone").await.unwrap();
    assert_eq!(node.head("gone").await["uuid"], "g1");
}

#[tokio::test(start_paused = true)]
async fn a_writer_that_missed_the_move_is_refused() {
    let pair = Pair::new().await;
    let first = pair.insert(&pair.a, &["1"]).await;
    let old_dir = pair.key("").await;
    pair.a.export().await.unwrap();
    let stale = pair.prepare(&first, "2").await;
    for list in ["base-2", "delta-2"] {
        let (from, to) = (
            format!("d.db/t/manifest/{list}"),
            format!("{old_dir}manifest/{list}"),
        );
        pair.warehouse().rename(&from, &to).await.unwrap();
    }
    assert!(
        pair.b
            .commit("t", &stale, 0)
            .await
            .unwrap_err()
            .message
            .contains("an export has moved")
    );
    pair.insert(&pair.b, &["3"]).await;
    assert_eq!(pair.select().await, ["1", "3"]);
}

#[tokio::test(start_paused = true)]
async fn it_is_refused_for_a_turn_a_commit_strange_files_or_a_name_that_no_directory_can_have() {
    let (lake, node) = Lake::used().await;
    let refused = async |cause: &str| {
        let error = node.export().await.unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    };
    let resource = node
        .catalog
        .load(&name("c"))
        .await
        .unwrap()
        .entity
        .lease_resource();
    let turn = node
        .catalog
        .leases
        .acquire(Acquire::new(resource).holder("flink"))
        .await
        .unwrap();
    refused("\"flink\" has its turn").await;
    turn.release().await.unwrap();

    lake.put("d.db/c/notes", json!("mine")).await;
    refused("holds files of no table").await;
    for odd in ["d.c/d", "d.c#", "d.c%20d"] {
        node.rename("d.c", odd).await;
        refused("rename it").await;
        node.rename(odd, "d.c").await;
    }

    node.rename("d.c", "d.e").await;
    let (id, state) = (node.picture().await["d.e"]["id"].clone(), "2:0");
    node.append("e", &["m3"]).await;
    let moved = node.call(
        Route::Export,
        json!({"step": "move", "id": id, "state": state}),
    );
    assert!(
        moved
            .await
            .unwrap_err()
            .message
            .contains("stop its writers")
    );
}

#[tokio::test(start_paused = true)]
async fn a_mover_that_wakes_after_a_swap_has_finished_takes_nothing_of_the_other_table() {
    let (lake, node) = Lake::used().await;
    let (before, expected) = (node.picture().await, exported(&lake).await);
    let frozen = lake.sidecar().await;
    let stalled = frozen.disk.stall("snapshot-4");
    let (late, ()) = tokio::join!(frozen.export(), async {
        let _resume = stalled.await.unwrap();
        let (leases, id) = (&node.catalog.leases, before["d.a"]["id"].as_str().unwrap());
        let resource = format!("paimon-files/{id}");
        let token = leases
            .check(&resource, 0)
            .await
            .unwrap()
            .current
            .unwrap()
            .token;
        leases.revoke(&resource, token).await.unwrap();
        node.export().await.unwrap();
        lake.put("d.db/b/snapshot/snapshot-4", json!({"uuid": "the other's"}))
            .await;
    });
    late.unwrap_err();
    let found = lake.by_path().await;
    assert_eq!(found["d.a"], expected["d.a"]);
    assert_eq!(found["d.b"].len(), expected["d.b"].len() + 1);
}
