//! The catalog under faults and exact interleavings, on a paused clock and without I/O.

mod adopting;
mod expiry;
mod faults;
mod foreign;
mod foreign_races;
mod interleavings;
mod killed;
mod lake;
mod leaving;
mod overtaken;
mod replacing;
mod restored;
mod undropping;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use futures::TryStreamExt;
use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt};
use serde_json::{Value, json};

use self::faults::Faulty;
use super::{Builtin, Result};
use crate::catalog::warehouse::Warehouse;
use crate::lease::Leases;
use crate::metadata::Metadata;
use crate::paimon::{Call, Catalog, Commit, Identifier, LocalCatalog, Route};
use crate::rest::Origin;
use crate::store::{self, Store};
use crate::turns::Outcome;

/// Two sidecars with one store and one warehouse, and the table `d.t`.
struct Pair {
    a: Node,
    b: Node,
    files: Arc<InMemory>,
    _leases: Leases,
}

#[derive(Clone)]
struct Node {
    catalog: Builtin,
    disk: Faulty,
}

fn name(object: &str) -> Identifier {
    Identifier::parse("d", object).unwrap()
}

impl Pair {
    async fn new() -> Self {
        Self::on(store::in_memory()).await
    }

    async fn on(store: Arc<dyn Store>) -> Self {
        let files = Arc::new(InMemory::new());
        let leases = Leases::start(store.clone());
        let node = || Node::open(&store, &leases, &files);
        let (a, b) = (node().await, node().await);
        a.ok(Route::CreateDatabase, json!({"name": "d"})).await;
        let schema = json!({"fields": [{"id": 0, "name": "k", "type": "INT"}]});
        let table = json!({"identifier": name("t"), "schema": schema});
        a.ok(Route::CreateTable("d".into()), table).await;
        Self {
            a,
            b,
            files,
            _leases: leases,
        }
    }

    /// Each of Paimon's own files by its path within the table: a snapshot's or tag's uuid, a schema's options, or
    /// a hint's text.
    async fn files(&self) -> BTreeMap<String, String> {
        let mut files = BTreeMap::new();
        for file in self.files.list(None).try_collect::<Vec<_>>().await.unwrap() {
            let Some(path) = file.location.as_ref().splitn(3, '/').nth(2) else {
                continue;
            };
            if file.location.as_ref().starts_with("_leasegate/")
                || path.starts_with("_leasegate/")
                || path.starts_with("manifest/")
            {
                continue;
            }
            let bytes = self.files.get(&file.location).await.unwrap().bytes().await;
            let json: Value = serde_json::from_slice(&bytes.unwrap()).unwrap();
            let gist = json.get("uuid").or(json.get("options")).unwrap_or(&json);
            files.insert(path.to_owned(), gist.to_string().replace('"', ""));
        }
        files
    }

    /// Ends the lock on the table's files, as a freeze of its holder would.
    async fn revoke_lock(&self) {
        let leases = &self.b.catalog.leases;
        let table = self.b.catalog.load(&name("t")).await.unwrap().table;
        let resource = format!("paimon-files/{}", table.id);
        let holder = leases.check(&resource, 0).await.unwrap().current.unwrap();
        leases.revoke(&resource, holder.token).await.unwrap();
    }

    /// The uuids in main's snapshot files, by name.
    async fn snapshot_files(&self) -> Vec<String> {
        let mut files = self.files().await;
        files.retain(|path, _| path.starts_with("snapshot/snapshot-"));
        files.into_values().collect()
    }
}

impl Node {
    async fn open(store: &Arc<dyn Store>, leases: &Leases, files: &Arc<InMemory>) -> Self {
        let disk = Faulty::new(files.clone());
        let warehouse = Warehouse::over(Arc::new(disk.clone()), "memory://w");
        let life = disk.clone();
        let store = store::hooked(store, move |store, txn| {
            let life = life.clone();
            async move {
                if !txn.is_read_only() {
                    life.step().await;
                }
                store.txn(txn).await
            }
        });
        let (day, began) = (SystemTime::now(), tokio::time::Instant::now());
        let metadata =
            Metadata::new(store).with_wall_clock(Arc::new(move || day + began.elapsed()));
        let catalog = Builtin::open(metadata, leases.client(), warehouse, false);
        let catalog = catalog.await.unwrap();
        Self { catalog, disk }
    }

    async fn call(&self, route: Route, body: Value) -> Result<Value> {
        let call = Call {
            route,
            query: Vec::new(),
            body: body.to_string().into(),
            user: None,
            is_from_python: false,
        };
        let reply = self.catalog.call(call).await?;
        Ok(serde_json::from_slice(&reply.0).unwrap())
    }

    async fn ok(&self, route: Route, body: Value) -> Value {
        self.call(route, body).await.unwrap()
    }

    /// Null if the branch is empty.
    async fn head(&self, object: &str) -> Value {
        match self.call(Route::GetHead(name(object)), json!({})).await {
            Err(error) if error.message.contains("no snapshot") => Value::Null,
            answer => answer.unwrap()["snapshot"]["snapshot"].take(),
        }
    }

    async fn publish(&self, object: &str, base: &Value, uuid: &str, token: i64) -> Result<Outcome> {
        let id = base["id"].as_i64().unwrap_or(0) + 1;
        let snapshot = json!({"id": id, "uuid": uuid, "commitUser": "w", "base": base["uuid"]});
        self.commit(object, &snapshot, token).await
    }

    async fn commit(&self, object: &str, snapshot: &Value, token: i64) -> Result<Outcome> {
        let body = json!({"baseSnapshotUuid": snapshot["base"], "snapshot": snapshot});
        let commit = Commit::parse(body.to_string().into()).unwrap();
        let origin = Origin::default();
        let table = self.catalog.table(&origin, &name(object)).await?;
        self.catalog.publish(&origin, &table, &commit, token).await
    }

    async fn append(&self, object: &str, uuids: &[&str]) {
        for uuid in uuids {
            let outcome = self
                .publish(object, &self.head(object).await, uuid, 0)
                .await;
            assert_eq!(outcome, Ok(Outcome::Published));
        }
    }

    async fn roll_back(&self, id: i64) -> Result<Value> {
        let body = json!({"instant": {"type": "snapshot", "snapshotId": id}});
        self.call(Route::Rollback(name("t")), body).await
    }

    async fn tag(&self, object: &str, tag: &str, id: i64) {
        let body = json!({"tagName": tag, "snapshotId": id});
        self.ok(Route::CreateTag(name(object)), body).await;
    }
}
