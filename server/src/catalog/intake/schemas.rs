//! Takes in schema files.

use bytes::Bytes;

use super::{Found, Shelf, Verdict, proof, report_taken};
use crate::catalog::Result;
use crate::catalog::lock::Lock;
use crate::catalog::schema::Schema;
use crate::catalog::state::{Branch, CurrentSchema};
use crate::catalog::warehouse::Series;
use crate::paimon::{Identifier, check_options};

impl Lock<'_> {
    /// False means that the files must be listed again.
    pub(super) async fn take_schemas(&self, name: &Identifier, ids: &[i64]) -> Result<bool> {
        loop {
            let (branch, current) = self.branch(name).await?;
            let past = &ids[ids.partition_point(|id| *id <= current.schema.id)..];
            let Some(&id) = past.first() else {
                return Ok(true);
            };
            let shelf = self.shelf(&branch);
            // This sets a rival aside, which the proof must know of.
            self.write_schema(&branch, &current).await?;
            match self.take_schema(&shelf, &branch, &current, id).await? {
                Verdict::Taken => report_taken(name, Series::Schema, id),
                Verdict::Again => return Ok(false),
                Verdict::Refused(why) => {
                    return shelf.clear(Series::Schema, past, &why).await.map(|()| true);
                }
            }
        }
    }

    async fn take_schema(
        &self,
        shelf: &Shelf<'_>,
        branch: &Branch,
        current: &CurrentSchema,
        id: i64,
    ) -> Result<Verdict> {
        let (file, next): (_, Schema) = match self.read_whole(shelf, Series::Schema, id).await? {
            Found::Whole(file, next) => (file, next),
            Found::Not(verdict) => return Ok(verdict),
        };
        let own = &current.schema;
        let is_contested = !shelf.rivals(Series::Schema, own.id).await?.is_empty();
        if id != own.id + 1 || next.id != id || (is_contested && !proof::extends(own, &next)) {
            let why = format!(
                "schema {id} was not built on the catalog's schema {}",
                own.id
            );
            return Ok(Verdict::Refused(why));
        }
        let mut txn = self.metadata.begin();
        // The Paimon that wrote it has checked its options, all but ours.
        let stored = check_options(next.options())
            .and_then(|()| current.replace(&mut txn, branch, &next, file));
        if let Err(error) = stored {
            return Ok(Verdict::Refused(format!(
                "in schema {id}, {}",
                error.message
            )));
        }
        Ok(match self.commit(txn).await? {
            true => Verdict::Taken,
            false => Verdict::Again,
        })
    }

    /// Whether data that names this schema may have been written for other columns with its ids.
    pub(super) async fn is_ambiguous(&self, shelf: &Shelf<'_>, id: i64) -> Result<bool> {
        let columns = |file: Option<Bytes>| {
            let schema: Schema = serde_json::from_slice(&file?).ok()?;
            Some(schema.definition.fields)
        };
        for rival in shelf.rivals(Series::Schema, id).await? {
            let Some(theirs) = columns(self.warehouse.read(&rival).await?) else {
                continue;
            };
            let ours = self
                .warehouse
                .read(&shelf.dir.file(Series::Schema, id))
                .await?;
            if columns(ours) != Some(theirs) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
