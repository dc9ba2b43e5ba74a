//! A store that was restored from before a rollback or a fast-forward. Its head may be one that was
//! discarded, and then it is the warehouse that knows the table.

use std::collections::HashSet;

use bytes::Bytes;
use prost::Message;
use serde::de::DeserializeOwned;

use super::discards::{digest, epochs, marker_name};
use super::report_taken;
use crate::paimon::builtin::lock::Lock;
use crate::paimon::builtin::records::{BranchRecord, Published};
use crate::paimon::builtin::schema::Schema;
use crate::paimon::builtin::state::Branch;
use crate::paimon::builtin::{Builtin, Result};
use crate::paimon::warehouse::{BranchDir, Series};
use crate::paimon::{Identifier, Snapshot};

impl Branch {
    /// The branch's record with a head that does not follow the present one.
    pub(super) fn with_head(&self, head: &Snapshot, epoch: u64) -> Vec<u8> {
        let record = BranchRecord {
            head: Some(Published {
                snapshot: head.json().to_owned().into(),
                totals: None,
            }),
            epoch,
            reused_up_to: self.record.reused_up_to.max(self.head_id()),
            kept_up_to: 0,
            // Only the warehouse knows where this history begins.
            first_id: 0,
        };
        record.encode_to_vec()
    }
}

impl Builtin {
    /// Whether the warehouse records a change to the branch's history that the store lacks.
    pub(in crate::paimon::builtin) async fn has_missed_a_change(
        &self,
        branch: &Branch,
    ) -> Result<bool> {
        let marker = marker_name(&branch.entity.id, branch.record.epoch + 1);
        let key = format!("{}/{marker}", branch.dir().discarded());
        Ok(self.warehouse.read(&key).await?.is_some())
    }
}

impl Lock<'_> {
    /// Repeats in the store what the markers past its epoch record. False means that the files must
    /// be listed again.
    pub(super) async fn catch_up(
        &self,
        name: &Identifier,
        markers: &[String],
        snapshots: &[i64],
        schemas: &[i64],
    ) -> Result<bool> {
        let (branch, current) = self.branch(name).await?;
        let missed = epochs(markers, &branch).split_off(&(branch.record.epoch + 1));
        let Some(&epoch) = missed.last() else {
            return Ok(true);
        };
        let dir = branch.dir();
        let names = Vec::from_iter(missed.iter().map(|it| marker_name(&branch.entity.id, *it)));
        let discarded = self.read_markers(&dir, &names).await?;
        // A fast-forward can bring back what an earlier change discarded.
        let leftovers = self.read_markers(&dir, &names[names.len() - 1..]).await?;
        let is_void = |file: &[u8]| discarded.contains(&digest(file));

        let mut txn = self.metadata.begin();
        let mut taken = Vec::new();
        if is_void(&current.entity.body) {
            let newest = self.newest::<Schema>(&dir, Series::Schema, schemas, &leftovers);
            if let Some((file, schema)) = newest.await? {
                current.replace(&mut txn, &branch, &schema, file)?;
                taken.push((Series::Schema, schema.id));
            }
        }
        let record = BranchRecord {
            epoch,
            ..branch.record.clone()
        };
        let mut body = record.encode_to_vec();
        if record.head.is_some_and(|head| is_void(&head.snapshot)) {
            let newest = self.newest::<Snapshot>(&dir, Series::Snapshot, snapshots, &leftovers);
            if let Some((_, head)) = newest.await? {
                body = branch.with_head(&head, epoch);
                txn.then([branch.forget_recent()]);
                taken.push((Series::Snapshot, head.id));
            }
        }
        txn.alter(&branch.entity, body)?;
        if self.commit(txn).await? {
            for (series, id) in taken {
                report_taken(name, series, id);
            }
        }
        Ok(false)
    }

    async fn newest<T: DeserializeOwned>(
        &self,
        dir: &BranchDir,
        series: Series,
        ids: &[i64],
        leftovers: &HashSet<String>,
    ) -> Result<Option<(Bytes, T)>> {
        for id in ids.iter().rev() {
            let file = self.warehouse.read(&dir.file(series, id)).await?;
            if let Some(file) = file.filter(|file| !leftovers.contains(&digest(file)))
                && let Ok(parsed) = serde_json::from_slice(&file)
            {
                return Ok(Some((file, parsed)));
            }
        }
        Ok(None)
    }
}
