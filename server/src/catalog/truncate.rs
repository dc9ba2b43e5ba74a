//! Writes the snapshot that empties a table, as Paimon's `TRUNCATE` would: its manifests delete
//! every data file, so that the files go when the snapshots before it expire.
//!
//! Each new Avro file is made of records of the head's own files, in their writer's schema. So it
//! keeps whatever fields that writer's version of Paimon has.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use apache_avro::types::Value;
use apache_avro::{Codec, DeflateSettings, Reader, Schema, Writer};
use serde_json::json;
use uuid::Uuid;

use super::Result;
use super::aside::aside;
use super::error::corrupt;
use super::manifests::{BASE, DELTA, Entry, ManifestError, Manifests, Parsed};
use super::state::field;
use crate::catalog::warehouse::Warehouse;
use crate::paimon::Snapshot;
use crate::rest::RestError;

pub struct Truncation {
    pub snapshot: Snapshot,
    files: Vec<String>,
}

impl Truncation {
    pub async fn write(
        manifests: Manifests<'_>,
        head: &Snapshot,
        schema_id: i64,
        now_millis: i64,
    ) -> Result<Self> {
        let mut output = Output {
            manifests,
            id: Uuid::new_v4(),
            files: Vec::new(),
        };
        let lists = output.write_lists(head).await.map_err(|error| match error {
            // It would fail again.
            ManifestError::Unreadable(..) => RestError::invalid(format!(
                "only a table with manifests in Avro can be replaced; overwrite it instead: {error}"
            )),
            // The head has expired meanwhile, or the warehouse is away.
            other => RestError::unavailable(other),
        })?;
        let [(base, base_size), (delta, delta_size)] = lists;
        let rows = field::<i64>(head, "totalRecordCount").unwrap_or(0);
        let mut snapshot = json!({
            "version": 3,
            "uuid": output.id.to_string(),
            "id": head.id.saturating_add(1),
            "schemaId": schema_id,
            BASE: base,
            "baseManifestListSize": base_size,
            DELTA: delta,
            "deltaManifestListSize": delta_size,
            "commitUser": format!("replace-table-{}", output.id),
            "commitIdentifier": i64::MAX,
            "commitKind": "OVERWRITE",
            "timeMillis": now_millis,
            "totalRecordCount": 0,
            "deltaRecordCount": rows.saturating_neg(),
        });
        // These never fall.
        for name in ["watermark", "nextRowId"] {
            if let Some(value) = field::<i64>(head, name) {
                snapshot[name] = value.into();
            }
        }
        let snapshot = Snapshot::parse(snapshot.to_string().as_bytes());
        Ok(Self {
            snapshot: snapshot.map_err(|error| corrupt("the new snapshot", error))?,
            files: output.files,
        })
    }

    /// For one that another commit got in before.
    pub async fn delete(self, warehouse: &Warehouse) -> Result<()> {
        for key in &self.files {
            warehouse.delete(key).await?;
        }
        Ok(())
    }
}

type Done<T> = std::result::Result<T, ManifestError>;

struct Output<'a> {
    manifests: Manifests<'a>,
    id: Uuid,
    files: Vec<String>,
}

impl Output<'_> {
    /// The names and sizes of the new base and delta.
    async fn write_lists(&mut self, head: &Snapshot) -> Done<[(String, i64); 2]> {
        let names = self.manifests.of(head).await?;
        let hasher = RandomState::new();
        let identity =
            |it: &Entry| hasher.hash_one((&it.partition, it.bucket, it.level, &it.file_name));
        let mut live = HashSet::new();
        for name in &names {
            let note = |entry: Entry| match entry.is_added {
                true => drop(live.insert(identity(&entry))),
                false => drop(live.remove(&identity(&entry))),
            };
            self.manifests.entries(name, note).await?;
        }

        let list = |which| field::<String>(head, which).unwrap_or_default();
        let (_, mut base) = self.read(&list(BASE), |_| Ok(true)).await?;
        let (layout, listed) = self.read(&list(DELTA), |_| Ok(true)).await?;
        base.extend(listed);
        let mut delta = Vec::new();
        // Newest first: a file may have been added, deleted and added again.
        for (name, listed) in names.iter().zip(&base).rev() {
            let is_live = |record: &mut Value| {
                let entry = Entry::of(record)?;
                set(record, "_KIND", Value::Int(1))?;
                Ok(entry.is_added && live.remove(&identity(&entry)))
            };
            let (schema, deletions) = self.read(name, is_live).await?;
            if deletions.is_empty() {
                continue;
            }
            let (file, size) = self.write("manifest", &schema, &deletions).await?;
            // Its ranges of partitions, buckets and levels still cover these entries.
            let mut listed = listed.clone();
            let changes = [
                ("_FILE_NAME", Value::String(file)),
                ("_FILE_SIZE", Value::Long(size)),
                ("_NUM_ADDED_FILES", Value::Long(0)),
                ("_NUM_DELETED_FILES", Value::Long(deletions.len() as i64)),
            ];
            let changed = changes
                .into_iter()
                .try_for_each(|(field, to)| set(&mut listed, field, to));
            changed.map_err(|why| self.unreadable(name, why))?;
            delta.push(listed);
        }
        Ok([
            self.write("manifest-list", &layout, &base).await?,
            self.write("manifest-list", &layout, &delta).await?,
        ])
    }

    /// A file's schema, and the records that `keep` takes.
    async fn read(
        &self,
        name: &str,
        mut keep: impl FnMut(&mut Value) -> Parsed<bool>,
    ) -> Done<(Schema, Vec<Value>)> {
        let file = self.manifests.bytes(name).await?;
        let read = aside(|| {
            let reader = Reader::new(&file[..]).map_err(|error| error.to_string())?;
            let (schema, mut records) = (reader.writer_schema().clone(), Vec::new());
            for record in reader {
                let mut record = record.map_err(|error| error.to_string())?;
                if keep(&mut record)? {
                    records.push(record);
                }
            }
            Ok((schema, records))
        });
        read.await.map_err(|why| self.unreadable(name, why))
    }

    async fn write(
        &mut self,
        kind: &str,
        schema: &Schema,
        records: &[Value],
    ) -> Done<(String, i64)> {
        let name = format!("{kind}-{}-{}", self.id, self.files.len());
        let encode = || {
            // Every Avro reader has this codec.
            let codec = Codec::Deflate(DeflateSettings::default());
            let mut writer = Writer::with_codec(schema, Vec::new(), codec)?;
            writer.extend_from_slice(records)?;
            writer.into_inner()
        };
        let file = aside(encode)
            .await
            .map_err(|why| self.unreadable(&name, why.to_string()))?;
        let (key, size) = (self.manifests.key(&name), file.len() as i64);
        self.manifests.warehouse.create(&key, file.into()).await?;
        self.files.push(key);
        Ok((name, size))
    }

    fn unreadable(&self, name: &str, why: String) -> ManifestError {
        ManifestError::Unreadable(self.manifests.place(name), why)
    }
}

fn set(record: &mut Value, name: &str, value: Value) -> Parsed<()> {
    let Value::Record(fields) = inner(record) else {
        return Err(format!("{name} is not in a record"));
    };
    let found = fields.iter_mut().find(|(field, _)| field == name);
    *inner(&mut found.ok_or_else(|| format!("it has no {name}"))?.1) = value;
    Ok(())
}

fn inner(value: &mut Value) -> &mut Value {
    match value {
        Value::Union(_, inner) => inner,
        other => other,
    }
}
