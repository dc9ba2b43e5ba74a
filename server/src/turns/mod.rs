//! Whose commit goes next. This layer knows no table format and no HTTP: a protocol names the lease
//! and the [`Writer`], and through [`Commit`] it says where a commit stands, and publishes it.
//!
//! A commit lease's holder and request id are both the writer's name, so any call of that writer, through
//! any sidecar, adopts it. Hence no release here is sent without the version that it was decided on.

mod commit;
mod credit;
mod forward;
mod lapses;
mod locks;
mod observe;
mod settings;

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use futures::future::{join_all, try_join_all};
use leasegate_proto::{to_wire, v1};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub use self::commit::{Commit, CommitError, Outcome, Standing};
pub use self::credit::Retry;
pub use self::lapses::log_lapses;
pub use self::observe::committed;
pub use self::settings::{
    LEASE_OPTION, Options, Settings, check_options, parse_lease, short_digest,
};
use crate::error::Failure;
use crate::lease::{Acquired, Held, Leases, OnTimeout, Renewed};

/// How often a release is tried while the writer's own renewals keep moving the version.
const RELEASE_TRIES: usize = 4;

/// One call of one writer, about one table or several.
#[derive(Clone)]
pub struct Writer {
    pub leases: Leases,
    pub settings: Settings,
    /// The resource of the table's commit lease.
    pub resource: String,
    /// Those of a transaction's other tables. They are granted with the first, and share its token.
    pub others: Vec<String>,
    /// The name under which it takes its turn.
    pub name: String,
    pub retry: Retry,
    /// For people, since the resource is only an id: the table's kind, as in "Paimon table", and name.
    pub kind: &'static str,
    pub table: String,
    /// Cancelled once the writer has hung up.
    pub gone: CancellationToken,
}

impl Writer {
    /// The table's lease, if it is this writer's. Looking does not extend it.
    async fn own_lease(&self) -> Result<Option<Held>, Failure> {
        let held = self.leases.inspect(&self.resource).await?;
        Ok(held.filter(|it| self.owns(it)))
    }

    /// The same by the mirror, which may be behind.
    fn seen_own_lease(&self) -> Option<Held> {
        (self.leases.seen_holder(&self.resource)).filter(|it| self.owns(it))
    }

    fn owns(&self, lease: &Held) -> bool {
        lease.record.holder == self.name && lease.record.request_id == self.name
    }

    fn resources(&self) -> impl Iterator<Item = &String> {
        [&self.resource].into_iter().chain(&self.others)
    }

    /// Takes or adopts the writer's lease, or else keeps its place in the queue.
    async fn take_lease(&self, length: Duration, wait: Duration) -> Result<Option<Held>, Failure> {
        let clock = self.leases.clock();
        let deadline = clock.now() + wait;
        let request = |wait| v1::AcquireAllRequest {
            resources: self.resources().cloned().collect(),
            holder: self.name.clone(),
            request_id: self.name.clone(),
            ttl: Some(to_wire(settings::stored_ttl(length))),
            wait: Some(to_wire(wait)),
            label: settings::label(self.kind, &self.table),
        };
        let span = observe::acquiring(self);
        let ask = |wait| self.leases.acquire_all(request(wait), OnTimeout::KeepPlace);
        let acquire = async {
            match (ask(wait).await, deadline.since(clock.now())) {
                // A repeat settles it, and some clients would not send one.
                (Err(failure), left) if failure.is_unknown() && !left.is_zero() => {
                    ask(left).await.map_err(|_| failure)
                }
                (answer, _) => answer,
            }
        };
        let acquired = acquire.instrument(span.clone()).await;
        observe::acquired(&span, &acquired);
        Ok(match acquired? {
            Acquired::Granted(held) => Some(held),
            Acquired::Busy(_) => None,
        })
    }

    /// Whether the lease is within the maximum hold. Only wall clocks can say, since any sidecar may
    /// have granted it; a wrong answer costs time, never safety.
    fn may_extend(&self, lease: &Held) -> bool {
        let age = SystemTime::now().duration_since(lease.record.since());
        age.unwrap_or_default() < self.settings.max_hold
    }

    async fn release_unchanged(&self, lease: &Held) -> Result<bool, Failure> {
        let seen = Some(lease.version);
        let released = self
            .leases
            .release(&self.resource, lease.token, seen)
            .await?;
        if released {
            let release = |resource| self.leases.release(resource, lease.token, None);
            let others = join_all(self.others.iter().map(|it| release(it))).await;
            others.into_iter().for_each(|it| self.log_unreleased(it));
        }
        Ok(released)
    }

    /// Gives the first lease's renewal, unless any of them has ended.
    async fn renew_all(&self, lease: &Held) -> Result<Option<Renewed>, Failure> {
        let renewals = self
            .resources()
            .map(|it| self.leases.renew(it, lease.token));
        let renewed = try_join_all(renewals).await?;
        Ok(renewed[0].filter(|_| renewed.iter().all(Option::is_some)))
    }

    /// Ends a lease that its writer has finished with, and says whether this call did.
    ///
    /// While the writer waits for our reply, a newer version is only its renewal. Once it has hung up,
    /// the version may be that of its next commit, and the lease is left alone.
    async fn end_lease(&self, mut lease: Held) -> Result<bool, Failure> {
        for _ in 0..RELEASE_TRIES {
            if self.release_unchanged(&lease).await? {
                return Ok(true);
            }
            match self.leases.inspect(&self.resource).await? {
                Some(now) if now.token == lease.token && !self.gone.is_cancelled() => lease = now,
                _ => break,
            }
        }
        Ok(false)
    }

    /// Frees a lease that this call took and has no use for, unless another call has adopted it.
    async fn give_back(&self, lease: &Held) {
        self.log_unreleased(self.release_unchanged(lease).await);
    }

    async fn leave_queue(&self) -> Result<(), Failure> {
        let leave = |resource| self.leases.leave_queue(resource, &self.name, &self.name);
        try_join_all(self.resources().map(|it| leave(it)))
            .await
            .map(drop)
    }

    pub fn log_unreleased<T>(&self, released: Result<T, impl Display>) {
        if let Err(error) = released {
            tracing::warn!(table = self.table, %error, "could not release a commit lease, so it will expire");
        }
    }
}
