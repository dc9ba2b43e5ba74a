//! Views, functions and audit fields.

use leasegate_client::metadata::Path;
use leasegate_tests::asserts::assert_fields;
use leasegate_tests::process::until;
use leasegate_tests::rest::{Answer, Api};
use leasegate_tests::sdk::is_missing;
use leasegate_tests::sidecar::Sidecar;
use reqwest::Method;
use serde_json::{Value, json};

use crate::calls::{Rig, pages};

const VIEW: &str = "/databases/d/views/v";
const FUNCTION: &str = "/databases/d/functions/f";

fn name(database: &str, object: &str) -> Value {
    json!({"database": database, "object": object})
}

fn view_schema() -> Value {
    json!({
        "fields": [{"id": 0, "name": "k", "type": "INT"}],
        "query": "SELECT 1 k",
        "dialects": {"flink": "SELECT 1 AS `k`"},
        "comment": "one",
        "options": {"a": "1"},
    })
}

fn view(database: &str, object: &str) -> Value {
    json!({"identifier": name(database, object), "schema": view_schema()})
}

fn function(name: &str) -> Value {
    let jar = json!({"resourceType": "jar", "uri": "/a.jar"});
    json!({
        "name": name,
        "inputParams": [{"id": 0, "name": "x", "type": "INT"}],
        "returnParams": null,
        "deterministic": true,
        "definitions": {
            "flink": {"type": "file", "fileResources": [jar], "language": "JAVA",
                "className": "a.B", "functionName": "eval"},
            "spark": {"type": "lambda", "definition": "(Integer x) -> x", "language": "java"},
        },
        "comment": null,
        "options": {"a": "1"},
    })
}

async fn create_view(api: &Api, database: &str, object: &str) -> Answer {
    let path = format!("/databases/{database}/views");
    api.post(&path, &view(database, object)).await
}

async fn create_function(api: &Api, database: &str, name: &str) -> Answer {
    let path = format!("/databases/{database}/functions");
    api.post(&path, &function(name)).await
}

async fn alter(api: &Api, path: &str, changes: Value) -> Answer {
    api.post(path, &json!({"changes": changes})).await
}

async fn rename_view(api: &Api, source: Value, destination: Value) -> Answer {
    let body = json!({"source": source, "destination": destination});
    api.post("/views/rename", &body).await
}

#[track_caller]
fn refused(answer: Answer, status: u16, resource: &str) {
    answer.fails_for(resource, status, "");
}

#[tokio::test]
async fn a_view_is_kept_as_given_and_its_changes_apply_all_or_none() {
    let rig = Rig::embedded().await;
    let api = rig.api(0);
    create_view(&api, "d", "v").await.ok();
    refused(create_view(&api, "d", "v").await, 409, "VIEW");
    refused(create_view(&api, "e", "v").await, 404, "DATABASE");
    let created = api.get(VIEW).await.ok();
    assert_eq!(created["schema"], view_schema());

    let dialect = |action, dialect| json!({"action": action, "dialect": dialect, "query": action});
    let comment = json!({"action": "updateComment", "comment": null});
    for (action, name, status) in [
        ("addDialect", "flink", 409),
        ("updateDialect", "spark", 404),
        ("dropDialect", "spark", 404),
    ] {
        let changes = json!([comment, dialect(action, name)]);
        refused(alter(&api, VIEW, changes).await, status, "DIALECT");
    }
    assert_eq!(api.get(VIEW).await.ok(), created);
    let changes = json!([
        comment,
        dialect("addDialect", "spark"),
        dialect("updateDialect", "spark"),
        dialect("dropDialect", "flink"),
        {"action": "setOption", "key": "b", "value": "2"},
        {"action": "removeOption", "key": "a"},
    ]);
    alter(&api, VIEW, changes).await.ok();

    api.create_database("e").await;
    let rename = async || rename_view(&api, name("d", "v"), name("e", "w")).await;
    rename().await.ok();
    refused(rename().await, 404, "VIEW");
    let moved = api.get("/databases/e/views/w").await.ok();
    let mut expected = view_schema();
    expected["comment"] = Value::Null;
    expected["dialects"] = json!({"spark": "updateDialect"});
    expected["options"] = json!({"b": "2"});
    assert_eq!(moved["schema"], expected);
    assert_fields(&moved, json!({"id": created["id"], "name": "w"}));
    api.delete("/databases/e/views/w").await.ok();
    refused(api.delete("/databases/e/views/w").await, 404, "VIEW");
}

