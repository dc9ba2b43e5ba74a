//! Where in the store's tree a card's entity goes: under its database, or among the dropped.

use std::time::Duration;

use super::Outcome;
use crate::catalog::cards::{Card, DATABASES};
use crate::catalog::databases::{check_database_name, check_name};
use crate::catalog::drops::{self, by_id, is_dropped, retained_path, trash_path};
use crate::catalog::records::Dropped;
use crate::catalog::state::{DATABASE, database_path, millis, root_path};
use crate::catalog::{Builtin, Result, audit};
use crate::metadata::{Entity, Segment, Transaction};
use crate::rest::RestError;

/// What comes back dropped is kept at least this long, so that a rebuild itself deletes nothing.
const GRACE: Duration = Duration::from_secs(3600);

pub struct Slot {
    /// It fails if the slot is no longer free.
    txn: Transaction,
    parent: Entity,
    segment: Segment,
    dropped: Option<Dropped>,
}

impl Slot {
    pub fn fill(mut self, card: &Card, body: Vec<u8>) -> Result<(Transaction, Entity, Outcome)> {
        let entity = self
            .txn
            .create_as(card.birth(), &self.parent, self.segment, body)?;
        audit::created_by(&mut self.txn, &entity, card.created_by.as_deref());
        if let Some(dropped) = &self.dropped {
            drops::record(&mut self.txn, &entity, dropped);
        }
        let outcome = match is_dropped(&entity.path) {
            true => Outcome::Dropped,
            false => Outcome::Adopted,
        };
        Ok((self.txn, entity, outcome))
    }
}

impl Builtin {
    /// For a dry run: what filling the card's slot would come to.
    pub(super) async fn foresee(&self, card: &Card) -> Result<Outcome> {
        let database = self.database_card(card).await?;
        if [Some(card), database.as_ref()]
            .iter()
            .flatten()
            .any(|it| it.dropped.is_some())
        {
            return Ok(Outcome::Dropped);
        }
        if card.kind != DATABASE && self.find(database_path(&card.database)).await?.is_some() {
            let segment = Segment::new(&card.kind, &card.name);
            self.vacancy(&card.database, &segment)
                .await
                .map_err(advise)?;
        }
        Ok(Outcome::Adopted)
    }

    /// Brings the card's database back first, if need be.
    pub(super) async fn slot(&self, card: &Card) -> Result<Slot> {
        let (database, txn) = (self.database_card(card).await?, self.metadata.begin());
        let mut dropped = card.dropped.clone();
        if let Some(gone) = database.as_ref().filter(|it| it.is_purged) {
            let table = Some(card.name.clone());
            dropped = gone.dropped.clone().map(|it| Dropped { table, ..it });
        }
        if dropped.is_some() || card.is_purged {
            let until = millis(self.metadata.now() + self.retention.max(GRACE));
            if let Some(it) = &mut dropped {
                (it.until_millis, it.is_rebuilt) = (it.until_millis.max(until), true);
            }
            let bin = if card.is_purged {
                trash_path()
            } else {
                retained_path()
            };
            let (parent, segment) = (
                self.metadata.ensure(&bin).await?,
                by_id(&card.kind, &card.id),
            );
            return Ok(Slot {
                txn,
                parent,
                segment,
                dropped,
            });
        }
        let segment = Segment::new(&card.kind, &card.name);
        if card.kind == DATABASE {
            check_database_name(&card.name)?;
            let parent = self.metadata.get(&root_path()).await?;
            return Ok(Slot {
                txn,
                parent,
                segment,
                dropped,
            });
        }
        check_name(&card.kind, &card.name)?;
        let mut parent = self.metadata.get_by_id(&card.database_id).await?;
        if let (None, Some(database)) = (&parent, &database) {
            let folder = format!("{DATABASES}/{}", database.id);
            self.bring_back_database(database, &folder).await?;
            parent = self.metadata.get_by_id(&database.id).await?;
        }
        let name = match parent {
            Some(parent) if is_dropped(&parent.path) => {
                return Ok(Slot {
                    txn,
                    parent,
                    segment,
                    dropped,
                });
            }
            Some(parent) => parent.path.name().to_owned(),
            None => {
                self.take_database_named(&card.database, false).await?;
                card.database.clone()
            }
        };
        let (txn, parent) = self.vacancy(&name, &segment).await.map_err(advise)?;
        Ok(Slot {
            txn,
            parent,
            segment,
            dropped,
        })
    }
}

fn advise(error: RestError) -> RestError {
    if error.status != http::StatusCode::CONFLICT {
        return error;
    }
    let why = format!("{error}, and is another one: rename that, and run this again");
    error.with_message(why)
}
