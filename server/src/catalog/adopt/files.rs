//! Reads where a branch stands from its files alone. That takes the same few reads for any amount
//! of data.

use std::collections::HashSet;

use bytes::Bytes;
use prost::Message;
use serde::de::DeserializeOwned;

use crate::catalog::cards::time;
use crate::catalog::commit::MAX_SNAPSHOT_BYTES;
use crate::catalog::intake::{digest, last_marker};
use crate::catalog::records::{BranchRecord, Links, Published, TableRecord};
use crate::catalog::schema::Schema;
use crate::catalog::state::{Attempts, BRANCH, field, schema_segment};
use crate::catalog::warehouse::{BranchDir, Series};
use crate::catalog::{Builtin, Result};
use crate::metadata::{Birth, Entity, Segment, Transaction};
use crate::paimon::{MAIN, Snapshot, check_options};
use crate::rest::RestError;

pub struct Found {
    name: String,
    pub schema: Schema,
    schema_file: Bytes,
    record: BranchRecord,
    birth: Birth,
}

impl Found {
    /// Its links are not checked: the branches that they name may be yet to come.
    pub fn link(&self, table: &mut TableRecord) {
        let links = Links::of(self.schema.options());
        table.branches.insert(self.name.clone(), links);
    }

    pub fn create(&self, txn: &mut Transaction, table: &Entity) -> Result<()> {
        let (segment, body) = (
            Segment::new(BRANCH, &self.name),
            self.record.encode_to_vec(),
        );
        let branch = txn.create_as(self.birth.clone(), table, segment, body)?;
        txn.create(&branch, schema_segment(), self.schema_file.clone())?;
        Ok(())
    }
}

impl Builtin {
    /// `id` is the branch's, if its table's card has it. `None` means that there is no such branch.
    pub(super) async fn read_files(
        &self,
        table_dir: &str,
        name: &str,
        id: Option<&String>,
    ) -> Result<Option<Found>> {
        let dir = BranchDir::new(table_dir, name);
        let (mut markers, mut epoch) = (self.warehouse.list(&dir.discarded()).await?, 0);
        if let Some(id) = id {
            // Only its last change can be unfinished, and have left files that it discarded.
            (markers, epoch) = last_marker(&markers, id);
        } else if name == MAIN {
            markers.clear();
        }
        let leftovers = self.read_markers(&dir, &markers).await?;
        // Read first: a snapshot's schema was written before the snapshot.
        let head = self
            .newest_file::<Snapshot>(&dir, Series::Snapshot, &leftovers)
            .await?;
        let schema = self
            .newest_file::<Schema>(&dir, Series::Schema, &leftovers)
            .await?;
        let Some((schema_id, schema_file, schema)) = schema else {
            return match head {
                Some(_) if name == MAIN => {
                    Err(RestError::invalid("it has snapshots and no schema file"))
                }
                _ => Ok(None),
            };
        };
        let refuse = |series, id, why: &str| {
            let file = self.warehouse.locate(&dir.file(series, id));
            Err(RestError::invalid(format!("{file} {why}")))
        };
        if schema.id != schema_id {
            return refuse(Series::Schema, schema_id, "holds another id than its name");
        }
        check_options(schema.options())?;
        if let Some((id, _, head)) = &head {
            let why = match field::<i64>(head, "schemaId") {
                _ if head.id != *id => Some("holds another id than its name"),
                _ if head.json().len() > MAX_SNAPSHOT_BYTES => Some("is larger than 512 KiB"),
                needed => (needed > Some(schema_id))
                    .then_some("was written for a schema that has no file"),
            };
            if let Some(why) = why {
                return refuse(Series::Snapshot, *id, why);
            }
        }
        let head = head.map(|(_, _, head)| head);
        let record = BranchRecord {
            epoch,
            reused_up_to: head.as_ref().filter(|_| epoch > 0).map_or(0, |it| it.id),
            head: head.map(|head| Published {
                snapshot: head.json().to_owned().into(),
                totals: None,
            }),
            ..BranchRecord::default()
        };
        // Not now, or a commit that a writer has under way would look older than its branch.
        let mut birth = Birth::at(time(schema.time_millis));
        birth.id = id.cloned().unwrap_or(birth.id);
        Ok(Some(Found {
            name: name.into(),
            schema,
            schema_file,
            record,
            birth,
        }))
    }

    async fn newest_file<T: DeserializeOwned>(
        &self,
        dir: &BranchDir,
        series: Series,
        leftovers: &HashSet<String>,
    ) -> Result<Option<(i64, Bytes, T)>> {
        let mut attempts = Attempts::default();
        'list: loop {
            attempts.next().await?;
            for id in self.warehouse.ids(dir, series).await?.into_iter().rev() {
                let key = dir.file(series, id);
                // A writer may have gone on, and expired it.
                let Some(file) = self.warehouse.read(&key).await? else {
                    continue 'list;
                };
                if !leftovers.contains(&digest(&file)) {
                    let place = self.warehouse.locate(&key);
                    let unreadable =
                        |it| RestError::invalid(format!("{place} cannot be read: {it}"));
                    let parsed = serde_json::from_slice(&file).map_err(unreadable)?;
                    return Ok(Some((id, file, parsed)));
                }
            }
            return Ok(None);
        }
    }
}
