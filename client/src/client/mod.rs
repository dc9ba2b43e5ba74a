//! The handle to a set of sidecars, and its single calls.

mod acquire;
mod builder;
mod failover;
mod renewer;
mod request;
#[cfg(test)]
mod tests;
mod watch;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use leasegate_proto::{from_wire, to_wire, v1};
use tokio_util::task::TaskTracker;

pub use builder::Builder;
use failover::mismatched;
pub use request::Acquire;
pub use watch::Watch;

use crate::transport::{Call, Reply, Transport};
use crate::{Check, Clock, Ended, Error, Lease, Moment, Page};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

/// A connection to one or more sidecars that share a store. Clones share it.
///
/// Calls go to one sidecar over one stream, and move to the next when it fails.
#[derive(Clone)]
pub struct Client(Arc<Inner>);

struct Inner {
    transports: Vec<Arc<dyn Transport>>,
    /// The transport that last worked.
    preferred: AtomicUsize,
    clock: Clock,
    timeout: Duration,
    id: u128,
    requests: AtomicU64,
    background: TaskTracker,
}

impl Client {
    /// Connects to the first of these comma-separated endpoints that answers. Each is `host:port`,
    /// an `http://` or `https://` URL, or `unix:PATH`.
    pub async fn connect(endpoints: &str) -> Result<Self, Error> {
        Self::builder(endpoints).connect().await
    }

    /// Like [`connect`](Client::connect), with credentials, TLS or another timeout.
    pub fn builder(endpoints: &str) -> Builder {
        Builder::new(endpoints)
    }

    /// A client over in-process transports, whose request ids follow `fastrand`'s seed.
    #[doc(hidden)]
    pub fn over(transports: Vec<Arc<dyn Transport>>, clock: Clock) -> Self {
        assert!(!transports.is_empty(), "a client needs a transport");
        Self::new(transports, clock, DEFAULT_TIMEOUT, fastrand::u128(..))
    }

    fn new(transports: Vec<Arc<dyn Transport>>, clock: Clock, timeout: Duration, id: u128) -> Self {
        // A closed tracker still takes tasks, and lets `wait` return whenever it has none.
        let background = TaskTracker::new();
        background.close();
        Self(Arc::new(Inner {
            transports,
            preferred: AtomicUsize::new(0),
            clock,
            timeout,
            id,
            requests: AtomicU64::new(0),
            background,
        }))
    }

    /// The clock of this client's deadlines.
    pub fn clock(&self) -> Clock {
        self.0.clock
    }

    /// A request id that no other call, of this or any client, has.
    pub fn fresh_id(&self) -> String {
        let count = self.0.requests.fetch_add(1, Ordering::Relaxed);
        format!("{:032x}-{count:x}", self.0.id)
    }

    /// Waits for the releases and withdrawals that dropped guards and dropped calls have started.
    /// Call it before the process exits, or those leases stay taken until they expire.
    pub async fn flush(&self) {
        self.0.background.wait().await;
    }

    /// Extends a lease once, and says for how long, counted from this call. Fails with
    /// [`Error::Lost`] if the lease has ended.
    pub async fn renew(&self, resource: &str, token: i64) -> Result<Duration, Error> {
        Ok(self.renew_timed(resource, token).await?.1)
    }

    async fn renew_timed(&self, resource: &str, token: i64) -> Result<(Moment, Duration), Error> {
        let request = v1::RenewRequest {
            resource: resource.into(),
            token,
        };
        let answered = self.send(Call::Renew(request)).await?;
        match answered.value {
            Reply::Renew(reply) if reply.renewed => Ok((
                answered.sent,
                from_wire(reply.valid_for).unwrap_or_default(),
            )),
            Reply::Renew(_) => Err(Error::lost(resource, Ended::Refused)),
            _ => Err(mismatched()),
        }
    }

