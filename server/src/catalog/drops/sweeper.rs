//! The catalog's background work: cards that are behind, and drops whose time is up.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{by_id, record, retained_path, trash_path};
use crate::catalog::cards::{Card, folder_of, kind_of, time};
use crate::catalog::records::{Dropped, TableRecord};
use crate::catalog::state::{DATABASE, TABLE, decode};
use crate::catalog::warehouse::{BranchDir, Series};
use crate::catalog::{Builtin, Result};
use crate::metadata::Entity;

/// For what another sidecar left, and for retries.
pub const SWEEP_EVERY: Duration = Duration::from_secs(60);
/// On format 1 an older sidecar may change the catalog at any time, and writes no cards.
const BACKFILL_EVERY: Duration = Duration::from_secs(600);
const LOOK_FOR_UPGRADE: Duration = Duration::from_secs(2);

pub fn log_failure(what: &str, work: Result<()>) {
    if let Err(error) = work {
        tracing::warn!(%error, "cannot {what}; will try again");
    }
}

impl Builtin {
    pub(in crate::catalog) async fn keep_sweeping(self) {
        tokio::join!(self.keep_backfilling(), async {
            log_failure("look for tables to adopt", self.suggest_adoption().await);
            loop {
                let mut pause = SWEEP_EVERY;
                log_failure("write the missing cards", self.write_noted_cards().await);
                log_failure("list what was dropped", self.expire_all(&mut pause).await);
                log_failure("list the trash", self.empty_trash().await);
                tokio::select! {
                    biased;
                    () = self.dropped.notified() => {}
                    () = sleep(pause) => {}
                }
            }
        });
    }

    async fn keep_backfilling(&self) {
        loop {
            let done = self.backfill().await;
            let has_failed = done.is_err();
            log_failure("give every table a card", done);
            if has_failed {
                sleep(SWEEP_EVERY).await;
                continue;
            }
            if self.has_all_cards().await == Ok(true) {
                return;
            }
            let next = Instant::now() + BACKFILL_EVERY;
            while Instant::now() < next && self.has_format_2().await != Ok(true) {
                sleep(LOOK_FOR_UPGRADE).await;
            }
        }
    }

    /// Shortens `pause` to when the next drop is due.
    async fn expire_all(&self, pause: &mut Duration) -> Result<()> {
        for kind in [TABLE, DATABASE] {
            let mut all = self.children(&retained_path(), kind);
            while let Some(entity) = all.next().await? {
                let dropped = self.last_drop(&entity).await?;
                let Some(dropped) = dropped.filter(|it| it.held.is_none()) else {
                    continue;
                };
                match time(dropped.until_millis).duration_since(self.metadata.now()) {
                    Ok(left) if !left.is_zero() => *pause = left.min(*pause),
                    _ => log_failure("end a retention", self.expire(&entity, dropped).await),
                }
            }
        }
        Ok(())
    }

    async fn expire(&self, entity: &Entity, mut dropped: Dropped) -> Result<()> {
        let restored =
            || Some("the warehouse has it as undropped since; was the store restored?".into());
        if self
            .has_newer_card(entity, |it| {
                it.dropped
                    .as_ref()
                    .is_none_or(|it| it.at_millis > dropped.at_millis)
            })
            .await?
        {
            dropped.held = restored();
        }
        let mut tables = self.children(&entity.path, TABLE);
        let mut next = match kind_of(entity) {
            TABLE => Some(entity.clone()),
            _ => tables.next().await?,
        };
        while let Some(table) = next.filter(|_| dropped.held.is_none()) {
            let record: TableRecord = decode(&table)?;
            if record.moving_to.is_some() {
                return Ok(());
            }
            if table.id != entity.id
                && self
                    .has_newer_card(&table, |it| it.database_id != entity.id)
                    .await?
            {
                dropped.held = restored();
            } else if self.is_written_since(&table, &record, &dropped).await? {
                let dir = self.warehouse.locate(&record.dir);
                dropped.held = Some(format!("a job has written to {dir} since the drop"));
            }
            next = tables.next().await?;
        }
        let mut txn = self.metadata.begin();
        let Some(why) = &dropped.held else {
            let trash = self.metadata.ensure(&trash_path()).await?;
            txn.rename(entity, &trash, by_id(kind_of(entity), &entity.id))?;
            return self.commit_with_card(txn, entity).await.map(drop);
        };
        // The card stays as it is: it may be the only witness.
        txn.unchanged(entity);
        record(&mut txn, entity, &dropped);
        if self.metadata.commit(txn).await?.succeeded {
            tracing::warn!(name = ?dropped.name(), why, "its files are kept until it is undropped and dropped again");
        }
        Ok(())
    }

    async fn has_newer_card(
        &self,
        entity: &Entity,
        is_newer: impl Fn(&Card) -> bool,
    ) -> Result<bool> {
        let folder = folder_of(entity)?;
        self.write_card(&folder).await?;
        let card = self.card(&folder).await?;
        Ok(card.is_some_and(|card| card.id == entity.id && is_newer(&card)))
    }

    /// Whether a job has gone on committing by path. Files that the store knows are late ones of ours.
    async fn is_written_since(
        &self,
        table: &Entity,
        record: &TableRecord,
        dropped: &Dropped,
    ) -> Result<bool> {
        if record.registration.is_some() || self.is_displaced(record).await? {
            return Ok(false);
        }
        for branch in self.branches_in(&record.dir).await? {
            let dir = BranchDir::new(&record.dir, &branch);
            let (head, schema) = match dropped.is_rebuilt {
                true => (0, -1),
                false => self.newest_ids(table, &branch).await?,
            };
            for (series, id) in [(Series::Snapshot, head), (Series::Schema, schema)] {
                if self.warehouse.written_past(&dir, series, id).await? > Some(dropped.at_millis) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}
