//! Iceberg tables in memory, for tests that inject faults or pause the clock. The test
//! `iceberg/model` holds its answers to those of Iceberg's own server.

use std::collections::BTreeMap;

use serde_json::{Value, json};

type Answer = (u16, Value);

/// The tables of one namespace, by name.
#[derive(Clone, Debug, Default)]
pub struct Tables {
    tables: BTreeMap<String, Value>,
    created: usize,
    /// As Nessie does, it shows no snapshot but the newest, and not that one's parent.
    pub hides_history: bool,
}

fn error(code: u16, message: &str) -> Answer {
    (
        code,
        json!({"error": {"code": code, "message": message, "type": "AsModelled"}}),
    )
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

impl Tables {
    /// The path starts with the catalog's URI, whatever that is.
    pub fn answer(&mut self, method: &str, path: &str, body: &Value) -> Answer {
        let name = |it: &Value| it["name"].as_str().unwrap().to_owned();
        let segments = Vec::from_iter(path.split_once("/v1/").unwrap().1.split('/'));
        match (method, &segments[..]) {
            ("POST", ["namespaces", _, "tables"]) => {
                let table = self.blank(&body["properties"]);
                self.tables.insert(name(body), table);
                self.load(&name(body))
            }
            ("GET", ["namespaces", _, "tables", name]) => self.load(name),
            ("POST", ["namespaces", _, "tables", name]) => self.commit(name, body),
            ("POST", ["tables", "rename"]) => {
                let table = self.tables.remove(&name(&body["source"])).unwrap();
                self.tables.insert(name(&body["destination"]), table);
                (204, Value::Null)
            }
            ("POST", ["transactions", "commit"]) => {
                let mut after = self.clone();
                for change in items(&body["table-changes"]) {
                    let answer = after.commit(&name(&change["identifier"]), change);
                    if answer.0 != 200 {
                        return answer;
                    }
                }
                *self = after;
                (204, Value::Null)
            }
            _ => error(400, "no such route"),
        }
    }

    pub fn load(&self, name: &str) -> Answer {
        let Some(mut table) = self.tables.get(name).cloned() else {
            return error(404, "no such table");
        };
        if self.hides_history {
            let mut newest = items(&table["snapshots"]).last().cloned();
            newest
                .iter_mut()
                .for_each(|it| it["parent-snapshot-id"] = Value::Null);
            table["snapshots"] = Value::from_iter(newest);
            table["properties"]["nessie.commit.id"] = "0".into();
        }
        (200, json!({"metadata-location": "/m", "metadata": table}))
    }

    fn blank(&mut self, properties: &Value) -> Value {
        self.created += 1;
        json!({
            "format-version": 2, "table-uuid": format!("uuid-{}", self.created), "last-updated-ms": 1,
            "last-sequence-number": 0, "current-schema-id": 0, "refs": {}, "snapshots": [], "properties": properties,
        })
    }

    fn commit(&mut self, name: &str, change: &Value) -> Answer {
        let creates = items(&change["requirements"]).any(|it| it["type"] == "assert-create");
        let mut table = match (self.tables.get(name), creates) {
            (Some(table), false) => table.clone(),
            (None, true) => self.blank(&json!({})),
            (Some(_), true) => return error(409, "the table exists"),
            (None, false) => return self.load(name),
        };
        let fails = |it: &Value| match it["type"].as_str().unwrap() {
            "assert-table-uuid" => it["uuid"] != table["table-uuid"],
            "assert-current-schema-id" => it["current-schema-id"] != table["current-schema-id"],
            "assert-ref-snapshot-id" => {
                it["snapshot-id"] != table["refs"][it["ref"].as_str().unwrap()]["snapshot-id"]
            }
            _ => false,
        };
        if items(&change["requirements"]).any(fails) {
            return error(409, "a requirement fails");
        }
        for update in items(&change["updates"]) {
            let (new, number) = (&update["snapshot"], &update["snapshot"]["sequence-number"]);
            match update["action"].as_str().unwrap() {
                "add-snapshot"
                    if items(&table["snapshots"])
                        .any(|it| it["snapshot-id"] == new["snapshot-id"]) =>
                {
                    return error(400, "the snapshot exists");
                }
                "add-snapshot"
                    if number.as_i64() <= table["last-sequence-number"].as_i64()
                        && !new["parent-snapshot-id"].is_null() =>
                {
                    return error(409, "the sequence number is old");
                }
                "add-snapshot" => {
                    table["last-sequence-number"] = number.clone();
                    table["snapshots"].as_array_mut().unwrap().push(new.clone());
                }
                "set-snapshot-ref" => {
                    table["refs"][update["ref-name"].as_str().unwrap()] =
                        json!({"snapshot-id": update["snapshot-id"]});
                }
                "set-properties" => {
                    let set = update["updates"].as_object().unwrap().clone();
                    table["properties"].as_object_mut().unwrap().extend(set);
                }
                _ => {}
            }
        }
        self.tables.insert(name.into(), table);
        self.load(name)
    }
}
