//! The clients of a Paimon REST catalog that the workloads use.

use async_trait::async_trait;
use futures::{StreamExt, stream};
use leasegate::cli::bench::load::Worker;
use leasegate_tests::deployment::Deployment;
use leasegate_tests::process::PATIENCE;
use leasegate_tests::rest::{TURNS, new_table, pooled, text_of};
use leasegate_tests::sidecar::Sidecar;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::testbed::{Testbed, deploy};

/// A Paimon REST catalog, with a database named `db`.
#[derive(Clone)]
pub struct Rest {
    http: reqwest::Client,
    url: String,
}

impl Rest {
    pub fn of(sidecar: &Sidecar) -> Self {
        let http = pooled(PATIENCE);
        Self {
            http,
            url: format!("{}/v1/bench/databases", sidecar.http()),
        }
    }

    async fn post(&self, path: &str, body: &Value) -> Result<String, String> {
        let sent = self
            .http
            .post(format!("{}{path}", self.url))
            .json(body)
            .send()
            .await;
        let reply = sent.map_err(|error| error.to_string())?;
        let (status, text) = (
            reply.status(),
            reply.text().await.map_err(|error| error.to_string())?,
        );
        if status.is_success() {
            Ok(text)
        } else {
            Err(format!("{status}: {text}"))
        }
    }

    pub async fn with_database(self) -> Self {
        self.post("", &json!({"name": "db", "options": {}}))
            .await
            .unwrap();
        self
    }

    pub async fn create(&self, name: String, turns: bool) -> Table {
        let mut request = new_table("db", &name, &[(TURNS.0, &turns.to_string())]);
        request["schema"]["fields"][0]["name"] = json!("n");
        self.post("/db/tables", &request).await.unwrap();
        let described = text_of(self.http.get(format!("{}/db/tables/{name}", self.url))).await;
        let id = described.parse::<Value>().unwrap()["id"].take();
        Table { name, id, head: 0 }
    }

    pub async fn create_many(&self, count: usize, at_once: usize) -> Vec<Table> {
        let creating = stream::iter(0..count).map(|index| self.create(format!("t{index}"), true));
        creating.buffer_unordered(at_once).collect().await
    }

    /// A writer with a new table of its own.
    pub async fn committer(&self, name: String, turns: bool) -> Committer {
        let (rest, tables) = (self.clone(), vec![self.create(name, turns).await]);
        Committer { rest, tables }
    }

    /// Reads every page of the tables' details, and gives their number.
    pub async fn count_details(&self) -> usize {
        let (url, mut count, mut token) = (format!("{}/db/table-details", self.url), 0, None);
        loop {
            let request = self.http.get(&url).query(&[("pageToken", token)]);
            let page: Value = text_of(request).await.parse().unwrap();
            count += page["tableDetails"].as_array().expect("a page").len();
            token = page["nextPageToken"].as_str().map(str::to_owned);
            if token.is_none() {
                return count;
            }
        }
    }
}

pub struct Table {
    name: String,
    id: Value,
    head: u64,
}

/// Commits to each of its tables in turn, as a writer that knows nothing of leases.
pub struct Committer {
    pub rest: Rest,
    pub tables: Vec<Table>,
}

#[async_trait]
impl Worker for Committer {
    async fn once(&mut self) -> Result<(), String> {
        self.tables.rotate_left(1);
        let table = &mut self.tables[0];
        let (id, uuid) = (table.head + 1, |id: u64| {
            format!("00000000-0000-4000-8000-{id:012x}")
        });
        let request = json!({
            "tableId": table.id,
            "baseSnapshotUuid": (table.head > 0).then(|| uuid(table.head)),
            "statistics": [],
            "snapshot": {
                "version": 3, "id": id, "uuid": uuid(id), "schemaId": 0, "commitUser": format!("writer-{id}"),
                "baseManifestList": format!("manifest-list-{id}-0"), "deltaManifestList": format!("manifest-list-{id}-1"),
                "commitIdentifier": 1, "commitKind": "APPEND", "timeMillis": id, "totalRecordCount": id, "deltaRecordCount": 1,
            },
        });
        let reply = self
            .rest
            .post(&format!("/db/tables/{}/commit", table.name), &request)
            .await?;
        if !serde_json::from_str::<Value>(&reply).is_ok_and(|reply| reply["success"] == true) {
            return Err(reply);
        }
        table.head = id;
        Ok(())
    }
}

/// The built-in catalog on etcd, and its warehouse.
pub async fn built_in(testbed: &Testbed) -> (Deployment, TempDir) {
    let warehouse = tempfile::tempdir().unwrap();
    let builder = testbed.sidecar().warehouse(warehouse.path());
    (deploy(builder).await, warehouse)
}
