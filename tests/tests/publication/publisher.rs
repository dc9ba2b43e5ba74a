//! The whole publisher on the real lease service, with a paused clock.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use leasegate_client::Guard;
use leasegate_client::commit::Outcome;
use leasegate_client::publisher::{Error, Permit, Publisher, StartFailure, State};
use leasegate_client::transport::Call;
use leasegate_tests::assert_matches;
use leasegate_tests::sdk::lease_of;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::link::{Fault, RESOURCE, Service, TTL, request};

const TICK: Duration = Duration::from_secs(1);

type Published = Result<i64, Error<&'static str>>;

async fn holding() -> (Service, Publisher, i64) {
    let service = Service::start();
    let publisher = service.publisher();
    let token = publisher.held().await.unwrap();
    service.take_sent();
    (service, publisher, token)
}

async fn publish(publisher: &Publisher) -> Published {
    publisher
        .publish(async |permit| Outcome::Published(permit.token()))
        .await
}

/// A publication whose work ends so.
async fn ends(publisher: &Publisher, outcome: Outcome<i64, &'static str>) -> Published {
    publisher.publish(async |_| outcome).await
}

async fn assert_not_held(publisher: &Publisher, state: State) {
    assert_eq!(publish(publisher).await, Err(Error::NotHeld(state)));
}

async fn hang(_: Permit) -> Outcome<i64, &'static str> {
    std::future::pending().await
}

async fn reaches(publisher: &Publisher, wanted: impl Fn(&State) -> bool) -> State {
    let mut states = publisher
        .states()
        .filter(|state| std::future::ready(wanted(state)));
    timeout(TTL * 20, states.next())
        .await
        .expect("the state was not reached")
        .unwrap()
}

/// When the next claim is sent. With a healthy link it has been answered by the time this returns.
async fn next_claim(service: &Service) -> Instant {
    service.take_sent();
    for _ in 0..10_000 {
        sleep(Duration::from_millis(10)).await;
        if let Some((at, _)) = service
            .take_sent()
            .iter()
            .find(|(_, call)| matches!(call, Call::Acquire(_)))
        {
            return *at;
        }
    }
    panic!("no claim was sent");
}

/// Gives the lease to a rival, and returns once that has refused a claim.
async fn usurp(service: &Service, token: i64, name: &str) -> (Guard, Instant) {
    service.revoke(token).await;
    (service.rival(name).await, next_claim(service).await)
}

async fn assert_latches_two_ttls_after(
    first_refusal: Instant,
    publisher: &Publisher,
    rival: &Guard,
) {
    let state = reaches(publisher, State::is_final).await;
    let State::Latched(named) = &state else {
        panic!("{state}")
    };
    assert_eq!(
        (&named.holder, named.token),
        (&rival.lease().holder, rival.token())
    );
    let waited = first_refusal.elapsed();
    assert!(TTL * 2 <= waited && waited <= TTL * 2 + TICK, "{waited:?}");
}

#[tokio::test(start_paused = true)]
async fn it_waits_out_a_dead_predecessor_whose_ttl_is_longer_than_its_own() {
    let service = Service::start();
    lease_of(&service.direct, request("predecessor").ttl(TTL * 10)).await;
    let publisher = service.publisher();
    sleep(TTL * 9).await;
    assert_not_held(&publisher, State::Starting).await;
    let token = publisher.held().await.unwrap();
    assert_eq!(publish(&publisher).await, Ok(token));
}

#[tokio::test(start_paused = true)]
async fn a_start_beside_a_live_holder_fails_naming_it_and_leaves_it_alone() {
    let service = Service::start();
    let live = service.rival("live").await;
    let publisher = service.publisher();
    let state = publisher.held().await.unwrap_err();
    assert_matches!(&state, State::Failed(StartFailure::Held(rival)) if rival.holder == "live");
    assert_eq!(publisher.stop().await, state);
    assert_eq!(service.holder().await, Some(live.token()));
}

#[tokio::test(start_paused = true)]
async fn a_ttl_that_the_service_rejects_fails_the_start_with_the_cause() {
    let service = Service::start();
    for ttl in [Duration::ZERO, Duration::MAX] {
        let state = Publisher::start(service.client.clone(), request("service").ttl(ttl))
            .held()
            .await
            .unwrap_err();
        assert_matches!(&state, State::Failed(StartFailure::Rejected(_)));
    }
}

#[tokio::test(start_paused = true)]
async fn passes_that_publish_nothing_do_not_postpone_renewal() {
    let (service, publisher, token) = holding().await;
    for _ in 0..50 {
        assert_eq!(publish(&publisher).await, Ok(token));
        sleep(TTL / 10).await;
    }
    assert_eq!(service.holder().await, Some(token));
}

