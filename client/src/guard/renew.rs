//! The task that keeps a lease alive.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tracing::{Instrument, Span};

use super::Ended;
use super::state::State;
use crate::{Error, Moment};

/// Unanswered attempts at one renewal.
pub(crate) const MAX_IN_FLIGHT: usize = 3;
/// Later attempts are left out of the trace, or a long hold would make an endless one.
const TRACED_ATTEMPTS: u64 = 20;

/// A server's answer to a renewal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The lease is good for this long, counted from when the attempt began.
    Renewed(Duration),
    /// The lease is over. The guard ends at once.
    Refused,
}

/// Renews and releases one lease, over any protocol. Implement it with `#[async_trait]`.
#[async_trait]
pub trait Renewer: Send + Sync + 'static {
    /// Makes one attempt; `attempt` counts those since the last success. An error is retried until
    /// the deadline. The future is dropped if the lease ends first.
    async fn renew(&self, attempt: u32) -> Result<Verdict, Error>;

    /// Frees the resource. It must return in a bounded time.
    async fn release(&self) -> Result<(), Error>;

    /// How long an attempt may go unanswered before another is made beside it. By default, none is.
    fn patience(&self) -> Option<Duration> {
        None
    }
}

pub(super) async fn keep_alive(
    state: Arc<State>,
    renewer: Arc<dyn Renewer>,
    first_at: Moment,
    lease_span: Span,
) {
    let clock = state.clock;
    // Short enough to renew in time after a suspend, and long enough for many guards to be cheap.
    let nap = (state.lease.ttl / 5).clamp(Duration::from_secs(1), Duration::from_secs(5));
    let mut next_at = Some(first_at);
    let mut in_flight = FuturesUnordered::new();
    let (mut attempt, mut total) = (0_u32, 0_u64);
    while let Ok(deadline) = state.look() {
        let send_at = next_at.filter(|_| in_flight.len() < MAX_IN_FLIGHT);
        let now = clock.now();
        if send_at.is_some_and(|at| at <= now) {
            total += 1;
            let span = match total {
                ..=TRACED_ATTEMPTS => tracing::info_span!(parent: &lease_span, "renew", attempt),
                _ => Span::none(),
            };
            let renewal = renewer.renew(attempt).instrument(span);
            in_flight.push(async move { (now, renewal.await) });
            attempt = attempt.saturating_add(1);
            next_at = renewer.patience().map(|patience| now + patience);
            continue;
        }
        let (sent, answer) = tokio::select! {
            biased;
            Some(answered) = in_flight.next() => answered,
            () = clock.nap_until(send_at.unwrap_or(deadline).min(deadline), nap) => continue,
        };
        match answer {
            Ok(Verdict::Renewed(valid_for)) => {
                state.confirm(sent, valid_for);
                in_flight.clear();
                attempt = 0;
                next_at = Some(sent + valid_for / 3);
            }
            Ok(Verdict::Refused) => _ = state.end(Ended::Refused),
            Err(error) => {
                tracing::debug!(parent: &lease_span, %error, "renewal failed");
                state.failed(error);
                let retry_at = clock.now() + backoff(attempt, state.lease.ttl);
                next_at = Some(next_at.map_or(retry_at, |at| at.min(retry_at)));
            }
        }
    }
}

/// Short at first, since the next endpoint is probably well.
fn backoff(attempt: u32, ttl: Duration) -> Duration {
    let longest = (ttl / 20).clamp(Duration::from_millis(2), Duration::from_millis(500));
    let pause = Duration::from_millis(2 << attempt.min(10)).min(longest);
    pause.mul_f64(0.5 + fastrand::f64() / 2.0)
}
