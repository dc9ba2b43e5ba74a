//! A store that was restored from before a rollback or a fast-forward. It is then the warehouse that
//! knows the branch's history.

use std::collections::HashSet;

use bytes::Bytes;
use prost::Message;
use serde::de::DeserializeOwned;

use super::discards::{digest, last_marker, marker_name};
use super::{is_same, report_taken};
use crate::catalog::lock::Lock;
use crate::catalog::records::{BranchRecord, Published};
use crate::catalog::schema::Schema;
use crate::catalog::state::Branch;
use crate::catalog::warehouse::{BranchDir, Series};
use crate::catalog::{Builtin, Result};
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
    pub(in crate::catalog) async fn has_missed_a_change(&self, branch: &Branch) -> Result<bool> {
        let marker = marker_name(&branch.entity.id, branch.record.epoch + 1);
        let key = format!("{}/{marker}", branch.dir().discarded());
        Ok(self.warehouse.read(&key).await?.is_some())
    }
}

impl Lock<'_> {
    /// Follows the warehouse if it has a marker past the store's epoch. Every commit looks for that
    /// marker first, so the store has no newer head. False means that the files must be listed again.
    pub(super) async fn catch_up(
        &self,
        name: &Identifier,
        markers: &[String],
        snapshots: &[i64],
        schemas: &[i64],
    ) -> Result<bool> {
        let (branch, current) = self.branch(name).await?;
        let (last, epoch) = last_marker(markers, &branch.entity.id);
        if epoch <= branch.record.epoch {
            return Ok(true);
        }
        let dir = branch.dir();
        // Only the last change can be unfinished. A fast-forward may have brought back what an
        // earlier one discarded.
        let leftovers = self.read_markers(&dir, &last).await?;

        let mut txn = self.metadata.begin();
        let mut taken = Vec::new();
        let schema = self.newest::<Schema>(&dir, Series::Schema, schemas, &leftovers);
        if let Some((file, schema)) = schema.await?
            && !is_same(&file, &current.entity.body)
        {
            current.replace(&mut txn, &branch, &schema, file)?;
            taken.push((Series::Schema, schema.id));
        }
        let record = BranchRecord {
            epoch,
            ..branch.record.clone()
        };
        let mut body = record.encode_to_vec();
        let head = self.newest::<Snapshot>(&dir, Series::Snapshot, snapshots, &leftovers);
        if let Some((file, head)) = head.await?
            && record.head.is_none_or(|own| !is_same(&file, &own.snapshot))
        {
            body = branch.with_head(&head, epoch);
            txn.then([branch.forget_recent()]);
            taken.push((Series::Snapshot, head.id));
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
