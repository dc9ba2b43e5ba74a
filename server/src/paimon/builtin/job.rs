//! File work that takes many steps. The transaction that decides a change also records its job, and
//! whoever next holds the table's lock finishes it. Every step can be done twice.

use futures::future::try_join_all;
use prost::Message;

use super::Result;
use super::error::corrupt;
use super::lock::Lock;
use super::records::{Fork, Forward, Job, TableRecord, Work};
use super::state::{Attempts, Branch, CurrentSchema, decode, sibling, table_name};
use crate::metadata::Transaction;
use crate::paimon::warehouse::{BranchDir, Series, Tag};

/// How many files are worked on at once.
const WIDTH: usize = 8;

impl TableRecord {
    pub fn with_job(mut self, branch: &str, work: Work) -> Vec<u8> {
        self.job = Some(Job {
            branch: branch.to_owned(),
            work: Some(work),
            discarded: Vec::new(),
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
    ) -> Result<bool> {
        let record = branch.table_record.clone();
        let body = record.with_job(branch.name.branch_or_main(), work);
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
            let Some(Job { branch, work, .. }) = record.job.take() else {
                return Ok(());
            };
            let work = work.ok_or_else(|| corrupt(&name, "a newer Leasegate left work on it"))?;
            *touched = Some((record.dir.clone(), branch.clone()));
            if let Work::Purge(()) = work {
                self.purge(BranchDir::new(&record.dir, &branch).key())
                    .await?;
            } else if let Some((branch, current)) =
                self.branch_if_still(&sibling(&name, &branch)).await?
            {
                self.rewrite(&branch, &current, &work).await?;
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

    async fn rewrite(&self, branch: &Branch, current: &CurrentSchema, work: &Work) -> Result<()> {
        let dir = branch.dir();
        match work {
            Work::Fork(fork) => self.fork(branch, current, fork).await?,
            Work::Forward(forward) => self.forward(branch, current, forward).await?,
            Work::Trim(()) | Work::Purge(()) => {}
        }
        self.write_schema(branch, current).await?;
        self.write_head(branch).await?;
        let head = branch.head_id();
        self.delete_tags(&dir, |id| id > head).await?;
        self.trim_changelogs(&dir, head).await?;
        let kept = self.delete_past(&dir, Series::Snapshot, head).await?;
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
        self.purge(dir.key()).await?;
        self.mirror(&source, &dir, Series::Schema, 0..current.schema.id)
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
        self.mirror(&source, &dir, Series::Schema, 0..current.schema.id)
            .await?;
        self.delete_past(&dir, Series::Schema, current.schema.id)
            .await?;
        self.mirror(&source, &dir, Series::Snapshot, job.first_snapshot..head)
            .await?;
        self.delete_tags(&dir, |id| id >= job.first_snapshot)
            .await?;
        for name in self.warehouse.tags(&source).await? {
            self.copy(
                &source.file(Series::Tag, &name),
                &dir.file(Series::Tag, &name),
            )
            .await?;
        }
        Ok(())
    }

    /// Makes the files with these ids the same in both directories.
    async fn mirror(
        &self,
        source: &BranchDir,
        dir: &BranchDir,
        series: Series,
        range: std::ops::Range<i64>,
    ) -> Result<()> {
        let mut ids = self.warehouse.ids(source, series).await?;
        ids.extend(self.warehouse.ids(dir, series).await?);
        ids.retain(|id| range.contains(id));
        ids.sort_unstable();
        ids.dedup();
        let keys = |id: &i64| (source.file(series, id), dir.file(series, id));
        for batch in ids.chunks(WIDTH) {
            let batch: Vec<_> = batch.iter().map(keys).collect();
            try_join_all(batch.iter().map(|(from, to)| self.copy(from, to))).await?;
        }
        Ok(())
    }

    /// Copies a file, or its absence.
    async fn copy(&self, from: &str, to: &str) -> Result<()> {
        match self.warehouse.read(from).await? {
            Some(file) => self.write(to, file).await,
            None => self.delete(to).await,
        }
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        self.check()?;
        Ok(self.warehouse.delete(key).await?)
    }

    /// Deletes the files above `last`, newest first, and returns the ids of the others.
    async fn delete_past(&self, dir: &BranchDir, series: Series, last: i64) -> Result<Vec<i64>> {
        let mut ids = self.warehouse.ids(dir, series).await?;
        let past = ids.split_off(ids.partition_point(|id| *id <= last));
        for batch in past.rchunks(WIDTH) {
            let keys: Vec<_> = batch.iter().map(|id| dir.file(series, id)).collect();
            try_join_all(keys.iter().map(|key| self.delete(key))).await?;
        }
        Ok(ids)
    }

    async fn trim_changelogs(&self, dir: &BranchDir, head: i64) -> Result<()> {
        let kept = self.delete_past(dir, Series::Changelog, head).await?;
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
