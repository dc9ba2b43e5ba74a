//! Branches and tags.

use leasegate_tests::asserts::assert_fields;
use leasegate_tests::rest::TURNS;
use serde_json::json;

use crate::calls::{
    Rig, branch, create_branch, create_tag, delete, forward, names, pages_of, read_json, set,
};

const FALLBACK: &str = "scan.fallback-branch";
const DELTA: &str = "scan.fallback-delta-branch";

#[tokio::test]
async fn a_branch_has_its_own_schemas_head_and_lease() {
    let rig = Rig::embedded().await;
    let table = rig.api(0).create_table("t", &[TURNS]).await;
    table.append("main", 2).await;
    create_branch(&table, "b", None).await.ok();
    let taken = create_branch(&table, "B", None).await;
    taken.fails_for("BRANCH", 409, "b");
    let b = branch(&table, "b");
    assert!(b.head().await.is_null());

    assert!(table.lock("holder").await.acquired());
    assert!(b.lock("other").await.acquired());
    b.append("other", 1).await;
    set(&b, "only", "here").await.ok();
    let (main, loaded) = (table.get("").await.ok(), b.get("").await.ok());
    assert_fields(&loaded, json!({"name": "t$branch_b", "schemaId": 1}));
    assert_eq!(main["schemaId"], 0);
    assert_eq!(loaded["path"], main["path"]);
    assert_eq!(table.committers().await, ["main", "main"]);
    assert_eq!(table.get("/branches").await.ok()["branches"], json!(["b"]));

    assert!(b.lock("other").await.acquired());
    delete(&table, "/branches/b").await.ok();
    assert!(names(table.dir().await.join("branch")).is_empty());
    b.get("").await.fails_for("TABLE", 404, "t$branch_b");
    create_branch(&table, "b", None).await.ok();
    assert!(b.head().await.is_null());
    assert!(b.lock("third").await.acquired());
}

#[tokio::test]
async fn a_branch_from_a_tag_starts_at_its_snapshot_and_schema_and_can_become_main() {
    let rig = Rig::embedded().await;
    let table = rig.table(3).await;
    set(&table, "later", "yes").await.ok();
    create_tag(&table, "two", 2).await.ok();
    create_tag(&table, "three", 3).await.ok();
    let missing = create_branch(&table, "b", Some("nope")).await;
    missing.fails_for("TAG", 404, "nope");
    create_branch(&table, "b", Some("two")).await.ok();
    let b = branch(&table, "b");
    assert_eq!(b.head().await, table.history().await[1]);
    assert_eq!(b.get("").await.ok()["schemaId"], 0);
    assert_eq!(b.get("/tags").await.ok()["tags"], json!(["two"]));
    b.append("b", 1).await;

    create_branch(&table, "empty", None).await.ok();
    forward(&table, "empty").await.fails(400, "no snapshot");
    forward(&table, "nope").await.fails(404, "Branch nope");
    forward(&table, "main").await.fails(400, "itself");
    let overtaken = table.prepare("overtaken").await;
    forward(&table, "b").await.ok();
    assert!(!table.send(&overtaken).await.success());
    delete(&table, "/branches/b").await.ok();
    table.append("after", 1).await;
    assert_eq!(table.committers().await, ["main", "main", "b", "after"]);
    assert_eq!(table.get("/tags").await.ok()["tags"], json!(["two"]));
    assert_eq!(names(table.dir().await.join("schema")), ["schema-0"]);
}

#[tokio::test]
async fn tags_are_files_that_clients_may_write_too() {
    let rig = Rig::embedded().await;
    let table = rig.table(2).await;
    let history = table.history().await;
    let kept = json!({"tagName": "kept", "timeRetained": "1 d"});
    table.post("/tags", &kept).await.ok();
    table.post("/tags", &kept).await.fails(409, "Tag kept");
    let again = json!({"tagName": "kept", "snapshotId": 1, "ignoreIfExists": true});
    table.post("/tags", &again).await.ok();
    create_tag(&table, "future", 3)
        .await
        .fails(404, "Snapshot 3");
    let odd = json!({"tagName": "odd", "timeRetained": "soon"});
    table.post("/tags", &odd).await.fails(400, "timeRetained");

    let tags = table.dir().await.join("tag");
    assert_eq!(read_json(tags.join("tag-kept"))["tagTimeRetained"], 86400.0);
    let loaded = table.get("/tags/kept").await.ok();
    let expected = json!({"snapshot": history[1], "tagTimeRetained": "PT24H"});
    assert_fields(&loaded, expected);
    assert!(loaded["tagCreateTime"].is_i64());

    std::fs::write(tags.join("tag-client"), history[0].to_string()).unwrap();
    assert_eq!(
        table.get("/snapshots/client").await.ok()["snapshot"],
        history[0]
    );
    let list = async |query: &str| pages_of(&table, "tags", query).await;
    assert_eq!(list("maxResults=1").await, json!([["client"], ["kept"]]));
    assert_eq!(list("tagNamePrefix=k").await, json!([["kept"]]));
    delete(&table, "/tags/client").await.ok();
    delete(&table, "/tags/client")
        .await
        .fails(404, "Tag client");

    let unpublished = table.prepare("stray").await["snapshot"].to_string();
    std::fs::write(tags.join("tag-stray"), unpublished).unwrap();
    create_branch(&table, "b", Some("stray"))
        .await
        .fails(400, "not in the history");
}

#[tokio::test]
async fn no_change_leaves_a_fallback_dangling_or_in_a_loop() {
    let rig = Rig::embedded().await;
    let table = rig.table(0).await;
    let dangling = rig
        .api(0)
        .try_create_table("d", "u", &[(FALLBACK, "b")])
        .await;
    dangling.fails(400, "\"b\", which does not exist");
    for option in [FALLBACK, "scan.fallback-snapshot-branch", DELTA] {
        set(&table, option, "b").await.fails(400, option);
    }
    for name in ["b", "delta"] {
        create_branch(&table, name, None).await.ok();
    }
    let b = branch(&table, "b");
    set(&table, FALLBACK, "b").await.ok();
    set(&b, FALLBACK, "main")
        .await
        .fails(400, "loop: b -> main -> b");
    delete(&table, "/branches/b").await.fails(400, FALLBACK);

    set(&table, FALLBACK, "").await.ok();
    set(&b, FALLBACK, "main").await.ok();
    b.append("b", 1).await;
    forward(&table, "b").await.fails(400, "loop: main -> main");
    delete(&table, "/branches/b").await.ok();

    set(&table, DELTA, "delta").await.ok();
    delete(&table, "/branches/delta").await.fails(400, DELTA);
}

#[tokio::test]
async fn of_a_fallback_and_the_drop_of_its_branch_exactly_one_wins() {
    let rig = Rig::two_on_etcd().await;
    let table = rig.table(0).await;
    let other = table.through(rig.api(1));
    for round in 0..20 {
        let name = format!("b{round}");
        set(&table, FALLBACK, "").await.ok();
        create_branch(&table, &name, None).await.ok();
        let path = format!("/branches/{name}");
        let (linked, dropped) = tokio::join!(set(&table, FALLBACK, &name), delete(&other, &path));
        let mut statuses = [linked.status, dropped.status];
        statuses.sort_unstable();
        assert_eq!(statuses, [200, 400], "{linked:?} {dropped:?}");
    }
}
