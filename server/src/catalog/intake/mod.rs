//! Snapshot and schema files that the store does not know: a writer went by the table's path, or the
//! store was restored from a backup. Each is somebody's acknowledged work. It is taken in if it was
//! built on what the store has, and otherwise set aside with its successors.

mod discards;
mod proof;
mod restored;
mod schemas;
mod shelf;
mod snapshots;

use std::time::Duration;

use bytes::Bytes;
use futures::try_join;

pub use discards::{Doomed, digest, last_marker};
pub use shelf::Shelf;

use super::Result;
use super::lock::Lock;
use super::state::Attempts;
use crate::catalog::warehouse::Series;
use crate::paimon::Identifier;
use crate::rest::RestError;
use crate::telemetry::metrics::METRICS;

/// How many files are worked on at once.
pub const WIDTH: usize = 8;

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// A file that does not parse is given up on when it has not changed for this many looks.
const QUIET_LOOKS: usize = 20;
const MAX_LOOKS: usize = 120;

/// The store keeps a file's JSON without the white space around it.
pub fn is_same(file: &[u8], stored: &[u8]) -> bool {
    file.trim_ascii() == stored.trim_ascii()
}

fn count(outcome: &'static str) {
    METRICS
        .foreign_files
        .get_or_create(&[("outcome", outcome)])
        .inc();
}

fn report_taken(name: &Identifier, series: Series, id: i64) {
    count("taken_in");
    let file = series.name(id);
    tracing::info!(table = ?name.to_string(), file, "took in a file that the store did not know");
}

/// What became of one file.
enum Verdict {
    Taken,
    Refused(String),
    /// The branch or its files changed meanwhile.
    Again,
}

impl Verdict {
    fn refused(why: &str) -> Self {
        Self::Refused(why.to_owned())
    }
}

enum Found<T> {
    Whole(Bytes, T),
    Not(Verdict),
}

impl Lock<'_> {
    /// Leaves no file past the branch's head or schema. The table must have no job.
    pub async fn take_in(&self, name: &Identifier) -> Result<()> {
        let dir = self.branch(name).await?.0.dir();
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            // Listed first: a file that is past a head read later was not published by us. And a
            // snapshot's schema was written before the snapshot.
            let folder = dir.discarded();
            let (snapshots, markers) = try_join!(
                self.warehouse.ids(&dir, Series::Snapshot),
                self.warehouse.list(&folder),
            )?;
            let schemas = self.warehouse.ids(&dir, Series::Schema).await?;
            if self.catch_up(name, &markers, &snapshots, &schemas).await?
                && self.take_schemas(name, &schemas).await?
                && self.take_snapshots(name, &markers, &snapshots).await?
            {
                return Ok(());
            }
        }
    }

    /// Reads a file that a writer may be in the middle of.
    async fn read_whole<T: serde::de::DeserializeOwned>(
        &self,
        shelf: &Shelf<'_>,
        series: Series,
        id: i64,
    ) -> Result<Found<T>> {
        let key = shelf.dir.file(series, id);
        let (mut last, mut quiet) = (None, 0);
        for _ in 0..MAX_LOOKS {
            let Some(file) = self.warehouse.read(&key).await? else {
                return Ok(Found::Not(Verdict::Again));
            };
            if shelf.is_discarded(&file).await? {
                let why = "it follows a file that was discarded";
                return Ok(Found::Not(Verdict::refused(why)));
            }
            let error = match serde_json::from_slice(&file) {
                Ok(parsed) => return Ok(Found::Whole(file, parsed)),
                Err(error) => error,
            };
            quiet = if last.as_ref() == Some(&file) {
                quiet + 1
            } else {
                0
            };
            if quiet == QUIET_LOOKS {
                let why = format!("{} cannot be read: {error}", series.name(id));
                return Ok(Found::Not(Verdict::Refused(why)));
            }
            last = Some(file);
            tokio::time::sleep(LOOK_EVERY).await;
        }
        let place = self.warehouse.locate(&key);
        Err(RestError::unavailable(format!(
            "{place} is still being written"
        )))
    }
}
