//! Checks that come in a crowd, on a paused clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::join_all;
use leasegate::lease::Leases;
use leasegate::store::{Batcher, Op, SharedStore, Txn, hooked, in_memory};
use leasegate_client::{Check, Client, Clock};
use leasegate_tests::sdk::{ask, token_of};
use leasegate_tests::slow_store::SlowStore;
use tokio::sync::Notify;
use tokio::time::sleep;

async fn sidecar(store: SharedStore) -> Client {
    let leases = Leases::start_with(store, Clock::tokio(), Duration::ZERO);
    // The mirror is filled by then.
    sleep(Duration::from_millis(10)).await;
    leases.client()
}

/// The answer to each of a hundred Checks, which must all be the same.
async fn crowd(client: &Client, resource: &str, token: i64) -> Check {
    let answers = join_all((0..100).map(|_| client.check(resource, token))).await;
    assert!(answers.iter().all(|it| *it == answers[0]), "{answers:?}");
    answers[0].clone().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_crowd_shares_one_read_and_hears_what_a_lone_check_does() {
    let sent = Arc::new(AtomicUsize::new(0));
    let count = sent.clone();
    let client = sidecar(hooked(&in_memory(), move |store, txn| {
        count.fetch_add(1, Ordering::Relaxed);
        async move { store.txn(txn).await }
    }))
    .await;
    let sole = token_of(&client, ask("sole", "a")).await;
    let oldest = token_of(&client, ask("shared", "b").shared()).await;
    let newest = token_of(&client, ask("shared", "c").shared()).await;
    for resource in ["sole", "shared", "free"] {
        for token in [0, sole, oldest, newest, 999] {
            let alone = client.check(resource, token).await.unwrap();
            let before = sent.load(Ordering::Relaxed);
            assert_eq!(crowd(&client, resource, token).await, alone);
            // The first three come before there is a crowd.
            assert!(sent.load(Ordering::Relaxed) - before <= 3 * 2 + 1);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_mirror_that_is_behind_answers_no_check() {
    let link = SlowStore::new(Duration::from_millis(1));
    let ahead = sidecar(Batcher::start(Arc::new(link.clone()))).await;
    let token = token_of(&ahead, ask("r", "a")).await;
    let behind = sidecar(Batcher::start(Arc::new(SlowStore {
        is_deaf: true,
        ..link
    })))
    .await;
    assert!(crowd(&behind, "r", token).await.held);
    ahead.release("r", token).await.unwrap();
    assert!(!crowd(&behind, "r", token).await.held);
}

#[tokio::test(start_paused = true)]
async fn a_check_does_not_join_a_read_that_was_sent_before_it_came() {
    let link = SlowStore::new(Duration::ZERO);
    let ahead = sidecar(Batcher::start(Arc::new(link.clone()))).await;
    let token = token_of(&ahead, ask("r", "a")).await;
    let (deaf, gate) = (
        SlowStore {
            is_deaf: true,
            ..link
        },
        Arc::new(Notify::new()),
    );
    let opened = gate.clone();
    let behind = sidecar(hooked(
        &Batcher::start(Arc::new(deaf)),
        move |store, txn: Txn| {
            let gate = gate.clone();
            async move {
                let answer = store.txn(txn).await;
                gate.notified().await;
                answer
            }
        },
    ))
    .await;
    let late = async {
        sleep(Duration::from_millis(1)).await;
        ahead.release("r", token).await.unwrap();
        crowd(&behind, "r", token).await
    };
    let answer_reads = async {
        loop {
            sleep(Duration::from_millis(5)).await;
            opened.notify_waiters();
        }
    };
    tokio::select! {
        (early, late) = async { tokio::join!(crowd(&behind, "r", token), late) } => {
            assert!(early.held && !late.held);
        }
        () = answer_reads => {}
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_the_mirror_never_sees_delays_one_crowd_only() {
    let store = in_memory();
    let client = sidecar(store.clone()).await;
    let token = token_of(&client, ask("r", "a")).await;
    let other = Op::Put("meta/other".into(), "".into());
    store.txn(Txn::of([other])).await.unwrap();
    assert!(crowd(&client, "r", token).await.held);
    let began = tokio::time::Instant::now();
    assert!(crowd(&client, "r", token).await.held);
    assert_eq!(began.elapsed(), Duration::ZERO);
}
