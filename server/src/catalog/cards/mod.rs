//! Cards: what the store knows of each database, table, view and function, as files in the
//! warehouse. With them the warehouse is enough to rebuild the catalog.
//!
//! ```text
//! _leasegate/databases/ID/N
//! _leasegate/tables/DIRECTORY/N
//! _leasegate/objects/ID/N          views and functions
//! _leasegate/folders/NAME.db       empty: that folder is no database of a filesystem catalog
//! ```
//!
//! A card is never changed. The one with the highest N counts.

mod backfill;
mod describe;
mod write;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::error::corrupt;
use super::records::{Dropped, TableRecord};
use super::schema::Options;
use super::state::{Attempts, DATABASE, TABLE, decode};
use super::{Builtin, Result};
use crate::metadata::{Birth, Entity};

pub const DATABASES: &str = "_leasegate/databases";
pub const TABLES: &str = "_leasegate/tables";
pub const OBJECTS: &str = "_leasegate/objects";
pub const FOLDERS: &str = "_leasegate/folders";

const VERSION: u32 = 1;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Card {
    /// 0 in one that stands in for a card which the warehouse lacks.
    pub version: u32,
    pub kind: String,
    pub id: String,
    pub name: String,
    /// The id counts. The name is for people, and for when that database has no card.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub database_id: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub database: String,
    pub created_millis: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dropped: Option<Dropped>,
    /// Its files are being deleted, so it can never come back.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_purged: bool,
    /// A database's.
    #[serde(skip_serializing_if = "Options::is_empty")]
    pub options: Options,
    /// A view's or a function's, or the schema of a table that has no snapshots in the catalog.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub definition: Option<Value>,
    /// The rest is a table's. Each branch has its id.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub branches: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stamp: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moving_to: Option<String>,
    /// This is the card of that directory, which holds only a part of the table so far.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_arriving: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_moved: bool,
}

pub fn time(millis: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(millis.try_into().unwrap_or(0))
}

impl Card {
    pub fn is_new(&self) -> bool {
        self.version == 0
    }

    pub fn birth(&self) -> Birth {
        let (id, time) = (self.id.clone(), time(self.created_millis));
        Birth { id, time }
    }

    /// Ids become parts of keys and paths, and anyone who writes tables can write a card.
    fn check(self) -> Result<Self, String> {
        let is_id = |id: &String| id.len() == 32 && id.bytes().all(|it| it.is_ascii_hexdigit());
        let parent = Some(&self.database_id).filter(|id| !id.is_empty());
        let has_ids = (self.branches.values().chain([&self.id]).chain(parent)).all(is_id);
        match self.version {
            VERSION if has_ids => Ok(self),
            VERSION => Err("an id in it is not 32 hex digits".into()),
            other => Err(format!("it has version {other}, and not {VERSION}")),
        }
    }
}

pub fn table_folder(dir: &str) -> String {
    format!("{TABLES}/{dir}")
}

pub fn kind_of(entity: &Entity) -> &str {
    entity.path.last().map_or("", |segment| &segment.kind)
}

/// The folder of an entity's cards.
pub fn folder_of(entity: &Entity) -> Result<String> {
    Ok(match kind_of(entity) {
        DATABASE => format!("{DATABASES}/{}", entity.id),
        TABLE => table_folder(&decode::<TableRecord>(entity)?.dir),
        _ => format!("{OBJECTS}/{}", entity.id),
    })
}

impl Builtin {
    /// The numbers of the cards in a folder, rising.
    async fn card_numbers(&self, folder: &str) -> Result<Vec<u64>> {
        let names = self.warehouse.list(folder).await?;
        let mut numbers = Vec::from_iter(names.iter().filter_map(|name| name.parse().ok()));
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// The card that counts.
    pub(super) async fn card(&self, folder: &str) -> Result<Option<Card>> {
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let Some(number) = self.card_numbers(folder).await?.pop() else {
                return Ok(None);
            };
            let key = format!("{folder}/{number}");
            // Or else a newer one has just taken its place.
            if let Some(file) = self.warehouse.read(&key).await? {
                let card = serde_json::from_slice(&file).map_err(|error| error.to_string());
                let card = card.and_then(Card::check).map(Some);
                return card.map_err(|why| corrupt(self.warehouse.locate(&key), why));
            }
        }
    }
}
