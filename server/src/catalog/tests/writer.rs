//! What a Paimon writer does in the warehouse, with real manifests. Each row is a data file of its
//! own, and also its snapshot's uuid.

use std::collections::BTreeSet;

use apache_avro::types::Value as Avro;
use apache_avro::{Schema, Writer};
use futures::TryStreamExt;
use object_store::{ObjectStore, ObjectStoreExt};
use serde_json::{Value, json};

use super::{Node, Pair, name};
use crate::catalog::manifests::Manifests;
use crate::catalog::warehouse::Warehouse;
use crate::paimon::Snapshot;
use crate::turns::Outcome;

fn record(name: &str, fields: &[(&str, Value)]) -> Value {
    let fields = fields
        .iter()
        .map(|(name, kind)| json!({"name": name, "type": kind}));
    json!({"type": "record", "name": name, "fields": Vec::from_iter(fields)})
}

fn avro(schema: &Value, records: Vec<Value>) -> Vec<u8> {
    let schema = Schema::parse(schema.clone()).unwrap();
    let mut writer = Writer::new(&schema, Vec::new()).unwrap();
    for record in records {
        let value = Avro::try_from(record).unwrap().resolve(&schema).unwrap();
        writer.append_value(value).unwrap();
    }
    writer.into_inner().unwrap()
}

fn manifest(rows: &[&str]) -> Vec<u8> {
    let long = || json!("long");
    let file = [
        ("_FILE_NAME", json!("string")),
        ("_LEVEL", long()),
        ("_FILE_SIZE", long()),
        ("_ROW_COUNT", long()),
    ];
    let entry = [
        ("_KIND", json!("int")),
        ("_PARTITION", json!("bytes")),
        ("_BUCKET", long()),
        ("_TOTAL_BUCKETS", long()),
        ("_FILE", record("file", &file)),
    ];
    let added = |row: &&str| {
        let file = json!({"_FILE_NAME": row, "_LEVEL": 0, "_FILE_SIZE": 10, "_ROW_COUNT": 1});
        json!({"_KIND": 0, "_PARTITION": "", "_BUCKET": 0, "_TOTAL_BUCKETS": 1, "_FILE": file})
    };
    avro(&record("entry", &entry), rows.iter().map(added).collect())
}

fn list(manifests: &[String]) -> Vec<u8> {
    let fields = [
        ("_FILE_NAME", json!("string")),
        ("_FILE_SIZE", json!("long")),
        ("_NUM_ADDED_FILES", json!("long")),
        ("_NUM_DELETED_FILES", json!("long")),
    ];
    let listed = |name| json!({"_FILE_NAME": name, "_FILE_SIZE": 1, "_NUM_ADDED_FILES": 1, "_NUM_DELETED_FILES": 0});
    avro(
        &record("listed", &fields),
        manifests.iter().map(listed).collect(),
    )
}

fn parsed(snapshot: &Value) -> Snapshot {
    Snapshot::parse(snapshot.to_string().as_bytes()).unwrap()
}

impl Pair {
    /// The files as a client sees them, without a sidecar's faults.
    pub fn warehouse(&self) -> Warehouse {
        Warehouse::over(self.files.clone(), "memory://w")
    }

    /// The key of a file within the table.
    pub async fn key(&self, path: &str) -> String {
        let main = self.b.catalog.load(&name("t")).await.unwrap();
        format!("{}/{path}", main.table_record.dir)
    }

    /// Writes a file behind the catalog's back.
    pub async fn plant(&self, path: &str, json: &Value) {
        self.plant_bytes(path, json.to_string().into()).await;
    }

    pub async fn plant_bytes(&self, path: &str, bytes: Vec<u8>) {
        let key = self.key(path).await;
        self.warehouse().replace(&key, bytes.into()).await.unwrap();
    }

    pub async fn read(&self, path: &str) -> Option<Value> {
        let file = self.warehouse().read(&self.key(path).await).await.unwrap();
        file.map(|file| serde_json::from_slice(&file).unwrap())
    }

    pub async fn delete(&self, path: &str) {
        self.warehouse()
            .delete(&self.key(path).await)
            .await
            .unwrap();
    }

    async fn manifests_of(&self, snapshot: &Value) -> Vec<String> {
        if snapshot.is_null() {
            return Vec::new();
        }
        let (warehouse, dir) = (self.warehouse(), self.key("").await);
        let manifests = Manifests {
            warehouse: &warehouse,
            table_dir: dir.trim_end_matches('/'),
        };
        manifests.of(&parsed(snapshot)).await.unwrap()
    }

    /// The rows that a reader of the snapshot gets.
    pub async fn rows(&self, snapshot: &Value) -> Vec<String> {
        let (warehouse, dir) = (self.warehouse(), self.key("").await);
        let manifests = Manifests {
            warehouse: &warehouse,
            table_dir: dir.trim_end_matches('/'),
        };
        let mut rows = BTreeSet::new();
        for manifest in self.manifests_of(snapshot).await {
            let apply = manifests.entries(&manifest, |entry| match entry.is_added {
                true => assert!(rows.insert(entry.file_name)),
                false => assert!(rows.remove(&entry.file_name)),
            });
            apply.await.unwrap();
        }
        rows.into_iter().collect()
    }

    /// The rows at main's head.
    pub async fn select(&self) -> Vec<String> {
        self.rows(&self.b.head("t").await).await
    }

    /// Writes the manifests of a snapshot that adds a row to `base`.
    pub async fn prepare(&self, base: &Value, row: &str) -> Value {
        self.prepare_on(base, self.manifests_of(base).await, row)
            .await
    }

