//! Partitions and consumers. The program `rest_catalog` compares the listings with Java's.

mod files;
mod inside;

use std::path::PathBuf;

use leasegate::store::{KeyRange, SharedStore};
use leasegate_tests::rest::{Answer, Api, Table};
use leasegate_tests::sidecar::Sidecar;
use serde_json::{Value, json};

use self::files::{File, creation, fill, specs};
use crate::calls::*;

#[derive(Clone)]
struct Writer {
    table: Table,
    manifests: PathBuf,
    base: Vec<String>,
}

impl Writer {
    async fn of_new(api: Api, name: &str, ty: &str, options: Value) -> Self {
        let creation = creation(name, ty, options);
        api.post("/databases/d/tables", &creation).await.ok();
        let table = api.table(name).await;
        Self {
            manifests: table.dir().await.join("manifest"),
            table,
            base: Vec::new(),
        }
    }

    async fn on(rig: &Rig) -> Self {
        Self::of_new(rig.api(0), "t", "INT", json!({})).await
    }

    /// Writes the manifests, and gives the request.
    async fn prepare(&mut self, files: &[File]) -> Value {
        let mut commit = self.table.prepare("writer").await;
        std::fs::create_dir_all(&self.manifests).unwrap();
        for (name, bytes) in fill(&mut commit, &mut self.base, files) {
            std::fs::write(self.manifests.join(name), bytes).unwrap();
        }
        commit
    }

    async fn commit(&mut self, files: &[File]) {
        let commit = self.prepare(files).await;
        assert!(self.table.send(&commit).await.success());
    }
}

/// A new table to which nothing is committed.
async fn partitioned(rig: &Rig, name: &str, ty: &str, options: Value) -> Table {
    Writer::of_new(rig.api(0), name, ty, options).await.table
}

/// Each as `VALUE:ROWS`, and `!` if it is done.
fn gist(partitions: &Value) -> String {
    let one = |it: &Value| {
        let done = if it["done"] == true { "!" } else { "" };
        format!(
            "{}:{}{done}",
            it["spec"]["p"].as_str().unwrap(),
            it["recordCount"]
        )
    };
    Vec::from_iter(partitions.as_array().unwrap().iter().map(one)).join(" ")
}

async fn listed(table: &Table) -> String {
    gist(&table.get("/partitions").await.ok()["partitions"])
}

async fn create(table: &Table, specs: Value, ignore: bool) -> Answer {
    let body = json!({"partitionSpecs": specs, "ignoreIfExists": ignore});
    table.post("/partitions", &body).await
}

async fn remove(table: &Table, specs: Value, ignore: bool) -> Answer {
    let body = json!({"partitionSpecs": specs, "ignoreIfNotExists": ignore});
    table.post("/partitions/drop", &body).await
}

async fn mark(table: &Table, specs: Value) -> Answer {
    table
        .post("/partitions/mark", &json!({"specs": specs}))
        .await
}

async fn stored_keys(store: &SharedStore) -> usize {
    let page = store.range(KeyRange::prefix("meta/under/"), 1000, None);
    let keys = page.await.unwrap().entries.into_iter().map(|it| it.key);
    keys.filter(|key| String::from_utf8_lossy(key).contains("/partitions/of/"))
        .count()
}

#[tokio::test]
async fn a_listing_follows_the_head_of_each_branch_on_every_sidecar() {
    let rig = Rig::two_on_etcd().await;
    let mut writer = Writer::on(&rig).await;
    let table = writer.table.through(rig.api(1));
    assert_eq!(listed(&table).await, "");
    writer.commit(&[(1, 10), (1, 5), (2, 20)]).await;
    let first = table.get("/partitions").await.ok()["partitions"][1].clone();
    let figures = ["fileCount", "fileSizeInBytes", "totalBuckets"].map(|it| first[it].clone());
    assert_eq!(figures, [2, 1500, 1]);
    create_tag(&table, "one", 1).await.ok();
    create_branch(&table, "b", Some("one")).await.ok();
    let (mut as_of_first, mut on_branch) = (writer.clone(), writer.clone());
    on_branch.table = branch(&table, "b");

    writer.commit(&[(1, -5), (2, -20), (3, 30)]).await;
    on_branch.commit(&[(4, 40)]).await;
    assert_eq!(listed(&table).await, "3:30 1:10");
    assert_eq!(listed(&on_branch.table).await, "4:40 2:20 1:15");

    // The same snapshot id, with other files.
    roll_back(&table, 1, None).await.ok();
    as_of_first.commit(&[(2, 1)]).await;
    assert_eq!(listed(&table).await, "2:21 1:15");
    set(&table, "scan.fallback-branch", "b").await.ok();
    assert_eq!(listed(&table).await, "4:40 2:21 1:15");
}

