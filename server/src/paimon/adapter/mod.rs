//! Commits and lease calls, over either catalog and free of HTTP.
//!
//! A commit lease's holder and request id are both the writer's name, so any call of that writer, through
//! any sidecar, adopts it. Hence no release here is sent without the beat that it was decided on.

mod commit;
mod forward;
mod locks;
mod observe;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use leasegate_proto::{to_wire, v1};
use tracing::Instrument;

pub use self::locks::{LockAnswer, LockRequest};
use super::{Caller, Catalog, Identifier, ResourceType, RestError, Settings, Table, rules};
use crate::error::Failure;
use crate::lease::{Acquired, Held, Leases, OnTimeout};

/// How often a release is tried while the writer's own renewals keep moving the beat.
const RELEASE_TRIES: usize = 4;

#[derive(Clone)]
pub struct Adapter {
    leases: Leases,
    catalog: Arc<dyn Catalog>,
    settings: Settings,
}

impl Adapter {
    pub fn new(leases: Leases, catalog: Arc<dyn Catalog>, settings: Settings) -> Self {
        Self {
            leases,
            catalog,
            settings,
        }
    }

    /// The catalog vouches for the caller and for the table's id.
    async fn table(
        &self,
        caller: &Caller,
        name: &Identifier,
        id: Option<&str>,
    ) -> Result<Table, RestError> {
        let table = self.catalog.table(caller, name).await?;
        match id {
            Some(id) if id != table.id => Err(RestError::not_found(ResourceType::Table, name)
                .with_message(format!("Table {name} does not have the id {id}: it may have been dropped and created again"))),
            _ => Ok(table),
        }
    }

    /// The table's lease, if it is this writer's. Looking does not extend it.
    async fn own_lease(&self, table: &Table, user: &str) -> Result<Option<Held>, Failure> {
        let held = self.leases.inspect(&table.resource).await?;
        Ok(held.filter(|held| held.record.holder == user && held.record.request_id == user))
    }

    /// Takes or adopts the writer's lease, or else keeps its place in the queue.
    async fn take_lease(
        &self,
        table: &Table,
        user: &str,
        length: Duration,
        wait: Duration,
    ) -> Result<Option<Held>, Failure> {
        let clock = self.leases.clock();
        let deadline = clock.now() + wait;
        let request = |wait| v1::AcquireRequest {
            resource: table.resource.clone(),
            holder: user.into(),
            request_id: user.into(),
            ttl: Some(to_wire(rules::stored_ttl(length))),
            wait: Some(to_wire(wait)),
            label: rules::label(&table.name),
        };
        let span = observe::acquiring(table, user);
        let ask = |wait| self.leases.acquire(request(wait), OnTimeout::KeepPlace);
        let acquire = async {
            match (ask(wait).await, deadline.since(clock.now())) {
                // A repeat settles it, and some Paimon clients would not send one.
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
        self.settings.may_extend(age.unwrap_or_default())
    }

    /// Ends a lease that its writer has finished with, and says whether this call did.
    ///
    /// While the writer waits for our reply, a newer beat is only its renewal. Once it has hung up,
    /// the beat may be that of its next commit, and the lease is left alone.
    async fn end_lease(
        &self,
        caller: &Caller,
        resource: &str,
        mut lease: Held,
    ) -> Result<bool, Failure> {
        for _ in 0..RELEASE_TRIES {
            if self
                .leases
                .release(resource, lease.token, Some(lease.version))
                .await?
            {
                return Ok(true);
            }
            match self.leases.inspect(resource).await? {
                Some(now) if now.token == lease.token && !caller.gone.is_cancelled() => lease = now,
                _ => break,
            }
        }
        Ok(false)
    }

    /// Frees a lease that this call took and has no use for, unless another call has adopted it.
    async fn give_back(&self, table: &Table, lease: &Held) {
        let released = self
            .leases
            .release(&table.resource, lease.token, Some(lease.version))
            .await;
        log_unreleased(table, released);
    }
}

/// Whether a grant is new, and not the adoption of a lease that the writer had.
fn is_new(grant: &Held) -> bool {
    grant.is_new()
}

fn log_unreleased<T>(table: &Table, released: Result<T, impl std::fmt::Display>) {
    if let Err(error) = released {
        let table = table.name.to_string();
        tracing::warn!(table, %error, "could not release a commit lease, so it will expire");
    }
}

/// For a failure before the commit is sent on: whatever became of the lease, nothing was published.
fn unpublished(failure: Failure) -> RestError {
    match failure.code {
        tonic::Code::InvalidArgument => RestError::invalid(failure.message),
        _ => RestError::unavailable(format_args!("no commit lease: {failure}")),
    }
}