    /// The same, by a writer that first merges the manifests of `base` into one.
    pub async fn prepare_merged(&self, base: &Value, row: &str) -> Value {
        let (rows, merged) = (self.rows(base).await, format!("merged-{row}"));
        let rows = Vec::from_iter(rows.iter().map(String::as_str));
        self.plant_bytes(&format!("manifest/{merged}"), manifest(&rows))
            .await;
        self.prepare_on(base, vec![merged], row).await
    }

    async fn prepare_on(&self, base: &Value, manifests: Vec<String>, row: &str) -> Value {
        let [added, old, new] = ["rows", "base", "delta"].map(|kind| format!("{kind}-{row}"));
        let delta = list(std::slice::from_ref(&added));
        for (name, file) in [
            (&added, manifest(&[row])),
            (&old, list(&manifests)),
            (&new, delta),
        ] {
            self.plant_bytes(&format!("manifest/{name}"), file).await;
        }
        let after = |field: &str| base[field].as_i64().unwrap_or(0) + 1;
        json!({
            "id": after("id"), "uuid": row, "base": base["uuid"], "commitUser": "w", "schemaId": 0,
            "baseManifestList": old, "deltaManifestList": new,
            "totalRecordCount": after("totalRecordCount"), "deltaRecordCount": 1,
            // A clock that is far ahead, so that no test passes by the time alone.
            "timeMillis": 1_i64 << 50,
        })
    }

    /// Commits rows through a sidecar, and returns the last snapshot.
    pub async fn insert(&self, node: &Node, rows: &[&str]) -> Value {
        let mut snapshot = Value::Null;
        for row in rows {
            snapshot = self.prepare(&node.head("t").await, row).await;
            assert_eq!(node.commit("t", &snapshot, 0).await, Ok(Outcome::Published));
        }
        snapshot
    }

    /// Commits as the filesystem catalog does. False if the id is taken.
    pub async fn commit_by_path(&self, snapshot: &Value) -> bool {
        let key = self
            .key(&format!("snapshot/snapshot-{}", snapshot["id"]))
            .await;
        let created = self
            .warehouse()
            .create(&key, format!("{snapshot:#}\n").into())
            .await;
        if created == Ok(true) {
            self.plant("snapshot/LATEST", &snapshot["id"]).await;
        }
        created.unwrap()
    }

    pub async fn insert_by_path(&self, base: &Value, rows: &[&str]) -> Value {
        let mut snapshot = base.clone();
        for row in rows {
            snapshot = self.prepare(&snapshot, row).await;
            assert!(self.commit_by_path(&snapshot).await);
        }
        snapshot
    }

    /// Expires the snapshots below `id`, as a writer does.
    pub async fn expire(&self, id: i64) {
        for old in 1..id {
            let path = format!("snapshot/snapshot-{old}");
            let Some(snapshot) = self.read(&path).await else {
                continue;
            };
            for list in ["baseManifestList", "deltaManifestList"] {
                self.delete(&format!("manifest/{}", snapshot[list].as_str().unwrap()))
                    .await;
            }
            self.delete(&path).await;
        }
        self.plant("snapshot/EARLIEST", &json!(id)).await;
    }

    /// Expiry's first step, which passes over tagged snapshots.
    pub async fn delete_lists(&self, rows: &[&str]) {
        for row in rows {
            self.delete(&format!("manifest/base-{row}")).await;
            self.delete(&format!("manifest/delta-{row}")).await;
        }
    }

    /// Its second step. The third is the hint.
    pub async fn delete_snapshots(&self, ids: &[i64]) {
        for id in ids {
            self.delete(&format!("snapshot/snapshot-{id}")).await;
        }
    }

    pub async fn assert_head(&self, uuid: &str) {
        let head = self.b.head("t").await;
        let (files, aside) = (self.snapshot_files().await, self.set_aside().await);
        assert_eq!(head["uuid"], uuid, "files {files:?}, set aside {aside:?}");
    }

    /// The files that were set aside: each snapshot's uuid, or else the file's old name.
    pub async fn set_aside(&self) -> Vec<String> {
        let mut found = Vec::new();
        for file in self.files.list(None).try_collect::<Vec<_>>().await.unwrap() {
            if let Some((_, name)) = file.location.as_ref().split_once("/set-aside/") {
                let bytes = self.files.get(&file.location).await.unwrap().bytes().await;
                let json: Value = serde_json::from_slice(&bytes.unwrap()).unwrap_or_default();
                let old_name = name.rsplit_once('.').unwrap().0;
                found.push(json["uuid"].as_str().unwrap_or(old_name).to_owned());
            }
        }
        found.sort();
        found
    }

    /// Writes the next schema by path, with one more column.
    pub async fn add_column_by_path(&self, base: i64, column: &str) -> Value {
        let mut schema = self.read(&format!("schema/schema-{base}")).await.unwrap();
        let field = schema["highestFieldId"].as_i64().unwrap() + 1;
        let column = json!({"id": field, "name": column, "type": "INT"});
        schema["fields"].as_array_mut().unwrap().push(column);
        (schema["id"], schema["highestFieldId"]) = (json!(base + 1), json!(field));
        self.plant(&format!("schema/schema-{}", base + 1), &schema)
            .await;
        schema
    }

    pub async fn columns(&self) -> Vec<String> {
        let table = self
            .b
            .ok(crate::paimon::Route::GetTable(name("t")), json!({}))
            .await;
        let fields = table["schema"]["fields"].as_array().unwrap().iter();
        fields
            .map(|field| field["name"].as_str().unwrap().to_owned())
            .collect()
    }
}

pub fn add_column(column: &str) -> Value {
    json!({"changes": [{"action": "addColumn", "fieldNames": [column], "dataType": "INT"}]})
}

pub const NONE: [&str; 0] = [];
