//! Shared and counted leases.

use futures::future::join_all;

use super::*;
use crate::lease::mirror::Observer;

fn reader(holder: &str, limit: i32, wait: Duration) -> v1::AcquireRequest {
    v1::AcquireRequest {
        shared: true,
        limit,
        ..request(holder, wait)
    }
}

async fn try_share(leases: &Leases, holder: &str, limit: i32) -> Result<Acquired, Failure> {
    leases
        .acquire(reader(holder, limit, Duration::ZERO), OnTimeout::Leave)
        .await
}

async fn share(leases: &Leases, holder: &str) -> Revision {
    granted(try_share(leases, holder, 0).await).token
}

fn limit_of(answer: Result<Acquired, Failure>) -> Option<u16> {
    match answer {
        Ok(Acquired::Busy(obstacle)) => obstacle.full,
        other => panic!("not busy: {other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_thousand_readers_that_do_not_wait_all_go_in_and_one_more_is_told_the_limit() {
    let both = sidecars();
    let names = Vec::from_iter((0..1000).map(|it| it.to_string()));
    let shares = names
        .iter()
        .enumerate()
        .map(|(at, it)| share(&both[at / 900], it));
    let tokens = std::collections::BTreeSet::from_iter(join_all(shares).await);
    assert_eq!(tokens.len(), 1000);
    let refusal = try_share(&both[0], "one more", 0).await.unwrap_err();
    assert!(
        refusal.message.contains("limit of 1000 shared"),
        "{refusal}"
    );

    let writer = queue(&both[1], request("writer", LONG)).await;
    join_all(tokens.iter().map(|it| both[0].release("r", *it, None))).await;
    assert!(granted(writer.await.unwrap()).token > *tokens.last().unwrap());
}

#[tokio::test(start_paused = true)]
async fn the_smallest_limit_applies_and_a_revoked_holder_counts_until_it_knows() {
    let [a, b] = sidecars();
    let strict = granted(try_share(&a, "strict", 2).await).token;
    assert_eq!(limit_of(try_share(&b, "stricter", 1).await), Some(1));
    let lax = b
        .client()
        .acquire(Acquire::new("r").shared())
        .await
        .unwrap();
    assert_eq!(limit_of(try_share(&b, "third", 5).await), Some(2));

    assert_eq!(b.revoke("r", strict, false).await, Ok(Some(TTL)));
    let revoked = Instant::now();
    assert_eq!(a.renew("r", strict).await, Ok(None));
    granted(queue(&a, reader("third", 0, LONG)).await.await.unwrap());
    assert_eq!((revoked.elapsed(), lax.is_held()), (TTL, true));
}

#[tokio::test(start_paused = true)]
async fn a_writer_gets_in_at_once_after_the_last_release_and_after_the_last_expiry() {
    let [a, b] = sidecars();
    let tokens = [share(&a, "one").await, share(&b, "two").await];
    let released = tokio::join!(
        a.release("r", tokens[0], None),
        b.release("r", tokens[1], None)
    );
    assert_eq!(released, (Ok(true), Ok(true)));
    let lease = Txn::of([Fence::new("r", 0).read()]);
    assert_eq!(a.0.store.txn(lease).await.unwrap().got(0), None);

    share(&a, "dead").await;
    sleep(TTL + Duration::from_millis(101)).await;
    assert_ne!(
        b.0.state().mirror.marker("r"),
        0,
        "no marker is left to take over"
    );
    assert_eq!(b.check("r", 0).await, Ok(None));
    take(&b, "writer").await;
}

#[tokio::test(start_paused = true)]
async fn the_revision_of_the_marker_is_no_token() {
    let [a, _] = sidecars();
    let token = share(&a, "reader").await;
    settle().await;
    let marker = a.0.state().mirror.marker("r");
    assert_eq!(a.renew("r", marker).await, Ok(None));
    assert_eq!(a.release("r", marker, None).await, Ok(false));
    assert_eq!(a.release_after("r", marker, TTL).await, Ok(false));
    assert_eq!(a.revoke("r", marker, true).await, Ok(None));
    assert_eq!(a.check("r", marker).await.unwrap().unwrap().token, token);
    assert_eq!(a.0.state().mirror.marker("r"), marker);
}

#[tokio::test(start_paused = true)]
async fn a_sidecar_whose_mirror_lags_still_renews_and_releases_a_shared_lease() {
    let [a, b] = sidecars();
    settle().await;
    b.1[0].abort();
    let token = share(&a, "reader").await;
    assert_eq!(b.renew("r", token).await.unwrap().unwrap().ttl, TTL);
    let refusal = try_share(&b, "second", 0).await.unwrap_err();
    assert!(refusal.message.contains("lags") && !refusal.is_unknown());
    assert_eq!(b.release("r", token, None).await, Ok(true));
    assert_eq!(a.check("r", 0).await, Ok(None));
}

#[tokio::test(start_paused = true)]
async fn a_repeat_adopts_its_shared_lease_but_never_as_an_exclusive_one() {
    let [a, b] = sidecars();
    let token = granted(try_share(&a, "reader", 1).await).token;
    assert_eq!(granted(try_share(&b, "reader", 1).await).token, token);
    assert_eq!(limit_of(ask(&b, "reader", Duration::ZERO).await), None);
    assert_eq!(b.withdraw("r", "reader", "id").await, Ok(true));
    assert_eq!(a.check("r", 0).await, Ok(None));
}

#[tokio::test(start_paused = true)]
async fn a_shared_lease_at_rest_keeps_its_slot_under_a_new_token() {
    let [a, b] = sidecars();
    let token = granted(try_share(&a, "job", 1).await).token;
    assert_eq!(a.release_after("r", token, 3 * TTL).await, Ok(true));
    let rested = Instant::now();
    let resting = b.check("r", token).await.unwrap().unwrap().token;
    let next = granted(queue(&b, reader("next", 0, LONG)).await.await.unwrap());
    assert!(token < resting && resting < next.token);
    assert_eq!(rested.elapsed(), 3 * TTL);
}

#[tokio::test(start_paused = true)]
async fn a_watcher_that_expects_one_lease_sees_the_readers_as_one() {
    let [a, b] = sidecars();
    let each = v1::WatchRequest {
        each_holder: true,
        ..Default::default()
    };
    let (early, each) = (watch(&b, "").await, b.watch(&each).await.unwrap());
    let [one, two, three] = [
        share(&a, "1").await,
        share(&a, "2").await,
        share(&a, "3").await,
    ];
    a.release("r", one, None).await.unwrap();
    settle().await;
    let late = watch(&b, "").await;
    a.revoke("r", two, false).await.unwrap();
    a.release("r", three, None).await.unwrap();
    settle().await;

    use Change::{Ended, Granted, Revoked};
    let all = async |events: BoxStream<'static, Result<v1::WatchResponse, Failure>>| {
        let events = events.take_until(settle()).map(Result::unwrap);
        let leases = events.filter_map(|it| {
            std::future::ready(it.lease.as_ref().map(|lease| (it.change(), lease.token)))
        });
        leases.collect::<Vec<_>>().await
    };
    assert_eq!(all(early).await, [(Granted, one), (Revoked, one)]);
    assert_eq!(all(late).await, [(Change::Held, two), (Revoked, two)]);
    assert_eq!(
        all(each).await,
        [
            (Granted, one),
            (Granted, two),
            (Granted, three),
            (Ended, one),
            (Revoked, two),
            (Ended, three)
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn listing_again_does_not_show_a_gap_between_readers() {
    struct Changes(Vec<Change>);
    impl Observer for Changes {
        fn changed(&mut self, _: &str, _: Revision, describe: &dyn Fn() -> v1::WatchResponse) {
            self.0.push(describe().change());
        }
    }
    let [a, _] = sidecars();
    let (mut mirror, mut seen) = (Mirror::default(), Changes(Vec::new()));
    let mut list = async || {
        let all = a.0.store.range(keys::under(""), 10, None).await.unwrap();
        mirror.replace(&all.entries, all.revision, a.clock().now(), &mut seen);
    };
    let first = share(&a, "first").await;
    list().await;
    share(&a, "second").await;
    a.release("r", first, None).await.unwrap();
    list().await;
    assert_eq!(seen.0, [Change::Granted, Change::Granted, Change::Ended]);
}

#[tokio::test(start_paused = true)]
async fn a_guard_that_waited_long_needs_no_renewal_first() {
    let [a, b] = sidecars();
    take(&a, "dead").await;
    let guard = guard_of(&b, Acquire::new("r").ttl(TTL).wait(LONG)).await;
    assert!(a.inspect("r").await.unwrap().unwrap().is_new());
    // Short by the margins for its wait of one TTL, and for the TTL itself.
    assert_eq!(
        guard.remaining(),
        TTL * 96 / 100 - Duration::from_millis(10)
    );
}

#[tokio::test(start_paused = true)]
async fn neither_a_repeat_nor_a_request_about_to_be_refused_takes_anothers_room() {
    for (ahead, limit) in [("holder", 2), ("too strict", 1)] {
        let [a, _] = sidecars();
        granted(try_share(&a, "holder", 2).await);
        settle().await;
        // Arrivals of one moment are ordered by a hash, so one of these comes second.
        for behind in ["a", "b", "c", "d", "e", "f"] {
            let (_, answer) = tokio::join!(try_share(&a, ahead, limit), try_share(&a, behind, 0));
            a.release("r", granted(answer).token, None).await.unwrap();
        }
    }
}
