//! A held lease.

mod renew;
mod state;
mod stream;
pub(crate) mod tenure;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;
use tracing::field::Empty;
use tracing::{Instrument, Span};

pub(crate) use renew::MAX_IN_FLIGHT;
pub use renew::{Renewer, Verdict};
use state::State;
pub use stream::{Renewal, Renewals};
pub use tenure::{Ended, drift_margin};

use crate::{Clock, Error, Grant, Lease};

/// A held lease, renewed in the background every third of its TTL.
///
/// The guard reports loss before anyone else is granted, without hearing from a server, and a guard
/// that has reported loss stays lost. This assumes that clocks run within 1% of the true rate.
///
/// A process can still be paused between a look at the guard and its write. Only the receiver can
/// stop that write, by checking the [token](Guard::token) in the same transaction.
///
/// Dropping the guard releases the lease in the background. If a write may still be on its way,
/// call [`abandon`](Guard::abandon) instead.
#[must_use = "dropping the guard releases the lease"]
pub struct Guard {
    state: Arc<State>,
    /// `None` once nothing is left to release.
    renewer: Option<Arc<dyn Renewer>>,
    span: Span,
    runtime: Handle,
    background: Option<TaskTracker>,
}

/// The span that covers a lease's life, from the wait to the end.
pub(crate) fn lease_span(resource: &str, holder: &str) -> Span {
    tracing::info_span!("lease", resource, holder, token = Empty, ended = Empty)
}

impl Guard {
    /// Keeps a lease of another protocol alive. `grant.sent` must be a reading of `clock`.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn start(grant: Grant, renewer: impl Renewer, clock: Clock) -> Self {
        let span = lease_span(&grant.lease.resource, &grant.lease.holder);
        Self::start_in(span, None, grant, Arc::new(renewer), clock)
    }

    pub(crate) fn start_in(
        span: Span,
        background: Option<TaskTracker>,
        grant: Grant,
        renewer: Arc<dyn Renewer>,
        clock: Clock,
    ) -> Self {
        span.record("token", grant.lease.token);
        let first_at = grant.sent + grant.valid_for / 3;
        let state = Arc::new(State::new(grant, clock, span.clone()));
        let runtime = Handle::current();
        let task = renew::keep_alive(state.clone(), renewer.clone(), first_at, span.clone());
        state.renewed_by(runtime.spawn(task).abort_handle());
        Self {
            state,
            renewer: Some(renewer),
            span,
            runtime,
            background,
        }
    }

    /// The lease, as it was granted.
    pub fn lease(&self) -> &Lease {
        &self.state.lease
    }

    /// That lease, and after [`Acquire::all`](crate::Acquire::all) the others. They share a token.
    pub fn leases(&self) -> impl Iterator<Item = &Lease> {
        std::iter::once(&self.state.lease).chain(&self.state.others)
    }

    /// The fencing token, to send with every write.
    pub fn token(&self) -> i64 {
        self.state.lease.token
    }

    /// The span of the lease's life. Work inside it shows in the lease's trace.
    pub fn span(&self) -> &Span {
        &self.span
    }

    /// Whether the lease is held, by the clock at this moment.
    pub fn is_held(&self) -> bool {
        self.state.look().is_ok()
    }

    /// Like [`is_held`](Guard::is_held), but fails with [`Error::Lost`].
    pub fn check(&self) -> Result<(), Error> {
        self.state.look().map(drop).map_err(|why| self.loss(why))
    }

    fn loss(&self, why: Ended) -> Error {
        let resources = Vec::from_iter(self.leases().map(|it| it.resource.as_str()));
        Error::lost(resources.join(", "), why)
    }

    /// How long the lease is safe if no further renewal gets through. Zero once it has ended.
    pub fn remaining(&self) -> Duration {
        let left = |deadline: crate::Moment| deadline.since(self.state.clock.now());
        self.state.look().map_or(Duration::ZERO, left)
    }

    /// Resolves when the lease ends, however it ends. It does not borrow the guard.
    pub fn lost(&self) -> impl Future<Output = Ended> + Send + use<> {
        let state = self.state.clone();
        async move {
            loop {
                if let (_, Renewal::Ended(why)) = state.event_after(u64::MAX).await {
                    return why;
                }
            }
        }
    }

    /// The renewals, starting with the latest if there has been one.
    pub fn renewals(&self) -> Renewals {
        Renewals::new(self.state.clone())
    }

    /// Runs `work` while the lease is held. On loss it is dropped where it waits, with whatever it
    /// has done so far, and the result is [`Error::Lost`].
    pub async fn protect<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        let mut work = std::pin::pin!(work.instrument(self.span.clone()));
        // A timer can fire late, so the clock is read before every step of the work.
        let checked = std::future::poll_fn(|context| match self.check() {
            Ok(()) => work.as_mut().poll(context).map(Ok),
            Err(lost) => std::task::Poll::Ready(Err(lost)),
        });
        tokio::select! {
            biased;
            result = checked => result,
            why = self.lost() => Err(self.loss(why)),
        }
    }

    /// Stops renewing and invalidates the guard, at once. A renewal in flight is aborted, and its
    /// reply changes nothing. Releasing or dropping the guard still frees the resource.
    pub fn cancel(&self) {
        self.state.end(Ended::Cancelled);
    }

    /// Frees the resource. A lease that had already ended is no error; after an error, the lease
    /// expires by itself.
    pub async fn release(mut self) -> Result<(), Error> {
        let mut released = Ok(());
        if let Some(renewer) = self.end() {
            let span = tracing::info_span!(parent: &self.span, "release");
            released = renewer.release().instrument(span).await;
        }
        // Only now: if this future is dropped half-way, the release goes on in the background.
        self.renewer = None;
        released
    }

    /// Stops renewing without freeing the resource, which stays taken until the lease expires.
    /// That gives a write whose outcome is unknown time to land before the next holder starts.
    pub fn abandon(mut self) {
        self.cancel();
        self.renewer = None;
    }

    /// Ends the lease here, which must come before any release is sent.
    fn end(&self) -> Option<Arc<dyn Renewer>> {
        let ended = self.state.end(Ended::Released);
        // Of several leases, a refusal may have ended only one.
        let is_gone = ended == Ended::Refused && self.state.others.is_empty();
        self.renewer.clone().filter(|_| !is_gone)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let Some(renewer) = self.end() else { return };
        let span = tracing::info_span!(parent: &self.span, "release");
        let release = async move {
            if let Err(error) = renewer.release().await {
                tracing::debug!(%error, "the release failed, so the lease will expire");
            }
        };
        match &self.background {
            Some(tasks) => tasks.spawn_on(release.instrument(span), &self.runtime),
            None => self.runtime.spawn(release.instrument(span)),
        };
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Guard")
            .field("lease", self.lease())
            .field("remaining", &self.remaining())
            .finish()
    }
}
