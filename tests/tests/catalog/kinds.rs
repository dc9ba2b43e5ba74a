//! Format, object and external tables, and what a table may not ask for.

use std::path::{Path, PathBuf};

use leasegate_tests::process::until;
use leasegate_tests::rest::{Answer, Table};
use leasegate_tests::rig::Mode;
use leasegate_tests::sdk::is_missing;
use leasegate_tests::sidecar::Sidecar;
use serde_json::{Value, json};

use crate::calls::{
    Rig, create_branch, create_tag, names, purging_at_once, read_json, roll_back, set,
};

const FORMAT: (&str, &str) = ("type", "format-table");

fn at(path: &Path) -> (&str, &str) {
    ("path", path.to_str().unwrap())
}

fn warehouse(rig: &Rig) -> PathBuf {
    rig.dir.path().join("warehouse")
}

async fn add_column(table: &Table, name: &str) -> Answer {
    let change = json!({"action": "addColumn", "fieldNames": [name], "dataType": "INT"});
    table.post("", &json!({"changes": [change]})).await
}

fn columns(schema: &Value) -> Vec<&str> {
    let fields = schema["fields"].as_array().unwrap().iter();
    fields.map(|it| it["name"].as_str().unwrap()).collect()
}

/// Returns once the sweeper has done all that it ever will for the table.
async fn drop_and_sweep(rig: &Rig, table: &Table) {
    table.api.delete(&table.path).await.ok();
    let metadata = rig.deployment.client().metadata();
    let swept = async || is_missing(metadata.get_by_id(&table.id).await);
    until("the sweeper", swept).await;
}

#[tokio::test]
async fn a_managed_table_of_another_kind_is_a_bare_directory_that_goes_with_it() {
    let rig = purging_at_once().await;
    let api = rig.api(0);
    rig.table(0).await;
    for kind in [
        "format-table",
        "object-table",
        "lance-table",
        "ICEBERG-TABLE",
    ] {
        let table = api.create_table("u", &[("type", kind)]).await;
        let files = table.dir().await;
        set(&table, "a", "1").await.ok();
        set(&table, "type", "table").await.fails(400, "'type'");
        let loaded = table.get("").await.ok();
        assert_eq!(loaded["schema"]["options"], json!({"type": kind, "a": "1"}));
        assert_eq!(loaded["isExternal"], false);
        let first = if kind == "object-table" { "path" } else { "k" };
        assert_eq!(columns(&loaded["schema"])[0], first);
        let by_id = api.get(&format!("/tables/id/{}", table.id)).await;
        assert_eq!(by_id.ok(), loaded);
        let listed = format!("/databases/d/tables?tableType={kind}");
        assert_eq!(api.get(&listed).await.ok()["tables"], json!(["u"]));
        let head = table.get("/snapshot").await.fails(404, "");
        assert_eq!(head["resourceType"], "SNAPSHOT");

        api.rename("d", "u", "v").await.ok();
        api.rename("d", "v", "u").await.ok();
        assert!(files.is_dir() && names(&files).is_empty());
        std::fs::write(files.join("part-0.csv"), "1").unwrap();
        drop_and_sweep(&rig, &table).await;
        assert!(!files.exists());
    }
}

#[tokio::test]
async fn no_call_for_snapshots_reaches_a_table_that_is_only_registered() {
    let rig = purging_at_once().await;
    let (api, inside) = (rig.api(0), warehouse(&rig).join("x"));
    let outside = rig.dir.path().join("x");
    let format = api.create_table("f", &[FORMAT]).await;
    let external = [
        api.create_table("i", &[at(&inside)]).await,
        api.create_table("o", &[at(&outside)]).await,
    ];
    let schema = json!({"schema": {"fields": [{"id": 0, "name": "k", "type": "INT"}]}});
    for table in external.iter().chain([&format]) {
        for answer in [
            table.send(&table.prepare_on(&Value::Null, "w")).await,
            table.lock("w").await,
            table.get("/snapshots").await,
            create_tag(table, "g", 1).await,
            create_branch(table, "b", None).await,
            roll_back(table, 1, None).await,
            table.post("/replace", &schema).await,
        ] {
            answer.fails(400, "keeps no snapshots");
        }
    }
    external[0].get("/snapshot").await.fails(404, "Snapshot");
    external[1].get("/snapshot").await.fails(501, "external");
    assert_eq!(names(&inside), ["schema"]);
    assert!(names(format.dir().await).is_empty() && !outside.exists());
}