#[tokio::test]
async fn a_listing_takes_in_a_snapshot_that_was_written_by_path() {
    let rig = Rig::embedded().await;
    let mut writer = Writer::on(&rig).await;
    writer.commit(&[(1, 1)]).await;
    assert_eq!(listed(&writer.table).await, "1:1");
    let snapshot = writer.prepare(&[(2, 2)]).await["snapshot"].to_string();
    let file = writer.table.dir().await.join("snapshot/snapshot-2");
    std::fs::write(file, snapshot).unwrap();
    assert_eq!(listed(&writer.table).await, "2:2 1:1");
}

#[tokio::test]
async fn partitions_are_paged_and_found_by_pattern_name_and_filter() {
    let rig = Rig::embedded().await;
    let mut writer = Writer::on(&rig).await;
    writer
        .commit(&[9, 10, 11, 12, 20].map(|value| (value, 1)))
        .await;
    let table = &writer.table;
    let paged = async |query: &str| {
        let pages = pages_of(table, "partitions", &format!("maxResults=2&{query}")).await;
        Vec::from_iter(pages.as_array().unwrap().iter().map(gist))
    };
    assert_eq!(paged("").await, ["9:1 20:1", "12:1 11:1", "10:1"]);
    assert_eq!(
        paged("partitionNamePattern=p%3D1%25").await,
        ["12:1 11:1", "10:1"]
    );
    assert_eq!(paged("partitionNamePattern=p%3D1").await, [""]);

    let found =
        async |tail: &str, body: Value| gist(&table.post(tail, &body).await.ok()["partitions"]);
    let names = json!({"specs": specs(["010", "9", "9", "13", "junk"])});
    assert_eq!(found("/partitions/list-by-names", names).await, "9:1 10:1");
    let leaf = |function: &str, literal: Value| {
        let transform = json!({"name": "FIELD_REF", "fieldRef": {"name": "p"}});
        json!({"kind": "LEAF", "transform": transform, "function": function, "literals": [literal]})
    };
    let (small, unknown) = (leaf("LESS_THAN", json!(11)), leaf("RHYMES", json!(1)));
    for (function, wanted) in [("AND", "9:1 10:1"), ("OR", "9:1 20:1 12:1 11:1 10:1")] {
        let filter =
            json!({"kind": "COMPOUND", "function": function, "children": [small, unknown]});
        let body = json!({"filter": filter.to_string()});
        assert_eq!(found("/partitions/list-by-filter", body).await, wanted);
    }
}

#[tokio::test]
async fn what_the_catalog_cannot_count_is_left_to_the_client() {
    let rig = Rig::embedded().await;
    let mut writer = Writer::on(&rig).await;
    writer.commit(&[(1, 1)]).await;
    let (table, manifest) = (&writer.table, writer.manifests.join(&writer.base[0]));
    let whole = std::fs::read(&manifest).unwrap();
    for bytes in [b"ORC", &whole[..whole.len() - 20]] {
        std::fs::write(&manifest, bytes).unwrap();
        table.get("/partitions").await.fails(501, "cannot be read");
    }
    std::fs::remove_file(&manifest).unwrap();
    table.get("/partitions").await.fails(501, "is missing");
    mark(table, specs([1])).await.ok();
    std::fs::write(&manifest, whole).unwrap();
    assert_eq!(listed(table).await, "1:1!");

    // This word points outside its row.
    let mut writer = Writer::of_new(rig.api(0), "text", "STRING", json!({})).await;
    writer.commit(&[(1000 << 32 | 5, 1)]).await;
    writer
        .table
        .get("/partitions")
        .await
        .fails(501, "has no name");
}

