//! Takes in a table where it lies.

use std::time::{Duration, SystemTime};

use prost::Message;
use serde::Deserialize;
use tokio::time::Instant;

use super::files::Found;
use super::{Outcome, Report, Run, Taken, because};
use crate::catalog::cards::{Card, table_folder};
use crate::catalog::databases::{check_database, check_database_name, check_name};
use crate::catalog::records::{Registration, TableRecord};
use crate::catalog::registered::{Kind, table_dir};
use crate::catalog::state::{Attempts, TABLE, decode};
use crate::catalog::tables::whole_table;
use crate::catalog::warehouse::{made_for, survives_as_uri};
use crate::catalog::{Builtin, Result, export, unserved};
use crate::metadata::{Birth, Entity, Segment};
use crate::paimon::{Call, Identifier, MAIN};
use crate::rest::{ResourceType, RestError};

#[derive(Deserialize)]
struct Register {
    identifier: Identifier,
    path: String,
}

impl Builtin {
    /// Paimon's `register`.
    pub(in crate::catalog) async fn register_directory(
        &self,
        database: &str,
        call: &Call,
    ) -> Result<()> {
        self.need_format_2("registering a table").await?;
        let Register { identifier, path } = call.json()?;
        check_database(database, &identifier.database)?;
        whole_table(&identifier, "registered")?;
        // Rights were checked by the last two names as they are written.
        let is_plain = |dir: &str| path.trim_end_matches('/').ends_with(&format!("/{dir}"));
        let found = table_dir(self.warehouse.uri(), &path);
        let Some((dir, _)) = found.filter(|(dir, is_it)| *is_it && is_plain(dir)) else {
            return Err(RestError::invalid(format!(
                "only a directory {} can be registered; for any other place, create a table with a 'path'",
                self.warehouse.locate("DATABASE.db/TABLE")
            )));
        };
        self.vacancy(database, &Segment::new(TABLE, &identifier.table))
            .await?;
        self.backfill().await?;
        let card = self.current_card(&table_folder(&dir), false).await?;
        let is_exposed = call.user.is_some() && self.claimant(&dir).await?.is_none();
        if is_exposed && card.is_some_and(|it| it.database != new_card(&dir).database) {
            return Err(RestError::invalid(
                "that directory's table is of another database: use `leasegate catalog adopt`",
            ));
        }
        self.adopt_as(&dir, &identifier).await
    }

    /// Takes in a directory under this name, whatever its card says.
    pub(in crate::catalog) async fn adopt_as(&self, dir: &str, name: &Identifier) -> Result<()> {
        let card = match self.current_card(&table_folder(dir), false).await? {
            Some(card) if !self.is_anothers(dir, &card).await? => card,
            _ => new_card(dir),
        };
        let card = Card {
            name: name.table.clone(),
            database: name.database.clone(),
            database_id: String::new(),
            dropped: None,
            ..card
        };
        if self.claimant(dir).await?.is_some() {
            return Err(RestError::invalid(
                "that directory belongs to a table of this catalog, live or dropped",
            ));
        }
        match self.take_table(dir, card, false).await? {
            Some((Outcome::Adopted, _)) => Ok(()),
            Some((Outcome::Known, _)) => Err(RestError::exists(ResourceType::Table, name)),
            _ => Err(RestError::invalid(format!(
                "{} holds no Paimon table",
                self.warehouse.locate(dir)
            ))),
        }
    }

    pub(super) async fn take_directory(&self, dir: &str, run: &Run) -> Option<Report> {
        let found = self.current_card(&table_folder(dir), run.dry_run).await;
        let card = found
            .clone()
            .unwrap_or_default()
            .unwrap_or_else(|| new_card(dir));
        // An external table must have its claim before the directory that it lies in is looked at.
        let place = (card.location.as_ref()).and_then(|it| table_dir(self.warehouse.uri(), it));
        let host = place.map(|(dir, _)| new_card(&dir));
        if ![Some(&card), host.as_ref()]
            .iter()
            .flatten()
            .any(|it| run.wants(&it.database, &it.name))
        {
            return None;
        }
        let mut taken = match found {
            Ok(_) => self
                .take_table(dir, card.clone(), run.dry_run)
                .await
                .transpose()?,
            Err(error) => Err(error),
        };
        if let Ok((Outcome::Adopted, detail @ None)) = &mut taken
            && card.is_new()
            && made_for(dir).is_some()
        {
            *detail = Some("it has no card, so it has the name that it was created with".into());
        }
        let mut report = Report::new(TABLE, &card.database, &card.name, taken);
        report.path = Some(card.location.unwrap_or_else(|| self.warehouse.locate(dir)));
        Some(report)
    }

