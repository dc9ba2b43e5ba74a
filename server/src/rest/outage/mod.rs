//! Holds a call through a short outage of the store, and makes it again.
//!
//! Clients cannot be left to: Python never repeats a POST. A 503 carries no `Retry-After`, since
//! that would replace Java's five growing waits, which add up to more.

#[cfg(test)]
mod tests;

use std::time::Duration;

use http::StatusCode;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{Reply, RestError};
use crate::error::Failure;
use crate::lease::Leases;

const PAUSE: Duration = Duration::from_millis(200);

/// What a second copy of a call would do, if the first did take effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repeat {
    /// The call only reads, whatever it repairs on its way.
    Harmless,
    /// It would find the first one's work, and answer with this field true.
    Confirms(&'static str),
    /// It might fail, or do the work twice.
    Unsafe,
}

pub struct OutageWait {
    pub leases: Leases,
    /// No repeat starts later than this after the call came.
    pub limit: Duration,
    /// Whether the store is the catalog's too. In front of an upstream it has only the turns.
    pub holds_catalog: bool,
}

impl OutageWait {
    /// A 503 from here means that no copy of the call changed anything.
    pub async fn call<F: Future<Output = Result<Reply, RestError>>>(
        &self,
        repeat: Repeat,
        gone: &CancellationToken,
        call: impl Fn() -> F,
    ) -> Result<Reply, RestError> {
        let deadline = Instant::now() + self.limit;
        let mut doubt = None;
        // The store may be back by the time that it is asked, so one failure is repeated regardless.
        let mut spare = self.holds_catalog;
        loop {
            let error = match (call().await, repeat) {
                (Ok(reply), Repeat::Confirms(field)) if !says(&reply, field) => {
                    // A refusal speaks only for this copy.
                    return doubt.map_or(Ok(reply), Err);
                }
                (Ok(reply), _) => return Ok(reply),
                (Err(error), Repeat::Harmless) => error.of_a_read(),
                (Err(error), _) => error,
            };
            if error.is_unknown() && self.holds_catalog && repeat != Repeat::Unsafe {
                doubt = Some(error.clone());
            } else if error.status != StatusCode::SERVICE_UNAVAILABLE {
                return Err(doubt.unwrap_or(error));
            }
            let waited = timeout_at(deadline, was_away(&self.leases));
            match gone.run_until_cancelled(waited).await {
                Some(Ok(Ok(away))) if Instant::now() < deadline && (away || spare) => spare &= away,
                _ => return Err(doubt.unwrap_or(error)),
            }
        }
    }
}

/// Waits until the store answers, and says whether it had to. Fails if the sidecar is stopping.
pub async fn was_away(leases: &Leases) -> Result<bool, Failure> {
    let mut away = false;
    loop {
        let asked = Instant::now();
        match leases.probe().await {
            // The store's client itself waits a while for a member.
            Ok(()) => return Ok(away || asked.elapsed() >= PAUSE),
            Err(failure) if failure == Failure::stopping() => return Err(failure),
            Err(_) if away => {}
            Err(cause) => {
                tracing::debug!(%cause, "a call waits for the store");
                away = true;
            }
        }
        sleep(PAUSE).await;
    }
}

fn says(reply: &Reply, field: &str) -> bool {
    serde_json::from_slice::<Value>(&reply.0).is_ok_and(|reply| reply[field] == true)
}
