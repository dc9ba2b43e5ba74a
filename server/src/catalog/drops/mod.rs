//! A drop moves its table or database to `retained:all`, in one step, and an undrop moves it back.
//! When its time is up the sweeper moves it on to `trash:all`, from where nothing returns.
//!
//! On store format 1 a drop goes straight to the trash, as it does on a sidecar of that release.

mod purge;
mod sweeper;
mod undrop;

use prost::Message;

use super::cards::kind_of;
use super::databases::shown;
use super::error::corrupt;
use super::records::Dropped;
use super::state::{Attempts, millis, root_path};
use super::{Builtin, Result, audit};
use crate::metadata::{Entity, Path, Segment, Transaction};
use crate::paimon::{Call, Identifier};
use crate::store::Op;

const RECORD: &str = "dropped";

pub fn retained_path() -> Path {
    root_path().child("retained", "all")
}

pub fn trash_path() -> Path {
    root_path().child("trash", "all")
}

/// Whether it is in the trash, by itself or with its database.
pub fn is_doomed(path: &Path) -> bool {
    path.starts_with(&trash_path())
}

/// Whether it is dropped, by itself or with its database.
pub fn is_dropped(path: &Path) -> bool {
    path.starts_with(&retained_path()) || is_doomed(path)
}

pub fn is_dropped_itself(path: &Path) -> bool {
    path.len() == 3 && is_dropped(path)
}

/// Names repeat among the dropped, so there an entity goes by its id.
pub fn by_id(kind: &str, id: &str) -> Segment {
    Segment::new(kind, id)
}

pub fn record(txn: &mut Transaction, entity: &Entity, dropped: &Dropped) {
    let record = dropped.encode_to_vec().into();
    txn.then([Op::Put(entity.attachment(RECORD), record)]);
}

impl Dropped {
    pub fn name(&self) -> String {
        shown(&self.database, self.table.as_deref().unwrap_or(""))
    }
}

impl Builtin {
    pub(super) async fn last_drop(&self, entity: &Entity) -> Result<Option<Dropped>> {
        let found = self.attached(entity.attachment(RECORD)).await?;
        let dropped = found.map(|it| Dropped::decode(it.value)).transpose();
        dropped.map_err(|error| corrupt(&entity.path, error))
    }

    /// Drops a table, or a database with all that is in it: the clients check for tables themselves.
    pub(super) async fn discard(
        &self,
        database: &str,
        table: Option<&Identifier>,
        call: &Call,
    ) -> Result<()> {
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let entity = match table {
                Some(name) => self.table_entity(name).await?,
                None => self.database(database).await?,
            };
            let (bin, retention) = match self.has_format_2().await? {
                true => (retained_path(), self.retention),
                false => (trash_path(), Default::default()),
            };
            let bin = self.metadata.ensure(&bin).await?;
            let now = self.metadata.now();
            let dropped = Dropped {
                database: database.into(),
                table: table.map(|name| name.table.clone()),
                at_millis: millis(now),
                until_millis: millis(now + retention),
                by: call.user.clone(),
                ..Dropped::default()
            };
            let mut txn = self.metadata.begin();
            txn.rename(&entity, &bin, by_id(kind_of(&entity), &entity.id))?;
            record(&mut txn, &entity, &dropped);
            let is_done = self.commit_with_card(txn, &entity).await;
            if retention < sweeper::SWEEP_EVERY {
                self.dropped.notify_one();
            }
            if is_done? {
                let kept = humantime::format_duration(retention);
                let detail = format!("id {}, files kept for {kept}", entity.id);
                audit::log(call, "dropped", kind_of(&entity), dropped.name(), detail);
                return Ok(());
            }
        }
    }
}
