//! Getting a lease, and not leaving one behind when the caller gives up.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::{join_all, try_join_all};
use leasegate_proto::{from_wire, v1};
use tokio::runtime::Handle;
use tracing::Instrument;

use super::failover::{ask, mismatched};
use super::renewer::SidecarRenewer;
use super::{Acquire, Client};
use crate::guard::{lease_span, tenure};
use crate::transport::{Call, Reply, Transport};
use crate::{Ended, Error, Grant, Guard, Lease, Moment};

/// Renewals of a grant that arrived late, before it is handed out as it is.
const MAX_REFRESHES: usize = 3;
/// Of a time by a sidecar's clock, the share that has surely passed by the caller's.
const SURELY_PASSED: f64 = 0.98;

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
        let withdrawals = Vec::from_iter(acquire.resources().map(|resource| {
            Call::Withdraw(v1::WithdrawRequest {
                resource: resource.clone(),
                holder: acquire.holder.clone(),
                request_id: id.into(),
            })
        }));
        // If this fails too, the place or the lease expires.
        let task =
            async move { drop(join_all(withdrawals.into_iter().map(|it| client.send(it))).await) };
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
        let renewer = Arc::new(SidecarRenewer::new(self.clone(), &grant));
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
        if acquire.shared && !acquire.others.is_empty() {
            let all = Vec::from_iter(acquire.resources());
            return Err(Error::Invalid(format!(
                "{all:?} are several resources, and only a lease on one can be shared or have a limit"
            )));
        }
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
        let call = || acquire.call(&id, waits_until.since(self.clock().now()));
        let too_old = &AtomicUsize::new(0);
        let attempt = |transport| {
            let answer = ask(transport, call());
            async move {
                answer
                    .await
                    .map_err(|error| self.name_too_old(error, transport, too_old))
            }
        };
        let answered = self.persist(waits_until, attempt).await;
        if let Err(Error::Invalid(_) | Error::Denied(_) | Error::Unavailable(_)) = answered {
            unsettled.request = None;
        }
        let answered = answered?;
        let (leases, valid_for, waited) = match answered.value {
            Reply::Acquire(it) if it.granted => (Vec::from_iter(it.lease), it.valid_for, it.waited),
            Reply::AcquireAll(it) if it.granted => (it.leases, it.valid_for, it.waited),
            refusal => {
                unsettled.request.take_if(|_| !answered.after_doubt);
                return Err(busy(acquire, refusal));
            }
        };
        // The sidecar had the call after it was sent, and counts the TTL from after the wait.
        let waited = from_wire(waited).unwrap_or_default();
        let waited = waited.min(self.clock().now().since(answered.sent));
        let sent = answered.sent + waited.mul_f64(SURELY_PASSED);
        let mut leases = leases.into_iter().map(Lease::from_wire);
        let mut grant = Grant::new(leases.next().ok_or_else(mismatched)?, sent);
        (grant.others, grant.valid_for) =
            (leases.collect(), from_wire(valid_for).unwrap_or_default());
        self.refresh(&mut grant).await?;
        unsettled.request = None;
        Ok(grant)
    }

    /// A sidecar without AcquireAll says only that it lacks the call. The others get a try each.
    fn name_too_old(&self, error: Error, sidecar: &dyn Transport, met: &AtomicUsize) -> Error {
        if !matches!(&error, Error::Invalid(why) if why.ends_with("that this sidecar lacks")) {
            return error;
        }
        let why = "it is too old to grant several leases at once";
        match met.fetch_add(1, Ordering::Relaxed) + 1 < self.endpoints().len() {
            true => Error::Unavailable(why.into()),
            false => Error::Invalid(format!("{}: {why}", sidecar.name())),
        }
    }

    /// A grant that was long on its way, or that an older sidecar kept waiting, has little time left.
    async fn refresh(&self, grant: &mut Grant) -> Result<(), Error> {
        for _ in 0..MAX_REFRESHES {
            if self.clock().now() <= grant.sent + grant.valid_for / 3 {
                break;
            }
            let renewals = (grant.leases()).map(|it| self.renew_timed(&it.resource, it.token));
            (grant.sent, grant.valid_for) = match try_join_all(renewals).await {
                Ok(renewed) => renewed.into_iter().min().unwrap_or_default(),
                Err(lost @ Error::Lost { .. }) => return Err(lost),
                Err(error) => {
                    return Err(Error::Unknown(format!("granted, but not renewed: {error}")));
                }
            };
        }
        if self.clock().now() >= tenure::deadline(grant.sent, grant.valid_for) {
            return Err(Error::lost(&grant.lease.resource, Ended::Expired));
        }
        Ok(())
    }
}

fn busy(acquire: &Acquire, refusal: Reply) -> Error {
    match refusal {
        Reply::Acquire(it) => Error::busy_because(
            &acquire.resource,
            it.current.map(Lease::from_wire),
            &it.cause,
        ),
        Reply::AcquireAll(it) => Error::busy(it.busy_resource, it.current.map(Lease::from_wire)),
        _ => mismatched(),
    }
}
