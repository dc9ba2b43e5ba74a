//! Empties the trash: first the files, then the record of where they were, and the card last. So a
//! sidecar that dies leaves no file behind, and nothing half deleted that could come back.

use super::sweeper::log_failure;
use super::trash_path;
use crate::catalog::cards::folder_of;
use crate::catalog::lock::Lock;
use crate::catalog::records::TableRecord;
use crate::catalog::state::{DATABASE, FUNCTION, TABLE, VIEW, decode, millis};
use crate::catalog::warehouse::{BranchDir, OURS, Series};
use crate::catalog::{Builtin, Result};
use crate::metadata::Entity;
use crate::paimon::MAIN;

impl Builtin {
    pub(super) async fn empty_trash(&self) -> Result<()> {
        let mut tables = self.children(&trash_path(), TABLE);
        while let Some(table) = tables.next().await? {
            let erased = self.erase(&table.id, millis(table.updated)).await;
            log_failure("delete a dropped table's files", erased);
        }
        let mut databases = self.children(&trash_path(), DATABASE);
        while let Some(database) = databases.next().await? {
            log_failure("purge a database", self.erase_database(&database).await);
        }
        Ok(())
    }

    async fn erase_database(&self, database: &Entity) -> Result<()> {
        self.condemn(database).await?;
        let mut tables = self.children(&database.path, TABLE);
        while let Some(table) = tables.next().await? {
            let erased = self.erase(&table.id, millis(database.updated)).await;
            log_failure("delete a dropped table's files", erased);
        }
        for kind in [VIEW, FUNCTION] {
            let mut objects = self.children(&database.path, kind);
            while let Some(object) = objects.next().await? {
                let mut txn = self.metadata.begin();
                txn.drop_tree(&object);
                self.commit_with_card(txn, &object).await?;
            }
        }
        let mut txn = self.metadata.begin();
        txn.drop_empty(database);
        self.metadata.commit(txn).await?;
        Ok(())
    }

    /// Has the card say that there is no way back, before any file goes.
    async fn condemn(&self, entity: &Entity) -> Result<()> {
        self.correct_card(entity).await?;
        self.write_card(&folder_of(entity)?).await
    }

    /// `since` is when it came to the trash.
    async fn erase(&self, id: &str, since: i64) -> Result<()> {
        // An export may have begun to move it just before.
        while !self.go_on_moving(id).await? {}
        let lock = self.acquire_lock(id, "a dropped table").await?;
        // Read under the lock: another sidecar may have purged it, and its directory be another's.
        let Some(table) = self.metadata.get_by_id(id).await? else {
            return Ok(());
        };
        let record: TableRecord = decode(&table)?;
        if !self.is_displaced(&record).await? {
            self.condemn(&table).await?;
            match record.stamp {
                Some(_) => lock.purge_in_sight(&record, since).await?,
                None => lock.purge(&record.dir).await?,
            }
        }
        let mut txn = self.metadata.begin();
        self.forget(&mut txn, &table).await?;
        lock.commit(txn).await?;
        self.write_card(&folder_of(&table)?).await
    }
}

impl Lock<'_> {
    /// Purges a directory in which a filesystem catalog may make a new table at any moment, and
    /// stops if it has. The schemas keep that catalog out, so only the stamp goes after them.
    async fn purge_in_sight(&self, record: &TableRecord, since: i64) -> Result<()> {
        let main = BranchDir::new(&record.dir, MAIN);
        let schemas = main.folder(Series::Schema);
        let folders = self.warehouse.folders(&record.dir).await?;
        let folders = folders.iter().filter(|it| *it != OURS);
        let folders = folders.map(|it| format!("{}/{it}", record.dir));
        let mut folders = Vec::from_iter(folders.filter(|it| *it != schemas));
        folders.extend([schemas, record.dir.clone()]);
        for folder in folders {
            let written = self.warehouse.written_past(&main, Series::Schema, -1);
            if written.await? > Some(since) || self.is_displaced(record).await? {
                tracing::warn!(
                    dir = record.dir,
                    "a new table lies where a dropped one was, and stays"
                );
                break;
            }
            self.purge(&folder).await?;
        }
        Ok(())
    }
}
