use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use leasegate_proto::to_wire;
use tokio::time::{Instant, sleep};

use super::*;
use crate::Grant;

const TTL: Duration = Duration::from_secs(3);

enum Fake {
    Frozen,
    DownUntil(Instant),
    /// Takes half a TTL over each call, and counts them.
    Slow(Arc<AtomicUsize>),
}

#[async_trait]
impl Transport for Fake {
    fn name(&self) -> &str {
        "fake"
    }

    async fn call(&self, call: Call) -> Result<Reply, Error> {
        if let Self::Slow(calls) = self {
            calls.fetch_add(1, Ordering::Relaxed);
            sleep(TTL / 2).await;
        }
        match (self, call) {
            (Self::Frozen, _) => std::future::pending().await,
            (Self::DownUntil(back), _) if Instant::now() < *back => {
                Err(Error::Unavailable("down".into()))
            }
            (_, Call::Renew(_)) => Ok(Reply::Renew(v1::RenewResponse {
                renewed: true,
                valid_for: Some(to_wire(TTL)),
            })),
            _ => Ok(Reply::Release(v1::ReleaseResponse::default())),
        }
    }
}

fn frozen_and_down_for(outage: Duration) -> Client {
    let down = Fake::DownUntil(Instant::now() + outage);
    Client::over(vec![Arc::new(Fake::Frozen), Arc::new(down)], Clock::tokio())
}

#[tokio::test(start_paused = true)]
async fn a_frozen_sidecar_does_not_keep_renewals_from_one_that_comes_back() {
    let client = frozen_and_down_for(TTL * 4 / 5);
    let guard = client.guard(Grant::new(
        Lease::new("r", "h", 1, TTL),
        client.clock().now(),
    ));
    sleep(5 * TTL).await;
    assert_eq!(guard.check(), Ok(()));
}

#[tokio::test(start_paused = true)]
async fn an_unanswered_attempt_keeps_the_outcome_unknown_whatever_follows() {
    for outage in [Duration::ZERO, Duration::from_secs(600)] {
        let released = frozen_and_down_for(outage).release("r", 1).await;
        assert!(matches!(released, Err(Error::Unknown(_))), "{released:?}");
    }
    let checked = frozen_and_down_for(Duration::from_secs(600))
        .check("r", 1)
        .await;
    assert!(matches!(checked, Err(Error::Unavailable(_))), "{checked:?}");
}

#[tokio::test(start_paused = true)]
async fn a_slow_sidecar_that_is_the_only_one_is_not_sent_a_renewal_twice() {
    let calls = Arc::<AtomicUsize>::default();
    let client = Client::over(vec![Arc::new(Fake::Slow(calls.clone()))], Clock::tokio());
    let grant = Grant::new(Lease::new("r", "h", 1, TTL), client.clock().now());
    let _guard = client.guard(grant);
    sleep(TTL * 4 / 5).await;
    assert_eq!(calls.load(Ordering::Relaxed), 1);
}
