//! Races between two sidecars on one store, under a paused clock.

mod presence;
mod several;
mod sharing;
mod unconfirmed;
mod watching;

use futures::StreamExt;
use futures::stream::BoxStream;
use leasegate_client::{Acquire, Error, Guard};
use leasegate_proto::to_wire;
use leasegate_proto::v1::Change;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::*;
use crate::store::hooked;
use crate::store::{Priority, StoreError, Txn, in_memory};

const TTL: Duration = Duration::from_secs(10);
const LONG: Duration = Duration::from_secs(600);

fn sidecars() -> [Leases; 2] {
    let store = in_memory();
    [100, 300]
        .map(|ms| Leases::start_with(store.clone(), Clock::tokio(), Duration::from_millis(ms)))
}

fn request(holder: &str, wait: Duration) -> v1::AcquireRequest {
    v1::AcquireRequest {
        resource: "r".into(),
        holder: holder.into(),
        ttl: Some(to_wire(TTL)),
        wait: Some(to_wire(wait)),
        request_id: "id".into(),
        ..Default::default()
    }
}

fn granted(outcome: Result<Acquired, Failure>) -> Held {
    match outcome {
        Ok(Acquired::Granted(held)) => held,
        other => panic!("not granted: {other:?}"),
    }
}

fn busy(rival: Option<Held>) -> Result<Acquired, Failure> {
    Ok(Acquired::Busy(Obstacle {
        rival,
        ..Obstacle::default()
    }))
}

async fn watch(
    leases: &Leases,
    prefix: &str,
) -> BoxStream<'static, Result<v1::WatchResponse, Failure>> {
    let request = v1::WatchRequest {
        prefix: prefix.into(),
        ..Default::default()
    };
    leases.watch(&request).await.unwrap()
}

async fn ask(leases: &Leases, holder: &str, wait: Duration) -> Result<Acquired, Failure> {
    let request = request(holder, wait);
    leases.acquire(request, OnTimeout::Leave).await
}

async fn take(leases: &Leases, holder: &str) -> Held {
    granted(ask(leases, holder, Duration::ZERO).await)
}

async fn guard_of(leases: &Leases, acquire: Acquire) -> Guard {
    leases.client().acquire(acquire).await.unwrap()
}

/// The clock moves only once every task is idle.
async fn settle() {
    sleep(Duration::from_millis(1)).await;
}

async fn queue(
    leases: &Leases,
    request: v1::AcquireRequest,
) -> JoinHandle<Result<Acquired, Failure>> {
    let leases = leases.clone();
    let call = tokio::spawn(async move { leases.acquire(request, OnTimeout::Leave).await });
    settle().await;
    call
}

async fn waiters(leases: &Leases) -> Vec<String> {
    let page = leases.list(&v1::ListRequest::default()).await.unwrap();
    page.resources
        .into_iter()
        .flat_map(|each| each.waiters)
        .map(|each| each.holder)
        .collect()
}

#[tokio::test(start_paused = true)]
async fn waiters_are_served_in_arrival_order_across_sidecars() {
    let both = sidecars();
    let mut token = take(&both[0], "first").await.token;
    let mut calls = Vec::new();
    for turn in 0..12 {
        calls.push(queue(&both[turn / 2 % 2], request(&format!("w{turn}"), LONG)).await);
    }
    for (turn, call) in calls.into_iter().enumerate() {
        sleep(Duration::from_secs(3)).await;
        let released = Instant::now();
        assert_eq!(both[0].release("r", token, None).await, Ok(true));
        let next = granted(call.await.unwrap());
        assert_eq!(
            released.elapsed(),
            Duration::ZERO,
            "waiter {turn} was not next"
        );
        assert!(next.token > token);
        token = next.token;
    }
}

