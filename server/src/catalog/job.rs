//! File work that takes many steps. The transaction that decides a change also records its job, and
//! whoever next holds the table's lock finishes it. Every step can be done twice.

use futures::future::try_join_all;
use prost::Message;

use super::Result;
use super::error::corrupt;
use super::intake::{Shelf, WIDTH};
use super::lock::Lock;
use super::records::{Discards, Fork, Forward, Job, TableRecord, Work};
use super::state::{Attempts, Branch, CurrentSchema, decode, sibling, table_name};
use crate::catalog::warehouse::{BranchDir, Series, Tag};
use crate::metadata::Transaction;

impl TableRecord {
    pub fn with_job(mut self, branch: &str, work: Work, discards: Option<Discards>) -> Vec<u8> {
        self.job = Some(Job {
            branch: branch.to_owned(),
            work: Some(work),
            discards,
        });
        self.encode_to_vec()
    }
}

impl Lock<'_> {
    /// Commits `txn` with a job on `branch`. False means that something read has changed since.
    pub async fn start_job(
        &self,
        mut txn: Transaction,
        branch: &Branch,
        work: Work,
        discards: Discards,
    ) -> Result<bool> {
        let record = branch.table_record.clone();
        let body = record.with_job(branch.name.branch_or_main(), work, Some(discards));
        txn.alter(&branch.table, body)?;
        self.commit(txn).await
    }

    /// Runs the table's job, if it has one.
    pub async fn finish_job(&self) -> Result<()> {
        let mut touched = None;
        let result = self.run_job_noting(&mut touched).await;
        if let (Err(_), Err(_), Some((dir, branch))) = (&result, self.check(), touched) {
            self.undo_late_steps(&dir, &branch).await?;
        }
        result
    }

    pub async fn run_job(&self) -> Result<()> {
        self.run_job_noting(&mut None).await
    }

    async fn run_job_noting(&self, touched: &mut Option<(String, String)>) -> Result<()> {
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let table = self.metadata.get_by_id(&self.table_id).await?;
            let Some((name, table)) = table.and_then(|it| Some((table_name(&it.path)?, it))) else {
                return Ok(());
            };
            let mut record: TableRecord = decode(&table)?;
            let Some(Job {
                branch,
                work,
                discards,
            }) = record.job.take()
            else {
                return Ok(());
            };
            let work = work.ok_or_else(|| corrupt(&name, "a newer Leasegate left work on it"))?;
            *touched = Some((record.dir.clone(), branch.clone()));
            let dir = BranchDir::new(&record.dir, &branch);
            if let Some(discards) = &discards {
                self.record_discards(&dir, discards).await?;
            }
            if let Work::Purge(()) = work {
                self.purge(dir.key()).await?;
            } else if let Some((branch, current)) =
                self.branch_if_still(&sibling(&name, &branch)).await?
            {
                self.rewrite(&branch, &current, &work, discards.is_some())
                    .await?;
            } else {
                continue;
            }
            let mut txn = self.metadata.begin();
            txn.alter(&table, record.encode_to_vec())?;
            if self.commit(txn).await? {
                return Ok(());
            }
        }
    }

    /// `is_recorded` says whether the job names the files that it discards.
    async fn rewrite(
        &self,
        branch: &Branch,
        current: &CurrentSchema,
        work: &Work,
        is_recorded: bool,
    ) -> Result<()> {
        let (dir, shelf) = (branch.dir(), self.shelf(branch));
        match work {
            Work::Fork(fork) => self.fork(branch, current, fork).await?,
            Work::Forward(forward) => self.forward(branch, current, forward).await?,
            Work::Trim(()) | Work::Purge(()) => {}
        }
        self.write_schema(branch, current).await?;
        let spare_schemas = is_recorded || !matches!(work, Work::Forward(_));
        shelf
            .trim(Series::Schema, current.schema.id, spare_schemas)
            .await?;
        self.write_head(branch).await?;
        let head = branch.head_id();
        self.delete_tags(&dir, |id| id > head).await?;
        self.trim_changelogs(&dir, head).await?;
        let spare_snapshots = is_recorded || matches!(work, Work::Fork(_));
        let kept = shelf.trim(Series::Snapshot, head, spare_snapshots).await?;
        // Readers take every id from the earliest to the latest to exist.
        let unbroken = kept.iter().rev().zip((0..=head).rev());
        if let Some((_, earliest)) = unbroken.take_while(|(id, due)| *id == due).last() {
            let hint = dir.earliest(Series::Snapshot);
            self.write(&hint, earliest.to_string().into()).await?;
        }
        Ok(())
    }

    async fn fork(&self, branch: &Branch, current: &CurrentSchema, fork: &Fork) -> Result<()> {
        let source = BranchDir::new(&branch.table_record.dir, &fork.source);
        let dir = branch.dir();
        // Once it has a schema, a writer that goes by the path may have begun.
        if self.warehouse.ids(&dir, Series::Schema).await?.is_empty() {
            self.purge(dir.key()).await?;
        }
        self.mirror(
            &source,
            &self.shelf(branch),
            Series::Schema,
            0..current.schema.id,
        )
        .await?;
        if let (Some(name), Some(head)) = (&fork.tag, &branch.record.head) {
            // A client may have deleted or moved the tag since the branch was made from it.
            let file = self.warehouse.read(&source.file(Series::Tag, name)).await?;
            let file = file.filter(|file| tagged_id(file) == Some(branch.head_id()));
            let file = file.unwrap_or_else(|| head.snapshot.clone());
            self.write(&dir.file(Series::Tag, name), file).await?;
        }
        Ok(())
    }

    async fn forward(&self, branch: &Branch, current: &CurrentSchema, job: &Forward) -> Result<()> {
        let source = BranchDir::new(&branch.table_record.dir, &job.source);
        let (dir, head) = (branch.dir(), branch.head_id());
        let shelf = self.shelf(branch);
        self.mirror(&source, &shelf, Series::Schema, 0..current.schema.id)
            .await?;
        self.mirror(&source, &shelf, Series::Snapshot, job.first_snapshot..head)
            .await?;
        self.delete_tags(&dir, |id| id >= job.first_snapshot)
            .await?;
        for name in self.warehouse.tags(&source).await? {
            let [from, to] = [&source, &dir].map(|dir| dir.file(Series::Tag, &name));
            if let Some(file) = self.warehouse.read(&from).await? {
                self.write(&to, file).await?;
            }
        }
        Ok(())
    }

    /// Makes the files with these ids the same in both directories.
    async fn mirror(
        &self,
        source: &BranchDir,
        shelf: &Shelf<'_>,
        series: Series,
        range: std::ops::Range<i64>,
    ) -> Result<()> {
        let mut ids = self.warehouse.ids(source, series).await?;
        ids.extend(self.warehouse.ids(&shelf.dir, series).await?);
        ids.retain(|id| range.contains(id));
        ids.sort_unstable();
        ids.dedup();
        let copy = |id: i64| async move {
            match self.warehouse.read(&source.file(series, id)).await? {
                Some(file) => shelf.put(series, id, file).await,
                None => {
                    shelf
                        .clear(series, &[id], "a fast-forward has replaced it")
                        .await
                }
            }
        };
        for batch in ids.chunks(WIDTH) {
            try_join_all(batch.iter().copied().map(copy)).await?;
        }
        Ok(())
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        self.check()?;
        Ok(self.warehouse.delete(key).await?)
    }

    /// Deletes the changelogs past the head, newest first.
    async fn trim_changelogs(&self, dir: &BranchDir, head: i64) -> Result<()> {
        let mut kept = self.warehouse.ids(dir, Series::Changelog).await?;
        let past = kept.split_off(kept.partition_point(|id| *id <= head));
        for batch in past.rchunks(WIDTH) {
            let keys = Vec::from_iter(batch.iter().map(|id| dir.file(Series::Changelog, id)));
            try_join_all(keys.iter().map(|key| self.delete(key))).await?;
        }
        let hint = dir.latest(Series::Changelog);
        if self.warehouse.read(&hint).await?.is_some() {
            let latest = kept.last().unwrap_or(&-1).to_string();
            self.write(&hint, latest.into()).await?;
        }
        Ok(())
    }

    /// A file that is not a tag stays: it must not keep the branch blocked.
    async fn delete_tags(&self, dir: &BranchDir, is_void: impl Fn(i64) -> bool) -> Result<()> {
        for name in self.warehouse.tags(dir).await? {
            let key = dir.file(Series::Tag, name);
            let file = self.warehouse.read(&key).await?;
            if file.and_then(|file| tagged_id(&file)).is_some_and(&is_void) {
                self.delete(&key).await?;
            }
        }
        Ok(())
    }
}

fn tagged_id(file: &[u8]) -> Option<i64> {
    Some(Tag::parse(file).ok()?.snapshot.id)
}
