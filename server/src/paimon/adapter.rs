//! Paimon's commit and `commit-lock` calls, put in the terms of [`turns`].

use std::cmp::Ordering;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::rules::{self, LOCK_OPTION, TABLE_KIND};
use super::{Catalog, Commit, History, Identifier, Snapshot, Table};
use crate::lease::{Fence, Leases};
use crate::rest::{Origin, ResourceType, RestError};
use crate::telemetry::metrics::METRICS;
use crate::turns::{self, Outcome, Retry, Settings, Standing, Writer};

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
    fn new(writer: Writer, grant: Option<(Duration, Option<Snapshot>)>) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        grant.map_or_else(Self::default, |(length, snapshot)| Self {
            acquired: true,
            commit_user: Some(writer.name),
            expires_at_millis: (now + length).as_millis() as u64,
            lease_millis: length.as_millis() as u64,
            snapshot,
        })
    }
}

#[derive(Clone)]
pub struct Adapter {
    pub leases: Leases,
    pub catalog: Arc<dyn Catalog>,
    pub settings: Settings,
}

impl Adapter {
    /// Whether the snapshot is published. `false` and every error but a 500 mean that this call
    /// published nothing. Do not drop the future: cancel [`Origin::gone`] instead.
    pub async fn commit(
        &self,
        origin: &Origin,
        name: &Identifier,
        commit: &Commit,
    ) -> Result<bool, RestError> {
        let id = commit.table_id.as_deref();
        let seen = self.catalog.last_seen(name);
        if let Some(table) = seen.filter(|it| id.is_none_or(|id| id == it.id))
            && let Ok((writer, attempt, length)) = self.attempt(origin, &table, commit)
            && let Some(outcome) = writer.commit_at_once(&attempt, length.is_some()).await
        {
            return has_landed(outcome);
        }
        let table = &self.table(origin, name, id).await?;
        let (writer, attempt, length) = self.attempt(origin, table, commit)?;
        has_landed(
            match writer.commit_at_once(&attempt, length.is_some()).await {
                Some(outcome) => outcome,
                None => writer.commit(&attempt, length).await,
            },
        )
    }

    /// Also gives the length of a turn, if the table has turns.
    fn attempt<'a>(
        &'a self,
        origin: &'a Origin,
        table: &'a Table,
        commit: &'a Commit,
    ) -> Result<(Writer, Attempt<'a>, Option<Duration>), RestError> {
        let writer = self.writer(origin, table, rules::writer(&commit.snapshot));
        let length = rules::turn(&self.settings, &table.options)?;
        if length.is_some() {
            rules::check_commit_user(&writer.name)?;
        }
        let attempt = Attempt {
            catalog: &*self.catalog,
            origin,
            table,
            commit,
        };
        Ok((writer, attempt, length))
    }

    pub async fn acquire(
        &self,
        origin: &Origin,
        name: &Identifier,
        request: &LockRequest,
    ) -> Result<LockAnswer, RestError> {
        let (writer, table) = self.lock_call(origin, name, request).await?;
        let head = self.catalog.head(origin, &table);
        let grant = writer.acquire(self.lease_length(&table)?, head).await?;
        Ok(LockAnswer::new(writer, grant))
    }

    pub async fn renew(
        &self,
        origin: &Origin,
        name: &Identifier,
        request: &LockRequest,
    ) -> Result<LockAnswer, RestError> {
        let (writer, table) = self.lock_call(origin, name, request).await?;
        self.lease_length(&table)?;
        let grant = writer.renew().await?.map(|length| (length, None));
        Ok(LockAnswer::new(writer, grant))
    }

    pub async fn release(
        &self,
        origin: &Origin,
        name: &Identifier,
        request: &LockRequest,
    ) -> Result<bool, RestError> {
        let (writer, _) = self.lock_call(origin, name, request).await?;
        Ok(writer.release().await?)
    }

    /// The catalog vouches for the caller and for the table's id.
    async fn table(
        &self,
        origin: &Origin,
        name: &Identifier,
        id: Option<&str>,
    ) -> Result<Table, RestError> {
        let table = self.catalog.table(origin, name).await?;
        match id {
            Some(id) if id != table.id => Err(RestError::not_found(ResourceType::Table, name)
                .with_message(format!("Table {name} does not have the id {id}: it may have been dropped and created again"))),
            _ => Ok(table),
        }
    }

    fn writer(&self, origin: &Origin, table: &Table, name: String) -> Writer {
        Writer {
            leases: self.leases.clone(),
            settings: self.settings,
            resource: table.resource.clone(),
            others: Vec::new(),
            name,
            retry: Retry::Always,
            kind: TABLE_KIND,
            table: table.name.to_string(),
            gone: origin.gone.clone(),
        }
    }

    async fn lock_call(
        &self,
        origin: &Origin,
        name: &Identifier,
        request: &LockRequest,
    ) -> Result<(Writer, Table), RestError> {
        let user = request.commit_user.clone();
        rules::check_commit_user(&user)?;
        let table = self.table(origin, name, Some(&request.table_id)).await?;
        Ok((self.writer(origin, &table, user), table))
    }

    fn lease_length(&self, table: &Table) -> Result<Duration, RestError> {
        rules::turn(&self.settings, &table.options)?.ok_or_else(|| {
            let name = &table.name;
            RestError::invalid(format!(
                "table {name} has no commit leases: set {LOCK_OPTION}=true on it"
            ))
        })
    }
}

fn has_landed(outcome: Result<Outcome, RestError>) -> Result<bool, RestError> {
    turns::committed(&METRICS.paimon_commits, &outcome);
    Ok(outcome?.has_landed())
}

/// One request to commit, and the catalog that it is for.
struct Attempt<'a> {
    catalog: &'a dyn Catalog,
    origin: &'a Origin,
    table: &'a Table,
    commit: &'a Commit,
}

impl turns::Commit for Attempt<'_> {
    type Error = RestError;

    fn snapshot_id(&self) -> i64 {
        self.commit.snapshot.id
    }

    fn fences(&self) -> bool {
        self.catalog.fences()
    }

    async fn standing(&self) -> Result<Standing, RestError> {
        let (catalog, own) = (self.catalog, &self.commit.snapshot);
        let head = catalog.head(self.origin, self.table).await?;
        if self.commit.follows(head.as_ref()) {
            return Ok(Standing::Next);
        }
        let with_its_id = match head.as_ref().map(|head| own.id.cmp(&head.id)) {
            None | Some(Ordering::Greater) => None,
            Some(Ordering::Equal) => head,
            Some(Ordering::Less) => match catalog.history(self.origin, self.table, own.id).await? {
                History::Published(published) => Some(published),
                History::Absent => None,
                History::Unavailable => return Ok(Standing::BehindOrLanded),
            },
        };
        Ok(match with_its_id.is_some_and(|it| it.same_as(own)) {
            true => Standing::Landed,
            false => Standing::Behind,
        })
    }

    async fn publish(&self, token: i64) -> Result<Outcome, RestError> {
        let publish = (self.catalog).publish(self.origin, self.table, self.commit, token);
        publish.await
    }

    async fn publish_unread(&self, fence: Fence) -> Result<bool, RestError> {
        let publish = self.catalog.publish_unread(self.table, self.commit, &fence);
        publish.await
    }
}