#[tokio::test]
async fn an_external_table_in_the_warehouse_follows_its_schema_files_and_outlives_its_drop() {
    let rig = Rig::on_etcd(Mode::BuiltIn, 2, &["--drop-retention=0s"]).await;
    let (api, files) = (rig.api(0), warehouse(&rig).join("d.db/mine"));
    let table = api.create_table("t", &[at(&files)]).await;
    let twin = rig.api(1).create_table("u", &[at(&files)]).await;
    assert_eq!(columns(&read_json(files.join("schema/schema-0"))), ["k"]);

    let (a, b) = tokio::join!(add_column(&table, "a"), add_column(&twin, "b"));
    assert_eq!((a.status, b.status), (200, 200));
    let loaded = table.get("").await.ok();
    assert_eq!(loaded["schemaId"], 2);
    assert_eq!(loaded["path"], at(&files).1);
    assert_eq!(loaded["isExternal"], true);
    let file = read_json(files.join("schema/schema-2"));
    assert_eq!(columns(&file).len(), 3);
    assert_eq!(loaded["schema"]["fields"], file["fields"]);

    std::fs::create_dir(files.join("snapshot")).unwrap();
    let snapshot = table.prepare_on(&Value::Null, "w")["snapshot"].take();
    std::fs::write(files.join("snapshot/snapshot-1"), snapshot.to_string()).unwrap();
    assert_eq!(table.head().await, snapshot);
    let fixed = set(&table, "bucket-key", "k").await;
    fixed.fails(400, "bucket-key");
    drop_and_sweep(&rig, &table).await;
    assert_eq!(names(files.join("schema")).len(), 3);
    assert_eq!(names(files.join("snapshot")), ["snapshot-1"]);
    let other = api.try_create_table("d", "t", &[at(&files)]).await;
    other.fails(400, "other columns");

    std::fs::remove_dir_all(&files).unwrap();
    twin.get("").await.ok();
}

#[tokio::test]
async fn where_callers_have_rights_a_place_in_the_warehouse_has_one_table() {
    let dir = tempfile::tempdir().unwrap();
    let files = dir.path().join("w/x");
    // Of what `Api` sends.
    let hash = "4c5dc9b7708905f77f5e5d16316b5dfb425e68cb326dcd55a860e90a7707031e";
    let builder = Sidecar::builder().tokens(format!("token ann sha256:{hash}\nwrite *\n"));
    let builder = builder.warehouse(dir.path().join("w"));
    let sidecar = builder.start().await;
    let api = sidecar.api();
    for _ in 0..2 {
        api.create_database("d").await;
        api.create_table("t", &[at(&files)]).await;
        api.rename("d", "t", "v").await.ok();
        for alias in [files.join("../x/"), files.join("branch/branch-b")] {
            let created = api.try_create_table("d", "u", &[at(&alias)]).await;
            created.fails(400, "another table");
        }
        api.delete("/databases/d").await.ok();
    }
    assert_eq!(names(&files), ["schema"]);
}

#[tokio::test]
async fn nothing_is_read_or_written_at_a_location_outside_the_warehouse() {
    let rig = purging_at_once().await;
    let (api, files) = (rig.api(0), rig.dir.path().join("warehouse2"));
    std::fs::create_dir_all(files.join("schema")).unwrap();
    std::fs::write(files.join("schema/schema-3"), "not a schema").unwrap();

    let table = api.create_table("t", &[at(&files)]).await;
    add_column(&table, "a").await.fails(400, "outside");
    set(&table, "a", "1").await.ok();
    assert_eq!(table.get("").await.ok()["schemaId"], 0);
    let state = async |id| set(&table, "external.schema-id", id).await;
    state("-1").await.fails(400, "newest schema file");
    state("3").await.ok();
    assert_eq!(table.get("").await.ok()["schemaId"], 3);

    let format = api.create_table("f", &[FORMAT, at(&files)]).await;
    add_column(&format, "a").await.ok();
    let loaded = format.get("").await.ok();
    assert_eq!(columns(&loaded["schema"]), ["k", "a"]);
    assert_eq!(loaded["isExternal"], true);
    drop_and_sweep(&rig, &table).await;
    drop_and_sweep(&rig, &format).await;
    assert_eq!(names(files.join("schema")), ["schema-3"]);
}