#[tokio::test]
async fn a_created_or_done_partition_lasts_until_it_loses_its_files() {
    let rig = Rig::two_on_etcd().await;
    let mut writer = Writer::on(&rig).await;
    let table = writer.table.through(rig.api(1));
    writer.commit(&[(1, 1)]).await;
    let answer = create(&table, specs([1, 2, 3]), true).await.ok();
    assert_eq!(
        answer,
        json!({"created": specs([2, 3]), "existed": specs([1])})
    );
    mark(&writer.table, specs([1, 3, 4])).await.ok();
    assert_eq!(listed(&table).await, "3:0! 2:0 1:1!");

    writer.commit(&[(1, 5), (2, 2), (4, 4)]).await;
    writer.commit(&[(2, -2)]).await;
    assert_eq!(listed(&table).await, "4:4! 3:0! 1:6!");
    writer.commit(&[(1, -1), (1, -5)]).await;
    assert_eq!(listed(&table).await, "4:4! 3:0!");
    assert_eq!(stored_keys(&rig.deployment.etcd().store().await).await, 2);
    writer.commit(&[(1, 7)]).await;
    create(&table, specs([2]), false).await.ok();
    assert_eq!(listed(&table).await, "4:4! 3:0! 2:0 1:7");

    remove(&table, specs([3, 4]), true)
        .await
        .fails(400, "only a commit");
    remove(&table, specs([3, 9]), false).await.fails(404, "p=9");
    let answer = remove(&table, specs([3, 9]), true).await.ok();
    assert_eq!(
        answer,
        json!({"dropped": specs([3]), "missing": specs([9])})
    );
    assert_eq!(listed(&table).await, "4:4! 2:0 1:7");
}

#[tokio::test]
async fn stored_partitions_follow_a_rename() {
    let rig = Rig::two_on_etcd().await;
    let table = Writer::on(&rig).await.table;
    create(&table, specs(0..250), false).await.ok();
    rig.api(0).rename("d", "t", "u").await.ok();
    assert_eq!(listed(&Writer::on(&rig).await.table).await, "");
    let page = rig
        .api(1)
        .get("/databases/d/tables/u/partitions")
        .await
        .ok();
    assert_eq!(page["partitions"].as_array().unwrap().len(), 250);
    assert_eq!(stored_keys(&rig.deployment.etcd().store().await).await, 250);
}

#[tokio::test]
async fn a_format_table_has_the_partitions_and_figures_that_its_writers_report() {
    let rig = Rig::embedded().await;
    let options = |stored: &str| json!({"type": "format-table", "file.format": "csv", "metastore.partitioned-table": stored});
    let table = partitioned(&rig, "t", "INT", options("true")).await;
    // These name two directories.
    create(&table, specs(["01", "1"]), false).await.ok();
    assert_eq!(listed(&table).await, "1:-1 01:-1");
    let report = async |value: &str, rows: i64, replace: bool| {
        let statistics = json!([{"spec": {"p": value}, "recordCount": rows}]);
        let body = json!({
            "partitionSpecs": specs([1]), "partitionStatistics": statistics, "replaceStatistics": replace,
        });
        table.post("/partitions", &body).await
    };
    for (rows, replace, wanted) in [(5, false, 5), (2, false, 7), (-1, true, 7), (3, true, 3)] {
        report("1", rows, replace).await.ok();
        assert_eq!(listed(&table).await, format!("1:{wanted} 01:-1"));
    }
    report("01", 1, false).await.fails(400, "not among");
    remove(&table, specs([1]), false).await.ok();
    mark(&table, specs(["01", "2"])).await.ok();
    assert_eq!(listed(&table).await, "01:-1!");

    let by_directory = partitioned(&rig, "u", "INT", options("false")).await;
    by_directory
        .get("/partitions")
        .await
        .fails(501, "does not manage");
}

#[tokio::test]
async fn a_request_with_one_bad_partition_changes_nothing() {
    let rig = Rig::embedded().await;
    let table = partitioned(&rig, "t", "DATE", json!({})).await;
    create(&table, specs(["2024-01-02"]), false).await.ok();
    let late_clash = specs((1..250).chain([19724]));
    create(&table, late_clash, false)
        .await
        .fails(409, "p=19724");
    create(&table, specs([1, 1]), false).await.fails(409, "p=1");
    for (spec, cause) in [
        (json!({"p": "tomorrow"}), "cannot hold \"tomorrow\""),
        (json!({"q": "1"}), "needs the columns [\"p\"]"),
        (json!({}), "needs the columns"),
    ] {
        let specs = json!([{"p": "1"}, spec]);
        create(&table, specs.clone(), true).await.fails(400, cause);
        mark(&table, specs).await.fails(400, cause);
    }
    assert_eq!(listed(&table).await, "19724:0");

    let text = partitioned(&rig, "text", "STRING", json!({})).await;
    create(&text, specs(["x".repeat(1024)]), true)
        .await
        .fails(400, "1,024 bytes");
    create(&text, json!([{"p": "a/b\\%\n"}, {"p": null}]), true)
        .await
        .ok();
    assert_eq!(listed(&text).await, "a/b\\%\n:0 __DEFAULT_PARTITION__:0");
    let plain = rig.api(0).create_table("plain", &[]).await;
    create(&plain, json!([{}]), true)
        .await
        .fails(400, "not partitioned");
}

