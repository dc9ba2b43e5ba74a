//! Brings back the databases, views and functions that have cards.

use futures::FutureExt;
use futures::future::BoxFuture;
use prost::Message;

use super::{Outcome, Report, Run, Taken, because};
use crate::catalog::cards::{Card, DATABASES, folder_of};
use crate::catalog::databases::check_database_name;
use crate::catalog::records::DatabaseRecord;
use crate::catalog::state::{Attempts, DATABASE, FUNCTION, VIEW, database_path, decode};
use crate::catalog::{Builtin, Result};
use crate::rest::RestError;

impl Builtin {
    /// The card in a folder, once the store has caught it up.
    pub(super) async fn current_card(&self, folder: &str, is_dry: bool) -> Result<Option<Card>> {
        if !is_dry {
            self.write_card(folder).await?;
        }
        let Some(mut card) = self.card(folder).await? else {
            return Ok(None);
        };
        // A database that was undropped may have another name than its tables' cards give it.
        if let Some(database) = self.database_card(&card).await? {
            card.database = database.name;
        }
        Ok(Some(card))
    }

    pub(super) async fn database_card(&self, card: &Card) -> Result<Option<Card>> {
        match card.database_id.as_str() {
            id if id.is_empty() || card.kind == DATABASE => Ok(None),
            id => self.card(&format!("{DATABASES}/{id}")).await,
        }
    }

    pub(super) async fn take_card(&self, folder: &str, run: &Run) -> Option<Report> {
        let card = match self.current_card(folder, run.dry_run).await {
            Ok(card) => card.filter(|it| !it.is_purged)?,
            Err(error) => return Some(Report::of_files("card", folder, error)),
        };
        let (database, name) = match card.kind.as_str() {
            DATABASE => (&*card.name, ""),
            _ => (&*card.database, &*card.name),
        };
        if !run.wants(database, name) {
            return None;
        }
        let taken = self.bring_back(&card, folder, run.dry_run).await;
        Some(Report::new(&card.kind, database, name, taken))
    }

    /// Boxed, since it is called from within [`Self::bring_back`].
    pub(super) fn bring_back_database<'a>(
        &'a self,
        card: &'a Card,
        folder: &'a str,
    ) -> BoxFuture<'a, Result<Taken>> {
        self.bring_back(card, folder, false).boxed()
    }

    async fn bring_back(&self, card: &Card, folder: &str, is_dry: bool) -> Result<Taken> {
        let options = card.options.clone();
        let body = match (card.kind.as_str(), &card.definition) {
            (DATABASE, _) => DatabaseRecord { options }.encode_to_vec(),
            (VIEW | FUNCTION, Some(definition)) => definition.to_string().into_bytes(),
            _ => {
                return Err(RestError::invalid(
                    "it is no card of a database, a view or a function",
                ));
            }
        };
        if self
            .database_card(card)
            .await?
            .is_some_and(|it| it.is_purged)
        {
            return Ok(because(Outcome::Skipped, "its database has been dropped"));
        }
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            if let Some(known) = self.already_known(card, folder, is_dry).await? {
                return Ok(known);
            }
            if card.kind == DATABASE
                && card.dropped.is_none()
                && self.merge(card, folder, is_dry).await?
            {
                return Ok(because(
                    Outcome::Adopted,
                    "it joins the database of that name",
                ));
            }
            if is_dry {
                return Ok((self.foresee(card).await?, None));
            }
            let (txn, entity, outcome) = match self.slot(card).await {
                // A second run has just brought it back.
                Err(_) if self.metadata.knows(&card.id).await? => continue,
                slot => slot?.fill(card, body.clone())?,
            };
            if self.commit_with_card(txn, &entity).await? {
                return Ok((outcome, None));
            }
        }
    }

    /// If the store has what the card is of, or has dropped it, then the store decides.
    pub(super) async fn already_known(
        &self,
        card: &Card,
        folder: &str,
        is_dry: bool,
    ) -> Result<Option<Taken>> {
        if !self.metadata.knows(&card.id).await? {
            return Ok(None);
        }
        let entity = self.metadata.get_by_id(&card.id).await?;
        let has_moved = entity
            .as_ref()
            .map(folder_of)
            .transpose()?
            .is_some_and(|it| it != folder);
        if has_moved && card.moving_to.is_none() {
            return Err(RestError::invalid(
                "the store has it in another directory: start from an empty store",
            ));
        }
        let Some(entity) = entity.clone().filter(|_| !has_moved) else {
            if !is_dry {
                if let Some(moved) = entity {
                    self.correct_card(&moved).await?;
                    self.write_card(&folder_of(&moved)?).await?;
                }
                self.retire_card(folder, &card.id).await?;
            }
            return Ok(Some(because(
                Outcome::Skipped,
                "it has been dropped or moved",
            )));
        };
        let own = self.card_of(&entity).await?;
        let detail = match (&own.dropped, &card.dropped) {
            // Its card stays, and keeps the sweeper from it.
            (Some(_), None) if !own.is_purged => {
                let why = "the store has it as dropped and the warehouse does not; undrop it if you need it";
                return Ok(Some(because(Outcome::Known, why)));
            }
            (None, Some(_)) => {
                Some("it was dropped after the store's backup; drop it again".into())
            }
            _ if (&own.name, &own.database) != (&card.name, &card.database) => {
                let name = format!("{}.{}", own.database, own.name);
                Some(format!(
                    "the store has it as {}",
                    name.trim_start_matches('.')
                ))
            }
            _ => None,
        };
        if !is_dry {
            self.correct_card(&entity).await?;
        }
        Ok(Some((Outcome::Known, detail)))
    }

    /// Engines create their database as they connect, also on a store that is yet to be rebuilt.
    /// That one gains the card's options, and takes its place. False means that there is none.
    async fn merge(&self, card: &Card, folder: &str, is_dry: bool) -> Result<bool> {
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let found = self.find(database_path(&card.name)).await?;
            let Some(database) = found.filter(|it| it.id != card.id) else {
                return Ok(false);
            };
            if is_dry {
                return Ok(true);
            }
            let mut options = card.options.clone();
            options.extend(decode::<DatabaseRecord>(&database)?.options);
            let mut txn = self.metadata.begin();
            txn.alter(&database, DatabaseRecord { options }.encode_to_vec())?;
            if self.commit_with_card(txn, &database).await? {
                self.write_card(&folder_of(&database)?).await?;
                return self.retire_card(folder, &card.id).await.map(|()| true);
            }
        }
    }

    pub(super) async fn take_database_named(&self, name: &str, is_dry: bool) -> Result<Outcome> {
        check_database_name(name)?;
        if self.find(database_path(name)).await?.is_some() {
            return Ok(Outcome::Known);
        }
        if !is_dry {
            self.add_database(name, Default::default(), None).await?;
        }
        Ok(Outcome::Adopted)
    }
}