#[tokio::test]
async fn a_table_outside_whose_columns_show_a_change_must_say_which_schema_it_has() {
    let rig = purging_at_once().await;
    let (api, files) = (rig.api(0), rig.dir.path().join("x"));
    let create = async |[first, nested, last]: [i32; 3], mut options: Value| {
        let row = json!({"type": "ROW", "fields": [{"id": nested, "name": "n", "type": "INT"}]});
        let fields = json!([
            {"id": first, "name": "a", "type": row},
            {"id": last, "name": "b", "type": "INT"},
        ]);
        options["path"] = at(&files).1.into();
        let identifier = json!({"database": "d", "object": "t"});
        let schema = json!({"fields": fields, "options": options});
        let body = json!({"identifier": identifier, "schema": schema});
        api.post("/databases/d/tables", &body).await
    };
    let take_id = async || {
        let mut loaded = api.get("/databases/d/tables/t").await.ok();
        api.delete("/databases/d/tables/t").await.ok();
        loaded["schemaId"].take()
    };
    for fresh in [[0, 1, 2], [0, 2, 1], [0, 0, 1]] {
        create(fresh, json!({})).await.ok();
        assert_eq!(take_id().await, 0);
    }
    for changed in [[0, 1, 3], [0, 3, 2], [1, 2, 0]] {
        let refused = create(changed, json!({})).await;
        refused.fails(400, "'external.schema-id'");
        create(changed, json!({"external.schema-id": "2"}))
            .await
            .ok();
        assert_eq!(take_id().await, 2);
    }
}

#[tokio::test]
async fn no_table_may_lie_in_or_around_one_that_the_catalog_manages() {
    let rig = purging_at_once().await;
    let (api, table, root) = (rig.api(0), rig.table(1).await, warehouse(&rig));
    let files = table.dir().await;
    for (path, cause) in [
        (files.clone(), "makes for its tables"),
        (files.join("bucket-0"), "makes for its tables"),
        (root.join("x/../d.db/"), "lie below"),
        (root.clone(), "lie below"),
        ("/".into(), "lie below"),
        ("relative".into(), "absolute"),
    ] {
        for kind in ["table", "format-table"] {
            let options = [at(&path), ("type", kind)];
            let created = api.try_create_table("d", "u", &options).await;
            created.fails(400, cause);
        }
    }
    let (option, path) = (
        "data-file.external-paths",
        format!("file:{}/x", at(&files).1),
    );
    let created = api.try_create_table("d", "u", &[(option, &path)]).await;
    created.fails(400, "another table");
    set(&table, option, &path).await.ok();
}

#[tokio::test]
async fn a_drop_leaves_external_data_paths() {
    let rig = purging_at_once().await;
    let places = [warehouse(&rig).join("data"), rig.dir.path().join("data")];
    for place in &places {
        std::fs::create_dir_all(place.join("bucket-0")).unwrap();
    }
    let uris = places.each_ref().map(|it| format!("file://{}", at(it).1));
    let uris = uris.join(",");
    let options = [("data-file.external-paths", uris.as_str())];
    drop_and_sweep(&rig, &rig.api(0).create_table("t", &options).await).await;
    assert_eq!(places.map(names), [["bucket-0"], ["bucket-0"]]);
}

#[tokio::test]
async fn an_option_with_which_a_table_could_not_be_used_is_refused_at_once() {
    let rig = purging_at_once().await;
    let (api, elsewhere) = (rig.api(0), rig.dir.path().join("x"));
    let external = [FORMAT, at(&elsewhere)];
    for (index, (base, key, value, cause)) in [
        (&[][..], "query-auth.enabled", "TRUE", "does not filter"),
        (&[], "data-token.enabled", "true", "access to storage"),
        (&[FORMAT], "query-auth.enabled", "true", "does not filter"),
        (&[FORMAT], "file.format", "avro", "'file.format'"),
        (&external, "metastore.partitioned-table", "true", "'path'"),
    ]
    .into_iter()
    .enumerate()
    {
        let options = [base, &[(key, value)]].concat();
        let created = api.try_create_table("d", "u", &options).await;
        created.fails(400, cause);
        let table = api.create_table(&format!("t{index}"), base).await;
        set(&table, key, value).await.fails(400, cause);
    }
    api.create_table("u", &[("query-auth.enabled", "false")])
        .await;
}