#[tokio::test]
async fn a_table_stores_a_bounded_number_of_partitions() {
    let rig = Rig::embedded().await;
    let table = Writer::on(&rig).await.table;
    create(&table, specs([-1]), true).await.ok();
    create(&table, specs(0..100_000), true)
        .await
        .fails(400, "may have at most 100,000");
    assert_eq!(listed(&table).await, "-1:0");
}

#[tokio::test]
async fn format_1_lists_and_marks_and_names_the_remedy_for_a_creation() {
    let sidecar = Sidecar::builder().format_1().start().await;
    let api = sidecar.api();
    api.create_database("d").await;
    let mut writer = Writer::of_new(api, "t", "INT", json!({})).await;
    writer.commit(&[(1, 1)]).await;
    let table = &writer.table;
    mark(table, specs([1])).await.ok();
    create(table, specs([2]), true)
        .await
        .fails(400, "leasegate admin upgrade");
    assert_eq!(listed(table).await, "1:1!");
    sidecar.upgrade().await;
    create(table, specs([2]), true).await.ok();
    assert_eq!(listed(table).await, "2:0 1:1!");
}

#[tokio::test]
async fn of_racing_creations_through_two_sidecars_one_wins() {
    let rig = Rig::two_on_etcd().await;
    let table = Writer::on(&rig).await.table;
    let tables = [0, 1, 0, 1, 0, 1].map(|index| table.through(rig.api(index)));
    let tries = tables
        .iter()
        .map(|table| create(table, specs([1, 2]), false));
    let answers = futures::future::join_all(tries).await;
    let mut statuses = Vec::from_iter(answers.iter().map(|answer| answer.status));
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 409, 409, 409, 409, 409]);
}

#[tokio::test]
async fn consumers_are_the_files_that_readers_keep() {
    let rig = Rig::embedded().await;
    let table = rig.table(3).await;
    let folder = table.dir().await.join("consumer");
    let reset = async |table: &Table, id: &str, next: Option<i64>| {
        let body = json!({"consumerId": id, "nextSnapshotId": next});
        table.post("/consumers/reset", &body).await
    };
    reset(&table, "a", Some(1)).await.ok();
    reset(&table, "a", Some(4)).await.ok();
    assert_eq!(
        read_json(folder.join("consumer-a")),
        json!({"nextSnapshot": 4})
    );
    for id in ["b é", "c"] {
        std::fs::write(
            folder.join(format!("consumer-{id}")),
            r#"{"nextSnapshot" : 2}"#,
        )
        .unwrap();
    }
    let shown = |id, next| json!({"consumerId": id, "nextSnapshot": next});
    let wanted = json!([[shown("a", 4), shown("b é", 2)], [shown("c", 2)]]);
    assert_eq!(pages_of(&table, "consumers", "maxResults=2").await, wanted);

    reset(&table, "a", Some(5)).await.fails(400, "snapshot 5");
    reset(&table, "../schema/x", None)
        .await
        .fails(400, "names a file");
    for _ in 0..2 {
        reset(&table, "c", None).await.ok();
    }
    create_branch(&table, "b", None).await.ok();
    let on_branch = branch(&table, "b");
    reset(&on_branch, "own", Some(1)).await.ok();
    let listed = on_branch.get("/consumers").await.ok();
    assert_eq!(listed["consumers"], json!([shown("own", 1)]));
    assert_eq!(names(&folder), ["consumer-a", "consumer-b é"]);

    std::fs::write(folder.join("consumer-a"), "{").unwrap();
    table
        .get("/consumers")
        .await
        .fails(503, "consumer-a is half written");
}