#[tokio::test(start_paused = true)]
async fn a_crowd_at_a_free_resource_queues_in_a_few_batches() {
    let (store, (batch, batches)) = (in_memory(), std::sync::mpsc::channel());
    store.observe(Box::new(move |_| _ = batch.send(())));
    let leases = start(store);
    let call = |index| leases.acquire(request(&format!("w{index}"), LONG), OnTimeout::Leave);
    let mut crowd: futures::stream::FuturesUnordered<_> = (0..90).map(call).collect();
    assert_eq!(granted(crowd.next().await.unwrap()).record.holder, "w0");
    tokio::select! {
        second = crowd.next() => panic!("a second answer: {second:?}"),
        () = settle() => {}
    }
    assert!(batches.try_iter().count() < 10);
    assert_eq!(waiters(&leases).await.len(), 89);
    drop(crowd);
    assert!(leases.0.state().direct_tries.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_hangs_up_does_not_delay_the_expiry_that_it_began() {
    let slow = hooked(&in_memory(), async |store, txn| {
        settle().await;
        store.txn(txn).await
    });
    let leases = Leases::start_with(slow, Clock::tokio(), Duration::from_millis(300));
    take(&leases, "dead").await;
    sleep(TTL + Duration::from_millis(100)).await;
    assert!(futures::poll!(Box::pin(ask(&leases, "gone", LONG))).is_pending());
    sleep(Duration::from_millis(10)).await;
    assert_eq!(leases.check("r", 0).await, Ok(None));
}

#[tokio::test(start_paused = true)]
async fn a_dead_holders_lease_passes_one_ttl_after_its_last_renewal() {
    let [a, b] = sidecars();
    let dead = take(&a, "dead").await;
    let mut expired = b.expired();
    let call = queue(&b, request("next", LONG)).await;
    sleep(TTL / 2).await;
    assert!(a.renew("r", dead.token).await.unwrap().is_some());
    let renewed = Instant::now();
    granted(call.await.unwrap());
    assert_eq!(renewed.elapsed(), TTL);
    assert_eq!(expired.recv().await.unwrap().holder, "dead");
    assert_eq!(a.renew("r", dead.token).await, Ok(None));
}

#[tokio::test(start_paused = true)]
async fn a_repeat_through_another_sidecar_resumes_its_place_and_adopts_its_grant() {
    let [a, b] = sidecars();
    let first = take(&a, "first").await;
    let cut_off = queue(&a, request("early", LONG)).await;
    let _late = queue(&a, request("late", LONG)).await;
    cut_off.abort();
    let repeat = queue(&b, request("early", LONG)).await;
    a.release("r", first.token, None).await.unwrap();
    let lease = granted(repeat.await.unwrap());
    for wait in [Duration::ZERO, LONG] {
        let again = v1::AcquireRequest {
            ttl: Some(to_wire(LONG)),
            ..request("early", wait)
        };
        let adopted = granted(a.acquire(again, OnTimeout::Leave).await);
        assert_eq!((adopted.token, adopted.record.ttl()), (lease.token, TTL));
        assert_eq!(waiters(&a).await, ["late"]);
    }
    let late_release = a.release("r", lease.token, Some(lease.version)).await;
    assert_eq!(late_release, Ok(false), "it must not end an adopted lease");
}

#[tokio::test(start_paused = true)]
async fn nobody_is_granted_while_absent_and_a_dead_waiter_lapses() {
    let [a, b] = sidecars();
    let first = take(&a, "first").await;
    queue(&a, request("dead", LONG)).await.abort();
    let live = queue(&b, request("live", LONG)).await;
    let released = Instant::now();
    a.release("r", first.token, None).await.unwrap();
    assert_eq!(a.check("r", 0).await, Ok(None));
    let barging = ask(&a, "barging", Duration::ZERO).await;
    assert_eq!(barging, busy(None));
    granted(live.await.unwrap());
    assert!(released.elapsed() <= limits::WAITER_LIFE);
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_runs_out_names_the_rival_and_leaves_the_queue() {
    let [a, b] = sidecars();
    let first = take(&a, "first").await;
    let start = Instant::now();
    let outcome = ask(&b, "second", TTL / 2).await;
    assert_eq!((outcome, start.elapsed()), (busy(Some(first)), TTL / 2));
    assert_eq!(waiters(&a).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_polls_keeps_its_place() {
    let [a, b] = sidecars();
    let first = take(&a, "first").await;
    let poll = || b.acquire(request("polling", Duration::ZERO), OnTimeout::KeepPlace);
    assert_eq!(poll().await, busy(Some(first.clone())));
    let _behind = queue(&a, request("behind", LONG)).await;
    for _ in 0..4 {
        sleep(Duration::from_millis(1500)).await;
        assert_eq!(poll().await, busy(Some(first.clone())));
    }
    a.release("r", first.token, None).await.unwrap();
    assert_eq!(take(&a, "polling").await.record.holder, "polling");
}

#[tokio::test(start_paused = true)]
async fn after_a_revoke_the_holder_knows_before_anyone_is_granted() {
    let [a, b] = sidecars();
    let guard = guard_of(&a, Acquire::new("r").ttl(TTL)).await;
    let events = watch(&b, "").await;
    let call = queue(&b, request("next", LONG)).await;
    let revoked = Instant::now();
    assert!(b.revoke("r", guard.token(), false).await.unwrap().is_some());
    granted(call.await.unwrap());
    assert_eq!(revoked.elapsed(), TTL);
    assert!(!guard.is_held());
    let seen: Vec<_> = events
        .take(6)
        .map(|event| event.unwrap().change())
        .collect()
        .await;
    use Change::{Granted, Left, Queued, Revoked, Synced};
    assert_eq!(seen, [Change::Held, Synced, Queued, Revoked, Granted, Left]);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_call_leaves_the_queue_at_once_unless_it_may_be_repeated() {
    let [a, _] = sidecars();
    take(&a, "first").await;
    let anonymous = v1::AcquireRequest {
        request_id: String::new(),
        ..request("anonymous", LONG)
    };
    queue(&a, anonymous).await.abort();
    queue(&a, request("repeatable", LONG)).await.abort();
    let client = a.client();
    let sdk = client.acquire(Acquire::new("r").holder("sdk").wait(LONG));
    assert!(
        tokio::time::timeout(Duration::from_millis(10), sdk)
            .await
            .is_err()
    );
    client.flush().await;
    assert_eq!(waiters(&a).await, ["repeatable"]);
}

#[tokio::test(start_paused = true)]
async fn a_guard_that_waited_long_has_time_left_and_holds_on() {
    let [a, b] = sidecars();
    take(&a, "dead").await;
    let guard = guard_of(&b, Acquire::new("r").ttl(TTL).wait(LONG)).await;
    assert!(guard.remaining() > TTL * 9 / 10);
    sleep(TTL * 5).await;
    assert!(guard.is_held());
    let rival = a.client().acquire(Acquire::new("r")).await;
    assert!(matches!(rival, Err(Error::Busy { .. })));
}

#[tokio::test(start_paused = true)]
async fn draining_sends_waiters_away_and_keeps_leases_and_places() {
    let [a, b] = sidecars();
    let first = take(&a, "first").await;
    let call = queue(&a, request("second", LONG)).await;
    a.drain();
    assert_eq!(call.await.unwrap(), Err(Failure::stopping()));
    assert_eq!(b.check("r", 0).await, Ok(Some(first)));
    assert_eq!(waiters(&b).await, ["second"]);
}

/// Holds back the transactions of one priority until a moment; or all of them, as an election does.
type Delay = Arc<Mutex<(Option<Priority>, Instant)>>;

fn start(store: SharedStore) -> Leases {
    Leases::start_with(store, Clock::tokio(), Duration::ZERO)
}

/// Two sidecars, of which the first suffers the delay.
fn slow_and_quick() -> (Delay, [Leases; 2]) {
    let (store, delay) = (in_memory(), Arc::new(Mutex::new((None, Instant::now()))));
    let shared: Delay = delay.clone();
    let slow = hooked(&store, move |store, txn: Txn| {
        let (priority, until) = *shared.lock().unwrap();
        async move {
            if priority.is_none_or(|slow| slow == txn.priority) && Instant::now() < until {
                tokio::time::sleep_until(until).await;
                if priority.is_none() && txn.priority == Priority::Renewal && !txn.is_read_only() {
                    return Err(StoreError::Unknown("it went to the old leader".into()));
                }
            }
            store.txn(txn).await
        }
    });
    (delay, [start(slow), start(store)])
}

#[tokio::test(start_paused = true)]
async fn a_stall_of_the_store_costs_no_waiter_its_place() {
    let (delay, [a, b]) = slow_and_quick();
    drop(b);
    take(&a, "first").await;
    let call = queue(&a, request("second", LONG)).await;
    let mut events = watch(&a, "").await.skip(2);
    *delay.lock().unwrap() = (None, Instant::now() + Duration::from_secs(3));
    assert_eq!(
        events.next().await.unwrap().unwrap().change(),
        Change::Ended
    );
    granted(call.await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_stall_that_ends_before_its_waiter_is_overdue_costs_no_place() {
    let (began, second) = (Instant::now(), Duration::from_secs(1));
    let store = hooked(&in_memory(), move |store, txn: Txn| async move {
        if (second / 2..second * 3 / 2).contains(&began.elapsed()) {
            if !txn.is_read_only() {
                sleep(2 * second).await;
                return Err(StoreError::Unknown("it went to the old leader".into()));
            }
            tokio::time::sleep_until(began + second * 3 / 2).await;
        }
        store.txn(txn).await
    });
    let leases = start(store);
    take(&leases, "first").await;
    let _call = queue(&leases, request("second", LONG)).await;
    let mut events = watch(&leases, "").await.skip(2);
    let next = events.next().await.unwrap().unwrap();
    assert_eq!(next.change(), Change::Ended);
}

#[tokio::test(start_paused = true)]
async fn the_first_waiter_keeps_its_place_while_its_claim_waits_behind_other_work() {
    let (delay, [a, b]) = slow_and_quick();
    let first = take(&b, "first").await;
    let second = queue(&a, request("second", LONG)).await;
    let third = queue(&b, request("third", LONG)).await;
    *delay.lock().unwrap() = (
        Some(Priority::Normal),
        Instant::now() + Duration::from_secs(4),
    );
    b.release("r", first.token, None).await.unwrap();
    granted(second.await.unwrap());
    assert!(!third.is_finished());
}

#[tokio::test(start_paused = true)]
async fn a_drain_turns_away_a_waiter_of_its_own_process() {
    let [a, b] = sidecars();
    take(&b, "holder").await;
    let client = a.client();
    let waiting = tokio::spawn(async move { client.acquire(Acquire::new("r").wait(LONG)).await });
    settle().await;
    assert_eq!(waiters(&b).await.len(), 1);
    a.drain();
    settle().await;
    assert_eq!(waiters(&b).await, [""; 0]);
    assert!(matches!(waiting.await.unwrap(), Err(Error::Busy { .. })));
}