#[tokio::test]
async fn a_function_is_kept_as_given_and_its_definitions_change() {
    let rig = Rig::embedded().await;
    let api = rig.api(0);
    create_function(&api, "d", "f").await.ok();
    refused(create_function(&api, "d", "f").await, 409, "FUNCTION");
    refused(create_function(&api, "e", "f").await, 404, "DATABASE");
    let created = api.get(FUNCTION).await.ok();
    for (key, value) in function("f").as_object().unwrap() {
        assert_eq!(&created[key], value, "{key}");
    }

    let sql = |text| json!({"type": "sql", "definition": text});
    let change = |action, name| json!({"action": action, "name": name, "definition": sql(action)});
    for (action, name, status) in [
        ("addDefinition", "flink", 409),
        ("updateDefinition", "trino", 404),
        ("dropDefinition", "trino", 404),
    ] {
        let changes = json!([change(action, name)]);
        refused(alter(&api, FUNCTION, changes).await, status, "DEFINITION");
    }
    let changes = json!([
        change("addDefinition", "trino"),
        change("updateDefinition", "spark"),
        change("dropDefinition", "flink"),
        {"action": "updateComment", "comment": "new"},
        {"action": "setOption", "key": "b", "value": "2"},
        {"action": "removeOption", "key": "a"},
    ]);
    alter(&api, FUNCTION, changes).await.ok();
    let altered = api.get(FUNCTION).await.ok();
    let definitions = json!({"trino": sql("addDefinition"), "spark": sql("updateDefinition")});
    let expected = json!({"definitions": definitions, "comment": "new", "options": {"b": "2"}});
    assert_fields(&altered, expected);
    api.delete(FUNCTION).await.ok();
    refused(api.get(FUNCTION).await, 404, "FUNCTION");
}

#[tokio::test]
async fn any_name_that_is_not_a_view_or_function_is_said_to_be_none() {
    let rig = Rig::embedded().await;
    let (api, long) = (rig.api(0), "x".repeat(2000));
    rig.table(0).await;
    for database in ["d", "sys", "missing", &long] {
        for object in ["t", "t%24snapshots", "EXPR%240", "+", "a%0Ab%2F", &long] {
            for (kind, resource) in [("views", "VIEW"), ("functions", "FUNCTION")] {
                let path = format!("/databases/{database}/{kind}/{object}");
                refused(api.get(&path).await, 404, resource);
                refused(api.delete(&path).await, 404, resource);
            }
        }
    }
}

#[tokio::test]
async fn what_a_client_could_not_read_back_is_refused() {
    let rig = Rig::embedded().await;
    let api = rig.api(0);
    let column = json!({"id": 0, "name": "k", "type": "INT"});
    let mistyped = json!({"id": 0, "name": "k", "type": "INTT"});
    for (pointer, value, cause) in [
        ("/identifier/object", json!("v$files"), "cannot name"),
        ("/identifier/database", json!("e"), "the body names"),
        ("/schema/query", Value::Null, "expected a string"),
        ("/schema/query", json!("x".repeat(1 << 20)), "1 MiB"),
        ("/schema/fields", json!([column, column]), "twice"),
        ("/schema/fields", json!([mistyped]), "INTT"),
    ] {
        let mut body = view("d", "v");
        *body.pointer_mut(pointer).unwrap() = value;
        let answer = api.post("/databases/d/views", &body).await;
        answer.fails(400, cause);
    }
    let mut body = function("f");
    body["definitions"]["spark"]["type"] = "wasm".into();
    let answer = api.post("/databases/d/functions", &body).await;
    answer.fails(400, "wasm");
    let listed = api.get("/databases/d/views").await.ok();
    assert_eq!(listed["views"], json!([]));
}

