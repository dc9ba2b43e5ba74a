//! Which files a rollback, fast-forward or branch drop has taken out of a history.
//!
//! A frozen sidecar may write such a file again at any later time, and it would then look like a
//! writer's new work. So each such change names its files by digest: in its transaction, and then,
//! before any is deleted, in a marker in the warehouse. The markers also tell a restored store
//! that its head is no longer part of the history.

use std::collections::{BTreeSet, HashSet};

use futures::future::try_join_all;
use futures::try_join;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::WIDTH;
use crate::catalog::error::corrupt;
use crate::catalog::lock::Lock;
use crate::catalog::records::Discards;
use crate::catalog::state::{Branch, CurrentSchema};
use crate::catalog::warehouse::{BranchDir, Series};
use crate::catalog::{Builtin, Result};
use crate::rest::RestError;

/// The job that holds them must fit in one entity. Further files are set aside, not deleted.
const MAX_DIGESTS: usize = 10_000;
/// For each branch.
const MAX_MARKERS: u64 = 100;

#[derive(Serialize, Deserialize)]
struct Marker {
    version: u32,
    digests: Vec<String>,
}

pub fn digest(file: &[u8]) -> String {
    let mut hex = format!("{:x}", Sha256::digest(file.trim_ascii()));
    hex.truncate(32);
    hex
}

pub fn marker_name(branch_id: &str, epoch: u64) -> String {
    format!("{branch_id}-{epoch}")
}

/// The epochs of one branch among the names of markers, rising.
pub fn epochs(names: &[String], branch_id: &str) -> BTreeSet<u64> {
    let epoch = |name: &String| {
        let (id, epoch) = name.rsplit_once('-')?;
        epoch.parse().ok().filter(|_| id == branch_id)
    };
    names.iter().filter_map(epoch).collect()
}

/// The name of a branch's last marker, if it has any, and its epoch.
pub fn last_marker(names: &[String], branch_id: &str) -> (Vec<String>, u64) {
    let epoch = epochs(names, branch_id).pop_last();
    let name = epoch.map(|epoch| marker_name(branch_id, epoch));
    (Vec::from_iter(name), epoch.unwrap_or(0))
}

impl Builtin {
    /// All that these markers name.
    pub(in crate::catalog) async fn read_markers(
        &self,
        dir: &BranchDir,
        names: &[String],
    ) -> Result<HashSet<String>> {
        let mut digests = HashSet::new();
        for batch in names.chunks(WIDTH) {
            let keys = Vec::from_iter(batch.iter().map(|it| format!("{}/{it}", dir.discarded())));
            let files = try_join_all(keys.iter().map(|key| self.warehouse.read(key))).await?;
            for (key, file) in keys.iter().zip(files) {
                let Some(file) = file else { continue };
                let marker: Marker = serde_json::from_slice(&file)
                    .map_err(|error| corrupt(self.warehouse.locate(key), error))?;
                digests.extend(marker.digests);
            }
        }
        Ok(digests)
    }
}

impl Lock<'_> {
    pub async fn record_discards(&self, dir: &BranchDir, discards: &Discards) -> Result<()> {
        let key = |epoch| {
            format!(
                "{}/{}",
                dir.discarded(),
                marker_name(&discards.branch_id, epoch)
            )
        };
        let marker = Marker {
            version: 1,
            digests: discards.digests.clone(),
        };
        let file = serde_json::to_vec(&marker).map_err(|e| RestError::internal(e.to_string()))?;
        self.check()?;
        self.warehouse
            .create(&key(discards.epoch), file.into())
            .await?;
        if discards.epoch > MAX_MARKERS {
            self.warehouse
                .delete(&key(discards.epoch - MAX_MARKERS))
                .await?;
        }
        Ok(())
    }
}

/// Gathers what a change will discard. Under the lock a history only grows, so a change that
/// tries again reads only the new files.
pub struct Doomed {
    next_snapshot: i64,
    digests: BTreeSet<String>,
}

impl Doomed {
    pub fn from_snapshot(id: i64) -> Self {
        Self {
            next_snapshot: id,
            digests: BTreeSet::new(),
        }
    }

    /// Adds the snapshots up to the head, but for those that `heir` has too.
    pub async fn add_snapshots(
        &mut self,
        lock: &Lock<'_>,
        branch: &Branch,
        heir: Option<&Branch>,
    ) -> Result<()> {
        let (first, last) = (self.next_snapshot, branch.head_id());
        let Some(head) = branch.record.head.as_ref().filter(|_| first <= last) else {
            return Ok(());
        };
        self.next_snapshot = last + 1;
        let files = Run {
            series: Series::Snapshot,
            first,
            last,
            newest: &head.snapshot,
        };
        self.add(lock, branch, files, heir).await
    }

    /// Adds the schemas from `first` on, but for those that `heir` has too.
    pub async fn add_schemas(
        &mut self,
        lock: &Lock<'_>,
        branch: &Branch,
        current: &CurrentSchema,
        first: i64,
        heir: Option<&Branch>,
    ) -> Result<()> {
        let files = Run {
            series: Series::Schema,
            first,
            last: current.schema.id,
            newest: &current.entity.body,
        };
        self.add(lock, branch, files, heir).await
    }

    async fn add(
        &mut self,
        lock: &Lock<'_>,
        branch: &Branch,
        run: Run<'_>,
        heir: Option<&Branch>,
    ) -> Result<()> {
        let read = |branch: Option<&Branch>, id: i64| {
            let key = branch.map(|branch| branch.dir().file(run.series, id));
            async move {
                let Some(key) = key else { return Ok(None) };
                let file = lock.warehouse.read(&key).await;
                file.map(|file| file.as_deref().map(digest))
            }
        };
        // The newest may have no file yet, or a rival's.
        let newest = digest(run.newest);
        if read(heir, run.last).await?.as_ref() != Some(&newest) {
            self.digests.insert(newest);
        }
        // Oldest first: only the oldest can come back on top of the new head.
        let mut ids = lock.warehouse.ids(&branch.dir(), run.series).await?;
        ids.retain(|id| (run.first..run.last).contains(id));
        ids.truncate(MAX_DIGESTS.saturating_sub(self.digests.len()));
        let both = |id: i64| {
            let (own, other) = (read(Some(branch), id), read(heir, id));
            async move { try_join!(own, other) }
        };
        for batch in ids.chunks(WIDTH) {
            for (own, other) in try_join_all(batch.iter().copied().map(both)).await? {
                self.digests
                    .extend(own.filter(|own| Some(own) != other.as_ref()));
            }
        }
        Ok(())
    }

    pub fn discards(&self, branch: &Branch) -> Discards {
        Discards {
            branch_id: branch.entity.id.clone(),
            epoch: branch.record.epoch + 1,
            digests: self.digests.iter().cloned().collect(),
        }
    }
}

/// The files of one kind from `first` to `last`, which the store has as `newest`.
#[derive(Clone, Copy)]
struct Run<'a> {
    series: Series,
    first: i64,
    last: i64,
    newest: &'a [u8],
}
