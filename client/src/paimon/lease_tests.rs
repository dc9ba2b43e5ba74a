//! The commit lease's timing, on a paused clock. Its HTTP side is tested across crates.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::http::Failure;
use super::lease::Calls;
use super::{CommitLease, Error};
use crate::commit::LeaseSource;
use crate::{Clock, Ended};

const LOCK: &str = "commit-lock";
const RENEW: &str = "commit-lock/renew";
const RELEASE: &str = "commit-lock/release";
const NEVER: u64 = 86_400_000;

/// For a call and the millisecond of its arrival: how many more the answer takes, and what it is.
type Script = fn(&str, u64) -> (u64, Result<Value, Error>);

struct Server {
    script: Script,
    started: Instant,
    calls: Mutex<Vec<(String, u64)>>,
}

#[async_trait]
impl Calls for Server {
    async fn post(&self, call: &str) -> Result<Vec<u8>, Failure> {
        self.calls.lock().unwrap().push((call.into(), self.now()));
        let (delay, answer) = (self.script)(call, self.now());
        sleep(ms(delay)).await;
        Ok(answer?.to_string().into_bytes())
    }
}

impl Server {
    fn now(&self) -> u64 {
        self.started.elapsed().as_millis().try_into().unwrap()
    }

    fn times(&self, call: &str) -> Vec<u64> {
        let calls = self.calls.lock().unwrap();
        calls
            .iter()
            .filter(|(name, _)| name == call)
            .map(|(_, at)| *at)
            .collect()
    }
}

fn serve(script: Script) -> (CommitLease, Arc<Server>) {
    let server = Arc::new(Server {
        script,
        started: Instant::now(),
        calls: Mutex::default(),
    });
    (
        CommitLease::over(server.clone(), "d.t", "me", Clock::tokio()),
        server,
    )
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Its `expiresAtMillis` is long past, which must not matter.
fn grant(user: &str, millis: i64) -> Result<Value, Error> {
    Ok(json!({"acquired": true, "commitUser": user, "leaseMillis": millis, "expiresAtMillis": 1}))
}

fn refusal() -> Result<Value, Error> {
    Ok(json!({"acquired": false, "commitUser": null, "leaseMillis": 0, "expiresAtMillis": 0}))
}

#[tokio::test(start_paused = true)]
async fn a_busy_lease_is_polled_every_100_ms_or_at_the_timeout_if_that_is_sooner() {
    for (wait, polls) in [(250, &[0, 100, 200, 250][..]), (30, &[0, 30]), (0, &[0])] {
        let (lease, server) = serve(|_, _| (0, refusal()));
        assert_eq!(
            lease.acquire(ms(wait)).await.unwrap_err(),
            Error::Busy("d.t".into())
        );
        assert_eq!(server.times(LOCK), polls);
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_server_does_not_stretch_the_wait() {
    let (lease, server) = serve(|_, _| (NEVER, refusal()));
    assert!(matches!(
        lease.acquire(ms(7000)).await,
        Err(Error::Unknown(_))
    ));
    assert_eq!(server.now(), 7000);
}

#[tokio::test(start_paused = true)]
async fn renewals_are_a_third_of_the_lease_apart_counted_from_each_request() {
    let (lease, server) = serve(|_, at| {
        if at < 200 {
            (0, refusal())
        } else {
            (400, grant("me", 3000))
        }
    });
    let guard = lease.acquire(Duration::MAX).await.unwrap();
    sleep(ms(4000)).await;
    assert!(guard.is_held());
    assert_eq!(server.times(RENEW), [1200, 2200, 3200, 4200]);
}

#[tokio::test(start_paused = true)]
async fn one_bad_renewal_voids_the_lease_at_once() {
    let scripts: [Script; 5] = [
        |call, _| {
            (
                0,
                if call == RENEW {
                    refusal()
                } else {
                    grant("me", 3000)
                },
            )
        },
        |call, _| {
            (
                0,
                if call == RENEW {
                    Err(Error::Unavailable("down".into()))
                } else {
                    grant("me", 3000)
                },
            )
        },
        |call, _| (0, grant("me", if call == RENEW { 3001 } else { 3000 })),
        |call, _| (0, grant("me", if call == RENEW { 2999 } else { 3000 })),
        |call, _| (0, grant(if call == RENEW { "other" } else { "me" }, 3000)),
    ];
    for script in scripts {
        let (lease, server) = serve(script);
        let guard = lease.acquire(ms(0)).await.unwrap();
        let lost = tokio::time::timeout(ms(1001), guard.lost()).await;
        assert_eq!(lost, Ok(Ended::Refused));
        sleep(ms(10_000)).await;
        assert_eq!(server.times(RENEW), [1000]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_lease_expires_locally_and_a_late_renewal_does_not_revive_it() {
    let (lease, server) =
        serve(|call, _| (if call == RENEW { 2500 } else { 900 }, grant("me", 3000)));
    let guard = lease.acquire(ms(0)).await.unwrap();
    assert_eq!(guard.lost().await, Ended::Expired);
    assert!(server.now() < 3000, "it counted from the reply");
    sleep(ms(1000)).await;
    assert!(!guard.is_held());
}

#[tokio::test(start_paused = true)]
async fn ending_the_lease_does_not_wait_for_a_renewal_in_flight() {
    let (lease, server) =
        serve(|call, _| (if call == RENEW { NEVER } else { 0 }, grant("me", 3000)));
    let guard = lease.acquire(ms(0)).await.unwrap();
    sleep(ms(1500)).await;
    guard.release().await.unwrap();
    assert_eq!(
        (server.times(RENEW), server.times(RELEASE), server.now()),
        (vec![1000], vec![1500], 1500)
    );
}

#[tokio::test(start_paused = true)]
async fn a_release_that_is_never_answered_gives_up_when_the_lease_would_have_expired() {
    let (lease, server) =
        serve(|call, _| (if call == RELEASE { NEVER } else { 0 }, grant("me", 3000)));
    let released = lease.acquire(ms(0)).await.unwrap().release().await;
    assert!(matches!(released, Err(crate::Error::Unknown(_))));
    assert_eq!(server.now(), 3000);
}

#[tokio::test(start_paused = true)]
async fn the_longest_lease_that_the_protocol_can_express_overflows_nothing() {
    let (lease, _) = serve(|_, _| (0, grant("me", i64::MAX)));
    let guard = lease.acquire(Duration::MAX).await.unwrap();
    sleep(ms(5000)).await;
    assert!(guard.is_held());
}

#[tokio::test(start_paused = true)]
async fn a_dropped_guards_release_never_crosses_the_next_request_for_the_lease() {
    let (lease, server) = serve(|call, _| match call {
        RELEASE => (50, Ok(json!({}))),
        _ => (10, grant("me", 9000)),
    });
    // A release that has not begun is not sent.
    drop(lease.acquire(ms(0)).await.unwrap());
    let second = lease.acquire(ms(0)).await.unwrap();
    assert_eq!(server.times(RELEASE), [0; 0]);

    // One that has begun is waited for.
    drop(second);
    sleep(ms(10)).await;
    let _third = lease.acquire(ms(0)).await.unwrap();
    assert_eq!(server.times(RELEASE), [20]);
    assert_eq!(server.times(LOCK), [0, 10, 70]);
}
