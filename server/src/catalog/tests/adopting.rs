//! A filesystem catalog's tables come in, and a lost store comes back.

use std::time::Duration;

use super::lake::{Lake, PLANTED, RETENTION, heads, named};
use super::*;

#[tokio::test(start_paused = true)]
async fn a_dry_run_writes_nothing_and_a_second_run_finds_all_known() {
    let lake = Lake::planted().await;
    let node = lake.sidecar().await;
    let (keys, all) = (lake.keys().await, ["d", "d.a", "d.b", "e", "e.c"]);
    let foreseen = node.adopt(json!({"dryRun": true})).await.unwrap();
    assert_eq!(foreseen, all.map(|it| format!("adopted {it}")));
    assert_eq!((lake.keys().await, node.picture().await.len()), (keys, 0));

    let one = node.adopt(json!({"database": "d", "table": "b"})).await;
    assert_eq!(one.unwrap(), ["adopted d.b"]);
    assert_eq!(heads(&node.picture().await), PLANTED[1..4]);
    node.adopt_all().await;
    assert_eq!(heads(&node.picture().await), PLANTED);
    assert_eq!(node.adopt_all().await, all.map(|it| format!("known {it}")));
}

#[tokio::test(start_paused = true)]
async fn a_table_that_cannot_be_read_is_named_and_untouched_and_stops_no_other() {
    for (file, content, cause) in [
        (
            "snapshot/snapshot-6",
            json!("half"),
            "snapshot-6 cannot be read",
        ),
        ("snapshot/snapshot-6", json!({"id": 7}), "holds another id"),
        (
            "snapshot/snapshot-6",
            json!({"id": 6, "schemaId": 1}),
            "a schema that has no file",
        ),
        (
            "schema/schema-1",
            json!({"id": 1}),
            "schema-1 cannot be read",
        ),
        (
            "branch/branch-y/schema/schema-1",
            json!([]),
            "branch-y/schema/schema-1 cannot be read",
        ),
    ] {
        let lake = Lake::planted().await;
        lake.put(&format!("d.db/b/{file}"), content).await;
        let own = async || {
            Vec::from_iter(
                lake.keys()
                    .await
                    .into_iter()
                    .filter(|it| it.contains("d.db/b")),
            )
        };
        let (node, before) = (lake.sidecar().await, own().await);
        let failed = node.adopt(json!({})).await.unwrap().pop().unwrap();
        assert!(
            failed.starts_with("failed d.b") && failed.contains(cause),
            "{failed}"
        );
        assert_eq!(own().await, before);
        assert_eq!(heads(&node.picture().await), [PLANTED[0], PLANTED[4]]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_schema_of_an_early_paimon_keeps_its_file_and_its_defaults() {
    let lake = Lake::new();
    let schema = json!({"id": 0, "fields": [{"id": 0, "name": "k", "type": "INT"}], "highestFieldId": 0, "options": {"path": "/old"}});
    lake.put("d.db/t/schema/schema-0", schema.clone()).await;
    let node = lake.sidecar().await;
    node.adopt_all().await;
    let table = node.ok(Route::GetTable(name("t")), json!({})).await;
    assert_eq!(
        table["schema"]["options"],
        json!({"bucket": "1", "file.format": "orc"})
    );
    let file = lake.warehouse().read("d.db/t/schema/schema-0").await;
    assert_eq!(file, Ok(Some(schema.to_string().into())));
}

#[tokio::test(start_paused = true)]
async fn a_commit_by_path_that_began_before_the_adoption_is_kept_on_every_branch() {
    let lake = Lake::planted().await;
    let node = lake.sidecar().await;
    node.adopt_all().await;
    for (dir, object, id) in [
        ("d.db/a", "a", 3),
        ("d.db/b/branch/branch-x", "b$branch_x", 5),
    ] {
        // Without manifests, the counts are the proof.
        let counts = |id| json!({"id": id, "uuid": "late", "schemaId": 0, "timeMillis": 3, "totalRecordCount": 1, "deltaRecordCount": 0});
        assert_eq!(
            node.commit(
                object,
                &{
                    let mut own = counts(id);
                    (own["uuid"], own["base"]) =
                        (json!("ours"), node.head(object).await["uuid"].take());
                    own
                },
                0
            )
            .await,
            Ok(Outcome::Published)
        );
        lake.put(
            &format!("{dir}/snapshot/snapshot-{}", id + 1),
            counts(id + 1),
        )
        .await;
        assert_eq!(node.head(object).await["uuid"], "late");
    }
}

#[tokio::test(start_paused = true)]
async fn a_table_that_a_filesystem_catalog_replaces_or_drops_is_followed_and_not_mended() {
    let lake = Lake::planted().await;
    let node = lake.sidecar().await;
    node.adopt_all().await;
    for dir in ["d.db/a", "e.db/c"] {
        lake.warehouse().purge(dir, || true).await.unwrap();
    }
    lake.plant("d.db/a", 1..=1).await;
    let theirs = lake.by_path().await;
    assert_eq!(node.head("a").await["uuid"], "d.db/a#1");
    let gone = node.call(Route::GetTable(named("e.c")), json!({})).await;
    assert_eq!(gone.unwrap_err().status, 404);
    assert_eq!(lake.by_path().await, theirs);
}

#[tokio::test(start_paused = true)]
async fn a_warehouse_that_is_not_mounted_takes_no_table_with_it() {
    let lake = Lake::planted().await;
    let node = lake.sidecar().await;
    node.adopt_all().await;
    for key in lake.keys().await {
        lake.warehouse().delete(&key).await.unwrap();
    }
    let refused = node.call(Route::GetTable(name("a")), json!({})).await;
    assert_eq!(refused.unwrap_err().status, 503);
    assert!(node.catalog.load(&name("a")).await.is_ok() && lake.keys().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_empty_store_gets_back_all_that_clients_saw_and_goes_on_from_there() {
    let (lake, node) = Lake::used().await;
    let before = node.picture().await;
    assert!(before.contains_key("dropped e.") && before.contains_key("d.v"));
    let lake = Lake::over(lake.files);
    drop(node);
    let node = lake.sidecar().await;
    node.adopt_all().await;
    assert_eq!(node.picture().await, before);

    node.append("c", &["m4"]).await;
    assert_eq!(node.undrop("e", "f").await, Ok(json!("undropped")));
    assert_eq!(
        node.undrop("d.gone", "f.gone").await,
        Ok(json!("undropped"))
    );
    let (before, again) = (node.picture().await, Lake::over(lake.files).sidecar().await);
    again.adopt_all().await;
    assert_eq!(again.picture().await, before);
    assert!(heads(&before).contains(&"f.c e.db/c#1".into()));
}

#[tokio::test(start_paused = true)]
async fn what_was_purged_stays_away_and_what_was_half_rolled_back_stays_so() {
    let (lake, node) = Lake::used().await;
    tokio::time::sleep(RETENTION + Duration::from_secs(120)).await;
    node.append("c", &["m3", "m4"]).await;
    // The marker is written, and no file is deleted.
    node.disk.fail_after(1);
    node.ok(
        Route::Rollback(name("c")),
        json!({"instant": {"type": "snapshot", "snapshotId": 1}}),
    )
    .await;
    let node = Lake::over(lake.files).sidecar().await;
    node.adopt_all().await;
    let picture = node.picture().await;
    assert_eq!(
        (&picture["d.c"]["head"], &picture["d.c"]["ids"]),
        (&json!("m1"), &json!([1]))
    );
    assert!(
        picture
            .keys()
            .all(|it| it.starts_with("d") && !it.starts_with("dropped")),
        "{picture:#?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_database_that_an_engine_made_on_the_empty_store_is_joined_and_a_table_is_not() {
    let (lake, _) = Lake::used().await;
    let node = Lake::over(lake.files).sidecar().await;
    node.ok(Route::CreateDatabase, json!({"name": "d"})).await;
    node.create("d.c").await;
    let results = node.adopt(json!({})).await.unwrap();
    let failed = Vec::from_iter(results.iter().filter(|it| it.starts_with("failed")));
    assert!(
        matches!(failed[..], [it] if it.starts_with("failed d.c") && it.contains("rename that")),
        "{results:#?}"
    );
    node.rename("d.c", "d.new").await;
    node.adopt_all().await;
    let picture = node.picture().await;
    assert_eq!(
        (&picture["d"][1], &picture["d.c"]["head"]),
        (&json!({"k": "v"}), &json!("m2"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_card_that_could_not_be_written_is_written_within_a_minute() {
    let (lake, node) = Lake::used().await;
    let _other = lake.sidecar().await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    node.disk.fail_after(0);
    node.rename("d.c", "d.later").await;
    for (wait, name) in [(0, "d.c"), (61, "d.later")] {
        tokio::time::sleep(Duration::from_secs(wait)).await;
        let rebuilt = Lake::over(Arc::new(lake.files.fork())).sidecar().await;
        assert!(
            rebuilt
                .adopt_all()
                .await
                .contains(&format!("adopted {name}"))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn no_other_table_may_lie_in_or_write_into_an_adopted_directory() {
    let (_lake, node) = Lake::used().await;
    for options in [
        json!({"path": "memory://w/d.db/a"}),
        json!({"path": "memory://w/e.db/c/csv", "type": "format-table"}),
        json!({"data-file.external-paths": "memory://w/d.db/b/data"}),
    ] {
        let schema = json!({"fields": [{"id": 0, "name": "k", "type": "INT"}], "options": options});
        let created = node.call(
            Route::CreateTable("d".into()),
            json!({"identifier": name("n"), "schema": schema}),
        );
        assert!(
            created
                .await
                .unwrap_err()
                .message
                .contains("which its drop deletes")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_table_that_is_replaced_just_before_its_stamp_is_taken_as_it_is_then() {
    let lake = Lake::planted().await;
    let node = lake.sidecar().await;
    let stalled = node.disk.stall("stamp");
    let (adopted, ()) = tokio::join!(node.adopt(json!({"database": "d", "table": "a"})), async {
        let _resume = stalled.await.unwrap();
        lake.warehouse().purge("d.db/a", || true).await.unwrap();
        lake.plant("d.db/a", 1..=1).await;
    });
    assert_eq!(adopted.unwrap(), ["adopted d.a"]);
    assert_eq!(node.head("a").await["uuid"], "d.db/a#1");
}

#[tokio::test(start_paused = true)]
async fn the_place_of_an_external_table_is_not_adopted_before_that_table_is_back() {
    let lake = Lake::planted().await;
    let node = lake.sidecar().await;
    node.ok(Route::CreateDatabase, json!({"name": "x"})).await;
    let schema = json!({"fields": [], "options": {"path": "memory://w/e.db/c"}});
    let table = json!({"identifier": named("x.outer"), "schema": schema});
    node.ok(Route::CreateTable("x".into()), table).await;
    let node = Lake::over(lake.files).sidecar().await;
    let results = node.adopt(json!({"database": "e"})).await.unwrap();
    assert!(
        results[1] == "adopted x.outer" && results[2].starts_with("skipped e.c"),
        "{results:?}"
    );
}
