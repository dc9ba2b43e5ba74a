//! Moves one table's directory. The store and the card say where to before any file goes, and until
//! all have gone the table cannot be used. So a later call can finish what any other began.

use std::time::Duration;

use prost::Message;
use tokio::time::Instant;

use super::{aside, target};
use crate::catalog::cards::table_folder;
use crate::catalog::drops::is_doomed;
use crate::catalog::lock::Lock;
use crate::catalog::records::TableRecord;
use crate::catalog::state::{Attempts, decode, table_name};
use crate::catalog::{Builtin, Result};
use crate::metadata::{Entity, Transaction};
use crate::rest::RestError;

/// How long one call moves objects.
const SPELL: Duration = Duration::from_secs(10);

impl Builtin {
    /// Another table that lies at `dir` and can make way. Fails if something there cannot.
    pub(super) async fn rival_at(
        &self,
        txn: &mut Transaction,
        dir: &str,
        own: &str,
    ) -> Result<Option<Entity>> {
        let (place, mut rival) = (
            self.warehouse.locate(dir),
            self.claimant_in(txn, dir).await?,
        );
        if rival.is_none() && self.warehouse.has_files(dir).await? {
            // A second export may have just begun to move a table there.
            let why = format!("{place} holds files of no table of this catalog: move them away");
            rival = Some(
                self.claimant(dir)
                    .await?
                    .ok_or_else(|| RestError::invalid(why))?,
            );
        }
        let Some(rival) = rival.filter(|it| it.id != own) else {
            return Ok(None);
        };
        let record: TableRecord = decode(&rival)?;
        match (
            record.dir == dir || record.moving_to.as_deref() == Some(dir),
            record.registration,
        ) {
            (false, Some(_)) => Err(RestError::invalid(format!(
                "{place} is the location of an external table"
            ))),
            // If it has just left, `txn` fails.
            (is_there, _) => Ok(is_there.then_some(rival)),
        }
    }

    /// False means that there is more to do.
    pub(super) async fn export_table(&self, id: &str, state: &str) -> Result<bool> {
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let Some(table) = self.metadata.get_by_id(id).await? else {
                return Ok(true);
            };
            let record: TableRecord = decode(&table)?;
            let to = target(&table, &record)?.unwrap_or_else(|| record.dir.clone());
            if record.moving_to.is_some() {
                if !self.go_on_moving(id).await? {
                    return Ok(false);
                }
                continue;
            }
            match self.state_of(&table, &record).await {
                Ok(now) if now == state => {}
                _ if self.has_changed(&table).await? => continue,
                Ok(_) => {
                    return Err(RestError::invalid(
                        "it has changed since the export began: stop its writers",
                    ));
                }
                Err(error) => return Err(error),
            }
            if record.dir == to {
                return self.write_card(&table_folder(&to)).await.map(|()| true);
            }
            let mut txn = self.metadata.begin();
            match self.rival_at(&mut txn, &to, id).await? {
                None => self.begin_move(txn, &table, &to).await?,
                Some(rival) if decode::<TableRecord>(&rival)?.moving_to.is_none() => {
                    self.begin_move(txn, &rival, &aside(&rival.id)).await?
                }
                Some(rival) if !self.go_on_moving(&rival.id).await? => return Ok(false),
                Some(_) => {}
            }
        }
    }

    async fn has_changed(&self, table: &Entity) -> Result<bool> {
        let now = self.metadata.get_by_id(&table.id).await?;
        Ok(now.is_none_or(|now| now.version != table.version))
    }

    /// Does nothing if the table has changed since it was read.
    async fn begin_move(&self, mut txn: Transaction, table: &Entity, to: &str) -> Result<()> {
        let mut record: TableRecord = decode(table)?;
        if is_doomed(&table.path) {
            return Err(RestError::unavailable(
                "a dropped table's files are being deleted from its place",
            ));
        }
        let lock = self.acquire_lock(&table.id, &record.dir).await?;
        if self.is_displaced(&record).await? {
            let mut txn = self.metadata.begin();
            self.forget(&mut txn, table).await?;
            return lock.commit(txn).await.map(drop);
        }
        if record.job.is_some() && table_name(&table.path).is_some() {
            return lock.finish_job().await;
        }
        record.moving_to = Some(to.into());
        txn.alter(table, record.encode_to_vec())?;
        self.claim(&mut txn, to, &table.id);
        for dir in [&record.dir, to] {
            self.note(&mut txn, &table_folder(dir), &table.id);
        }
        lock.commit(txn).await.map(drop)
    }

    /// Does nothing unless the table is being moved. False means that there is more to do.
    pub(in crate::catalog) async fn go_on_moving(&self, id: &str) -> Result<bool> {
        let lock = self
            .acquire_lock(id, "a table that is being exported")
            .await?;
        let Some(table) = self.metadata.get_by_id(id).await? else {
            return Ok(true);
        };
        let record: TableRecord = decode(&table)?;
        let Some(to) = record.moving_to.clone() else {
            return Ok(true);
        };
        for dir in [&record.dir, &to] {
            self.write_card(&table_folder(dir)).await?;
        }
        let may = || lock.check().is_ok();
        if !self
            .warehouse
            .move_tree((&record.dir, &to), Instant::now() + SPELL, may)
            .await?
        {
            return Ok(false);
        }
        lock.end_move(&table, record, to).await.map(|()| true)
    }
}

impl Lock<'_> {
    async fn end_move(&self, table: &Entity, mut record: TableRecord, to: String) -> Result<()> {
        record.stamp = Some(self.stamp(&to).await?);
        (record.moving_to, record.has_moved) = (None, true);
        let from = std::mem::replace(&mut record.dir, to);
        let mut txn = self.metadata.begin();
        txn.alter(table, record.encode_to_vec())?;
        self.release(&mut txn, &from, &table.id).await?;
        let folders = [&record.dir, &from].map(|dir| table_folder(dir));
        (folders.iter()).for_each(|folder| self.note(&mut txn, folder, &table.id));
        if self.commit(txn).await? {
            for folder in folders {
                self.write_card(&folder).await?;
            }
        }
        Ok(())
    }
}
