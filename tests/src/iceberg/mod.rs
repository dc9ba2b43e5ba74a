//! Iceberg's REST calls, a catalog to inject faults with, and the real programs.

pub mod programs;
mod tables;

use serde_json::{Value, json};

pub use self::tables::Tables;
use crate::fake_catalog::{FakeCatalog, Reply};

pub const TURNS: (&str, &str) = ("leasegate.turns", "true");
/// How Iceberg for Java makes itself known.
pub const JAVA: (&str, &str) = ("x-client-version", "Apache Iceberg 1.12.0");

/// The path of a table in the namespace `d`, below the catalog's URI.
pub fn table_path(name: &str) -> String {
    format!("/v1/namespaces/d/tables/{name}")
}

/// The request for a table with one column.
pub fn new_table(name: &str, properties: &[(&str, &str)]) -> Value {
    let fields = json!([{"id": 1, "name": "n", "type": "long", "required": false}]);
    let properties = Value::from_iter(properties.iter().copied());
    json!({"name": name, "schema": {"type": "struct", "fields": fields}, "properties": properties})
}

/// An append to a branch of a table as it was loaded. Its files do not exist.
pub fn append(loaded: &Value, branch: &str, id: i64, attempt: u32) -> Value {
    let table = &loaded["metadata"];
    let base = &table["refs"][branch]["snapshot-id"];
    let mut snapshot = json!({
        "snapshot-id": id,
        "sequence-number": table["last-sequence-number"].as_i64().expect("a loaded table") + 1,
        "timestamp-ms": table["last-updated-ms"],
        "manifest-list": format!("/nowhere/snap-{id}-{attempt}-0.avro"),
        "summary": {"operation": "append"},
    });
    if !base.is_null() {
        snapshot["parent-snapshot-id"] = base.clone();
    }
    json!({
        "requirements": [
            {"type": "assert-table-uuid", "uuid": table["table-uuid"]},
            {"type": "assert-ref-snapshot-id", "ref": branch, "snapshot-id": base},
        ],
        "updates": [
            {"action": "add-snapshot", "snapshot": snapshot},
            {"action": "set-snapshot-ref", "ref-name": branch, "type": "branch", "snapshot-id": id},
        ],
    })
}

/// The manifest list of a commit's first snapshot, which names one attempt.
pub fn list_of(commit: &Value) -> &Value {
    let change = commit.pointer("/table-changes/0").unwrap_or(commit);
    &change["updates"][0]["snapshot"]["manifest-list"]
}

/// One commit to several tables of `d`.
pub fn transaction(changes: impl IntoIterator<Item = (impl AsRef<str>, Value)>) -> Value {
    let named = changes.into_iter().map(|(name, mut change)| {
        change["identifier"] = json!({"namespace": ["d"], "name": name.as_ref()});
        change
    });
    json!({"table-changes": Value::from_iter(named)})
}

/// The snapshots of a loaded table's main branch, oldest first.
pub fn lineage(loaded: &Value) -> Vec<&Value> {
    let table = &loaded["metadata"];
    let find =
        |id: &Value| (table["snapshots"].as_array()?.iter()).find(|it| it["snapshot-id"] == *id);
    let head = find(&table["refs"]["main"]["snapshot-id"]);
    let mut snapshots = Vec::from_iter(std::iter::successors(head, |it| {
        find(&it["parent-snapshot-id"])
    }));
    snapshots.reverse();
    snapshots
}

/// [`Tables`] over HTTP, with the table `t`, which is given as loaded.
pub async fn fake_catalog(properties: &[(&str, &str)]) -> (FakeCatalog, Value) {
    let mut tables = Tables::default();
    let loaded = tables
        .answer(
            "POST",
            "/v1/namespaces/d/tables",
            &new_table("t", properties),
        )
        .1;
    let catalog = FakeCatalog::bare(move |call| {
        let path = call.uri.split('?').next().unwrap();
        let (status, body) = tables.answer(call.method.as_str(), path, &call.body);
        Reply::Json(status, body)
    });
    (catalog.await, loaded)
}