#[tokio::test(start_paused = true)]
async fn the_first_renewal_is_due_from_when_the_claim_was_sent() {
    let service = Service::start();
    service.set(Fault::Slow(TTL / 4));
    let publisher = service.publisher();
    publisher.held().await.unwrap();
    sleep(TTL).await;
    let sent = service.take_sent();
    assert_matches!(sent[1].1, Call::Renew(_));
    assert_eq!(sent[1].0 - sent[0].0, TTL / 3);
}

#[tokio::test(start_paused = true)]
async fn requests_that_take_a_third_of_the_ttl_never_cost_the_lease() {
    let service = Service::start();
    service.set(Fault::Slow(TTL / 3));
    let publisher = service.publisher();
    let token = publisher.held().await.unwrap();
    sleep(TTL * 20).await;
    assert_eq!(publisher.state(), State::Held { token });
}

#[tokio::test(start_paused = true)]
async fn slow_work_is_cut_off_and_gone_before_a_successor_can_clean_up_after_it() {
    struct Writing<'a>(&'a AtomicBool);
    impl Drop for Writing<'_> {
        fn drop(&mut self) {
            self.0.store(false, Ordering::SeqCst);
        }
    }
    let (service, publisher, _) = holding().await;
    let writing = AtomicBool::new(true);
    service.set(Fault::Swallow);
    let work = publisher.publish(async |permit| {
        let _files = Writing(&writing);
        hang(permit).await
    });
    let successor = async {
        let _guard = service.rival("successor").await;
        (writing.load(Ordering::SeqCst), publisher.state())
    };
    let (published, seen) = tokio::join!(timeout(TTL * 5, work), successor);
    assert_eq!(
        (published, seen),
        (Ok(Err(Error::Unknown(None))), (false, State::Quarantined))
    );
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_is_lost_during_a_long_listing_stops_the_first_upload() {
    let (service, publisher, _) = holding().await;
    service.set(Fault::Swallow);
    let (mut uploads, mut kept) = (0, None);
    let published: Published = publisher
        .publish(async |permit| {
            kept = Some(permit.clone());
            // The listing and the lease end in one jump of the clock, as after a pause.
            tokio::time::advance(TTL * 2).await;
            uploads += 1;
            Outcome::Published(permit.token())
        })
        .await;
    assert_eq!((published, uploads), (Err(Error::Unknown(None)), 0));

    // Work on another thread sees the loss too, and still does once there is a new lease.
    service.set(Fault::None);
    publisher.held().await.unwrap();
    assert!(!kept.unwrap().is_held());
}

#[tokio::test(start_paused = true)]
async fn after_an_unknown_outcome_it_sends_nothing_for_over_a_ttl_and_then_takes_a_new_lease() {
    let (service, publisher, first) = holding().await;
    let states = publisher.states();
    let published = ends(&publisher, Outcome::Unknown("timed out")).await;
    assert_eq!(published, Err(Error::Unknown(Some("timed out"))));
    sleep(TTL - TICK).await;
    assert_eq!(
        service.holder().await,
        Some(first),
        "the write was not given time to land"
    );
    sleep(TICK + TTL / 100).await;
    assert_not_held(&publisher, State::Quarantined).await;
    assert!(service.take_sent().is_empty());

    let second = publisher.held().await.unwrap();
    assert!(second > first);
    publisher.stop().await;
    let held = |token| State::Held { token };
    let story = [
        held(first),
        State::Quarantined,
        State::Reacquiring,
        held(second),
        State::Stopping,
        State::Stopped,
    ];
    assert_eq!(states.collect::<Vec<_>>().await, story);
}

#[tokio::test(start_paused = true)]
async fn a_publication_that_the_caller_drops_is_an_unknown_outcome() {
    let (_rig, publisher, _) = holding().await;
    timeout(TICK, publisher.publish(hang)).await.unwrap_err();
    assert_eq!(publisher.state(), State::Quarantined);
}

