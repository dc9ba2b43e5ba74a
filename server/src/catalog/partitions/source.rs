//! Where a table's partitions come from, and their whole list.

use std::sync::Arc;

use http::StatusCode;

use super::counted::{left_to_client, version};
use super::keys::{Keys, Spec};
use super::partition::{Partition, UNKNOWN, named, sort};
use super::stored::{BATCH, Count, Edit, Stored};
use crate::catalog::aside::aside;
use crate::catalog::records::{PartitionRecord, Statistics};
use crate::catalog::state::Branch;
use crate::catalog::{Builtin, Result};
use crate::metadata::Entity;
use crate::paimon::Identifier;
use crate::rest::RestError;

pub struct Source {
    /// What the stored partitions belong to.
    pub owner: Entity,
    pub keys: Keys,
    /// The branches whose files count. A format table has none: its partitions are all stored.
    pub branches: Vec<Branch>,
}

impl Source {
    pub fn is_format_table(&self) -> bool {
        self.branches.is_empty()
    }

    pub fn values(&self, spec: &Spec) -> Result<Vec<String>> {
        let values = self.keys.values(spec, self.is_format_table());
        values.map_err(RestError::invalid)
    }

    pub fn stored<'a>(&'a self, catalog: &'a Builtin) -> Stored<'a> {
        let owner = &self.owner;
        Stored { catalog, owner }
    }

    /// What still holds of a stored partition.
    pub fn standing(
        &self,
        record: PartitionRecord,
        counted: &[Partition],
    ) -> Option<PartitionRecord> {
        match self.is_format_table() {
            true => Some(record),
            false => record.given(counted),
        }
    }

    /// A partition that only the store knows.
    pub fn created(&self, id: String, record: PartitionRecord) -> Option<Partition> {
        let unreported = Statistics::all(if self.is_format_table() { UNKNOWN } else { 0 });
        record.is_created.then(|| Partition {
            id,
            values: record.values.clone(),
            statistics: record.statistics.unwrap_or(unreported),
            record: Some(Box::new(record)),
        })
    }

    /// The partitions to show, and the edits that bring the store up to date.
    fn merge(
        &self,
        counted: &[Partition],
        stored: Vec<(String, PartitionRecord)>,
    ) -> (Vec<Partition>, Vec<Edit>) {
        let mut shown = Vec::from_iter(counted.iter().filter(|it| it.has_files()).cloned());
        let (mut empty, mut edits) = (Vec::new(), Vec::new());
        for (id, stored) in stored {
            // A replaced table may have other columns.
            let fits = stored.values.len() == self.keys.names().len()
                && self.keys.id(&stored.values) == id;
            let record = self
                .standing(stored.clone(), named(counted, &id))
                .filter(|_| fits);
            if record.as_ref() != Some(&stored) {
                edits.push(Edit {
                    id: id.clone(),
                    was_stored: true,
                    record: record.clone(),
                });
            }
            let Some(record) = record else { continue };
            let start = shown.partition_point(|it| it.id > id);
            let count = named(&shown, &id).len();
            for partition in &mut shown[start..start + count] {
                partition.record = Some(Box::new(record.clone()));
            }
            empty.extend(self.created(id, record));
        }
        shown.append(&mut empty);
        sort(&mut shown);
        (shown, edits)
    }
}

impl Builtin {
    pub(super) async fn source(&self, name: &Identifier) -> Result<Source> {
        if let Some(table) = self.registered(name).await? {
            if !table.has_stored_partitions() || name.branch.is_some() {
                return Err(left_to_client("it does not manage the table's files"));
            }
            return Ok(Source {
                keys: Keys::of(&table.schema),
                owner: table.table,
                branches: Vec::new(),
            });
        }
        let (own, schema, branches) = self.heads_read(name).await?;
        Ok(Source {
            owner: own.entity,
            keys: Keys::of(&schema),
            branches,
        })
    }

    /// As [`Self::counted`], but empty where only the client can count.
    pub(super) async fn counted_if_possible(&self, source: &Source) -> Result<Arc<Vec<Partition>>> {
        match self.counted(&source.branches, &source.keys).await {
            Err(error) if error.status == StatusCode::NOT_IMPLEMENTED => Ok(Arc::default()),
            counted => counted,
        }
    }

    /// All partitions, in order.
    pub(super) async fn listing(&self, source: &Source) -> Result<Arc<Vec<Partition>>> {
        let (stored, lists) = (source.stored(self), &self.partitions.lists);
        let (count, _) = stored.get(&[]).await?;
        let heads = version(&source.branches, &source.keys);
        let version = format!("{} {} {heads}", source.owner.id, count.revision);
        if let Some(listing) = lists.get(&version) {
            return Ok(listing);
        }
        let counted = self.counted(&source.branches, &source.keys).await?;
        if count.revision == 0 && counted.iter().all(Partition::has_files) {
            return Ok(counted);
        }
        let _permit = self.partitions.counting.acquire().await;
        let records = stored.all().await?;
        let (listing, edits) = aside(|| source.merge(&counted, records)).await;
        if let Err(error) = self.tidy(source, count, &edits).await {
            tracing::warn!(%error, "cannot forget dropped partitions; the next listing tries again");
        }
        Ok(self.partitions.keep(version, listing))
    }

    /// Gives up if a head has moved, since a newer record may be of that commit.
    async fn tidy(&self, source: &Source, mut count: Count, edits: &[Edit]) -> Result<()> {
        for edits in edits.chunks(BATCH) {
            let mut txn = self.metadata.begin();
            for branch in &source.branches {
                txn.unchanged(&branch.entity);
            }
            match source.stored(self).write(txn, count, edits).await? {
                Some(next) => count = next,
                None => break,
            }
        }
        Ok(())
    }
}
