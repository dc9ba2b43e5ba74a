//! What partitions cost the store and the warehouse, seen from a sidecar in this process.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::Router;
use http::Method;
use leasegate::catalog::Builtin;
use leasegate::catalog::warehouse::Warehouse;
use leasegate::lease::Leases;
use leasegate::metadata::{Collector, Metadata};
use leasegate::paimon::{Backend, router};
use leasegate::store::{self, OpResult, Txn, hooked};
use leasegate::turns::Settings;
use leasegate_tests::in_process;
use leasegate_tests::process::until;
use leasegate_tests::rest::{Api, Table};
use object_store::memory::InMemory;
use object_store::throttle::{ThrottleConfig, ThrottledStore};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::files::{File, creation, fill, specs};
use super::stored_keys;

/// A GET, or with a body a POST.
async fn call(sidecar: &Router, path: &str, body: Option<&Value>) -> Value {
    let method = body.map_or(Method::GET, |_| Method::POST);
    let answer = in_process::call(sidecar, method, path, body.unwrap_or(&Value::Null));
    answer.await.ok()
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
    let counted = work.clone();
    let store = hooked(&store, move |store, txn: Txn| {
        let counted = counted.clone();
        async move {
            let result = store.txn(txn).await?;
            let work = |result: &OpResult| match result {
                OpResult::Got(found) => 1 + found.len(),
                _ => 1,
            };
            counted.fetch_add(result.results.iter().map(work).sum(), Ordering::Relaxed);
            Ok(result)
        }
    });
    let work = || work.load(Ordering::Relaxed) + store.range_work.load(Ordering::Relaxed);
    let metadata = Metadata::new(store.clone());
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

    // The clock is paused, so this ends once the catalog has done its work of the start.
    tokio::time::sleep(Duration::from_secs(1)).await;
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
    let (before, start) = (work(), Instant::now());
    call(&sidecar, "/d/tables/t/snapshot", None).await;
    let answer = call(&sidecar, "/d/tables/t/commit", Some(&second)).await;
    assert_eq!(answer["success"], true);
    (work() - before, start.elapsed())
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

    let dropped = in_process::call(&sidecar, Method::DELETE, "/d/tables/t", &Value::Null);
    dropped.await.ok();
    tokio::spawn(Collector::new(metadata, leases.client(), Duration::ZERO).run());
    let are_gone = async || stored_keys(&store).await == 0;
    until("the partitions to be deleted", are_gone).await;
}
