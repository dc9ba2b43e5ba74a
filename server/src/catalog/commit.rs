//! The built-in catalog's side of the commit flow.

use async_trait::async_trait;
use prost::Message;
use serde_json::Value;

use super::error::log_unfinished;
use super::records::{BranchRecord, Published, Totals};
use super::state::{Attempts, Branch, field, no_table};
use super::{Builtin, Result};
use crate::lease::Fence;
use crate::metadata::{Entity, Transaction};
use crate::paimon::{Catalog, Commit, History, Identifier, Snapshot, Table};
use crate::rest::{Origin, RestError};
use crate::store::Op;
use crate::turns::Outcome;

/// One transaction holds a snapshot and its predecessor.
pub const MAX_SNAPSHOT_BYTES: usize = 512 << 10;

#[async_trait]
impl Catalog for Builtin {
    fn fences(&self) -> bool {
        true
    }

    async fn table(&self, _: &Origin, name: &Identifier) -> Result<Table> {
        let (branch, current) = self.load_with_schema(name).await?;
        Ok(self.note_table(branch, current))
    }

    fn last_seen(&self, name: &Identifier) -> Option<Table> {
        self.table_as_seen(name)
    }

    async fn publish_unread(&self, table: &Table, commit: &Commit, fence: &Fence) -> Result<bool> {
        self.commit_as_seen(table, commit, fence).await
    }

    async fn head(&self, _: &Origin, table: &Table) -> Result<Option<Snapshot>> {
        Ok(same_branch(self.settled(&table.name).await?, table)?.head)
    }

    async fn history(&self, _: &Origin, table: &Table, id: i64) -> Result<History> {
        let branch = same_branch(self.settled(&table.name).await?, table)?;
        let found = self.once_published(&branch, id).await?;
        Ok(found.map_or(History::Absent, History::Published))
    }

    async fn publish(
        &self,
        _: &Origin,
        table: &Table,
        commit: &Commit,
        token: i64,
    ) -> Result<Outcome> {
        let snapshot = &commit.snapshot;
        if snapshot.json().len() > MAX_SNAPSHOT_BYTES {
            return Err(RestError::invalid("a snapshot may have at most 512 KiB"));
        }
        let fence = Fence::new(&table.resource, token);
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let (branch, current) = self.load_with_schema(&table.name).await?;
            let branch = same_branch(branch, table)?;
            if !self.settle(&branch).await? {
                continue;
            }
            if !commit.follows(branch.head.as_ref()) {
                return Ok(match self.once_published(&branch, snapshot.id).await? {
                    Some(published) if published.same_as(snapshot) => Outcome::Replayed,
                    _ => Outcome::Stale,
                });
            }
            self.check_schema(&branch, current.schema.id, snapshot)
                .await?;
            if branch.table_record.has_moved && self.manifests(&branch).lack(snapshot).await? {
                return Err(RestError::invalid(format!(
                    "an export has moved {}, and this commit's files are not in its directory: load the table and write again",
                    branch.name
                )));
            }
            let (mut txn, _) = self.publication(&branch, commit, &fence)?;
            txn.otherwise([fence.read()]);
            let result = self.metadata.commit(txn).await?;
            if result.succeeded {
                let written = self.create_snapshot_file(&branch, snapshot).await;
                log_unfinished(&table.name, written);
                return Ok(Outcome::Published);
            }
            if Fence::token_in(result.got(0)) != token {
                // A twin of this request may have published it, and so ended the lease.
                let branch = same_branch(self.settled(&table.name).await?, table)?;
                return Ok(match self.once_published(&branch, snapshot.id).await? {
                    Some(published) if published.same_as(snapshot) => Outcome::Replayed,
                    _ => Outcome::Fenced,
                });
            }
        }
    }
}

impl Builtin {
    /// A fast-forward may have deleted the schema with which a writer loaded the table. No client
    /// could read a head that names it.
    async fn check_schema(&self, branch: &Branch, newest: i64, snapshot: &Snapshot) -> Result<()> {
        let Some(id) = field::<i64>(snapshot, "schemaId").filter(|id| *id > newest) else {
            return Ok(());
        };
        // Java takes the id from the files. That one may be taken in now, or be a stale one.
        let newest = self.settled_schema(&branch.name).await?.1.schema.id;
        if id <= newest {
            return Ok(());
        }
        Err(RestError::invalid(format!(
            "the snapshot needs schema {id}, but the newest of {} is {newest}; \
             after a fast-forward or a schema rollback, load the table and write again",
            branch.name
        )))
    }

    /// As [`Self::advance`], for a writer's commit.
    pub(super) fn publication(
        &self,
        branch: &Branch,
        commit: &Commit,
        fence: &Fence,
    ) -> Result<(Transaction, Entity)> {
        let statistics = commit.statistics.as_deref().unwrap_or_default();
        let totals = branch.totals().map(|it| statistics.iter().fold(it, add));
        let (mut txn, altered) = self.advance(branch, &commit.snapshot, totals)?;
        // An export may have begun to move its files.
        txn.unchanged(&branch.table);
        txn.when([fence.compare()]);
        txn.then(fence.release());
        Ok((txn, altered))
    }

    /// The transaction that makes `snapshot` the next head, and the branch's entity after it.
    pub(super) fn advance(
        &self,
        branch: &Branch,
        snapshot: &Snapshot,
        totals: Option<Totals>,
    ) -> Result<(Transaction, Entity)> {
        let mut txn = self.metadata.begin();
        if let Some(previous) = &branch.record.head {
            let slot = branch.recent_key(branch.head_id());
            txn.then([Op::Put(slot, previous.encode_to_vec().into())]);
        }
        let record = BranchRecord {
            head: Some(Published {
                snapshot: snapshot.json().to_owned().into(),
                totals,
            }),
            ..branch.record.clone()
        };
        let altered = txn.alter(&branch.entity, record.encode_to_vec())?;
        Ok((txn, altered))
    }

    /// The snapshot that has this id in the branch's history, even if a client has just expired it.
    async fn once_published(&self, branch: &Branch, id: i64) -> Result<Option<Snapshot>> {
        match self.snapshot(branch, id).await? {
            None if id < branch.head_id() => {
                let mut recent = self.recent(branch).await?.into_iter();
                Ok(recent.find(|(it, _)| it.id == id).map(|(it, _)| it))
            }
            found => Ok(found),
        }
    }
}

fn same_branch(branch: Branch, table: &Table) -> Result<Branch> {
    if branch.entity.lease_resource() == table.resource {
        Ok(branch)
    } else {
        Err(no_table(&table.name))
    }
}

fn add(totals: Totals, partition: &Value) -> Totals {
    let count = |name| partition[name].as_i64().unwrap_or(0);
    Totals {
        bytes: totals.bytes.saturating_add(count("fileSizeInBytes")),
        files: totals.files.saturating_add(count("fileCount")),
        last_file_millis: totals.last_file_millis.max(count("lastFileCreationTime")),
    }
}
