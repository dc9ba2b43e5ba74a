//! Keeps a branch's newest snapshot and schema files equal to the store.

use bytes::Bytes;
use futures::try_join;

use super::intake::is_same;
use super::lock::Lock;
use super::manifests::Manifests;
use super::records::{BranchRecord, TableRecord};
use super::state::{Attempts, Branch, CurrentSchema, decode, sibling, table_name};
use super::{Builtin, Result};
use crate::catalog::warehouse::{BranchDir, Series, made_for};
use crate::paimon::{Identifier, Snapshot};

/// How a branch's snapshot files stand to its head.
enum Files {
    Agree,
    /// As they do for a moment after every commit.
    LackHead,
    Differ,
}

impl Builtin {
    pub(super) fn manifests<'a>(&'a self, branch: &'a Branch) -> Manifests<'a> {
        Manifests {
            warehouse: &self.warehouse,
            table_dir: &branch.table_record.dir,
        }
    }

    /// A branch whose head may be revealed, or built upon: its files agree with the store.
    pub(super) async fn settled(&self, name: &Identifier) -> Result<Branch> {
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let branch = self.load(name).await?;
            if self.settle(&branch).await? {
                return Ok(branch);
            }
        }
    }

    /// False means that the branch may have changed meanwhile, and must be read again.
    pub(super) async fn settle(&self, branch: &Branch) -> Result<bool> {
        if self.follow_displacement(branch).await? {
            return Ok(false);
        }
        if branch.awaits_job() {
            return self.lock(branch).await.map(|_| false);
        }
        let repaired = match (self.compare_files(branch).await?, &branch.head) {
            (Files::Agree, _) => return Ok(true),
            // The file of a former head may have been expired or rolled back, and must stay away.
            _ if !self.is_current(branch).await? => return Ok(false),
            (Files::LackHead, Some(head)) => self.create_snapshot_file(branch, head).await,
            _ => self.mend(branch).await.map(|()| false),
        };
        match repaired {
            // A drop may have taken the directory from under the write.
            Err(_) if !self.is_current(branch).await? => Ok(false),
            repaired => repaired,
        }
    }

    /// Whether [`Self::settle`] would find nothing to do. It changes nothing, and asks only the warehouse.
    pub(super) async fn needs_no_repair(&self, branch: &Branch) -> Result<bool> {
        Ok(!branch.awaits_job()
            && !self.is_displaced(&branch.table_record).await?
            && matches!(self.compare_files(branch).await?, Files::Agree))
    }

    /// Every commit comes here, so a branch that has a head is never listed.
    async fn compare_files(&self, branch: &Branch) -> Result<Files> {
        let dir = branch.dir();
        let Some(head) = &branch.head else {
            let ids = self.warehouse.ids(&dir, Series::Snapshot).await?;
            let is_empty = ids.iter().all(|id| *id < 1);
            return Ok(if is_empty {
                Files::Agree
            } else {
                Files::Differ
            });
        };
        // The hint shows files beyond a gap, such as those of a writer that has expired the head.
        let hint = dir.latest(Series::Snapshot);
        let files = self.read_with_next(&dir, Series::Snapshot, head.id);
        let ((file, next), latest, is_behind) =
            try_join!(files, self.hint(&hint), self.has_missed_a_change(branch))?;
        Ok(match file {
            _ if is_behind || next.is_some() || latest > Some(head.id) => Files::Differ,
            Some(file) if is_same(&file, head.json().as_bytes()) => Files::Agree,
            Some(_) => Files::Differ,
            None => Files::LackHead,
        })
    }

    pub(super) async fn hint(&self, key: &str) -> Result<Option<i64>> {
        let file = self.warehouse.read(key).await?;
        Ok(file.and_then(|file| serde_json::from_slice(&file).ok()))
    }

    /// A numbered file, and the one after it.
    async fn read_with_next(
        &self,
        dir: &BranchDir,
        series: Series,
        id: i64,
    ) -> Result<(Option<Bytes>, Option<Bytes>)> {
        let [own, next] = [id, id.saturating_add(1)].map(|id| dir.file(series, id));
        Ok(try_join!(
            self.warehouse.read(&own),
            self.warehouse.read(&next)
        )?)
    }

    /// The table counts too, since an export may have moved its directory.
    async fn is_current(&self, branch: &Branch) -> Result<bool> {
        for then in [&branch.entity, &branch.table] {
            let now = self.find(then.path.clone()).await?;
            if now.is_none_or(|now| now.id != then.id || now.version != then.version) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Writes the file of a snapshot that was published on `branch`, without the table's lock.
    ///
    /// Create-only, so it harms no other snapshot. But a rollback or drop may have overtaken it, so
    /// it asks the store afterwards, and has the file taken away if so. Then it returns false.
    pub(super) async fn create_snapshot_file(
        &self,
        branch: &Branch,
        snapshot: &Snapshot,
    ) -> Result<bool> {
        let dir = branch.dir();
        let key = dir.file(Series::Snapshot, snapshot.id);
        let json = Bytes::from(snapshot.json().to_owned());
        let is_right = if self.warehouse.create(&key, json.clone()).await? {
            let hint = dir.latest(Series::Snapshot);
            let id = snapshot.id.to_string();
            if let Err(error) = self.warehouse.replace(&hint, id.into()).await {
                tracing::warn!(%error, "cannot write a hint; readers will list the snapshots");
            }
            self.has_same_history(branch).await?
        } else {
            let file = self.warehouse.read(&key).await?;
            file.is_some_and(|file| is_same(&file, &json))
        };
        if !is_right {
            self.mend(branch).await?;
        }
        Ok(is_right)
    }

    /// Whether nothing but commits has happened to the branch since it was read.
    pub(super) async fn has_same_history(&self, branch: &Branch) -> Result<bool> {
        match self.find(branch.entity.path.clone()).await? {
            Some(now) if now.id == branch.entity.id => {
                Ok(decode::<BranchRecord>(&now)?.epoch == branch.record.epoch)
            }
            _ => Ok(false),
        }
    }

    /// A branch whose schema may be revealed: its file agrees with the store.
    pub(super) async fn settled_schema(
        &self,
        name: &Identifier,
    ) -> Result<(Branch, CurrentSchema)> {
        let (mut branch, mut current) = self.load_with_schema(name).await?;
        if self.follow_displacement(&branch).await? {
            (branch, current) = self.load_with_schema(name).await?;
        }
        // Whichever branch the job is on: Java reads the others' schemas as it loads this one.
        if branch.table_record.job.is_none() {
            let (dir, id) = (branch.dir(), current.schema.id);
            let (file, next) = self.read_with_next(&dir, Series::Schema, id).await?;
            if next.is_none() && file.is_some_and(|file| is_same(&file, &current.entity.body)) {
                return Ok((branch, current));
            }
        }
        let lock = self.lock(&branch).await?;
        lock.take_in(name).await?;
        let (branch, current) = lock.branch(name).await?;
        lock.write_schema(&branch, &current).await?;
        Ok((branch, current))
    }

    /// Puts right the directory that `branch` had, whatever has become of the branch since.
    async fn mend(&self, branch: &Branch) -> Result<()> {
        let (dir, name) = (&branch.table_record.dir, branch.name.branch_or_main());
        let lock = self.lock(branch).await?;
        let mended = lock.mend(dir, name).await;
        if lock.check().is_ok() {
            return mended;
        }
        lock.undo_late_steps(dir, name).await
    }
}

impl Lock<'_> {
    /// Makes a hint or a tag hold these bytes. Snapshots and schemas go through their shelf.
    pub async fn write(&self, key: &str, bytes: Bytes) -> Result<()> {
        let is_right = match self.warehouse.read(key).await? {
            Some(file) => file == bytes,
            None => {
                self.check()?;
                self.warehouse.create(key, bytes.clone()).await?
            }
        };
        if !is_right {
            self.check()?;
            self.warehouse.replace(key, bytes).await?;
        }
        Ok(())
    }

    pub async fn write_schema(&self, branch: &Branch, current: &CurrentSchema) -> Result<()> {
        let (id, file) = (current.schema.id, current.entity.body.clone());
        self.shelf(branch).put(Series::Schema, id, file).await
    }

    pub async fn write_head(&self, branch: &Branch) -> Result<()> {
        let Some(head) = &branch.record.head else {
            return Ok(());
        };
        let (dir, id) = (branch.dir(), branch.head_id());
        let file = head.snapshot.clone();
        self.shelf(branch).put(Series::Snapshot, id, file).await?;
        let hint = dir.latest(Series::Snapshot);
        self.write(&hint, id.to_string().into()).await
    }

    pub async fn purge(&self, dir: &str) -> Result<()> {
        Ok(self.warehouse.purge(dir, || self.check().is_ok()).await?)
    }

    /// For a holder that has lost the lock. Its last steps may have landed after another sidecar
    /// finished its work and took new commits.
    pub async fn undo_late_steps(&self, table_dir: &str, branch: &str) -> Result<()> {
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let lock = self.acquire_lock(&self.table_id, table_dir).await?;
            let mut mended = lock.run_job().await;
            if mended.is_ok() {
                mended = lock.mend(table_dir, branch).await;
            }
            if lock.check().is_ok() {
                return mended;
            }
        }
    }

    /// Takes in what others wrote to a branch's directory, and undoes what a late write or delete
    /// may have done to it.
    pub async fn mend(&self, table_dir: &str, branch: &str) -> Result<()> {
        let dir = BranchDir::new(table_dir, branch);
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let table = self.metadata.get_by_id(&self.table_id).await?;
            let Some(table) = table else {
                // Any other directory may be a new table's by now.
                return match made_for(table_dir) {
                    Some(_) => self.purge(table_dir).await,
                    None => Ok(()),
                };
            };
            let record: TableRecord = decode(&table)?;
            // A dropped table is mended if it comes back, and a moved one where it is then.
            let is_there = record.dir == table_dir && record.moving_to.is_none();
            let Some(name) = table_name(&table.path).filter(|_| is_there) else {
                return Ok(());
            };
            if !record.branches.contains_key(branch) {
                return self.purge(dir.key()).await;
            }
            let name = sibling(&name, branch);
            match self.take_in(&name).await {
                Err(error) if error.status == http::StatusCode::NOT_FOUND => continue,
                taken => taken?,
            }
            let ids = self.warehouse.ids(&dir, Series::Snapshot).await?;
            let Some((branch, current)) = self.branch_if_still(&name).await? else {
                continue;
            };
            let shelf = self.shelf(&branch);
            let (late, ids) = ids.split_at(ids.partition_point(|id| *id < branch.record.first_id));
            let why = "it is older than the branch's first snapshot";
            shelf.clear(Series::Snapshot, late, why).await?;
            for (snapshot, published) in self.recent(&branch).await? {
                // Clients expire the oldest files, also at this moment. Those must stay away.
                if ids.first().is_none_or(|first| snapshot.id < *first) {
                    continue;
                }
                let file = self
                    .warehouse
                    .read(&dir.file(Series::Snapshot, snapshot.id))
                    .await?;
                let is_wrong = match file {
                    Some(file) => !is_same(&file, &published.snapshot),
                    None => !self.manifests(&branch).lack(&snapshot).await?,
                };
                if is_wrong {
                    let file = published.snapshot;
                    shelf.put(Series::Snapshot, snapshot.id, file).await?;
                }
            }
            self.write_schema(&branch, &current).await?;
            return self.write_head(&branch).await;
        }
    }

    /// `None` if the table has just been renamed or dropped.
    pub async fn branch_if_still(
        &self,
        name: &Identifier,
    ) -> Result<Option<(Branch, CurrentSchema)>> {
        match self.branch(name).await {
            Err(error) if error.status == http::StatusCode::NOT_FOUND => Ok(None),
            other => other.map(Some),
        }
    }
}