    /// Asks whether `token` holds the resource, or with token 0 whether anyone does.
    pub async fn check(&self, resource: &str, token: i64) -> Result<Check, Error> {
        let request = v1::CheckRequest {
            resource: resource.into(),
            token,
        };
        let answered = self.send(Call::Check(request)).await;
        let Reply::Check(reply) = answered.map_err(Error::harmless)?.value else {
            return Err(mismatched().harmless());
        };
        Ok(Check {
            held: reply.held,
            current: reply.current.map(Lease::from_wire),
        })
    }

    /// Ends a lease. `false` means that it had ended before this call.
    pub async fn release(&self, resource: &str, token: i64) -> Result<bool, Error> {
        Ok(self.send_release(resource, token, None).await?.released)
    }

    /// Ends a lease, but has the resource stay taken for `delay`, up to 24 h, with no renewal. Use
    /// it to run a job once a period. `false` means that this call did not arrange that.
    pub async fn release_after(
        &self,
        resource: &str,
        token: i64,
        delay: Duration,
    ) -> Result<bool, Error> {
        Ok(self.send_release(resource, token, Some(delay)).await?.kept)
    }

    async fn send_release(
        &self,
        resource: &str,
        token: i64,
        after: Option<Duration>,
    ) -> Result<v1::ReleaseResponse, Error> {
        let request = v1::ReleaseRequest {
            resource: resource.into(),
            token,
            after: after.map(to_wire),
        };
        let answered = self.send(Call::Release(request)).await?;
        match answered.value {
            Reply::Release(reply) if reply.released || !answered.after_doubt => Ok(reply),
            Reply::Release(_) => Err(ended_by_someone()),
            _ => Err(mismatched()),
        }
    }

    /// Ends someone else's lease, and says how long the resource stays closed so that the holder
    /// notices first. `None` means that the lease had ended before this call.
    pub async fn revoke(&self, resource: &str, token: i64) -> Result<Option<Duration>, Error> {
        self.send_revoke(resource, token, false).await
    }

    /// Ends someone else's lease and frees the resource at once, although the holder may still
    /// believe that it holds. `false` means that the lease had ended before this call.
    pub async fn revoke_now(&self, resource: &str, token: i64) -> Result<bool, Error> {
        Ok(self.send_revoke(resource, token, true).await?.is_some())
    }

    async fn send_revoke(
        &self,
        resource: &str,
        token: i64,
        now: bool,
    ) -> Result<Option<Duration>, Error> {
        let request = v1::RevokeRequest {
            resource: resource.into(),
            token,
            now,
        };
        let answered = self.send(Call::Revoke(request)).await?;
        match answered.value {
            Reply::Revoke(reply) if reply.revoked => {
                Ok(Some(from_wire(reply.closed_for).unwrap_or_default()))
            }
            Reply::Revoke(_) if answered.after_doubt => Err(ended_by_someone()),
            Reply::Revoke(_) => Ok(None),
            _ => Err(mismatched()),
        }
    }

    /// Lists up to `limit` (at most 1,000) of the held, awaited or closed resources whose names start
    /// with `prefix`. For a later page, pass the [`Page::next`] of the one before.
    pub async fn list(
        &self,
        prefix: &str,
        limit: usize,
        page: Option<&str>,
    ) -> Result<Page, Error> {
        let request = v1::ListRequest {
            prefix: prefix.into(),
            page_size: limit.try_into().unwrap_or(i32::MAX),
            page_token: page.unwrap_or_default().into(),
        };
        match self
            .send(Call::List(request))
            .await
            .map_err(Error::harmless)?
            .value
        {
            Reply::List(page) => Ok(Page::from_wire(page)),
            _ => Err(mismatched().harmless()),
        }
    }
}

fn ended_by_someone() -> Error {
    Error::Unknown("the lease has ended, perhaps by an attempt whose reply was lost".into())
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.0.transports.iter().map(|each| each.name()).collect();
        formatter.debug_tuple("Client").field(&names).finish()
    }
}
