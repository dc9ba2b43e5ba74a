//! Sends a commit to a catalog that no lease can fence, and holds the lease while that takes.

use async_trait::async_trait;
use leasegate_client::{Error, Grant, Guard, Lease, Renewer, Verdict};
use tokio::sync::watch;
use tracing::Instrument;

use super::commit::Attempt;
use super::{Adapter, log_unreleased, unpublished};
use crate::lease::{Held, Version};
use crate::paimon::{Caller, Outcome, RestError};

/// A grant needs no renewal to confirm it until this part of its TTL has passed.
const RECENT: u32 = 10;

/// The in-process transport of a forwarded commit's guard.
#[derive(Clone)]
struct Keeper {
    adapter: Adapter,
    caller: Caller,
    resource: String,
    lease: Held,
    /// The last version written while the writer waited for our reply. A later one may lie over that
    /// of its next commit, and so must not be the one that a release compares.
    version: watch::Sender<Version>,
}

#[async_trait]
impl Renewer for Keeper {
    async fn renew(&self, _: u32) -> Result<Verdict, Error> {
        if !self.adapter.may_extend(&self.lease) {
            return Ok(Verdict::Refused);
        }
        let renewed = self
            .adapter
            .leases
            .renew(&self.resource, self.lease.token)
            .await;
        let renewed = renewed.map_err(|failure| Error::Unknown(failure.message))?;
        Ok(renewed.map_or(Verdict::Refused, |renewed| {
            if !self.caller.gone.is_cancelled() {
                self.version
                    .send_modify(|it| *it = renewed.version.max(*it));
            }
            Verdict::Renewed(renewed.ttl)
        }))
    }

    async fn release(&self) -> Result<(), Error> {
        let lease = Held {
            version: *self.version.borrow(),
            ..self.lease.clone()
        };
        let ended = self
            .adapter
            .end_lease(&self.caller, &self.resource, lease)
            .await;
        ended
            .map(drop)
            .map_err(|failure| Error::Unknown(failure.message))
    }
}

impl Attempt<'_> {
    /// Publishes, and ends the lease before it returns if the commit was accepted. Otherwise the
    /// lease stays, and `lease` gets its latest version.
    pub(super) async fn forward(&self, lease: &mut Held) -> Result<Outcome, RestError> {
        let (leases, resource) = (&self.adapter.leases, &self.table.resource);
        let (clock, extends) = (leases.clock(), self.adapter.may_extend(lease));
        let now = clock.now();
        let recent = (self.asked).filter(|&asked| now < asked + lease.record.ttl() / RECENT);
        let sent = recent.unwrap_or(now);
        // A recent grant cannot have expired since the head was read. Any other must be confirmed.
        let held = if recent.is_some() {
            true
        } else if extends {
            let renewed = leases
                .renew(resource, lease.token)
                .await
                .map_err(unpublished)?;
            let renewed = renewed.filter(|_| !self.caller.gone.is_cancelled());
            renewed
                .map(|renewed| lease.version = renewed.version)
                .is_some()
        } else {
            let current = leases.check(resource).await.map_err(unpublished)?;
            current.is_some_and(|current| current.token == lease.token)
        };
        if !held {
            return Ok(Outcome::Fenced);
        }

        let keeper = Keeper {
            adapter: self.adapter.clone(),
            caller: self.caller.clone(),
            resource: resource.clone(),
            lease: lease.clone(),
            version: watch::Sender::new(lease.version),
        };
        let shown = Lease::new(
            resource,
            &lease.record.holder,
            lease.token,
            lease.record.ttl(),
        );
        let guard = Guard::start(Grant::new(shown, sent), keeper.clone(), clock);
        if !guard.is_held() {
            guard.abandon();
            return Ok(Outcome::Fenced);
        }
        // Not `protect`: a commit that was sent cannot be called back, and its answer is the truth.
        let outcome = self
            .publish(lease.token)
            .instrument(guard.span().clone())
            .await;

        let lost = guard.check().err();
        if let Some(error) = &lost {
            let table = self.table.name.to_string();
            tracing::warn!(table, %error, "a commit outlasted its lease; only the upstream's own check guarded it");
        }
        if outcome != Ok(Outcome::Published) {
            guard.abandon();
        } else if lost.is_none() {
            log_unreleased(self.table, guard.release().await);
        } else {
            // A guard sends no release after a refusal, yet the maximum hold refuses a live lease.
            guard.abandon();
            log_unreleased(self.table, keeper.release().await);
        }
        lease.version = *keeper.version.borrow();
        outcome
    }
}
