//! Whether a file was built on the one before it. Neither a snapshot nor a schema names its parent.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use crate::catalog::manifests::{BASE, DELTA, ManifestError, Manifests};
use crate::catalog::records::Totals;
use crate::catalog::schema::Schema;
use crate::catalog::state::field;
use crate::paimon::Snapshot;

type Result<T> = std::result::Result<T, ManifestError>;

impl Manifests<'_> {
    /// Whether `next` starts from exactly the data files of `head`. `is_contested` says that the
    /// head's id has named another snapshot too.
    pub(super) async fn prove(
        &self,
        head: &Snapshot,
        next: &Snapshot,
        is_contested: bool,
    ) -> Result<bool> {
        match self.compare(head, next, is_contested).await {
            // They have just expired, or are not Avro.
            Err(ManifestError::Missing(_) | ManifestError::Unreadable(..)) => {
                Ok(!is_contested && counts_add_up(head, next))
            }
            compared => compared,
        }
    }

    async fn compare(&self, head: &Snapshot, next: &Snapshot, is_contested: bool) -> Result<bool> {
        let delta = self.listed(head, DELTA).await?;
        // A head that changed only indexes, such as deletion vectors, has the data files of its rival.
        let index = |snapshot| field::<String>(snapshot, "indexManifest");
        if is_contested && delta.is_empty() && index(head) != index(next) {
            return Ok(false);
        }
        let ours = HashSet::<String>::from_iter([self.listed(head, BASE).await?, delta].concat());
        let theirs = HashSet::from_iter(self.listed(next, BASE).await?);
        // A writer may merge manifests. Those that differ must then add up to the same files.
        let (hasher, mut balance) = (RandomState::new(), 0_u64);
        for manifest in Vec::from_iter(ours.symmetric_difference(&theirs)) {
            let is_ours = ours.contains(manifest);
            let read = self.entries(manifest, |it| {
                let file = hasher.hash_one((&it.partition, it.bucket, it.level, &it.file_name));
                balance = match it.is_added == is_ours {
                    true => balance.wrapping_add(file),
                    false => balance.wrapping_sub(file),
                };
            });
            match read.await {
                // The head is expiring, and nobody can read it any more.
                Err(ManifestError::Missing(_)) if is_ours => return Ok(true),
                read => read?,
            }
        }
        Ok(balance == 0)
    }

    /// Whether a manifest list of the snapshot has been deleted, so that nobody can read it.
    pub async fn lack(&self, snapshot: &Snapshot) -> Result<bool> {
        match self.of(snapshot).await {
            Err(ManifestError::Missing(_)) => Ok(true),
            Ok(_) | Err(ManifestError::Unreadable(..)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// What the writer would have reported, had it committed through the catalog.
    pub(super) async fn add_delta(
        &self,
        mut totals: Totals,
        snapshot: &Snapshot,
    ) -> Result<Totals> {
        for manifest in self.listed(snapshot, DELTA).await? {
            self.entries(&manifest, |it| {
                let sign = if it.is_added { 1 } else { -1 };
                totals.files = totals.files.saturating_add(sign);
                totals.bytes = totals
                    .bytes
                    .saturating_add(it.file_size.saturating_mul(sign));
                totals.last_file_millis = totals.last_file_millis.max(it.created_millis);
            })
            .await?;
        }
        Ok(totals)
    }
}

fn counts_add_up(head: &Snapshot, next: &Snapshot) -> bool {
    let total = |snapshot| field::<i64>(snapshot, "totalRecordCount");
    let sum = total(head).zip(field(next, "deltaRecordCount"));
    let sum = sum.and_then(|(before, delta)| before.checked_add(delta));
    sum.is_some() && sum == total(next)
}

/// Whether `next` has every column and option of `current`, so that it undoes none of our changes.
pub fn extends(current: &Schema, next: &Schema) -> bool {
    let (ours, theirs) = (&current.definition, &next.definition);
    let has_option = |(key, value)| theirs.options.get::<String>(key) == Some(value);
    ours.fields
        .iter()
        .all(|field| theirs.fields.contains(field))
        && ours.options.iter().all(has_option)
}