    /// `None` if the directory holds no table.
    async fn take_table(&self, dir: &str, mut card: Card, is_dry: bool) -> Result<Option<Taken>> {
        let (folder, mut attempts) = (table_folder(dir), Attempts::default());
        loop {
            attempts.next().await?;
            if let Some(owner) = self.claimant(dir).await? {
                if let Some(taken) = self.take_again(dir, &owner, &card, is_dry).await? {
                    return Ok(Some(taken));
                }
                card = new_card(dir);
                continue;
            }
            // Its card in the directory that it comes from brings it.
            if card.is_arriving {
                return Ok(None);
            }
            if self.metadata.knows(&card.id).await? {
                // A second run has just taken it in.
                if self.claimant(dir).await?.is_some() {
                    continue;
                }
                return self.already_known(&card, &folder, is_dry).await;
            }
            if let Some(to) = card.moving_to.clone() {
                return self.take_half_moved(dir, &to, card, is_dry).await;
            }
            if self.is_anothers(dir, &card).await? {
                card = match card.is_new() {
                    true => Card {
                        stamp: None,
                        ..card
                    },
                    false => new_card(dir),
                };
            }
            let Some((record, main)) = self.read_table(dir, &mut card).await? else {
                return Ok(
                    (!card.is_new()).then(|| because(Outcome::Skipped, "its files are gone"))
                );
            };
            if is_dry {
                return Ok(Some((self.foresee(&card).await?, None)));
            }
            let slot = match self.slot(&card).await {
                Err(_) if self.claimant(dir).await?.is_some() => continue,
                slot => slot?,
            };
            // A table with a card has its stamp, or lies where no other catalog would make one.
            // The files are read again, since a job may have replaced the table before the stamp.
            if card.is_new() && card.stamp.is_none() {
                card.stamp = Some(self.stamp(dir).await?);
                continue;
            }
            let (mut txn, table, outcome) = slot.fill(&card, record.encode_to_vec())?;
            if self.claimant_in(&mut txn, dir).await?.is_some() {
                continue;
            }
            main.iter()
                .try_for_each(|main| main.create(&mut txn, &table))?;
            self.reclaim_location(&mut txn, &table, true).await?;
            self.claim(&mut txn, dir, &table.id);
            // An old card stays until every branch has got its id from it.
            if card.is_new() {
                self.note(&mut txn, &folder, &table.id);
            }
            if self.metadata.commit(txn).await?.succeeded {
                self.add_branches(&table.id, &card, false).await?;
                self.write_card(&folder).await?;
                if !card.is_new()
                    && let Some(table) = self.metadata.get_by_id(&table.id).await?
                {
                    self.correct_card(&table).await?;
                }
                return Ok(Some((outcome, None)));
            }
        }
    }

    /// Whether a filesystem catalog has dropped or replaced the card's table.
    async fn is_anothers(&self, dir: &str, card: &Card) -> Result<bool> {
        let is_stamped = card.stamp.is_some() && card.moving_to.is_none() && !card.is_purged;
        Ok(is_stamped && self.stamp_in(dir).await? != card.stamp)
    }

    /// For a directory that has a table in the store. `None` if it turns out to be that table's no more.
    async fn take_again(
        &self,
        dir: &str,
        owner: &Entity,
        card: &Card,
        is_dry: bool,
    ) -> Result<Option<Taken>> {
        let (record, folder) = (decode::<TableRecord>(owner)?, table_folder(dir));
        if record.dir != dir {
            let why = "it is the place of an external table, or of one that an export is moving";
            return Ok(Some(because(Outcome::Skipped, why)));
        }
        if self.is_displaced(&record).await? {
            if is_dry {
                return Ok(Some(because(
                    Outcome::Adopted,
                    "another catalog has replaced it",
                )));
            }
            let mut txn = self.metadata.begin();
            self.forget(&mut txn, owner).await?;
            self.metadata.commit(txn).await?;
            return self.write_card(&folder).await.map(|()| None);
        }
        let card = match owner.id == card.id {
            true => card.clone(),
            false => self.card_of(owner).await?,
        };
        let added = self.add_branches(&owner.id, &card, is_dry).await?;
        let known = self.already_known(&card, &folder, is_dry).await?;
        Ok(match added {
            0 => known,
            _ => Some(because(
                Outcome::Adopted,
                format!("branches that it lacked: {added}"),
            )),
        })
    }

