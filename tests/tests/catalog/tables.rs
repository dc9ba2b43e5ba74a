//! Databases, tables, schemas and snapshots.

use futures::future::join_all;
use leasegate_tests::process::until;
use leasegate_tests::rest::{Answer, TURNS};
use serde_json::{Value, json};

use crate::calls::{Rig, delete, names, pages, pages_of, read_json, set};

fn add_column(name: &str) -> Value {
    json!({"changes": [{"action": "addColumn", "fieldNames": [name], "dataType": "INT"}]})
}

#[tokio::test]
async fn a_database_keeps_its_options_until_it_is_dropped() {
    let rig = Rig::embedded().await;
    let api = rig.api(0);
    let create = json!({"name": "e", "options": null});
    api.post("/databases", &create).await.ok();
    let taken = api.post("/databases", &create).await;
    taken.fails_for("DATABASE", 409, "exists");

    let first = json!({"removals": null, "updates": {"a": "1", "b": "2"}});
    api.post("/databases/e", &first).await.ok();
    let second = json!({"removals": ["a", "z"], "updates": {"c": "3"}});
    assert_eq!(
        api.post("/databases/e", &second).await.ok(),
        json!({"removed": ["a"], "updated": ["c"], "missing": ["z"]})
    );
    let options = api.get("/databases/e").await.ok()["options"].take();
    assert_eq!(options, json!({"b": "2", "c": "3"}));

    api.delete("/databases/e").await.ok();
    for answer in [
        api.get("/databases/e").await,
        api.get("/databases/e/tables").await,
        api.delete("/databases/e").await,
        api.try_create_table("e", "t", &[]).await,
    ] {
        answer.fails_for("DATABASE", 404, "not exist");
    }
}

#[tokio::test]
async fn lists_come_in_pages_and_follow_patterns() {
    let rig = Rig::embedded().await;
    let api = rig.api(0);
    for database in ["c", "e", "f"] {
        api.create_database(database).await;
    }
    for table in ["a", "a_b", "axb", "b"] {
        api.create_table(table, &[]).await;
    }
    api.try_create_table("f", "a1", &[]).await.ok();

    for (query, expected) in [
        ("maxResults=3", json!([["a", "a_b", "axb"], ["b"]])),
        (
            "maxResults=2&tableNamePattern=a%25",
            json!([["a", "a_b"], ["axb"]]),
        ),
        ("tableNamePattern=a_%25", json!([["a_b"]])),
        ("maxResults=1&tableNamePattern=a", json!([["a"]])),
        ("maxResults=1&tableType=format-table", json!([[]])),
    ] {
        let path = format!("/databases/d/tables?{query}");
        assert_eq!(pages(&api, &path, "tables").await, expected, "{query}");
    }
    let databases = pages(&api, "/databases?maxResults=3", "databases").await;
    assert_eq!(databases, json!([["c", "d", "e"], ["f"]]));

    let details = "/databases/d/table-details?maxResults=3&tableType=table";
    let details = pages(&api, details, "tableDetails").await;
    assert_eq!(
        details[1],
        json!([api.get("/databases/d/tables/b").await.ok()])
    );
    let name = |database, object| json!({"database": database, "object": object});
    assert_eq!(
        pages(&api, "/tables?maxResults=3&tableNamePattern=a%25", "tables").await,
        json!([
            [name("d", "a"), name("d", "a_b"), name("d", "axb")],
            [name("f", "a1")]
        ])
    );
    let only_f = pages(&api, "/tables?databaseNamePattern=f", "tables").await;
    assert_eq!(only_f, json!([[name("f", "a1")]]));

    for (query, cause) in [
        ("maxResults=-1", "maxResults"),
        ("tableNamePattern=%25a", "prefix"),
    ] {
        api.get(&format!("/databases/d/tables?{query}"))
            .await
            .fails(400, cause);
    }
}

#[tokio::test]
async fn a_renamed_table_keeps_its_id_and_files_and_a_dropped_one_loses_them() {
    let rig = crate::calls::purging_at_once().await;
    let (api, table) = (rig.api(0), rig.table(1).await);
    let files = table.dir().await;
    api.create_database("e").await;
    let moved = json!({
        "source": {"database": "d", "object": "t"},
        "destination": {"database": "e", "object": "u"},
    });
    api.post("/tables/rename", &moved).await.ok();
    api.post("/tables/rename", &moved).await.fails(404, "d.t");

    let successor = rig.table(0).await;
    let successors_files = successor.dir().await;
    assert_ne!(successors_files, files);
    api.post("/tables/rename", &moved).await.fails(409, "e.u");
    api.delete("/databases/d").await.ok();
    until("the files to go", async || !successors_files.exists()).await;
    api.get(&format!("/tables/id/{}", successor.id))
        .await
        .fails(404, "not exist");

    let by_id = api.get(&format!("/tables/id/{}", table.id)).await.ok();
    assert_eq!(json!([by_id["database"], by_id["name"]]), json!(["e", "u"]));
    assert_eq!(names(files.join("snapshot")), ["LATEST", "snapshot-1"]);
    api.delete("/databases/e/tables/u").await.ok();
    until("the files to go", async || !files.exists()).await;
    delete(&table, "").await.fails(404, "d.t");
}

