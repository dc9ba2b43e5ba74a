//! The batcher's driver, over a backend that fails on cue.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use leasegate::store::{Batcher, Caller, Op, SharedStore, StoreError, Txn};
use leasegate_tests::slow_store::SlowStore;

use crate::{bytes, put, read, try_write, write};

/// Also gives the size of each batch that has ended.
fn flaky(
    delay_s: u64,
    fault: fn(&[Txn]) -> Option<StoreError>,
) -> (SharedStore, Arc<Mutex<Vec<usize>>>) {
    let store = Batcher::start(Arc::new(SlowStore {
        fault,
        ..SlowStore::new(Duration::from_secs(delay_s))
    }));
    let sizes = Arc::<Mutex<Vec<usize>>>::default();
    let seen = sizes.clone();
    store.observe(Box::new(move |batch| {
        seen.lock().unwrap().push(batch.transactions)
    }));
    (store, sizes)
}

#[tokio::test(start_paused = true)]
async fn a_lone_write_does_not_wait_for_company() {
    let (store, start) = (leasegate::store::in_memory(), tokio::time::Instant::now());
    write(&store, "k", "").await;
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_rejected_batch_is_split_until_only_the_culprit_fails() {
    let (store, _) = flaky(0, |batch| {
        let culprit = batch.contains(&Txn::of([put(13, "")]));
        culprit.then(|| StoreError::Rejected("unlucky".into()))
    });
    let outcomes = join_all((0..20).map(|key| try_write(&store, key, ""))).await;
    for (key, outcome) in outcomes.iter().enumerate() {
        assert_eq!(outcome.is_ok(), key != 13);
        assert_eq!(read(&store, key).await.is_some(), key != 13);
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_in_doubt_is_not_sent_again_and_every_writer_is_told() {
    let (store, sizes) = flaky(0, |_| Some(StoreError::Unknown("lost".into())));
    let outcomes = join_all((0..20).map(|key| try_write(&store, key, ""))).await;
    assert!(
        outcomes
            .iter()
            .all(|o| matches!(o, Err(StoreError::Unknown(_))))
    );
    assert_eq!(*sizes.lock().unwrap(), [20]);
    let read = store.txn(Txn::of([Op::Get(bytes(0))])).await;
    assert!(matches!(read, Err(StoreError::Unavailable(_))));
}

#[tokio::test(start_paused = true)]
async fn deletes_pass_a_full_store_beside_puts_that_do_not() {
    let (store, _) = flaky(0, |batch| {
        let needs_space = batch.iter().any(Txn::has_put);
        needs_space.then(|| StoreError::Full("quota".into()))
    });
    let delete = store.txn(Txn::of([Op::Delete(bytes("b"))]));
    let (a, b, c) = tokio::join!(
        try_write(&store, "a", ""),
        delete,
        try_write(&store, "c", "")
    );
    assert!(matches!(
        (a, b, c),
        (Err(StoreError::Full(_)), Ok(_), Err(StoreError::Full(_)))
    ));
}

#[tokio::test(start_paused = true)]
async fn behind_a_hung_backend_the_sent_are_unknown_and_the_unsent_unavailable() {
    let (store, sizes) = flaky(3600, |_| None);
    let (sent, unsent) = tokio::join!(try_write(&store, "k", 1), try_write(&store, "k", 2));
    assert!(matches!(sent, Err(StoreError::Unknown(_))));
    assert!(matches!(unsent, Err(StoreError::Unavailable(_))));
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert_eq!(*sizes.lock().unwrap(), [1]);
}

#[tokio::test(start_paused = true)]
async fn a_read_follows_a_write_that_was_given_up_in_flight() {
    let (store, _) = flaky(1, |_| None);
    let both = async { tokio::join!(write(&store, "k", "sent"), write(&store, "k", "unsent")) };
    assert!(
        tokio::time::timeout(Duration::from_millis(1), both)
            .await
            .is_err()
    );
    assert_eq!(read(&store, "k").await.as_deref(), Some("sent"));
}

#[tokio::test(start_paused = true)]
async fn a_quiet_caller_waits_for_no_flood_of_large_writes_and_the_flood_ends_too() {
    let delay = Duration::from_millis(10);
    let store = Batcher::start(Arc::new(SlowStore::new(delay)));
    let body = bytes::Bytes::from(vec![0; 1 << 20]);
    let large = |key| store.txn(Txn::of([Op::Put(bytes(key), body.clone())]));
    let flood = Caller::unique().run(join_all((0..40).map(large)));
    let quiet = Caller::unique().run(async {
        for _ in 0..5 {
            tokio::time::sleep(2 * delay).await;
            let began = tokio::time::Instant::now();
            write(&store, "quiet", "").await;
            assert!(began.elapsed() <= 2 * delay, "{:?}", began.elapsed());
        }
    });
    let (flood, ()) = tokio::join!(flood, quiet);
    assert!(flood.iter().all(Result::is_ok));
}
