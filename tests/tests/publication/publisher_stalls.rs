//! The publisher when its caller, its process or its resource stands still.

use std::pin::pin;

use futures::{FutureExt, StreamExt};
use leasegate_client::commit::Outcome;
use leasegate_client::publisher::{Error, Publisher, State};
use tokio::time::{Instant, advance, sleep, timeout};

use crate::link::{RESOURCE, Service, TTL, request};

fn start() -> (Service, Publisher) {
    let service = Service::start();
    let publisher = service.publisher();
    (service, publisher)
}

/// Moves the clock past the lease's deadline without letting any task run.
fn pause() {
    _ = advance(TTL * 2).now_or_never();
}

#[tokio::test(start_paused = true)]
async fn a_stop_ends_after_a_ttl_beside_a_publication_that_nobody_polls() {
    for revoked in [false, true] {
        let (service, publisher) = start();
        let token = publisher.held().await.unwrap();
        let mut work = pin!(publisher.publish(|_| std::future::pending::<Outcome<(), ()>>()));
        assert_eq!(work.as_mut().now_or_never(), None);
        if revoked {
            service.revoke(token).await;
        }

        let asked = Instant::now();
        assert_eq!(timeout(TTL * 2, publisher.stop()).await, Ok(State::Stopped));
        assert!(asked.elapsed() >= TTL);
        assert_eq!(service.holder().await, (!revoked).then_some(token));
        sleep(TTL * 2).await;
        assert_eq!(service.holder().await, None, "it is still renewing");

        assert_eq!(work.await, Err(Error::Unknown(None)));
        assert_eq!(publisher.state(), State::Stopped);
    }
}

#[tokio::test(start_paused = true)]
async fn the_first_look_after_a_pause_does_not_show_the_lost_token() {
    let (_rig, publisher) = start();
    let lost = publisher.held().await.unwrap();
    pause();
    let states: Vec<_> = publisher.states().take(2).collect().await;
    assert_eq!(states, [State::Quarantined, State::Reacquiring]);
    assert!(publisher.held().await.unwrap() > lost);
}

#[tokio::test(start_paused = true)]
async fn held_skips_a_grant_that_was_lost_before_its_caller_woke() {
    let (_rig, publisher) = start();
    let mut held = pin!(publisher.held());
    assert_eq!(held.as_mut().now_or_never(), None);
    let lost = publisher.held().await.unwrap();
    pause();
    assert!(held.await.unwrap() > lost);
}

#[tokio::test(start_paused = true)]
async fn the_start_outwaits_the_closure_after_a_revoked_predecessor_with_a_longer_ttl() {
    let service = Service::start();
    let predecessor = service.direct.grant(request("predecessor").ttl(TTL * 10));
    let revoked = predecessor.await.unwrap().lease.token;
    let closed_for = service.direct.revoke(RESOURCE, revoked).await.unwrap();
    assert_eq!(closed_for, Some(TTL * 10));

    let publisher = service.publisher();
    sleep(TTL * 9).await;
    assert_eq!(publisher.state(), State::Starting);
    assert!(publisher.held().await.unwrap() > revoked);
}
