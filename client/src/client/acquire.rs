//! Getting a lease, and not leaving one behind when the caller gives up.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use leasegate_proto::{from_wire, to_wire, v1};
use tokio::runtime::Handle;
use tracing::Instrument;

use super::Client;
use super::failover::{ask, mismatched};
use super::renewer::SidecarRenewer;
use crate::guard::{lease_span, tenure};
use crate::transport::{Call, Reply};
use crate::{Ended, Error, Grant, Guard, Lease, Moment};

/// Renewals of a grant that arrived late, before it is handed out as it is.
const MAX_REFRESHES: usize = 3;

static PROCESS_NAME: LazyLock<String> = LazyLock::new(|| {
    let system = rustix::system::uname();
    format!(
        "{}:{}",
        system.nodename().to_string_lossy(),
        std::process::id()
    )
});

/// A request for a lease.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Acquire {
    pub(crate) resource: String,
    pub(crate) holder: String,
    pub(crate) ttl: Duration,
    pub(crate) wait: Duration,
    pub(crate) label: String,
    pub(crate) request_id: Option<String>,
}

impl Acquire {
    /// Tries once, for a TTL of 10 s, as `HOSTNAME:PID`. The resource is any text of 1 to 1,024 bytes.
    pub fn new(resource: impl Into<String>) -> Self {
        Self {
            resource: resource.into(),
            holder: PROCESS_NAME.clone(),
            ttl: Duration::from_secs(10),
            wait: Duration::ZERO,
            label: String::new(),
            request_id: None,
        }
    }

    /// The name that rivals and operators see. Two requests of one holder are still rivals.
    pub fn holder(mut self, holder: impl Into<String>) -> Self {
        self.holder = holder.into();
        self
    }

    /// How long the lease outlives its last renewal: from 100 ms to 24 h.
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.ttl = ttl;
        self
    }

    /// How long to queue if the resource is busy. `Duration::MAX` waits for ever.
    pub fn wait(mut self, wait: Duration) -> Self {
        self.wait = wait;
        self
    }

    /// A note for operators, such as the name of the table behind an id.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.label = label.into();
        self
    }

    /// Resumes the place, or adopts the grant, of an earlier request with this holder and id.
    ///
    /// Without it each request gets a fresh id, which is almost always right: two guards on one
    /// lease can release it under each other. A request with its own id is not withdrawn when it
    /// is dropped, since it may be repeated.
    pub fn request_id(mut self, request_id: impl Into<String>) -> Self {
        self.request_id = Some(request_id.into()).filter(|id| !id.is_empty());
        self
    }
}

/// Takes an Acquire back when dropped, unless its outcome is settled.
struct Unsettled<'a> {
    client: &'a Client,
    request: Option<(&'a Acquire, &'a str)>,
}

impl Drop for Unsettled<'_> {
    fn drop(&mut self) {
        let (Some((acquire, id)), Ok(runtime)) = (self.request, Handle::try_current()) else {
            return;
        };
        let client = self.client.clone();
        let withdraw = Call::Withdraw(v1::WithdrawRequest {
            resource: acquire.resource.clone(),
            holder: acquire.holder.clone(),
            request_id: id.into(),
        });
        // If this fails too, the place or the lease expires.
        let task = async move { drop(client.send(withdraw).await) };
        self.client
            .0
            .background
            .spawn_on(task.in_current_span(), &runtime);
    }
}

impl Client {
    /// Takes a lease and keeps it alive. Fails with [`Error::Busy`] if the wait runs out.
    ///
    /// Dropping the future leaves the queue, and releases a grant that was on its way.
    pub async fn acquire(&self, acquire: Acquire) -> Result<Guard, Error> {
        let span = lease_span(&acquire.resource, &acquire.holder);
        let grant = self.grant(acquire).instrument(span.clone()).await?;
        Ok(self.guard_in(span, grant))
    }

    /// Keeps alive a lease that [`grant`](Client::grant) gave.
    pub fn guard(&self, grant: Grant) -> Guard {
        self.guard_in(
            lease_span(&grant.lease.resource, &grant.lease.holder),
            grant,
        )
    }