#[tokio::test]
async fn each_kind_is_listed_alone_by_pattern_and_page() {
    let rig = Rig::embedded().await;
    let api = rig.api(0);
    rig.table(0).await;
    api.create_database("e.f").await;
    // The first is also the hex of a name that comes after the second.
    for (database, object) in [("d", "6163"), ("d", "ab"), ("d", "ac"), ("e.f", "ad")] {
        create_view(&api, database, object).await.ok();
        create_function(&api, database, object).await.ok();
    }
    for kind in ["view", "function"] {
        let (key, list) = (format!("{kind}s"), format!("/databases/d/{kind}s"));
        let names = pages(&api, &format!("{list}?maxResults=1"), &key).await;
        assert_eq!(names, json!([["6163"], ["ab"], ["ac"]]));
        let page = api.get(&format!("{list}?maxResults=1&pageToken=ab")).await;
        assert_eq!(page.ok(), json!({&key: ["ac"], "nextPageToken": "ac"}));
        // As a sidecar of the first release spells "ab".
        let page = api.get(&format!("{list}?pageToken=6162")).await;
        assert_eq!(page.ok(), json!({&key: ["ac"], "nextPageToken": null}));

        let query = format!("maxResults=1&{kind}NamePattern=a%25");
        let details = format!("/databases/d/{kind}-details?{query}");
        let get = async |name| api.get(&format!("{list}/{name}")).await.ok();
        assert_eq!(
            pages(&api, &details, &format!("{kind}Details")).await,
            json!([[get("ab").await], [get("ac").await]])
        );
        assert_eq!(
            pages(&api, &format!("/{key}?{query}"), &key).await,
            json!([[name("d", "ab")], [name("d", "ac")], [name("e.f", "ad")]])
        );
        let elsewhere = format!("/{key}?databaseNamePattern=e%25&pageToken=d.ab");
        let found = api.get(&elsewhere).await.ok();
        assert_eq!(found[&key], json!([name("e.f", "ad")]));
        let missing = api.get(&format!("/databases/x/{key}")).await;
        refused(missing, 404, "DATABASE");
    }
    let tables = api.get("/databases/d/tables").await.ok();
    assert_eq!(tables["tables"], json!(["t"]));
}

#[tokio::test]
async fn a_view_and_a_table_never_share_a_name() {
    let rig = Rig::two_on_etcd().await;
    let (a, b) = (rig.api(0), rig.api(1));
    rig.table(0).await;
    create_view(&a, "d", "v").await.ok();
    refused(create_view(&a, "d", "t").await, 409, "TABLE");
    refused(a.try_create_table("d", "v", &[]).await, 409, "VIEW");
    refused(a.rename("d", "t", "v").await, 409, "VIEW");
    let renamed = rename_view(&a, name("d", "v"), name("d", "t")).await;
    refused(renamed, 409, "TABLE");
    for round in 0..30 {
        let name = format!("n{round}");
        let (view, table) = tokio::join!(
            create_view(&a, "d", &name),
            b.try_create_table("d", &name, &[])
        );
        let statuses = [view.status, table.status];
        assert!(matches!(statuses, [200, 409] | [409, 200]), "{statuses:?}");
    }
}

#[tokio::test]
async fn racing_changes_to_a_view_are_all_kept() {
    let rig = Rig::two_on_etcd().await;
    create_view(&rig.api(0), "d", "v").await.ok();
    let add = async |index: usize| {
        let change = json!({"action": "addDialect", "dialect": index.to_string(), "query": "q"});
        alter(&rig.api(index), VIEW, json!([change])).await.ok();
    };
    futures::future::join_all((0..12).map(add)).await;
    let view = rig.api(1).get(VIEW).await.ok();
    assert_eq!(view["schema"]["dialects"].as_object().unwrap().len(), 13);
}

