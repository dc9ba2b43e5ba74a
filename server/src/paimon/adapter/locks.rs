//! Paimon's `commit-lock` calls, for writers that take a lease before they commit.
//!
//! A call whose writer has hung up changes nothing more: by then the lease or place under that name
//! may be the one for its next commit.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tracing::{Instrument, Span};

use super::{Adapter, is_new, observe};
use crate::paimon::rules::{self, LOCK_OPTION};
use crate::paimon::{Caller, Identifier, RestError, Snapshot, Table};

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LockRequest {
    pub table_id: String,
    pub commit_user: String,
}

/// The default is a refusal.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LockAnswer {
    pub acquired: bool,
    pub commit_user: Option<String>,
    /// For display: clients count `lease_millis` from their own request.
    pub expires_at_millis: u64,
    pub lease_millis: u64,
    pub snapshot: Option<Snapshot>,
}

impl LockAnswer {
    fn granted(user: &str, ttl: Duration, snapshot: Option<Snapshot>) -> Self {
        let lease_millis = rules::lease_millis(ttl);
        let now = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_millis() as u64;
        Self {
            acquired: true,
            commit_user: Some(user.into()),
            expires_at_millis: now + lease_millis,
            lease_millis,
            snapshot,
        }
    }
}

impl Adapter {
    /// Answers at once. A writer that must wait gets a place in the queue, or keeps the one it has.
    pub async fn acquire(
        &self,
        caller: &Caller,
        name: &Identifier,
        request: &LockRequest,
    ) -> Result<LockAnswer, RestError> {
        let (table, user) = (
            self.locked_table(caller, name, request).await?,
            &request.commit_user,
        );
        let length = self.lease_length(&table)?;
        let own = self.own_lease(&table, user).await?;
        if caller.gone.is_cancelled() || own.is_some_and(|own| !self.may_extend(&own)) {
            return Ok(LockAnswer::default());
        }
        let Some(lease) = self
            .take_lease(&table, user, length, Duration::ZERO)
            .await?
        else {
            return Ok(LockAnswer::default());
        };
        let head = self.catalog.head(caller, &table).await;
        if is_new(&lease) && (head.is_err() || caller.gone.is_cancelled()) {
            self.give_back(&table, &lease).await;
            return head.map(|_| LockAnswer::default());
        }
        Ok(LockAnswer::granted(user, lease.record.ttl(), head?))
    }

    /// Never takes or revives a lease.
    pub async fn renew(
        &self,
        caller: &Caller,
        name: &Identifier,
        request: &LockRequest,
    ) -> Result<LockAnswer, RestError> {
        let (table, user) = (
            self.locked_table(caller, name, request).await?,
            &request.commit_user,
        );
        self.lease_length(&table)?;
        let own = self.own_lease(&table, user).await?;
        let Some(lease) = own.filter(|_| !caller.gone.is_cancelled()) else {
            return Ok(LockAnswer::default());
        };
        if !self.may_extend(&lease) {
            tracing::warn!(
                table = name.to_string(),
                writer = user,
                "refused to renew a commit lease that has been held for --commit-max-hold"
            );
            return Ok(LockAnswer::default());
        }
        let span = match self.leases.traces_renewal(&table.resource, lease.token) {
            true => observe::of_lease("renew", &lease),
            false => Span::none(),
        };
        let renew = self.leases.renew(&table.resource, lease.token);
        let renewed = renew.instrument(span).await?;
        Ok(renewed.map_or_else(LockAnswer::default, |renewed| {
            LockAnswer::granted(user, renewed.ttl, None)
        }))
    }

    /// Gives up the writer's lease or place, and says whether it had a lease.
    pub async fn release(
        &self,
        caller: &Caller,
        name: &Identifier,
        request: &LockRequest,
    ) -> Result<bool, RestError> {
        let (table, user) = (
            self.locked_table(caller, name, request).await?,
            &request.commit_user,
        );
        match self.own_lease(&table, user).await? {
            _ if caller.gone.is_cancelled() => Ok(false),
            Some(lease) => {
                let span = observe::of_lease("release", &lease);
                Ok(self
                    .end_lease(caller, &table.resource, lease)
                    .instrument(span)
                    .await?)
            }
            None => {
                self.leases.leave_queue(&table.resource, user, user).await?;
                Ok(false)
            }
        }
    }

    async fn locked_table(
        &self,
        caller: &Caller,
        name: &Identifier,
        request: &LockRequest,
    ) -> Result<Table, RestError> {
        rules::check_commit_user(&request.commit_user)?;
        self.table(caller, name, Some(&request.table_id)).await
    }

    fn lease_length(&self, table: &Table) -> Result<Duration, RestError> {
        let off = || {
            RestError::invalid(format!(
                "table {} has no commit leases: set {LOCK_OPTION}=true on it",
                table.name
            ))
        };
        self.settings.turn(&table.options)?.ok_or_else(off)
    }
}
