//! Commits to a branch as this sidecar last saw it, without reading the store first.
//!
//! The publishing transaction compares all that was remembered. So the shortcut either publishes or
//! does nothing, and no refusal, replay or repair of a file ever rests on it.

use bytes::Bytes;

use super::commit::MAX_SNAPSHOT_BYTES;
use super::error::log_unfinished;
use super::state::{Branch, CurrentSchema, decode, field};
use super::{Builtin, Result};
use crate::lease::Fence;
use crate::metadata::Entity;
use crate::paimon::{Commit, Identifier, Table};

/// About what a branch takes in memory, beside its records and options.
const OVERHEAD: usize = 4096;

#[derive(Clone)]
pub struct Seen {
    table: Table,
    branch: Branch,
    /// Without its body. Its options decide whether the table has turns.
    schema: Entity,
    schema_id: i64,
}

fn key(name: &Identifier) -> String {
    format!("{name:?}")
}

impl Builtin {
    pub(super) fn note_table(&self, branch: Branch, current: CurrentSchema) -> Table {
        let mut schema = current.entity;
        schema.body = Bytes::new();
        let table = Table {
            name: branch.name.clone(),
            // Java commits to a branch with the id that it loaded for main.
            id: branch.table.id.clone(),
            resource: branch.entity.lease_resource(),
            options: current.schema.definition.options,
        };
        self.remember(Seen {
            table: table.clone(),
            branch,
            schema,
            schema_id: current.schema.id,
        });
        table
    }

    fn remember(&self, seen: Seen) {
        let options = seen
            .table
            .options
            .iter()
            .map(|(k, v)| k.len() + v.len() + 64);
        let records = seen.branch.entity.body.len() + seen.branch.table.body.len();
        let bytes = OVERHEAD + 3 * records + options.sum::<usize>();
        self.seen.insert(key(&seen.table.name), seen, bytes);
    }

    pub(super) fn table_as_seen(&self, name: &Identifier) -> Option<Table> {
        Some(self.seen.get(&key(name))?.table.clone())
    }

    /// False means that nothing was written. The only error is a commit in doubt.
    pub(super) async fn commit_as_seen(
        &self,
        table: &Table,
        commit: &Commit,
        fence: &Fence,
    ) -> Result<bool> {
        let seen = self.seen.get(&key(&table.name));
        let Some(seen) = seen.filter(|it| it.table == *table && it.is_ready_for(commit)) else {
            return Ok(false);
        };
        let branch = &seen.branch;
        if !self.needs_no_repair(branch).await.unwrap_or(false) {
            return Ok(false);
        }
        match self.advance_as_seen(&seen, commit, fence).await {
            Ok(Some(next)) => self.remember(next),
            failed => {
                self.seen.remove(&key(&table.name));
                return failed
                    .err()
                    .filter(|it| it.is_unknown())
                    .map_or(Ok(false), Err);
            }
        }
        let written = self.create_snapshot_file(branch, &commit.snapshot).await;
        log_unfinished(&table.name, written);
        Ok(true)
    }

    async fn advance_as_seen(
        &self,
        seen: &Seen,
        commit: &Commit,
        fence: &Fence,
    ) -> Result<Option<Seen>> {
        let (mut txn, altered) = self.publication(&seen.branch, commit, fence)?;
        txn.unchanged(&seen.schema);
        let record = decode(&altered)?;
        let result = self.metadata.commit(txn).await?;
        Ok(result.succeeded.then(|| {
            let mut next = seen.clone();
            next.branch.entity = altered.written_at(result.revision);
            (next.branch.record, next.branch.head) = (record, Some(commit.snapshot.clone()));
            next
        }))
    }
}

impl Seen {
    /// Whether the commit is the next, and needs none of the closer looks of the usual way.
    fn is_ready_for(&self, commit: &Commit) -> bool {
        let (branch, snapshot) = (&self.branch, &commit.snapshot);
        commit.follows(branch.head.as_ref())
            && snapshot.json().len() <= MAX_SNAPSHOT_BYTES
            && field::<i64>(snapshot, "schemaId").is_none_or(|id| id <= self.schema_id)
            && !branch.table_record.has_moved
    }
}