#[tokio::test]
async fn a_dropped_database_takes_its_views_and_functions_even_those_made_meanwhile() {
    let rig = Rig::two_on_etcd().await;
    let (a, b) = (rig.api(0), rig.api(1));
    let metadata = rig.deployment.client().metadata();
    let root = Path::root().child("leasegate.paimon", "default");
    for _ in 0..10 {
        rig.table(0).await;
        create_view(&a, "d", "v").await.ok();
        create_function(&a, "d", "f").await.ok();
        let database = a.get("/databases/d").await.ok();
        let (view, function, dropped) = tokio::join!(
            create_view(&b, "d", "late"),
            create_function(&b, "d", "late"),
            a.delete("/databases/d")
        );
        dropped.ok();
        for late in [view, function].into_iter().filter(|it| it.status != 200) {
            refused(late, 404, "DATABASE");
        }
        a.create_database("d").await;
        for kind in ["views", "functions"] {
            assert_eq!(b.get(&format!("/{kind}")).await.ok()[kind], json!([]));
        }
        let id = database["id"].as_str().unwrap();
        let trashed = root.child("trash", "all").child("database", id);
        let swept = async || is_missing(metadata.get(&trashed).await);
        until("the sweeper", swept).await;
    }
}

fn authors(object: &Value) -> Value {
    assert!(object["updatedAt"].as_i64() >= object["createdAt"].as_i64().max(Some(1)));
    json!([object["owner"], object["createdBy"], object["updatedBy"]])
}

#[tokio::test]
async fn every_object_names_who_made_it_and_who_changed_it() {
    let secret = |name: &str| name.repeat(12);
    let entry = |name| format!("token {name} {}\nwrite *\n", secret(name));
    let builder = Sidecar::builder().tokens(entry("ann") + &entry("bob"));
    let sidecar = builder.start().await;
    let api = sidecar.api();
    let call = async |user, method, path: &str, body: Value| {
        let request = api.request(method, path).body(body.to_string());
        let request = request.header("Leasegate-Auth", secret(user));
        Answer::to(request).await.ok()
    };
    let table = |object, kind| {
        let options = json!({"type": kind, "owner": "someone else"});
        let schema = json!({"fields": view_schema()["fields"], "options": options});
        json!({"identifier": name("d", object), "schema": schema})
    };
    let set = json!({"action": "setOption", "key": "b", "value": "2"});
    let change = json!({"changes": [set], "updates": {"b": "2"}});
    for (path, body) in [
        ("/databases/d", json!({"name": "d"})),
        ("/databases/d/tables/t", table("t", "table")),
        ("/databases/d/tables/u", table("u", "format-table")),
        (VIEW, view("d", "v")),
        (FUNCTION, function("f")),
    ] {
        let get = async || authors(&call("bob", Method::GET, path, Value::Null).await);
        call("ann", Method::POST, path.rsplit_once('/').unwrap().0, body).await;
        assert_eq!(get().await, json!(["ann", "ann", "ann"]), "{path}");
        call("bob", Method::POST, path, change.clone()).await;
        assert_eq!(get().await, json!(["ann", "ann", "bob"]), "{path}");
    }
}

#[tokio::test]
async fn format_1_has_views_functions_and_owners_but_only_paimon_tables() {
    let sidecar = Sidecar::builder().format_1().start().await;
    let api = sidecar.api();
    api.create_database("d").await;
    create_view(&api, "d", "v").await.ok();
    create_function(&api, "d", "f").await.ok();
    let plain = api.create_table("t", &[]).await;
    for path in ["/databases/d", &plain.path, VIEW, FUNCTION] {
        let nobody = json!(["anonymous", "anonymous", "anonymous"]);
        assert_eq!(authors(&api.get(path).await.ok()), nobody, "{path}");
    }
    let sparks = api.create_table("u", &[("owner", "ann")]).await;
    assert_eq!(api.get(&sparks.path).await.ok()["owner"], "ann");

    // The next page may be asked of a sidecar that reads only hex.
    let page = api.get("/databases/d/tables?maxResults=1").await.ok();
    assert_eq!(page["nextPageToken"], "74");
    for option in [("type", "format-table"), ("path", "s3://elsewhere/t")] {
        let created = api.try_create_table("d", "w", &[option]).await;
        created.fails(400, "leasegate admin upgrade");
    }
}