    fn guard_in(&self, span: tracing::Span, grant: Grant) -> Guard {
        let renewer = Arc::new(SidecarRenewer::new(self.clone(), &grant.lease));
        let background = Some(self.0.background.clone());
        Guard::start_in(span, background, grant, renewer, self.clock())
    }

    /// Runs `work` under a lease, and releases it afterwards.
    ///
    /// If the lease is lost, `work` is dropped where it waits and the result is [`Error::Lost`]. The
    /// lease is then abandoned, not released, since a write of `work` may still be on its way.
    pub async fn run<T, F: Future<Output = T>>(
        &self,
        acquire: Acquire,
        work: impl FnOnce(Lease) -> F,
    ) -> Result<T, Error> {
        let guard = self.acquire(acquire).await?;
        let outcome = guard
            .protect(async { work(guard.lease().clone()).await })
            .await;
        match outcome {
            // The work is done either way, and an unreleased lease expires.
            Ok(_) => _ = guard.release().await,
            Err(_) => guard.abandon(),
        }
        outcome
    }

    /// Takes a lease without keeping it alive: [`renew`](Client::renew) it yourself.
    pub async fn grant(&self, acquire: Acquire) -> Result<Grant, Error> {
        let waits_until = self.clock().now() + acquire.wait;
        loop {
            let span = tracing::info_span!("acquire", resource = acquire.resource);
            match self
                .grant_once(&acquire, waits_until)
                .instrument(span)
                .await
            {
                // It was granted and expired while this process was paused: queue again.
                Err(Error::Lost { .. }) if self.clock().now() < waits_until => {}
                outcome => return outcome,
            }
        }
    }

    async fn grant_once(&self, acquire: &Acquire, waits_until: Moment) -> Result<Grant, Error> {
        let id = acquire
            .request_id
            .clone()
            .unwrap_or_else(|| self.fresh_id());
        let mut unsettled = Unsettled {
            client: self,
            request: acquire.request_id.is_none().then_some((acquire, &id)),
        };
        let call = || {
            Call::Acquire(v1::AcquireRequest {
                resource: acquire.resource.clone(),
                holder: acquire.holder.clone(),
                ttl: Some(to_wire(acquire.ttl)),
                wait: Some(to_wire(waits_until.since(self.clock().now()))),
                request_id: id.clone(),
                label: acquire.label.clone(),
            })
        };
        let answered = self
            .persist(waits_until, |transport| ask(transport, call()))
            .await;
        if let Err(Error::Invalid(_) | Error::Denied(_) | Error::Unavailable(_)) = answered {
            unsettled.request = None;
        }
        let answered = answered?;
        let Reply::Acquire(reply) = answered.value else {
            return Err(mismatched());
        };
        let (true, Some(lease)) = (reply.granted, reply.lease) else {
            unsettled.request.take_if(|_| !answered.after_doubt);
            return Err(Error::busy(
                &acquire.resource,
                reply.current.map(Lease::from_wire),
            ));
        };
        let mut grant = Grant::new(Lease::from_wire(lease), answered.sent);
        grant.valid_for = from_wire(reply.valid_for).unwrap_or_default();
        self.refresh(&mut grant).await?;
        unsettled.request = None;
        Ok(grant)
    }

    /// A deadline counts from the send, so a grant that was waited for has little time left.
    async fn refresh(&self, grant: &mut Grant) -> Result<(), Error> {
        let Lease {
            resource, token, ..
        } = &grant.lease;
        for _ in 0..MAX_REFRESHES {
            if self.clock().now() <= grant.sent + grant.valid_for / 3 {
                break;
            }
            (grant.sent, grant.valid_for) = match self.renew_timed(resource, *token).await {
                Ok(renewed) => renewed,
                Err(lost @ Error::Lost { .. }) => return Err(lost),
                Err(error) => {
                    return Err(Error::Unknown(format!("granted, but not renewed: {error}")));
                }
            };
        }
        if self.clock().now() >= tenure::deadline(grant.sent, grant.valid_for) {
            return Err(Error::lost(resource, Ended::Expired));
        }
        Ok(())
    }
}
