//! The warehouse follows the store. A change leaves a note in its own transaction, and whoever finds
//! the note writes the card and then takes the note away.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::backfill::CARDED;
use super::{Card, DATABASES, FOLDERS, TABLES, folder_of, table_folder};
use crate::catalog::state::{Attempts, DATABASE, TABLE, decode};
use crate::catalog::warehouse::{check_file_name, database_dir};
use crate::catalog::{Builtin, Result, records::TableRecord};
use crate::metadata::{self, Entity, Transaction};
use crate::rest::RestError;
use crate::store::{Compare, Op, Txn};

const NOTES: &str = "unwritten/";

impl Builtin {
    fn note_key(&self, folder: &str) -> Bytes {
        self.root.attachment(&format!("{NOTES}{folder}"))
    }

    pub(in crate::catalog) fn note(&self, txn: &mut Transaction, folder: &str, id: &str) {
        txn.then([Op::Put(self.note_key(folder), id.to_owned().into())]);
    }

    /// Commits a change to `entity`, and has its card follow. False means that something read has
    /// changed since.
    pub(in crate::catalog) async fn commit_with_card(
        &self,
        mut txn: Transaction,
        entity: &Entity,
    ) -> Result<bool> {
        let folder = folder_of(entity)?;
        self.note(&mut txn, &folder, &entity.id);
        if super::kind_of(entity) == TABLE {
            self.claim(&mut txn, &decode::<TableRecord>(entity)?.dir, &entity.id);
        }
        if super::kind_of(entity) == DATABASE && !self.has_format_2().await? {
            txn.then([Op::Put(
                self.root.attachment(&format!("{CARDED}{}", entity.id)),
                Bytes::new(),
            )]);
        }
        let is_done = self.metadata.commit(txn).await?.succeeded;
        if is_done {
            self.try_write_card(&folder).await;
        }
        Ok(is_done)
    }

    pub(in crate::catalog) async fn try_write_card(&self, folder: &str) {
        if let Err(error) = self.write_card(folder).await {
            tracing::warn!(folder, %error, "cannot write a card to the warehouse; will try again");
        }
    }

    /// Removes the card of something that the store does not have there.
    pub(in crate::catalog) async fn retire_card(&self, folder: &str, id: &str) -> Result<()> {
        let mut txn = self.metadata.begin();
        // Another note is for the folder's present table, whose card will replace this one.
        txn.when([Compare::absent(self.note_key(folder))]);
        self.note(&mut txn, folder, id);
        self.metadata.commit(txn).await?;
        self.write_card(folder).await
    }

    /// Does nothing unless the folder has a note.
    pub(in crate::catalog) async fn write_card(&self, folder: &str) -> Result<()> {
        let (key, mut attempts) = (self.note_key(folder), Attempts::default());
        // Set while a card of ours may be stale, whoever has taken the note away.
        let (mut written_for, mut has_added) = (None, false);
        loop {
            attempts.next().await?;
            let note = self.attached(key.clone()).await?;
            let noted = (note.as_ref()).map(|it| String::from_utf8_lossy(&it.value).into_owned());
            let Some(id) = noted.or(written_for) else {
                return Ok(());
            };
            // Listed first: whoever wrote these had read the store before we do.
            let numbers = self.card_numbers(folder).await?;
            let card = self.card_in(folder, &id).await?;
            let is_written = match &card {
                Some(card) => self.add_card(folder, &numbers, card).await?,
                None => self
                    .remove_cards(folder, &numbers, &id)
                    .await
                    .map(|()| true)?,
            };
            let is_last = match note {
                _ if !is_written => false,
                Some(note) => {
                    let unchanged = Compare::ModRevision(key.clone(), note.mod_revision);
                    let done = Txn::when([unchanged]).then([Op::Delete(key.clone())]);
                    let done = self.metadata.store().txn(done).await;
                    done.map_err(metadata::Error::from)?.succeeded
                }
                None => self.card_in(folder, &id).await? == card,
            };
            // A late card of ours has pushed out those of the directory's next table.
            let lost = folder
                .strip_prefix(TABLES)
                .filter(|_| is_last && has_added && card.is_none());
            written_for = match lost {
                Some(dir) => self.claimant(&dir[1..]).await?.map(|it| it.id.clone()),
                None => Some(id).filter(|_| !is_last),
            };
            has_added = card.is_some() || (has_added && !is_last);
            if written_for.is_none() {
                return Ok(());
            }
        }
    }

    /// `None` if the entity is gone, or has its cards in another folder by now.
    async fn card_in(&self, folder: &str, id: &str) -> Result<Option<Card>> {
        let Some(entity) = self.metadata.get_by_id(id).await? else {
            return Ok(None);
        };
        let mut card = self.card_of(&entity).await?;
        card.is_arriving = card.moving_to.as_deref().map(table_folder).as_deref() == Some(folder);
        Ok((card.is_arriving || folder_of(&entity)? == folder).then_some(card))
    }

    /// False means that another card has taken the next number.
    pub(super) async fn add_card(
        &self,
        folder: &str,
        numbers: &[u64],
        card: &Card,
    ) -> Result<bool> {
        if card.kind == DATABASE {
            let own = format!("{}.db", card.name);
            let own = Some(own).filter(|it| check_file_name(it).is_ok());
            for name in BTreeSet::from_iter(own.into_iter().chain([database_dir(&card.name)])) {
                (self
                    .warehouse
                    .create(&format!("{FOLDERS}/{name}"), Bytes::new()))
                .await?;
            }
        }
        let file =
            serde_json::to_vec_pretty(card).map_err(|e| RestError::internal(e.to_string()))?;
        let next = numbers.last().map_or(1, |last| last.saturating_add(1));
        if !(self
            .warehouse
            .create(&format!("{folder}/{next}"), file.into()))
        .await?
        {
            return Ok(false);
        }
        for number in numbers {
            self.warehouse.delete(&format!("{folder}/{number}")).await?;
        }
        Ok(true)
    }

    /// A directory may have had a new table since, whose cards stay.
    async fn remove_cards(&self, folder: &str, numbers: &[u64], id: &str) -> Result<()> {
        for number in numbers {
            let key = format!("{folder}/{number}");
            let file = self.warehouse.read(&key).await?;
            let card = file.and_then(|file| serde_json::from_slice::<Card>(&file).ok());
            // A purged database keeps its card, or a table that it left behind would come back live.
            let stays = |card: &Card| card.is_purged && folder.starts_with(DATABASES);
            if card.is_some_and(|card| card.id == id && !stays(&card)) {
                self.warehouse.delete(&key).await?;
            }
        }
        self.warehouse.remove_if_empty(folder).await;
        Ok(())
    }

    /// Writes the cards that other calls have left unwritten.
    pub(in crate::catalog) async fn write_noted_cards(&self) -> Result<()> {
        let mut after = None;
        loop {
            let (notes, more) = self.root_page(NOTES, after.as_deref()).await?;
            for (folder, _) in &notes {
                self.try_write_card(folder).await;
            }
            after = notes.into_iter().next_back().map(|(folder, _)| folder);
            if !more {
                return Ok(());
            }
        }
    }
}
