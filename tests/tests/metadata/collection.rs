//! The collector: what it spares, and that it finishes whatever happens to it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::{StreamExt, stream};
use leasegate::metadata::{self as inner, COLLECTOR_RESOURCE, Collector, Location, Segment};
use leasegate::store::SharedStore;
use leasegate_client::Acquire;
use leasegate_client::metadata::{Entity, List, Metadata, Path, Refusal::*};
use leasegate_tests::deployment::Deployment;
use leasegate_tests::process::{PATIENCE, eventually, until, within};
use leasegate_tests::sdk::{guard_of, path};
use leasegate_tests::sidecar::Sidecar;
use tokio::sync::oneshot;

use crate::gate::{Fault, Gate};
use crate::pair::{Pair, connect, on_both_stores, refusal, serve};
use crate::processes::{self, stop_and_open};
use crate::stored;

on_both_stores!(
    nothing_is_collected_before_its_retention_or_without_the_lease,
    a_collector_that_loses_its_lease_mid_pass_deletes_nothing_more,
    a_pass_that_is_resumed_spares_an_id_that_has_come_back,
);
processes::on_both_stores!(a_kill_while_collecting_100_000_entities_leaves_nothing);

async fn nothing_is_collected_before_its_retention_or_without_the_lease(pair: Pair) {
    let entity = pair.a.alter(&pair.add("t:x").await, "2").await.unwrap();
    pair.a.drop(&entity).await.unwrap();
    let before = pair.keys().await;
    let hour = Duration::from_secs(3600);
    let collector = Collector::new(pair.inner.clone(), pair.leases.clone(), hour);
    collector.collect().await.unwrap();
    assert_eq!(pair.keys().await, before);

    let rival = guard_of(&pair.leases, Acquire::new(COLLECTOR_RESOURCE)).await;
    pair.collect().await;
    assert_eq!(pair.keys().await, before);
    rival.release().await.unwrap();
    pair.assert_stored(&[]).await;
}

async fn a_collector_that_loses_its_lease_mid_pass_deletes_nothing_more(pair: Pair) {
    let schema = pair.add("s:a").await;
    pair.add("s:a/t:x/column:c").await;
    pair.b.drop_cascade(&schema).await.unwrap();
    let before = pair.keys().await;
    let hour = Duration::from_secs(3600);
    let later = Arc::new(move || SystemTime::now() + 2 * hour);
    let metadata = pair.inner.clone().with_wall_clock(later);
    let collector = Collector::new(metadata, pair.leases.clone(), hour);

    // The first delete goes through, and the second waits while the lease changes hands.
    let ((arrive, arrived), (go, wait)) = (oneshot::channel(), oneshot::channel());
    let stop_again = async { pair.gate.on_next_write(Fault::Stop(arrive, wait)) };
    let take_over = async {
        let arrived = tokio::time::timeout(PATIENCE, arrived).await;
        arrived.expect("no second delete came").unwrap();
        let lease = pair.leases.check(COLLECTOR_RESOURCE, 0).await.unwrap();
        let token = lease.current.unwrap().token;
        let revoked = pair.leases.revoke_now(COLLECTOR_RESOURCE, token).await;
        assert!(revoked.unwrap());
        let successor = pair.leases.acquire(Acquire::new(COLLECTOR_RESOURCE)).await;
        let left = pair.keys().await;
        go.send(()).unwrap();
        (successor.unwrap(), left)
    };
    let ((collected, ()), (successor, left)) =
        tokio::join!(pair.race(collector.collect(), stop_again), take_over);

    assert!(left.len() < before.len(), "the pass had not begun");
    assert_eq!(pair.keys().await, left);
    let error = collected.unwrap_err().to_string();
    assert!(error.contains("lease was lost"), "{error}");
    successor.release().await.unwrap();
    pair.assert_stored(&[]).await;
}

/// A rebuild creates an entity under its old id, as soon as the store has forgotten that.
async fn a_pass_that_is_resumed_spares_an_id_that_has_come_back(pair: Pair) {
    let dropped = pair.add("t:x").await;
    pair.b.drop(&dropped).await.unwrap();
    let hour = Duration::from_secs(3600);
    let later = Arc::new(move || SystemTime::now() + 2 * hour);
    let metadata = pair.inner.clone().with_wall_clock(later);
    let collector = Collector::new(metadata, pair.leases.clone(), hour);
    // Each pass ends right after its first delete.
    for _ in 0..5 {
        if pair.inner.knows(&dropped.id).await.unwrap() {
            pair.gate.on_next_write(Fault::LoseReply);
            collector.collect().await.unwrap_err();
        }
    }

    let (id, time) = (dropped.id, SystemTime::now());
    let (mut txn, name) = (pair.inner.begin(), Segment::new("t", "back"));
    txn.create_as(inner::Birth { id, time }, &Location::root(), name, "kept")
        .unwrap();
    assert!(pair.inner.commit(txn).await.unwrap().succeeded);
    pair.assert_stored(&["t:back v1 kept"]).await;
}

