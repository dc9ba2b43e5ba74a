//! What waiting costs, and what becomes of a place that nobody attends.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::*;
use crate::store::{Batcher, Memory, Op};

/// The store, and a count of the keys that it is asked to put.
fn counting(store: &SharedStore) -> (SharedStore, Arc<AtomicUsize>) {
    let puts = Arc::new(AtomicUsize::new(0));
    let counter = puts.clone();
    let counted = hooked(store, move |store, txn: Txn| {
        let count = txn
            .then
            .iter()
            .filter(|it| matches!(it, Op::Put(..)))
            .count();
        counter.fetch_add(count, Ordering::Relaxed);
        async move { store.txn(txn).await }
    });
    (counted, puts)
}

async fn crowd(leases: &Leases, count: usize) -> Vec<JoinHandle<Result<Acquired, Failure>>> {
    let call = |index| {
        let leases = leases.clone();
        tokio::spawn(async move { ask(&leases, &format!("w{index}"), LONG).await })
    };
    let calls = (0..count).map(call).collect();
    settle().await;
    calls
}

#[tokio::test(start_paused = true)]
async fn waiters_beat_on_format_1_and_after_the_upgrade_one_key_beats_for_all() {
    let memory = Arc::new(Memory::of_format_1());
    let (store, puts) = counting(&Batcher::start(memory.clone()));
    let (a, _b) = (start(store.clone()), start(store));
    let puts_in_3_s = async || {
        puts.store(0, Ordering::Relaxed);
        sleep(Duration::from_secs(3)).await;
        puts.load(Ordering::Relaxed)
    };
    take(&a, "first").await;
    let _calls = crowd(&a, 50).await;
    let order = waiters(&a).await;
    assert!(puts_in_3_s().await >= 4 * 50);
    memory.upgrade();
    puts_in_3_s().await;
    assert_eq!(puts_in_3_s().await, 5);
    assert_eq!(waiters(&a).await, order);
}

#[tokio::test(start_paused = true)]
async fn a_sidecar_without_waiters_writes_nothing() {
    let (store, puts) = counting(&in_memory());
    let _leases = start(store);
    sleep(LONG).await;
    assert_eq!(puts.load(Ordering::Relaxed), 0);
}

#[tokio::test(start_paused = true)]
async fn a_place_whose_call_has_gone_lasts_one_life_though_its_presence_beats_on() {
    let [a, _b] = sidecars();
    take(&a, "first").await;
    let gone = queue(&a, request("gone", LONG)).await;
    let _stays = queue(&a, request("stays", LONG)).await;
    sleep(Duration::from_millis(3500)).await;
    gone.abort();
    sleep(limits::WAITER_LIFE - Duration::from_millis(10)).await;
    assert_eq!(waiters(&a).await, ["gone", "stays"]);
    sleep(Duration::from_millis(20)).await;
    assert_eq!(waiters(&a).await, ["stays"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_takes_its_place_back_from_a_copy_on_another_sidecar() {
    let [a, b] = sidecars();
    take(&a, "first").await;
    let _call = queue(&a, request("early", LONG)).await;
    let _behind = queue(&b, request("late", LONG)).await;
    queue(&b, request("early", LONG)).await.abort();
    sleep(TTL / 2).await;
    assert_eq!(waiters(&a).await, ["early", "late"]);
}

#[tokio::test(start_paused = true)]
async fn a_sidecar_that_is_cut_off_loses_its_waiters_sends_them_on_and_is_forgotten() {
    let (store, cut) = (in_memory(), Arc::new(AtomicBool::new(false)));
    let is_cut = cut.clone();
    let a = start(hooked(&store, move |store, txn: Txn| {
        let is_cut = is_cut.load(Ordering::Relaxed);
        async move {
            match is_cut {
                true => Err(StoreError::Unavailable("the link is down".into())),
                false => store.txn(txn).await,
            }
        }
    }));
    let b = start(store.clone());
    let _guard = guard_of(&b, Acquire::new("r")).await;
    let call = queue(&a, request("second", LONG)).await;
    sleep(TTL).await;
    cut.store(true, Ordering::Relaxed);
    sleep(limits::WAITER_LIFE).await;
    assert_eq!(waiters(&b).await, [""; 0]);
    let failure = tokio::time::timeout(TTL, call)
        .await
        .unwrap()
        .unwrap()
        .unwrap_err();
    assert!(failure.message.contains("the link is down"), "{failure}");

    let presences = async || {
        let all = store
            .range(keys::under(""), 10, None)
            .await
            .unwrap()
            .entries;
        all.iter()
            .filter_map(|it| keys::parse_presence(&it.key))
            .count()
    };
    assert_eq!(presences().await, 1);
    sleep(LONG).await;
    assert_eq!(presences().await, 0);
}

#[tokio::test(start_paused = true)]
async fn the_holders_repeat_adopts_its_lease_though_the_queue_is_full() {
    let leases = start(in_memory());
    let first = take(&leases, "first").await;
    let _calls = crowd(&leases, limits::MAX_WAITERS).await;
    let refusal = ask(&leases, "one more", LONG).await.unwrap_err();
    assert!(refusal.message.contains("10000 waiters"), "{refusal}");
    assert_eq!(
        granted(ask(&leases, "first", LONG).await).token,
        first.token
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_fails_to_adopt_is_woken_when_its_mirror_shows_why() {
    let store = in_memory();
    let (a, b) = (start(store.clone()), start(store.clone()));
    let first = take(&a, "first").await;
    let copy = queue(&a, request("second", LONG)).await;
    let stale = queue(&b, request("second", LONG)).await;
    // The test feeds this mirror from here on, one revision at a time.
    b.1[0].abort();
    let from = b.0.state().mirror.revision() + 1;
    let mut changes = store.watch(keys::under(""), from);
    a.release("r", first.token, None).await.unwrap();
    let second = granted(copy.await.unwrap());
    a.release("r", second.token, None).await.unwrap();

    let events = changes.next().await.unwrap().unwrap();
    let (grant, end) = events.split_at(events.partition_point(|it| it.revision() <= second.token));
    assert!(!end.is_empty());
    for events in [grant, end] {
        {
            let state = &mut *b.0.state();
            state
                .mirror
                .apply(events, b.clock().now(), &mut state.subscribers);
        }
        settle().await;
    }
    assert_eq!(waiters(&a).await, ["second"], "it has not queued again");
    stale.abort();
}
