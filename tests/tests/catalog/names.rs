//! Names and options that would be dangerous as paths.

use leasegate_tests::rest::Answer;
use serde_json::json;

use crate::calls::{Rig, create_branch, create_tag, delete, names};

fn encoded(name: &str) -> String {
    name.bytes().map(|byte| format!("%{byte:02X}")).collect()
}

#[track_caller]
fn cannot_name(answer: Answer) {
    answer.fails(400, "cannot name");
}

#[tokio::test]
async fn any_text_names_a_database_or_table_and_its_files_stay_in_the_warehouse() {
    let rig = Rig::embedded().await;
    let api = rig.api(0);
    let long = "é".repeat(127);
    let mut dirs = Vec::new();
    for name in ["a/b", "a_b", "../../up", "/abs", "a b+%2F\\#?\"", &long] {
        api.create_database(name).await;
        let schema = json!({"fields": [{"id": 0, "name": "k", "type": "INT"}]});
        let create = json!({"identifier": {"database": name, "object": name}, "schema": schema});
        let tables = format!("/databases/{}/tables", encoded(name));
        api.post(&tables, &create).await.ok();
        assert_eq!(api.get(&tables).await.ok()["tables"], json!([name]));

        let path = format!("{tables}/{}", encoded(name));
        let table = api.table_at(path).await;
        table.append("w", 1).await;
        let dir = table.dir().await.canonicalize().unwrap();
        let warehouse = rig.dir.path().join("warehouse").canonicalize().unwrap();
        assert_eq!(dir.ancestors().nth(2), Some(warehouse.as_path()));
        assert!(dir.join("snapshot/snapshot-1").is_file() && !dirs.contains(&dir));
        dirs.push(dir);
    }
    assert_eq!(names(rig.dir.path()), ["warehouse"]);
}

#[tokio::test]
async fn a_name_that_cannot_be_kept_safely_is_refused() {
    let rig = Rig::embedded().await;
    let (api, table) = (rig.api(0), rig.table(1).await);
    create_tag(&table, "g", 1).await.ok();
    let long = "x".repeat(2000);
    for name in [".", "..", " ", "a\nb", "a\0", &long] {
        cannot_name(api.post("/databases", &json!({"name": name})).await);
        cannot_name(api.try_create_table("d", name, &[]).await);
        cannot_name(api.rename("d", "t", name).await);
    }
    for name in [
        "a/b",
        "g/../../snapshot/snapshot-1",
        "a\\b",
        "a#1",
        " ",
        "a\0",
        &long,
    ] {
        cannot_name(create_branch(&table, name, None).await);
        cannot_name(create_branch(&table, "b", Some(name)).await);
        cannot_name(create_tag(&table, name, 1).await);
        let name = encoded(name);
        cannot_name(table.get(&format!("/snapshots/{name}")).await);
        cannot_name(delete(&table, &format!("/tags/{name}")).await);
        delete(&table, &format!("/branches/{name}"))
            .await
            .fails(404, "Branch");
    }
    for name in ["main", "MAIN", "12", "a$b", ""] {
        cannot_name(create_branch(&table, name, None).await);
    }
    api.try_create_table("d", "u$branch_b", &[])
        .await
        .fails(400, "branch");
    let elsewhere = [("path", rig.dir.path().to_str().unwrap())];
    api.try_create_table("d", "u", &elsewhere)
        .await
        .fails(400, "'path'");
    api.get("/tables/id/a%2Fb").await.fails(404, "not exist");

    assert_eq!(names(table.dir().await), ["schema", "snapshot", "tag"]);
    assert_eq!(table.history().await.len(), 1);
}
