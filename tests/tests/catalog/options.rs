//! Options that would break a table, plug-in names, and `leasegate catalog`.

use leasegate_tests::cli::said_by;
use leasegate_tests::etcd::Etcd;
use leasegate_tests::process::Port;
use leasegate_tests::rest::Table;
use leasegate_tests::sidecar::{self, Sidecar};
use serde_json::{Value, json};

use crate::calls::{Rig, branch, create_branch, read_json, set};

/// The exit status and what was printed.
async fn catalog(url: &str, args: &str) -> (i32, String) {
    let mut command = sidecar::command();
    command.arg("catalog").args(args.split(' '));
    command.args(["--catalog", url]);
    said_by(command).await
}

async fn options(table: &Table) -> Value {
    table.get("").await.ok()["schema"]["options"].take()
}

#[tokio::test]
async fn a_refused_option_is_not_stored() {
    let rig = Rig::embedded().await;
    let table = rig.table(1).await;
    for (key, value, cause) in [
        ("file.format", "parquett", "--allow-format"),
        ("scan.mode", "from-timestamp", "'scan.timestamp'"),
        ("write-only", "yes", "true or false"),
    ] {
        set(&table, key, value).await.fails(400, cause);
        let created = table.api.try_create_table("d", "u", &[(key, value)]).await;
        created.fails(400, cause);
    }
    assert_eq!(table.get("").await.ok()["schemaId"], 0);
    assert_eq!(table.api.get("/databases/d/tables/u").await.status, 404);
}

#[tokio::test]
async fn allowed_plug_ins_are_stored_and_a_table_without_them_is_mended() {
    let (etcd, warehouse) = (Etcd::start(1).await, tempfile::tempdir().unwrap());
    let builder = Sidecar::builder().etcd(etcd.endpoints());
    let builder = builder.warehouse(warehouse.path());
    let strict = builder.clone().start().await;
    let lenient = builder
        .args([
            "--allow-format",
            "vortex, Lance",
            "--allow-function",
            "median",
        ])
        .env("LEASEGATE_ALLOW_INDEX", "trigram")
        .start()
        .await;
    let api = lenient.api();
    api.create_database("d").await;
    let schema = json!({
        "fields": [{"id": 0, "name": "k", "type": "INT"}, {"id": 1, "name": "v", "type": "INT"}],
        "primaryKeys": ["k"],
        "options": {"merge-engine": "aggregation", "fields.v.aggregate-function": "median"},
    });
    let body = json!({"identifier": {"database": "d", "object": "sums"}, "schema": schema});
    let refused = strict.api().post("/databases/d/tables", &body).await;
    refused.fails(400, "--allow-function");
    api.post("/databases/d/tables", &body).await.ok();

    let plugged = [
        ("file.format", "lance"),
        ("file-index.trigram.columns", "k"),
    ];
    let table = api.create_table("t", &plugged).await;
    table.append("writer", 1).await;
    create_branch(&table, "b", None).await.ok();
    set(&table, "file.format", "mosaic")
        .await
        .fails(400, "mosaic");

    // To the strict sidecar, both branches have two faults.
    let url = strict.http();
    let said = catalog(&url, "set-option d.t file.format orc").await;
    assert_eq!(
        said,
        (0, "d.t: file.format is \"orc\", and was \"lance\"\n".into())
    );
    let (status, said) = catalog(&url, "unset-option d.t file-index.trigram.columns --json").await;
    let expected = json!({"table": "d.t", "key": plugged[1].0, "value": null, "previous": "k"});
    assert_eq!(
        (status, serde_json::from_str(&said).unwrap()),
        (0, expected)
    );
    assert_eq!(options(&table).await, json!({"file.format": "orc"}));
    let file = read_json(table.dir().await.join("schema/schema-2"));
    assert_eq!(file["options"], json!({"file.format": "orc"}));

    assert_eq!(options(&branch(&table, "b")).await["file.format"], "lance");
    for args in [
        "unset-option d.t$branch_b file.format",
        "unset-option d.t file-index.trigram.columns --branch b",
    ] {
        assert_eq!(catalog(&url, args).await.0, 0, "{args}");
    }
    assert_eq!(options(&branch(&table, "b")).await, json!({}));
}

#[tokio::test]
async fn the_exit_status_says_what_happened() {
    let rig = Rig::embedded().await;
    let url = rig.table(0).await.api.0;
    for (args, status, text) in [
        (
            "set-option d.t bucket -1",
            0,
            "bucket is \"-1\", and was not set",
        ),
        (
            "unset-option d.t absent",
            0,
            "absent is not set, and was not set",
        ),
        ("set-option d.t k \u{1b}[2J", 0, "\\u{1b}[2J"),
        ("set-option d.gone k v", 1, "not found"),
        ("set-option d.t k v --branch gone", 1, "not found"),
        ("set-option d.t write-only yes", 2, "true or false"),
        ("set-option t k v", 2, "DATABASE.TABLE"),
        ("unset-option d.t$branch_a k --branch b", 2, "twice"),
    ] {
        let said = catalog(&url, args).await;
        assert!(
            said.0 == status && said.1.contains(text),
            "{args}: {said:?}"
        );
    }
    let closed = Port::reserve();
    let url = format!("http://{}", closed.address());
    let (status, said) = catalog(&url, "unset-option d.t k --json").await;
    assert!(status == 3 && said.contains("\"unavailable\""), "{said}");
}
