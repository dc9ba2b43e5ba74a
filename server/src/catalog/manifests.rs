//! Reads Paimon's manifests, which say what data files a snapshot has.
//!
//! A snapshot names two manifest lists: its base, which is all that its parent had, and its delta.
//! A list names manifests, and each entry of a manifest adds or deletes one data file. All are Avro,
//! and none changes once it is written.

use apache_avro::Reader;
use apache_avro::types::Value;
use bytes::Bytes;

use super::aside::aside;
use super::state::field;
use crate::catalog::warehouse::{Warehouse, WarehouseError};
use crate::paimon::Snapshot;
use crate::rest::RestError;

pub const BASE: &str = "baseManifestList";
pub const DELTA: &str = "deltaManifestList";

/// Java starts a new manifest after 8 MiB; pypaimon writes one for a whole commit.
const MAX_BYTES: u64 = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    /// Clients delete it when they expire the snapshot.
    #[error("the manifest {0} is missing")]
    Missing(String),
    #[error("the manifest {0} cannot be read: {1}")]
    Unreadable(String, String),
    #[error(transparent)]
    Warehouse(#[from] WarehouseError),
}

impl From<ManifestError> for RestError {
    fn from(error: ManifestError) -> Self {
        match error {
            ManifestError::Warehouse(error) => error.into(),
            other => Self::internal(other.to_string()),
        }
    }
}

type Result<T> = std::result::Result<T, ManifestError>;

/// One data file, as a manifest adds or deletes it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub is_added: bool,
    /// In Paimon's binary row format, after a count of its fields in four big-endian bytes.
    pub partition: Vec<u8>,
    pub bucket: i64,
    pub total_buckets: i64,
    pub level: i64,
    pub file_name: String,
    pub file_size: i64,
    pub row_count: i64,
    pub created_millis: i64,
}

/// The manifests of one table, which all its branches share.
#[derive(Clone, Copy)]
pub struct Manifests<'a> {
    pub warehouse: &'a Warehouse,
    pub table_dir: &'a str,
}

impl Manifests<'_> {
    /// The manifests whose entries add up to the snapshot's data files.
    pub async fn of(&self, snapshot: &Snapshot) -> Result<Vec<String>> {
        let base = self.listed(snapshot, BASE).await?;
        Ok([base, self.listed(snapshot, DELTA).await?].concat())
    }

    /// The manifests in the snapshot's [`BASE`] or [`DELTA`].
    pub async fn listed(&self, snapshot: &Snapshot, list: &str) -> Result<Vec<String>> {
        let name: String = field(snapshot, list).ok_or_else(|| {
            let why = format!("snapshot {} names none", snapshot.id);
            ManifestError::Unreadable(list.to_owned(), why)
        })?;
        let mut names = Vec::new();
        self.read(&name, |record| {
            names.push(text(&record, "_FILE_NAME")?);
            Ok(())
        })
        .await?;
        Ok(names)
    }

    /// Shows each entry of a manifest to `visit`, so that only one file is in memory at a time.
    pub async fn entries(&self, manifest: &str, mut visit: impl FnMut(Entry)) -> Result<()> {
        self.read(manifest, |record| Entry::of(&record).map(&mut visit))
            .await
    }

    pub fn key(&self, name: &str) -> String {
        format!("{}/manifest/{name}", self.table_dir)
    }

    pub async fn bytes(&self, name: &str) -> Result<Bytes> {
        // A writer chose the name, and must not reach another table with it.
        if name.is_empty()
            || name.starts_with('.')
            || name.contains(|c: char| c == '/' || c.is_control())
        {
            let why = "that is no name for a file".to_owned();
            return Err(ManifestError::Unreadable(format!("{name:?}"), why));
        }
        let file = self
            .warehouse
            .read_up_to(&self.key(name), MAX_BYTES)
            .await?;
        file.ok_or_else(|| ManifestError::Missing(self.place(name)))
    }

    pub fn place(&self, name: &str) -> String {
        self.warehouse.locate(&self.key(name))
    }

    async fn read(&self, name: &str, mut visit: impl FnMut(Value) -> Parsed<()>) -> Result<()> {
        let file = self.bytes(name).await?;
        let read = aside(|| {
            let mut records = Reader::new(&file[..]).map_err(|error| error.to_string())?;
            records.try_for_each(|record| visit(record.map_err(|error| error.to_string())?))
        });
        let unreadable = |why| ManifestError::Unreadable(self.place(name), why);
        read.await.map_err(unreadable)
    }
}

pub type Parsed<T> = std::result::Result<T, String>;

impl Entry {
    pub fn of(record: &Value) -> Parsed<Self> {
        let file = member(record, "_FILE")?;
        let Value::Bytes(partition) = member(record, "_PARTITION")? else {
            return Err("_PARTITION is not bytes".into());
        };
        Ok(Self {
            is_added: number(record, "_KIND")? == 0,
            partition: partition.clone(),
            bucket: number(record, "_BUCKET")?,
            total_buckets: number(record, "_TOTAL_BUCKETS")?,
            level: number(file, "_LEVEL")?,
            file_name: text(file, "_FILE_NAME")?,
            file_size: number(file, "_FILE_SIZE")?,
            row_count: number(file, "_ROW_COUNT")?,
            created_millis: number(file, "_CREATION_TIME").unwrap_or(0),
        })
    }
}

/// Java wraps every record, and each field that may be null, in a union.
pub fn plain(value: &Value) -> &Value {
    match value {
        Value::Union(_, inner) => inner,
        other => other,
    }
}

pub fn member<'a>(record: &'a Value, name: &str) -> Parsed<&'a Value> {
    let Value::Record(fields) = plain(record) else {
        return Err(format!("{name} is not in a record"));
    };
    let found = fields.iter().find(|(field, _)| field == name);
    found
        .map(|(_, value)| plain(value))
        .ok_or_else(|| format!("it has no {name}"))
}

pub fn number(record: &Value, name: &str) -> Parsed<i64> {
    match *member(record, name)? {
        Value::Int(number) => Ok(number.into()),
        Value::Long(number)
        | Value::TimestampMillis(number)
        | Value::LocalTimestampMillis(number) => Ok(number),
        _ => Err(format!("{name} is not a number")),
    }
}

pub fn text(record: &Value, name: &str) -> Parsed<String> {
    match member(record, name)? {
        Value::String(text) => Ok(text.clone()),
        _ => Err(format!("{name} is not text")),
    }
}
