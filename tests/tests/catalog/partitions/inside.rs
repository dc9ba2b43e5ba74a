//! What partitions cost the store and the warehouse, seen from a sidecar in this process.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use axum::Router;
use axum::body::{Body, to_bytes};
use leasegate::catalog::Builtin;
use leasegate::catalog::warehouse::Warehouse;
use leasegate::lease::Leases;
use leasegate::metadata::{Collector, Metadata};
use leasegate::paimon::{Backend, router};
use leasegate::store::{
    self, Changes, KeyRange, OpResult, Page, Revision, SharedStore, Store, StoreError, Txn,
    TxnResult,
};
use leasegate::turns::Settings;
use leasegate_tests::process::eventually;
use leasegate_tests::rest::{Api, Table};
use object_store::memory::InMemory;
use object_store::throttle::{ThrottleConfig, ThrottledStore};
use serde_json::{Value, json};
use tokio::time::Instant;
use tower::ServiceExt;

use super::files::{File, creation, fill, specs};
use super::stored_keys;

/// Counts the steps sent and the keys read.
struct Counting(SharedStore, Arc<AtomicUsize>);

#[async_trait]
impl Store for Counting {
    async fn txn(&self, txn: Txn) -> Result<TxnResult, StoreError> {
        let result = self.0.txn(txn).await?;
        let work = |result: &OpResult| match result {
            OpResult::Got(found) => 1 + found.len(),
            _ => 1,
        };
        let work = result.results.iter().map(work).sum();
        self.1.fetch_add(work, Ordering::Relaxed);
        Ok(result)
    }

    async fn range(
        &self,
        range: KeyRange,
        limit: usize,
        at: Option<Revision>,
    ) -> Result<Page, StoreError> {
        let page = self.0.range(range, limit, at).await?;
        self.1.fetch_add(1 + page.entries.len(), Ordering::Relaxed);
        Ok(page)
    }

    fn watch(&self, range: KeyRange, from: Revision) -> Changes {
        self.0.watch(range, from)
    }

    async fn format(&self) -> Result<i64, StoreError> {
        self.0.format().await
    }
}

/// A GET, or with a body a POST.
async fn call(sidecar: &Router, path: &str, body: Option<&Value>) -> Value {
    let request = http::Request::builder().uri(format!("/v1/p/databases{path}"));
    let request = match body {
        Some(body) => request.method("POST").body(Body::from(body.to_string())),
        None => request.body(Body::empty()),
    };
    let response = sidecar.clone().oneshot(request.unwrap()).await.unwrap();
    let status = response.status();
    let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
    assert_eq!(status, 200, "{body:?}");
    serde_json::from_slice(&body).unwrap()
}

/// A sidecar's routes, with the partitioned table `d.t`.
async fn with_table(metadata: Metadata, leases: &Leases, warehouse: &Warehouse) -> Router {
    let catalog = Builtin::open(metadata, leases.client(), warehouse.clone(), false).await;
    let backend = Backend::Local(Arc::new(catalog.unwrap()));
    let sidecar = router(leases.clone(), backend, Settings::default());

    call(&sidecar, "", Some(&json!({"name": "d"}))).await;
    call(
        &sidecar,
        "/d/tables",
        Some(&creation("t", "INT", json!({}))),
    )
    .await;
    sidecar
}

/// The store's work for a commit to one partition, and the warehouse's as time on the paused clock.
async fn cost_of_a_commit(partitions: i64) -> (usize, Duration) {
    let (store, work) = (store::in_memory(), Arc::new(AtomicUsize::new(0)));
    let leases = Leases::start(store.clone());
    let metadata = Metadata::new(Arc::new(Counting(store, work.clone())));
    let files = Arc::new(ThrottledStore::new(
        InMemory::new(),
        ThrottleConfig::default(),
    ));
    let warehouse = Warehouse::over(files.clone(), "memory://w");
    let sidecar = with_table(metadata, &leases, &warehouse).await;
    let loaded = call(&sidecar, "/d/tables/t", None).await;
    let dir = &loaded["path"].as_str().unwrap()["memory://w/".len()..];
    let table = Table {
        api: Api(String::new()),
        path: String::new(),
        id: loaded["id"].as_str().unwrap().into(),
    };
    let mut base = Vec::new();
    let mut prepare = async |head: &Value, files: &[File]| {
        let mut commit = table.prepare_on(head, "writer");
        for (name, bytes) in fill(&mut commit, &mut base, files) {
            let key = format!("{dir}/manifest/{name}");
            warehouse.create(&key, bytes.into()).await.unwrap();
        }
        commit
    };
    let all = Vec::from_iter((0..partitions).map(|value| (value, 1)));
    let first = prepare(&Value::Null, &all).await;
    call(&sidecar, "/d/tables/t/commit", Some(&first)).await;
    let marks = json!({"specs": specs(0..partitions)});
    call(&sidecar, "/d/tables/t/partitions/mark", Some(&marks)).await;
    let second = prepare(&first["snapshot"], &[(0, 2)]).await;

    let tick = Duration::from_millis(1);
    files.config_mut(|config| {
        *config = ThrottleConfig {
            wait_delete_per_call: tick,
            wait_get_per_byte: tick,
            wait_get_per_call: tick,
            wait_list_per_call: tick,
            wait_list_per_entry: tick,
            wait_list_with_delimiter_per_call: tick,
            wait_list_with_delimiter_per_entry: tick,
            wait_put_per_call: tick,
        };
    });
    work.store(0, Ordering::Relaxed);
    let start = Instant::now();
    call(&sidecar, "/d/tables/t/snapshot", None).await;
    let answer = call(&sidecar, "/d/tables/t/commit", Some(&second)).await;
    assert_eq!(answer["success"], true);
    (work.load(Ordering::Relaxed), start.elapsed())
}

#[tokio::test(start_paused = true)]
async fn a_commit_does_the_same_work_with_one_partition_and_with_two_thousand() {
    let few = cost_of_a_commit(1).await;
    assert!(few.0 > 0 && !few.1.is_zero(), "nothing was measured");
    assert_eq!(cost_of_a_commit(2000).await, few);
}

#[tokio::test]
async fn stored_partitions_go_with_their_table() {
    let store = store::in_memory();
    let (leases, metadata) = (Leases::start(store.clone()), Metadata::new(store.clone()));
    let sidecar = with_table(metadata.clone(), &leases, &Warehouse::in_memory()).await;
    let partitions = json!({"partitionSpecs": specs(0..250)});
    call(&sidecar, "/d/tables/t/partitions", Some(&partitions)).await;
    assert_eq!(stored_keys(&store).await, 250);

    let drop = http::Request::delete("/v1/p/databases/d/tables/t").body(Body::empty());
    let dropped = sidecar.clone().oneshot(drop.unwrap()).await.unwrap();
    assert_eq!(dropped.status(), 200);
    tokio::spawn(Collector::new(metadata, leases.client(), Duration::ZERO).run());
    let are_gone = async || (stored_keys(&store).await == 0).then_some(());
    eventually("the partitions to be deleted", are_gone).await;
}
