//! Takes a branch back to an earlier schema, if nothing was written with a later one.

use futures::future::try_join_all;
use prost::Message;
use serde::Deserialize;
use serde_json::json;

use super::error::{corrupt, log_unfinished};
use super::intake::{Doomed, WIDTH};
use super::records::{BranchRecord, Work};
use super::schema::Schema;
use super::state::{Attempts, Branch, TABLE, field};
use super::{Builtin, Result, audit, links};
use crate::catalog::warehouse::Series;
use crate::paimon::{Call, Identifier};
use crate::rest::{Reply, RestError};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RollbackSchema {
    schema_id: i64,
}

/// The part that snapshots, tags and changelogs have in common.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Written {
    schema_id: i64,
}

impl Builtin {
    pub(super) async fn rollback_schema(&self, name: &Identifier, call: &Call) -> Result<Reply> {
        let RollbackSchema { schema_id: id } = call.json()?;
        // A format 1 sidecar that finished the job would leave the files, and they would come back.
        self.need_format_2("rolling a schema back").await?;
        let lock = self.lock_to_change(name).await?;
        let (branch, current) = lock.branch(name).await?;
        if id == current.schema.id {
            return Reply::json(&json!({}));
        }
        let key = branch.dir().file(Series::Schema, id);
        let file = self.warehouse.read(&key).await?;
        // Not 404, which Java takes for a missing table.
        let file =
            file.ok_or_else(|| RestError::invalid(format!("Schema {id} does not exist.")))?;
        let schema: Schema = serde_json::from_slice(&file)
            .map_err(|error| corrupt(self.warehouse.locate(&key), error))?;
        let mut doomed = Doomed::from_snapshot(i64::MAX);
        doomed
            .add_schemas(&lock, &branch, &current, id + 1, None)
            .await?;
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let (mut branch, current) = lock.branch(name).await?;
            if let Some(used) = self.first_schema_used_after(&branch, id).await? {
                return Err(RestError::invalid(format!(
                    "Cannot rollback to schema {id}, schema {used} is still referenced by \
                     snapshots/tags/changelogs."
                )));
            }
            let branches = &mut branch.table_record.branches;
            links::set(branches, name.branch_or_main(), schema.options())?;
            let record = BranchRecord {
                epoch: branch.record.epoch + 1,
                ..branch.record.clone()
            };
            let mut txn = self.metadata.begin();
            txn.alter(&branch.entity, record.encode_to_vec())?;
            let stored = txn.alter(&current.entity, file.clone())?;
            audit::updated(&mut txn, &stored, call);
            let discards = doomed.discards(&branch);
            if lock
                .start_job(txn, &branch, Work::Trim(()), discards)
                .await?
            {
                let ids = format!("from schema {} to {id}", current.schema.id);
                audit::log(call, "rolled back", TABLE, name, ids);
                log_unfinished(name, lock.finish_job().await);
                return Reply::json(&json!({}));
            }
        }
    }

    async fn first_schema_used_after(&self, branch: &Branch, id: i64) -> Result<Option<i64>> {
        let dir = branch.dir();
        let mut used = Vec::from_iter(branch.head.as_ref().and_then(|it| field(it, "schemaId")));
        for series in [Series::Snapshot, Series::Tag, Series::Changelog] {
            for batch in self.warehouse.names(&dir, series).await?.chunks(WIDTH) {
                let keys = Vec::from_iter(batch.iter().map(|name| dir.file(series, name)));
                let files = try_join_all(keys.iter().map(|key| self.warehouse.read(key))).await?;
                let parsed = files
                    .into_iter()
                    .flatten()
                    .flat_map(|it| serde_json::from_slice(&it));
                used.extend(parsed.map(|Written { schema_id }| schema_id));
            }
        }
        Ok(used.into_iter().filter(|used| *used > id).min())
    }
}
