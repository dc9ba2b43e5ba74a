//! Gives a card and a claim to all that lacks them: a sidecar that knows only store format 1 writes
//! neither. On format 2 that is done once.

use super::{Card, DATABASES, folder_of};
use crate::catalog::drops::{retained_path, trash_path};
use crate::catalog::records::TableRecord;
use crate::catalog::state::{Attempts, DATABASE, FUNCTION, TABLE, VIEW, decode, root_path};
use crate::catalog::{Builtin, Result};
use crate::metadata::Entity;
use crate::store::Op;

const DONE: &str = "has-all-cards";
/// Lists the databases that got a card on format 1.
pub const CARDED: &str = "carded/";

impl Builtin {
    pub(in crate::catalog) async fn has_all_cards(&self) -> Result<bool> {
        Ok(self.attached(self.root.attachment(DONE)).await?.is_some())
    }

    pub(in crate::catalog) async fn backfill(&self) -> Result<()> {
        if self.has_all_cards().await? {
            return Ok(());
        }
        // Asked first: what such a sidecar does during the walk would be missed.
        let is_for_good = self.has_format_2().await?;
        for parent in [root_path(), retained_path(), trash_path()] {
            let mut databases = self.children(&parent, DATABASE);
            while let Some(database) = databases.next().await? {
                self.correct_card(&database).await?;
                for kind in [TABLE, VIEW, FUNCTION] {
                    let mut children = self.children(&database.path, kind);
                    while let Some(child) = children.next().await? {
                        self.correct_card(&child).await?;
                    }
                }
            }
            let mut tables = self.children(&parent, TABLE);
            while let Some(table) = tables.next().await? {
                self.correct_card(&table).await?;
            }
        }
        self.bury_databases(is_for_good).await?;
        if is_for_good {
            let mut txn = self.metadata.begin();
            txn.then([Op::Put(self.root.attachment(DONE), Default::default())]);
            self.metadata.commit(txn).await?;
        }
        Ok(())
    }

    /// Marks the cards of the databases that such a sidecar has dropped and purged.
    async fn bury_databases(&self, is_for_good: bool) -> Result<()> {
        let mut after = None;
        loop {
            let (ids, more) = self.root_page(CARDED, after.as_deref()).await?;
            for (id, _) in ids {
                let (folder, is_gone) = (
                    format!("{DATABASES}/{id}"),
                    self.metadata.get_by_id(&id).await?.is_none(),
                );
                if is_gone && let Some(card) = self.card(&folder).await? {
                    let (numbers, is_purged) = (self.card_numbers(&folder).await?, true);
                    self.add_card(&folder, &numbers, &Card { is_purged, ..card })
                        .await?;
                }
                if is_gone || is_for_good {
                    let mut txn = self.metadata.begin();
                    txn.then([Op::Delete(self.root.attachment(&format!("{CARDED}{id}")))]);
                    self.metadata.commit(txn).await?;
                }
                after = Some(id);
            }
            if !more {
                return Ok(());
            }
        }
    }

    /// Has an entity's card say what the store does. Any change since it was read does the same.
    pub(in crate::catalog) async fn correct_card(&self, entity: &Entity) -> Result<()> {
        let card = self.card(&folder_of(entity)?).await.unwrap_or_default();
        let is_claimed = super::kind_of(entity) != TABLE
            || (self.claimant(&decode::<TableRecord>(entity)?.dir).await?).is_some();
        if is_claimed && card == Some(self.card_of(entity).await?) {
            return Ok(());
        }
        let (mut entity, mut attempts) = (Some(entity.clone()), Attempts::default());
        while let Some(now) = entity {
            attempts.next().await?;
            let mut txn = self.metadata.begin();
            txn.unchanged(&now);
            if self.commit_with_card(txn, &now).await? {
                break;
            }
            entity = self.metadata.get_by_id(&now.id).await?;
        }
        Ok(())
    }
}