    /// The store was lost in the middle of an export, so the move is finished first.
    async fn take_half_moved(
        &self,
        from: &str,
        to: &str,
        card: Card,
        is_dry: bool,
    ) -> Result<Option<Taken>> {
        if !export::is_target(to, &card.id) {
            return Err(RestError::invalid(format!(
                "its card would move it to {to}"
            )));
        }
        if is_dry {
            return Ok(Some(because(
                Outcome::Adopted,
                format!("an export was moving it to {to}"),
            )));
        }
        let (id, lock) = (card.id.clone(), self.acquire_lock(&card.id, from).await?);
        let has_arrived = self
            .card(&table_folder(to))
            .await?
            .is_some_and(|it| it.id == id && !it.is_arriving);
        if !has_arrived && !self.metadata.knows(&id).await? {
            if self.claimant(to).await?.is_some() {
                return Err(RestError::invalid(format!(
                    "an export was moving it to {to}, which another table has"
                )));
            }
            let never = Instant::now() + Duration::from_secs(1 << 24);
            self.warehouse
                .move_tree((from, to), never, || lock.check().is_ok())
                .await?;
        }
        let stamp = Some(self.stamp(to).await?);
        drop(lock);
        let moved = Card {
            moving_to: None,
            has_moved: true,
            stamp,
            ..card
        };
        let taken = self.take_moved(to, moved).await?;
        self.retire_card(&table_folder(from), &id)
            .await
            .map(|()| taken)
    }

    /// Boxed, since it is called from within [`Self::take_table`].
    fn take_moved<'a>(
        &'a self,
        dir: &'a str,
        card: Card,
    ) -> futures::future::BoxFuture<'a, Result<Option<Taken>>> {
        Box::pin(self.take_table(dir, card, false))
    }

    /// Reads every branch, so that a table with a bad one is left as it is. Gives main.
    async fn read_table(
        &self,
        dir: &str,
        card: &mut Card,
    ) -> Result<Option<(TableRecord, Option<Found>)>> {
        let mut record = TableRecord {
            dir: dir.into(),
            stamp: card.stamp.clone(),
            has_moved: card.has_moved,
            ..TableRecord::default()
        };
        let registration = |schema: &serde_json::Value| Registration {
            schema: schema.to_string().into(),
            location: card.location.clone(),
        };
        record.registration = card.definition.as_ref().map(registration);
        if record.registration.is_some() || card.is_purged {
            return Ok(Some((record, None)));
        }
        let Some(main) = self.read_files(dir, MAIN, card.branches.get(MAIN)).await? else {
            return Ok(None);
        };
        if Kind::of(main.schema.options()) != Kind::Paimon {
            record.registration = Some(registration(&serde_json::json!(main.schema)));
        }
        if card.is_new() {
            if !survives_as_uri(dir) {
                let why = "its path holds `#`, `?` or `%XX`, which clients misread: rename it through its own catalog";
                return Err(RestError::invalid(why));
            }
            check_database_name(&card.database)?;
            check_name(TABLE, &card.name)?;
            whole_table(&Identifier::parse(&card.database, &card.name)?, "adopted")?;
            unserved::check(&Default::default(), main.schema.options())?;
            card.created_millis = main.schema.time_millis;
        }
        if record.registration.is_some() {
            return Ok(Some((record, None)));
        }
        main.link(&mut record);
        self.missing_branches(&record, card).await?;
        Ok(Some((record, Some(main))))
    }
}

/// For a directory without a card, by its names alone.
fn new_card(dir: &str) -> Card {
    let (folder, name) = dir.split_once('/').unwrap_or_default();
    Card {
        kind: TABLE.into(),
        id: Birth::at(SystemTime::UNIX_EPOCH).id,
        name: made_for(dir).unwrap_or(name).into(),
        database: folder.strip_suffix(".db").unwrap_or(folder).into(),
        ..Card::default()
    }
}
