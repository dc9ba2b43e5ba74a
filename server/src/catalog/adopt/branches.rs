//! Takes in the branches that a table's directory has and its record lacks.

use prost::Message;

use crate::catalog::branches::{MAX_BRANCHES, check_branch_name};
use crate::catalog::cards::{Card, table_folder};
use crate::catalog::drops::is_dropped;
use crate::catalog::lock::Lock;
use crate::catalog::records::TableRecord;
use crate::catalog::state::{Attempts, decode};
use crate::catalog::warehouse::BranchDir;
use crate::catalog::{Builtin, Result};
use crate::paimon::MAIN;
use crate::rest::RestError;

impl Builtin {
    /// Main, and every other branch that has a directory.
    pub(in crate::catalog) async fn branches_in(&self, dir: &str) -> Result<Vec<String>> {
        let folders = self.warehouse.folders(&format!("{dir}/branch")).await?;
        let others = folders.iter().filter_map(|it| BranchDir::name_in(it));
        let others = others.filter(|it| !it.eq_ignore_ascii_case(MAIN));
        Ok([MAIN]
            .into_iter()
            .chain(others)
            .map(str::to_owned)
            .collect())
    }

    /// Fails unless each of them can be read.
    pub(super) async fn missing_branches(
        &self,
        record: &TableRecord,
        card: &Card,
    ) -> Result<Vec<String>> {
        let mut missing = Vec::new();
        if record.branches.is_empty() || record.moving_to.is_some() {
            return Ok(missing);
        }
        for name in self.branches_in(&record.dir).await? {
            if !record.branches.contains_key(&name)
                && (self
                    .read_files(&record.dir, &name, card.branches.get(&name))
                    .await?)
                    .is_some()
            {
                check_branch_name(&name)?;
                missing.push(name);
            }
            if record.branches.len() + missing.len() > MAX_BRANCHES {
                return Err(RestError::invalid("it has over 1,000 branches"));
            }
        }
        Ok(missing)
    }

    /// Says how many it took in. Each has a transaction of its own, since all might not fit in one.
    pub(in crate::catalog) async fn add_branches(
        &self,
        id: &str,
        card: &Card,
        is_dry: bool,
    ) -> Result<usize> {
        let Some(table) = self.metadata.get_by_id(id).await? else {
            return Ok(0);
        };
        let record: TableRecord = decode(&table)?;
        let missing = self.missing_branches(&record, card).await?;
        if is_dry || missing.is_empty() {
            return Ok(missing.len());
        }
        let (lock, mut added) = (self.acquire_lock(id, &record.dir).await?, 0);
        lock.finish_job().await?;
        for name in missing {
            added += usize::from(lock.add_branch(&name, card.branches.get(&name)).await?);
        }
        self.try_write_card(&table_folder(&record.dir)).await;
        Ok(added)
    }
}

impl Lock<'_> {
    async fn add_branch(&self, name: &str, mut id: Option<&String>) -> Result<bool> {
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let Some(table) = self.metadata.get_by_id(&self.table_id).await? else {
                return Ok(false);
            };
            let mut record: TableRecord = decode(&table)?;
            // A dropped table's job waits for its undrop, and may be the drop of this branch.
            if record.job.is_some()
                || record.moving_to.is_some()
                || (id.is_none() && is_dropped(&table.path))
                || record.branches.contains_key(name)
            {
                return Ok(false);
            }
            if let Some(dropped) = id
                && self.metadata.knows(dropped).await?
            {
                id = None;
            }
            let Some(found) = self.read_files(&record.dir, name, id).await? else {
                return Ok(false);
            };
            found.link(&mut record);
            let mut txn = self.metadata.begin();
            txn.alter(&table, record.encode_to_vec())?;
            found.create(&mut txn, &table)?;
            if id.is_none() {
                self.note(&mut txn, &table_folder(&record.dir), &table.id);
            }
            if self.commit(txn).await? {
                return Ok(true);
            }
        }
    }
}
