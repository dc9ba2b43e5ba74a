//! Reads a branch's snapshots and schemas. The newest comes from the store, and older ones from
//! their files, since clients expire those themselves. No file past the newest is ever shown.

use futures::future::try_join_all;
use serde::Serialize;
use serde_json::{Value, json};

use super::error::corrupt;
use super::paging::{Paged, Pager};
use super::state::{Attempts, Branch, field};
use super::{Builtin, Result};
use crate::catalog::warehouse::Series;
use crate::paimon::{Call, Identifier, Snapshot};
use crate::rest::{Reply, ResourceType, RestError};

/// `json!` would not keep a snapshot's bytes.
#[derive(Serialize)]
struct Wrapped<T> {
    snapshot: T,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Head<'a> {
    snapshot: &'a Snapshot,
    record_count: i64,
    file_size_in_bytes: i64,
    file_count: i64,
    last_file_creation_time: i64,
}

pub fn no_snapshot(version: impl ToString) -> RestError {
    RestError::not_found(ResourceType::Snapshot, version)
}

impl Builtin {
    pub(super) async fn get_head(&self, name: &Identifier) -> Result<Reply> {
        let branch = self.settled(name).await?;
        // The protocol also allows a null snapshot, but pypaimon 1 cannot read that.
        if branch.head.is_none() {
            let error = RestError::not_found(ResourceType::Snapshot, name);
            return Err(error.with_message(format!("Table {name} has no snapshot yet")));
        }
        let totals = branch.record.head.and_then(|head| head.totals);
        let totals = totals.unwrap_or_default();
        let snapshot = branch.head.as_ref().map(|snapshot| Head {
            snapshot,
            record_count: field(snapshot, "totalRecordCount").unwrap_or(0),
            file_size_in_bytes: totals.bytes,
            file_count: totals.files,
            last_file_creation_time: totals.last_file_millis,
        });
        Reply::json(&Wrapped { snapshot })
    }

    /// A published snapshot that has not expired.
    pub(super) async fn snapshot(&self, branch: &Branch, id: i64) -> Result<Option<Snapshot>> {
        if id == branch.head_id() {
            return Ok(branch.head.clone());
        }
        if !branch.spans(id) {
            return Ok(None);
        }
        let key = branch.dir().file(Series::Snapshot, id);
        let file = self.warehouse.read(&key).await?;
        let parsed = file.map(|file| Snapshot::parse(&file)).transpose();
        parsed.map_err(|error| corrupt(self.warehouse.locate(&key), error))
    }

    /// The ids of the published snapshots that have files.
    pub(super) async fn snapshot_ids(&self, branch: &Branch) -> Result<Vec<i64>> {
        let mut ids = self.warehouse.ids(&branch.dir(), Series::Snapshot).await?;
        ids.retain(|id| branch.spans(*id));
        Ok(ids)
    }

    /// The ids of a branch's schema files, up to the newest that the store knows.
    async fn schema_ids(&self, branch: &Branch, newest: i64) -> Result<Vec<i64>> {
        let mut ids = self.warehouse.ids(&branch.dir(), Series::Schema).await?;
        ids.retain(|id| *id <= newest);
        Ok(ids)
    }

    pub(super) async fn get_snapshot(&self, name: &Identifier, version: &str) -> Result<Reply> {
        let mut attempts = Attempts::default();
        let found = loop {
            attempts.next().await?;
            let branch = self.settled(name).await?;
            let found = match (version, version.parse()) {
                ("LATEST", _) => break branch.head,
                ("EARLIEST", _) => self.earliest(&branch).await?,
                (_, Ok(id)) => self.snapshot(&branch, id).await?,
                (tag, Err(_)) => self.tag(&branch, tag).await?.map(|tag| tag.snapshot),
            };
            if self.has_same_history(&branch).await? {
                break found;
            }
        };
        let snapshot = found.ok_or_else(|| no_snapshot(version))?;
        Reply::json(&Wrapped { snapshot })
    }

    async fn earliest(&self, branch: &Branch) -> Result<Option<Snapshot>> {
        for id in self.snapshot_ids(branch).await? {
            if let Some(snapshot) = self.snapshot(branch, id).await? {
                return Ok(Some(snapshot));
            }
        }
        Ok(None)
    }

    pub(super) async fn list_snapshots(&self, name: &Identifier, call: &Call) -> Result<Reply> {
        let pager = Pager::of_documents(call)?;
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let branch = self.settled(name).await?;
            let (ids, next) = pager.newest_first(self.snapshot_ids(&branch).await?)?;
            let snapshots = try_join_all(ids.iter().map(|id| self.snapshot(&branch, *id))).await?;
            let snapshots = snapshots.into_iter().flatten().collect();
            // Otherwise the files may be of two histories.
            if self.has_same_history(&branch).await? {
                return Paged::reply("snapshots", snapshots, next);
            }
        }
    }

    async fn schema_file(&self, branch: &Branch, id: i64) -> Result<Option<Value>> {
        let key = branch.dir().file(Series::Schema, id);
        let file = self.warehouse.read(&key).await?;
        let parsed = file.map(|file| serde_json::from_slice(&file)).transpose();
        parsed.map_err(|error| corrupt(self.warehouse.locate(&key), error))
    }

    pub(super) async fn get_schema(&self, name: &Identifier, version: &str) -> Result<Reply> {
        let (branch, current) = self.settled_schema(name).await?;
        let newest = current.schema.id;
        let id = match version {
            "LATEST" => Some(newest),
            "EARLIEST" => {
                let ids = self.schema_ids(&branch, newest).await?;
                ids.first().copied()
            }
            id => Some(id.parse().map_err(|_| {
                RestError::invalid(format!(
                    "a schema version is EARLIEST, LATEST or an id, not {id:?}"
                ))
            })?),
        };
        let schema = match id.filter(|id| *id <= newest) {
            Some(id) => self.schema_file(&branch, id).await?,
            None => None,
        };
        let schema = schema.ok_or_else(|| RestError::not_found(ResourceType::Schema, version))?;
        Reply::json(&json!({"schema": schema}))
    }

    pub(super) async fn list_schemas(&self, name: &Identifier, call: &Call) -> Result<Reply> {
        let pager = Pager::of_documents(call)?;
        let (branch, current) = self.settled_schema(name).await?;
        let ids = self.schema_ids(&branch, current.schema.id);
        let (ids, next) = pager.newest_first(ids.await?)?;
        let schemas = try_join_all(ids.iter().map(|id| self.schema_file(&branch, *id))).await?;
        Paged::reply("schemas", schemas.into_iter().flatten().collect(), next)
    }
}
