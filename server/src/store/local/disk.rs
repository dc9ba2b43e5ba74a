//! The embedded store's tables in redb.

use std::io::ErrorKind;

use bytes::Bytes;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, TableError};

use super::apply::{Applied, Table, apply};
use crate::store::{Event, FORMAT, KeyRange, KeyValue, Revision, StoreError, Txn};

type Raw = &'static [u8];

/// A value is its create and mod revisions, each as 8 big-endian bytes, and then the caller's bytes.
const KEYS: TableDefinition<Raw, Raw> = TableDefinition::new("keys");
/// Holds `format` and `revision`.
const META: TableDefinition<&str, i64> = TableDefinition::new("meta");

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DiskError(redb::Error);

impl<E: Into<redb::Error>> From<E> for DiskError {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

/// For a failure after which nothing was written.
impl From<DiskError> for StoreError {
    fn from(error: DiskError) -> Self {
        let why = format!("the embedded store's disk failed: {error}");
        let redb::Error::Io(io) = &error.0 else {
            return Self::Unavailable(why);
        };
        match io.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                Self::Full(format!("the data directory has no space left: {io}"))
            }
            _ => Self::Unavailable(why),
        }
    }
}

/// Gives the database's format, after setting it up if it is new.
pub fn format(db: &Database) -> Result<i64, DiskError> {
    match db.begin_read()?.open_table(META) {
        Ok(meta) => return number(&meta, "format"),
        Err(TableError::TableDoesNotExist(_)) => {}
        Err(error) => return Err(error.into()),
    }
    let write = db.begin_write()?;
    write.open_table(KEYS)?;
    write.open_table(META)?.insert("format", FORMAT)?;
    write.open_table(META)?.insert("revision", 1)?;
    write.commit()?;
    Ok(FORMAT)
}

/// Runs a batch, and returns once what it changed is on disk.
pub fn commit(db: &Database, revision: Revision, batch: &[Txn]) -> Result<Applied, DiskError> {
    let write = db.begin_write()?;
    let applied = apply(&mut write.open_table(KEYS)?, revision, batch)?;
    if applied.changes.is_empty() {
        write.abort()?;
    } else {
        write.open_table(META)?.insert("revision", revision + 1)?;
        write.commit()?;
    }
    Ok(applied)
}

/// Makes the `revision` or the `format` at least this.
pub fn raise(db: &Database, name: &str, least: i64) -> Result<(), DiskError> {
    let write = db.begin_write()?;
    let now = number(&write.open_table(META)?, name)?;
    write.open_table(META)?.insert(name, now.max(least))?;
    Ok(write.commit()?)
}

/// The database as of one commit.
pub struct Snapshot {
    keys: redb::ReadOnlyTable<Raw, Raw>,
    pub revision: Revision,
}

impl Snapshot {
    pub fn take(db: &Database) -> Result<Self, DiskError> {
        let read = db.begin_read()?;
        Ok(Self {
            keys: read.open_table(KEYS)?,
            revision: number(&read.open_table(META)?, "revision")?,
        })
    }
}

impl Table for &Snapshot {
    type Error = DiskError;

    fn get(&self, key: &Bytes) -> Result<Option<KeyValue>, DiskError> {
        get(&self.keys, key)
    }

    fn scan(&self, range: &KeyRange, limit: usize) -> Result<Vec<KeyValue>, DiskError> {
        scan(&self.keys, range, limit)
    }

    fn write(&mut self, _: &Event) -> Result<(), DiskError> {
        Err(redb::Error::Unsupported.into())
    }
}

impl Table for redb::Table<'_, Raw, Raw> {
    type Error = DiskError;

    fn get(&self, key: &Bytes) -> Result<Option<KeyValue>, DiskError> {
        get(self, key)
    }

    fn scan(&self, range: &KeyRange, limit: usize) -> Result<Vec<KeyValue>, DiskError> {
        scan(self, range, limit)
    }

    fn write(&mut self, event: &Event) -> Result<(), DiskError> {
        match event {
            Event::Put(entry) => {
                let created = entry.create_revision.to_be_bytes();
                let modified = entry.mod_revision.to_be_bytes();
                let stored = [&created[..], &modified, &entry.value].concat();
                self.insert(&entry.key[..], &stored[..])?
            }
            Event::Delete { key, .. } => self.remove(&key[..])?,
        };
        Ok(())
    }
}

fn get(table: &impl ReadableTable<Raw, Raw>, key: &Bytes) -> Result<Option<KeyValue>, DiskError> {
    let stored = table.get(&key[..])?;
    stored.map(|s| decode(key.clone(), s.value())).transpose()
}

fn scan(
    table: &impl ReadableTable<Raw, Raw>,
    range: &KeyRange,
    limit: usize,
) -> Result<Vec<KeyValue>, DiskError> {
    let rows = table.range(&range.start[..]..&range.end[..])?.take(limit);
    rows.map(|row| {
        let (key, stored) = row?;
        decode(Bytes::copy_from_slice(key.value()), stored.value())
    })
    .collect()
}

fn decode(key: Bytes, stored: &[u8]) -> Result<KeyValue, DiskError> {
    let cut_short = || redb::Error::Corrupted(format!("the value of {key:?} is cut short"));
    let (created, rest) = stored.split_first_chunk().ok_or_else(cut_short)?;
    let (modified, value) = rest.split_first_chunk().ok_or_else(cut_short)?;
    Ok(KeyValue {
        key,
        value: Bytes::copy_from_slice(value),
        create_revision: Revision::from_be_bytes(*created),
        mod_revision: Revision::from_be_bytes(*modified),
    })
}

fn number(meta: &impl ReadableTable<&'static str, i64>, name: &str) -> Result<i64, DiskError> {
    let missing = || redb::Error::Corrupted(format!("the store's {name} is missing"));
    Ok(meta.get(name)?.ok_or_else(missing)?.value())
}