#[tokio::test]
async fn an_alter_is_all_or_nothing_and_ignores_the_commit_lease() {
    let rig = Rig::embedded().await;
    let table = rig.api(0).create_table("t", &[TURNS]).await;
    assert!(table.lock("holder").await.acquired());
    table.post("", &add_column("v")).await.ok();

    let twice = table.post("", &add_column("v")).await;
    twice.fails_for("COLUMN", 409, "v");
    let half = json!({"changes": [
        add_column("w")["changes"][0], {"action": "dropColumn", "fieldNames": ["nope"]},
    ]});
    table.post("", &half).await.fails_for("COLUMN", 404, "nope");
    let unknown = json!({"changes": [{"action": "explode"}]});
    table.post("", &unknown).await.fails(400, "explode");
    set(&table, "comment", &"x".repeat(2 << 20))
        .await
        .fails(400, "body");

    let files = table.dir().await.join("schema");
    assert_eq!(names(&files), ["schema-0", "schema-1"]);
    let on_disk = |id| read_json(files.join(format!("schema-{id}")));
    let listed = pages_of(&table, "schemas", "maxResults=1").await;
    assert_eq!(listed, json!([[on_disk(1)], [on_disk(0)]]));
    for (version, id) in [("EARLIEST", 0), ("LATEST", 1), ("1", 1)] {
        assert_eq!(
            table.get(&format!("/schemas/{version}")).await.ok()["schema"],
            on_disk(id)
        );
    }
    table.get("/schemas/2").await.fails(404, "Schema");
    assert_eq!(
        table.get("").await.ok()["schema"]["fields"],
        on_disk(1)["fields"]
    );
}

#[tokio::test]
async fn alters_and_commits_that_race_through_two_sidecars_all_take_effect() {
    let rig = Rig::two_on_etcd().await;
    let table = rig.table(0).await;
    let alter = async |n: usize| {
        let table = table.through(rig.api(n));
        table.post("", &add_column(&format!("c{n}"))).await.ok();
    };
    tokio::join!(join_all((0..16).map(alter)), table.append("w", 16));

    let schema = read_json(table.dir().await.join("schema/schema-16"));
    let fields = schema["fields"].as_array().unwrap();
    let ids: Vec<_> = fields
        .iter()
        .map(|field| field["id"].as_i64().unwrap())
        .collect();
    assert_eq!(ids, Vec::from_iter(0..=16));
    assert_eq!(table.history().await.len(), 16);
}

#[tokio::test]
async fn a_snapshot_is_kept_byte_for_byte_and_its_statistics_add_up() {
    let rig = Rig::embedded().await;
    let table = rig.table(0).await;
    let snapshot = |id| {
        format!(
            r#"{{ "id":{id}, "commitUser":"w", "totalRecordCount":7, "new":123456789012345678901234567890 }}"#
        )
    };
    for (id, files) in [(1, 3), (2, -1)] {
        let statistics =
            json!([{"fileCount": files, "fileSizeInBytes": 10, "lastFileCreationTime": files}]);
        let body = format!(
            r#"{{"snapshot":{},"statistics":{statistics}}}"#,
            snapshot(id)
        );
        let request = table.request(http::Method::POST, "/commit");
        assert!(Answer::to(request.body(body)).await.success());
    }
    let file = table.dir().await.join("snapshot/snapshot-2");
    assert_eq!(std::fs::read_to_string(file).unwrap(), snapshot(2));
    let request = table.request(http::Method::GET, "/snapshot");
    assert_eq!(
        request.send().await.unwrap().text().await.unwrap(),
        format!(
            r#"{{"snapshot":{{"snapshot":{},"recordCount":7,"fileSizeInBytes":20,"fileCount":2,"lastFileCreationTime":3}}}}"#,
            snapshot(2)
        )
    );

    let mut huge = table.prepare("w").await;
    huge["snapshot"]["properties"] = json!({"a": "x".repeat(600 << 10)});
    table.send(&huge).await.fails(400, "512 KiB");
}

#[tokio::test]
async fn snapshots_that_clients_expire_stay_expired() {
    let rig = Rig::embedded().await;
    let table = rig.table(0).await;
    let first = table.prepare("w").await;
    assert!(table.send(&first).await.success());
    table.append("w", 3).await;
    let files = table.dir().await.join("snapshot");
    std::fs::remove_file(files.join("snapshot-1")).unwrap();
    // A wrong head file makes the catalog check all that it knows of.
    std::fs::write(files.join("snapshot-4"), "torn").unwrap();

    assert_eq!(
        table.get("/snapshots/EARLIEST").await.ok()["snapshot"]["id"],
        2
    );
    table.get("/snapshots/1").await.fails(404, "Snapshot 1");
    let on_disk = |id| read_json(files.join(format!("snapshot-{id}")));
    assert_eq!(
        pages_of(&table, "snapshots", "maxResults=2").await,
        json!([[on_disk(4), on_disk(3)], [on_disk(2)]])
    );
    assert!(table.send(&first).await.success(), "a replay");
    assert!(!files.join("snapshot-1").exists());
}

#[tokio::test]
async fn a_file_that_was_never_published_is_not_shown_and_does_not_block_a_commit() {
    let rig = Rig::embedded().await;
    let table = rig.table(1).await;
    let file = table.dir().await.join("snapshot/snapshot-2");
    let stray = table.prepare("stray").await;
    std::fs::write(&file, stray["snapshot"].to_string()).unwrap();

    assert_eq!(table.committers().await, ["main"]);
    table.get("/snapshots/2").await.fails(404, "Snapshot 2");
    assert_eq!(
        table.get("/snapshots").await.ok()["snapshots"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    table.append("next", 1).await;
    assert_eq!(read_json(&file)["commitUser"], "next");
    assert!(!table.send(&stray).await.success());
}