/// Makes `lake:l`, with four schemas of `tables` tables each.
async fn populate(store: SharedStore, tables: usize) {
    let metadata = &inner::Metadata::new(store);
    let fill = async |schema: &Location, names: &[usize]| {
        let mut txn = metadata.begin();
        for name in names {
            txn.create(schema, Segment::new("t", name.to_string()), "")
                .unwrap();
        }
        assert!(metadata.commit(txn).await.unwrap().succeeded);
    };
    let names: Vec<_> = (0..tables).collect();
    for schema in ["a", "b", "c", "d"] {
        let schema = inner::Path::root().child("lake", "l").child("s", schema);
        let schema = metadata.ensure(&schema).await.unwrap();
        let batches = stream::iter(names.chunks(40));
        batches
            .for_each_concurrent(8, |names| fill(&schema, names))
            .await;
    }
}

/// Drops `lake:l` as of two days ago, so that a sidecar's collector finds it due.
async fn drop_long_ago(store: SharedStore) -> Entity {
    let (gate, store) = Gate::before(store);
    let long_ago = Arc::new(|| SystemTime::now() - Duration::from_secs(48 * 3600));
    let metadata = inner::Metadata::new(store).with_wall_clock(long_ago);
    let tree = connect(&[serve(metadata)], PATIENCE).metadata();
    let last = tree.get(&path("lake:l/s:d/t:9999")).await.unwrap();
    let lake = tree.get(&path("lake:l")).await.unwrap();
    gate.take_seen();
    tree.drop_cascade(&lake).await.unwrap();
    let ops: Vec<_> = gate.take_seen().iter().map(|txn| txn.then.len()).collect();
    assert_eq!(ops, [4, 3], "one read and one write");
    last
}

async fn assert_hidden(tree: &Metadata, entity: &Entity) {
    let lakes = tree.list(&List::new(&Path::root()).kind("lake")).await;
    assert_eq!(lakes.unwrap().entities, []);
    assert_eq!(refusal(tree.get(&entity.path).await), NotFound);
    assert_eq!(refusal(tree.get_by_id(&entity.id).await), NotFound);
}

async fn a_kill_while_collecting_100_000_entities_leaves_nothing(deployment: Deployment) {
    // On a runtime of its own, whose end closes the embedded store.
    let prepare = async {
        let store = stop_and_open(&deployment).await;
        populate(store.clone(), 25_000).await;
        drop_long_ago(store).await
    };
    let last = std::thread::scope(|scope| {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        scope
            .spawn(move || runtime.unwrap().block_on(prepare))
            .join()
            .unwrap()
    });
    let sidecar = deployment.sidecar(0);
    sidecar.restart().await;
    let client = sidecar.client();
    let revision = async || {
        let probe = Acquire::new(client.fresh_id()).ttl(Duration::from_secs(600));
        client.grant(probe).await.unwrap().lease.token
    };
    let collector = async || client.check(COLLECTOR_RESOURCE, 0).await.ok()?.current;
    assert_hidden(&client.metadata(), &last).await;

    // Tokens are revisions. Each probe makes one, and the collector makes the others.
    let first = eventually("the collector to start", &collector).await.token;
    let mut probes = 0;
    until("the collector to make headway", async || {
        probes += 1;
        revision().await - probes > first + 200
    })
    .await;
    let left = stored::keys(&stop_and_open(&deployment).await).await.len();
    assert!(
        (1000..195_000).contains(&left),
        "{left} of 200,000 keys were left by the kill"
    );

    // A pass also ends at an error of the store, and a later one goes on from there.
    let (survivor, mut left) = (deployment.sidecar(1), left);
    let mut token = first;
    for _ in 0..3 {
        survivor.restart().await;
        let client = survivor.client();
        let collector = async || client.check(COLLECTOR_RESOURCE, 0).await.unwrap().current;
        let newer = async || collector().await.filter(|lease| lease.token > token);
        token = eventually("a new collector", newer).await.token;
        assert_hidden(&client.metadata(), &last).await;
        let finished = async || collector().await.is_none().then_some(());
        within(5 * PATIENCE, "the collector to finish", finished).await;
        left = stored::keys(&stop_and_open(&deployment).await).await.len();
        if left == 0 {
            break;
        }
    }
    assert_eq!(left, 0);
}

#[tokio::test]
async fn a_retention_that_retries_could_outlast_is_refused() {
    let flags = ["--metadata-retention", "2s"];
    let sidecar = Sidecar::builder().args(flags).spawn();
    let process = sidecar.process();
    assert_eq!(process.exited().await.code(), Some(2));
    assert!(process.log().contains("at least 1m"), "{}", process.log());
}
