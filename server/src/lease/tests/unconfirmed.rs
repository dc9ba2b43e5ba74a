//! A waiting call whose grant the store does not confirm.

use std::sync::atomic::{AtomicBool, Ordering};

use super::*;
use crate::store::Op;

const WAIT: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy)]
enum Grant {
    Claim,
    HandOff,
}

/// Each way to a grant, with the answer lost before or after the wait has run out.
fn cases() -> impl Iterator<Item = (Grant, OnTimeout, Duration)> {
    let ends = [OnTimeout::Leave, OnTimeout::KeepPlace];
    [Grant::Claim, Grant::HandOff]
        .into_iter()
        .flat_map(move |grant| ends.map(|end| (grant, end)))
        .flat_map(|(grant, end)| [Duration::ZERO, 2 * WAIT].map(|delay| (grant, end, delay)))
}

/// Gives what the call answered. `meanwhile` gets another sidecar while the grant is unconfirmed.
async fn answer(
    (grant, on_timeout, delay): (Grant, OnTimeout, Duration),
    lands: bool,
    meanwhile: impl AsyncFnOnce(&Leases),
) -> Result<Acquired, Failure> {
    let store = in_memory();
    let (sent, timed_out) = (Arc::new(AtomicBool::new(false)), Arc::new(Notify::new()));
    let shared = (sent.clone(), timed_out.clone());
    let lossy = hooked(&store, move |store, txn: Txn| {
        let (sent, timed_out) = shared.clone();
        async move {
            let lease = LeaseKeys::new("r").lease();
            let grants = |op: &Op| matches!(op, Op::Put(key, _) if *key == lease);
            if !txn.then.iter().any(grants) || sent.swap(true, Ordering::Relaxed) {
                return store.txn(txn).await;
            }
            if lands {
                assert!(store.txn(txn).await?.succeeded);
            }
            timed_out.notified().await;
            Err(StoreError::Unknown("the link broke".into()))
        }
    });
    let (a, b) = (start(lossy), start(store));
    let first = take(&b, "first").await;
    settle().await;
    let releaser = match grant {
        Grant::Claim => &b,
        Grant::HandOff => &a,
    };
    let release = async {
        settle().await;
        if releaser.release("r", first.token, None).await.is_err() {
            b.release("r", first.token, None).await.unwrap();
        }
    };
    let lose_the_answer = async {
        sleep(delay + Duration::from_millis(10)).await;
        assert!(sent.load(Ordering::Relaxed), "no grant was sent");
        meanwhile(&b).await;
        settle().await;
        timed_out.notify_one();
    };
    let call = a.acquire(request("second", WAIT), on_timeout);
    tokio::join!(call, release, lose_the_answer).0
}

async fn end_the_grant(leases: &Leases) {
    let held = leases.check("r", 0).await.unwrap().unwrap();
    assert_eq!(held.record.holder, "second");
    assert_eq!(leases.release("r", held.token, None).await, Ok(true));
}

fn assert_unknown(answer: Result<Acquired, Failure>, case: impl std::fmt::Debug) {
    assert!(
        answer.as_ref().is_err_and(Failure::is_unknown),
        "{case:?}: {answer:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn it_adopts_a_grant_that_landed() {
    for case in cases() {
        let mut landed = None;
        let look = async |other: &Leases| landed = other.check("r", 0).await.unwrap();
        let adopted = granted(answer(case, true, look).await);
        assert_eq!(adopted.token, landed.unwrap().token, "{case:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn it_asks_again_for_a_place_that_is_still_there() {
    for case in cases().filter(|(_, _, delay)| delay.is_zero()) {
        granted(answer(case, false, async |_| {}).await);
    }
    let out_of_time = (Grant::Claim, OnTimeout::Leave, 2 * WAIT);
    granted(answer(out_of_time, false, async |_| {}).await);
}

#[tokio::test(start_paused = true)]
async fn it_is_not_granted_twice() {
    for case in cases() {
        assert_unknown(answer(case, true, end_the_grant).await, case);
    }
}

#[tokio::test(start_paused = true)]
async fn it_does_not_say_busy_of_a_grant_that_has_come_and_gone() {
    for case in cases() {
        let pass_on = async |other: &Leases| {
            end_the_grant(other).await;
            take(other, "third").await;
        };
        assert_unknown(answer(case, true, pass_on).await, case);
    }
}

#[tokio::test(start_paused = true)]
async fn it_does_not_claim_a_place_that_a_later_copy_left() {
    for case in cases() {
        let queue_again = async |other: &Leases| {
            end_the_grant(other).await;
            let third = take(other, "third").await;
            queue(other, request("second", LONG)).await.abort();
            settle().await;
            other.release("r", third.token, None).await.unwrap();
        };
        assert_unknown(answer(case, true, queue_again).await, case);
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeat_adopts_a_claim_that_lands_between_its_two_looks() {
    let (store, keys) = (in_memory(), [LeaseKeys::new("r")]);
    let earlier = Record::default().held_by("second", "id").lasting(TTL);
    let id = earlier.waiter_id();
    let joined = store.txn(rules::join(&keys, id, &earlier)).await.unwrap();
    let place = rules::Place {
        created: joined.revision,
        id,
    };
    let claim = rules::claim([(&keys[0], 0)], place, &earlier);
    let overtaken = hooked(&store, move |store, txn: Txn| {
        let claim = claim.clone();
        async move {
            if txn.is_read_only() {
                store.txn(claim).await?;
            }
            store.txn(txn).await
        }
    });
    assert!(!take(&start(overtaken), "second").await.is_new());
}
