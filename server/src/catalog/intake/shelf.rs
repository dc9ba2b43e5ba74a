//! The only way in which a snapshot or schema file is replaced or removed. A file that the catalog
//! has not discarded is never deleted: it is set aside.

use std::collections::HashSet;
use std::fmt::Display;

use bytes::Bytes;
use futures::future::try_join_all;
use tokio::sync::OnceCell;

use super::discards::digest;
use super::{WIDTH, count, is_same};
use crate::catalog::Result;
use crate::catalog::lock::Lock;
use crate::catalog::state::{Attempts, Branch};
use crate::catalog::warehouse::{BranchDir, Series};
use crate::paimon::Identifier;

/// One branch's files, under the table's lock.
pub struct Shelf<'a> {
    lock: &'a Lock<'a>,
    table: String,
    pub dir: BranchDir,
    discarded: OnceCell<HashSet<String>>,
}

impl Lock<'_> {
    pub fn shelf(&self, branch: &Branch) -> Shelf<'_> {
        self.shelf_at(&branch.name, &branch.table_record.dir)
    }

    fn shelf_at(&self, name: &Identifier, table_dir: &str) -> Shelf<'_> {
        Shelf {
            lock: self,
            table: name.to_string(),
            dir: BranchDir::new(table_dir, name.branch_or_main()),
            discarded: OnceCell::new(),
        }
    }

    /// Makes room for a new branch. A restored store may have forgotten an earlier one of its name.
    pub async fn vacate(&self, name: &Identifier, table_dir: &str) -> Result<()> {
        let shelf = self.shelf_at(name, table_dir);
        for series in [Series::Snapshot, Series::Tag, Series::Schema] {
            let names = self.warehouse.names(&shelf.dir, series).await?;
            let why = "a new branch has taken its directory";
            shelf.clear(series, &names, why).await?;
        }
        Ok(())
    }
}

impl Shelf<'_> {
    pub async fn is_discarded(&self, file: &[u8]) -> Result<bool> {
        let read = || async {
            let names = self.lock.warehouse.list(&self.dir.discarded()).await?;
            self.lock.read_markers(&self.dir, &names).await
        };
        let discarded = self.discarded.get_or_try_init(read).await?;
        Ok(discarded.contains(&digest(file)))
    }

    /// Makes a file hold these bytes.
    pub async fn put(&self, series: Series, id: i64, bytes: Bytes) -> Result<()> {
        let (warehouse, key) = (&self.lock.warehouse, self.dir.file(series, id));
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            match warehouse.read(&key).await? {
                Some(file) if is_same(&file, &bytes) => return Ok(()),
                Some(file) => {
                    let why = "the catalog has published another file with its id";
                    self.remove(series, &id, &file, why).await?;
                }
                None => {}
            }
            self.lock.check()?;
            if warehouse.create(&key, bytes.clone()).await? {
                return Ok(());
            }
        }
    }

    /// Removes these files, the last first.
    pub async fn clear<T: Display + Sync>(
        &self,
        series: Series,
        ids: &[T],
        why: &str,
    ) -> Result<()> {
        for batch in ids.rchunks(WIDTH) {
            try_join_all(batch.iter().rev().map(|id| self.clear_one(series, id, why))).await?;
        }
        Ok(())
    }

    async fn clear_one<T: Display + Sync>(&self, series: Series, id: &T, why: &str) -> Result<()> {
        match self.lock.warehouse.read(&self.dir.file(series, id)).await? {
            Some(file) => self.remove(series, id, &file, why).await,
            None => Ok(()),
        }
    }

    /// Removes the files above `last`, and returns the ids of the others. With `spare`, files that
    /// follow `last` and were not discarded stay: a writer may have built them on it just now.
    pub async fn trim(&self, series: Series, last: i64, spare: bool) -> Result<Vec<i64>> {
        let mut ids = self.lock.warehouse.ids(&self.dir, series).await?;
        let past = ids.split_off(ids.partition_point(|id| *id <= last));
        let mut spared = 0;
        while spare && past.get(spared) == Some(&(last + 1 + spared as i64)) {
            let key = self.dir.file(series, past[spared]);
            match self.lock.warehouse.read(&key).await? {
                Some(file) if !self.is_discarded(&file).await? => spared += 1,
                _ => break,
            }
        }
        let why = "it follows a history that a rollback or a fast-forward has ended";
        self.clear(series, &past[spared..], why).await?;
        Ok(ids)
    }

    /// Moves first and looks afterwards: a sidecar that freezes just before the move finds some
    /// newer file in its hands, and puts it back.
    async fn remove<T: Display + Sync>(
        &self,
        series: Series,
        id: &T,
        expected: &[u8],
        why: &str,
    ) -> Result<()> {
        let warehouse = &self.lock.warehouse;
        let (key, aside) = (self.dir.file(series, id), self.place_for(series, id));
        let is_discarded = self.is_discarded(expected).await?;
        self.lock.check()?;
        warehouse.rename(&key, &aside).await?;
        let Some(moved) = warehouse.read(&aside).await? else {
            return Ok(());
        };
        let is_spare = match moved == expected {
            true => is_discarded,
            false => {
                warehouse.create(&key, moved.clone()).await?
                    || warehouse.read(&key).await? == Some(moved)
            }
        };
        if is_spare {
            warehouse.delete(&aside).await?;
        } else {
            self.report(&aside, why);
        }
        self.lock.check()
    }

    /// Sets aside a snapshot that only the store has.
    pub async fn keep(&self, id: i64, file: Bytes, why: &str) -> Result<()> {
        let aside = self.place_for(Series::Snapshot, &id);
        self.lock.warehouse.create(&aside, file).await?;
        self.report(&aside, why);
        Ok(())
    }

    /// The keys of the files that were set aside from this id.
    pub async fn rivals(&self, series: Series, id: i64) -> Result<Vec<String>> {
        let (folder, prefix) = (self.dir.set_aside(), format!("{}.", series.name(id)));
        let mut names = self.lock.warehouse.list(&folder).await?;
        names.retain(|name| name.starts_with(&prefix));
        Ok(names.iter().map(|it| format!("{folder}/{it}")).collect())
    }

    fn place_for(&self, series: Series, id: &impl Display) -> String {
        let (folder, unique) = (self.dir.set_aside(), fastrand::u64(..));
        format!("{folder}/{}.{unique:016x}", series.name(id))
    }

    fn report(&self, aside: &str, why: &str) {
        count("set_aside");
        let file = self.lock.warehouse.locate(aside);
        tracing::warn!(table = ?self.table, ?file, why, "set a file aside: it is not part of the table");
    }
}