#[tokio::test(start_paused = true)]
async fn a_publication_that_panics_is_an_unknown_outcome() {
    let (_rig, publisher, _) = holding().await;
    let work = publisher.publish(async |_| -> Outcome<(), ()> { panic!("half-way") });
    assert!(AssertUnwindSafe(work).catch_unwind().await.is_err());
    assert_eq!(publisher.state(), State::Quarantined);
    publisher.held().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_definite_refusal_keeps_the_lease_unless_it_is_the_fence() {
    let (service, publisher, token) = holding().await;
    assert_eq!(
        ends(&publisher, Outcome::Conflict).await,
        Err(Error::Conflict)
    );
    assert_eq!(
        ends(&publisher, Outcome::Failed("full")).await,
        Err(Error::Failed("full"))
    );
    assert_eq!(publisher.state(), State::Held { token });

    service.revoke(token).await;
    assert_eq!(ends(&publisher, Outcome::Fenced).await, Err(Error::Fenced));
    assert!(timeout(TICK, publisher.held()).await.unwrap().unwrap() > token);
}

#[tokio::test(start_paused = true)]
async fn publications_take_turns() {
    let (_rig, publisher, token) = holding().await;
    let slow = || {
        publisher.publish(async |permit| {
            sleep(TTL).await;
            Outcome::<_, ()>::Published(permit.token())
        })
    };
    let started = Instant::now();
    assert_eq!(tokio::join!(slow(), slow()), (Ok(token), Ok(token)));
    assert_eq!(started.elapsed(), TTL * 2);
}

#[tokio::test(start_paused = true)]
async fn a_rival_that_stays_latches_it_even_under_the_same_holder_name() {
    let (service, publisher, token) = holding().await;
    let (rival, first_refusal) = usurp(&service, token, "service").await;
    assert_latches_two_ttls_after(first_refusal, &publisher, &rival).await;

    rival.release().await.unwrap();
    service.take_sent();
    sleep(TTL * 5).await;
    assert!(service.take_sent().is_empty());
    assert_matches!(
        publish(&publisher).await,
        Err(Error::NotHeld(State::Latched(_)))
    );
}

#[tokio::test(start_paused = true)]
async fn a_rival_that_leaves_within_two_ttls_does_not_latch_it() {
    let (service, publisher, token) = holding().await;
    let (rival, first_refusal) = usurp(&service, token, "a").await;
    sleep_until(first_refusal + TTL * 2 - TICK / 2).await;
    rival.release().await.unwrap();
    publisher.held().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn its_own_late_grant_is_not_a_rival_however_long_it_lasts() {
    let (service, publisher, token) = holding().await;
    service.revoke(token).await;
    let fenced = ends(&publisher, Outcome::Fenced).await;
    service.set(Fault::LoseGrants);
    assert_eq!(fenced, Err(Error::Fenced));
    reaches(&publisher, |state| *state == State::Quarantined).await;
    sleep(TICK).await;

    // Delayed copies of the claim would keep adopting the grant, which renews it.
    let own = service.holder().await.expect("the claim was not applied");
    sleep(TICK).await;
    for second in 0..30 {
        service.direct.renew(RESOURCE, own).await.unwrap();
        // By now the SDK has given up on withdrawing that claim.
        service.set(if second < 8 {
            Fault::Swallow
        } else {
            Fault::None
        });
        sleep(TICK).await;
    }
    assert_eq!(publisher.state(), State::Reacquiring);
    assert!(publisher.held().await.unwrap() > own);
}

/// A refuses and leaves, our claim fails with this fault, and B takes over.
async fn one_rival_follows_another(fault: Fault, failed: State) {
    let (service, publisher, token) = holding().await;
    let (a, refused_by_a) = usurp(&service, token, "a").await;
    assert_eq!(publisher.state(), State::Reacquiring);
    service.set(fault);
    a.release().await.unwrap();
    sleep_until(refused_by_a + TTL * 2 + TICK).await;
    assert_eq!(publisher.state(), failed);

    let b = service.rival("b").await;
    service.set(Fault::None);
    let refused_by_b = next_claim(&service).await;
    assert_eq!(
        publisher.state(),
        State::Reacquiring,
        "it counted from A's refusal"
    );
    assert_latches_two_ttls_after(refused_by_b, &publisher, &b).await;
}

#[tokio::test(start_paused = true)]
async fn after_a_timed_out_claim_the_latch_counts_from_the_second_rivals_first_refusal() {
    one_rival_follows_another(Fault::Swallow, State::Quarantined).await;
}

#[tokio::test(start_paused = true)]
async fn after_an_outage_the_latch_counts_from_the_second_rivals_first_refusal() {
    one_rival_follows_another(Fault::Refuse, State::Reacquiring).await;
}

#[tokio::test(start_paused = true)]
async fn a_stop_tells_the_work_waits_for_it_while_renewing_and_then_releases() {
    let (service, publisher, token) = holding().await;
    sleep(TTL / 4).await;
    let work = publisher.publish(async |permit| {
        permit.stopping().await;
        sleep(TTL - TICK).await;
        Outcome::<_, ()>::Published(service.holder().await)
    });
    assert_eq!(
        tokio::join!(biased; work, publisher.stop()),
        (Ok(Some(token)), State::Stopped)
    );
    assert_eq!(service.holder().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_stop_cuts_off_hung_work_after_a_ttl_and_then_does_not_release() {
    let (service, publisher, token) = holding().await;
    let ended = tokio::join!(biased; publisher.publish(hang), publisher.stop());
    assert_eq!(ended, (Err(Error::Unknown(None)), State::Stopped));
    assert_eq!(service.holder().await, Some(token));
    sleep(TTL * 2).await;
    assert_eq!(service.holder().await, None);
}

#[tokio::test(start_paused = true)]
async fn dropping_the_publisher_releases_its_lease() {
    let (service, publisher, _) = holding().await;
    let states = publisher.states();
    drop(publisher);
    assert_eq!(
        states.collect::<Vec<_>>().await.last(),
        Some(&State::Stopped)
    );
    assert_eq!(service.holder().await, None);
}
