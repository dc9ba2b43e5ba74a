//! On a paused clock.

use std::sync::Mutex;

use leasegate_client::Clock;
use serde_json::json;

use super::*;
use crate::store::hooked;
use crate::store::{StoreError, Txn, in_memory};

type Answer = Result<Reply, RestError>;

const COMMIT: Repeat = Repeat::Confirms("success");

/// The store is away for the first `seconds`.
fn outage_wait(seconds: u64) -> OutageWait {
    let back = Instant::now() + Duration::from_secs(seconds);
    let store = hooked(&in_memory(), move |store, txn: Txn| async move {
        match Instant::now() < back {
            true => Err(StoreError::Unavailable("no member".into())),
            false => store.txn(txn).await,
        }
    });
    OutageWait {
        leases: Leases::start_with(store, Clock::tokio(), Duration::ZERO),
        limit: Duration::from_secs(15),
        holds_catalog: true,
    }
}

fn success(success: bool) -> Answer {
    Reply::json(&json!({ "success": success }))
}

fn away() -> Answer {
    Err(RestError::unavailable("away"))
}

fn unknown() -> Answer {
    Err(RestError::unknown("away"))
}

/// What the client gets when the copies of its call get these answers, all of which must be used.
async fn answer(outage_wait: &OutageWait, repeat: Repeat, copies: &[Answer]) -> Answer {
    let copies = Mutex::new(copies.iter());
    let next = || std::future::ready(copies.lock().unwrap().next().unwrap().clone());
    let answer = outage_wait
        .call(repeat, &CancellationToken::new(), next)
        .await;
    assert_eq!(copies.lock().unwrap().next(), None);
    answer
}

#[tokio::test(start_paused = true)]
async fn a_call_that_changed_nothing_is_made_again_when_the_store_is_back() {
    for repeat in [Repeat::Harmless, COMMIT, Repeat::Unsafe] {
        let (outage_wait, began) = (outage_wait(10), Instant::now());
        let copies = [away(), success(false)];
        assert_eq!(answer(&outage_wait, repeat, &copies).await, success(false));
        assert!((10..15).contains(&began.elapsed().as_secs()));
    }
}

#[tokio::test(start_paused = true)]
async fn the_wait_ends_at_its_limit_and_a_read_is_never_in_doubt() {
    for (repeat, shown) in [(Repeat::Harmless, away()), (COMMIT, unknown())] {
        let (outage_wait, began) = (outage_wait(60), Instant::now());
        assert_eq!(answer(&outage_wait, repeat, &[unknown()]).await, shown);
        assert_eq!(began.elapsed(), outage_wait.limit);
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_success_settles_a_commit_in_doubt() {
    let settled = answer(&outage_wait(3), COMMIT, &[unknown(), success(true)]).await;
    assert_eq!(settled, success(true));
    for copies in [
        &[unknown(), success(false)][..],
        &[unknown(), Err(RestError::invalid("bad"))],
        &[unknown(), away(), away()],
    ] {
        assert_eq!(answer(&outage_wait(3), COMMIT, copies).await, unknown());
    }
}

#[tokio::test(start_paused = true)]
async fn other_writes_in_doubt_and_an_upstreams_failures_are_not_repeated() {
    let shown = answer(&outage_wait(3), Repeat::Unsafe, &[unknown()]).await;
    assert_eq!(shown, unknown());
    let before_upstream = OutageWait {
        holds_catalog: false,
        ..outage_wait(0)
    };
    for failure in [unknown(), away()] {
        let copies = std::slice::from_ref(&failure);
        assert_eq!(answer(&before_upstream, COMMIT, copies).await, failure);
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_waits_for_a_caller_that_left_or_in_a_sidecar_that_stops() {
    let (outage_wait, began) = (outage_wait(10), Instant::now());
    let gone = CancellationToken::new();
    gone.cancel();
    let left = outage_wait.call(COMMIT, &gone, || std::future::ready(away()));
    assert_eq!(left.await, away());
    outage_wait.leases.drain();
    assert_eq!(answer(&outage_wait, COMMIT, &[away()]).await, away());
    assert_eq!(began.elapsed(), Duration::ZERO);
}
