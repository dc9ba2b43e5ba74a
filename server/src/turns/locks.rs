//! The calls of a writer that takes its lease before it commits. Each gives the lease's length.
//!
//! A call whose writer has hung up changes nothing more: by then the lease or place under that name
//! may be the one for its next commit.

use std::time::Duration;

use tracing::{Instrument, Span};

use super::settings::length_of;
use super::{Writer, observe};
use crate::error::Failure;

impl Writer {
    /// Answers at once. A writer that must wait gets a place in the queue, or keeps the one it has.
    /// One that is granted also gets `head`, which is read under its lease.
    pub async fn acquire<T, E: From<Failure>>(
        &self,
        length: Duration,
        head: impl Future<Output = Result<T, E>>,
    ) -> Result<Option<(Duration, T)>, E> {
        let own = self.own_lease().await?;
        if self.gone.is_cancelled() || own.is_some_and(|own| !self.may_extend(&own)) {
            return Ok(None);
        }
        let Some(lease) = self.take_lease(length, Duration::ZERO).await? else {
            return Ok(None);
        };
        let head = head.await;
        if lease.is_new() && (head.is_err() || self.gone.is_cancelled()) {
            self.give_back(&lease).await;
            return head.map(|_| None);
        }
        Ok(Some((length_of(lease.record.ttl()), head?)))
    }

    /// Never takes or revives a lease.
    pub async fn renew(&self) -> Result<Option<Duration>, Failure> {
        let own = self.own_lease().await?;
        let Some(lease) = own.filter(|_| !self.gone.is_cancelled()) else {
            return Ok(None);
        };
        if !self.may_extend(&lease) {
            tracing::warn!(
                table = self.table,
                writer = self.name,
                "refused to renew a commit lease that has been held for --commit-max-hold"
            );
            return Ok(None);
        }
        let span = match self.leases.traces_renewal(&self.resource, lease.token) {
            true => observe::of_lease("renew", &lease),
            false => Span::none(),
        };
        let renew = self.leases.renew(&self.resource, lease.token);
        Ok(renew.instrument(span).await?.map(|it| length_of(it.ttl)))
    }

    /// Gives up the writer's lease or place, and says whether it had a lease.
    pub async fn release(&self) -> Result<bool, Failure> {
        match self.own_lease().await? {
            _ if self.gone.is_cancelled() => Ok(false),
            Some(lease) => {
                let span = observe::of_lease("release", &lease);
                self.end_lease(lease).instrument(span).await
            }
            None => self.leave_queue().await.map(|()| false),
        }
    }
}
