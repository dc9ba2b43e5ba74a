//! Takes in snapshot files, one transaction each, as if they had been committed.

use std::time::SystemTime;

use super::discards::epochs;
use super::{Found, Shelf, Verdict, report_taken};
use crate::catalog::Result;
use crate::catalog::commit::MAX_SNAPSHOT_BYTES;
use crate::catalog::lock::Lock;
use crate::catalog::state::{Branch, field, millis};
use crate::catalog::warehouse::Series;
use crate::paimon::{Identifier, Snapshot};

impl Lock<'_> {
    /// False means that the files must be listed again.
    pub(super) async fn take_snapshots(
        &self,
        name: &Identifier,
        markers: &[String],
        ids: &[i64],
    ) -> Result<bool> {
        let (mut branch, mut current) = self.branch(name).await?;
        let shelf = self.shelf(&branch);
        // Once one file has been taken in, no stale file can have been built on the head.
        let mut markers = Some(markers);
        loop {
            let past = &ids[ids.partition_point(|id| *id <= branch.head_id())..];
            let Some(&id) = past.first() else {
                return Ok(true);
            };
            let verdict = match self.read_whole(&shelf, Series::Snapshot, id).await? {
                Found::Not(verdict) => verdict,
                Found::Whole(_, next) => {
                    // This sets a rival aside, which the checks must know of.
                    self.write_schema(&branch, &current).await?;
                    let next = Next {
                        snapshot: next,
                        id,
                        is_first: past.len() == ids.len(),
                        is_last: past.len() == 1,
                        newest_schema: current.schema.id,
                    };
                    match self
                        .objection(&shelf, &branch, &next, markers.take())
                        .await?
                    {
                        Some(why) => Verdict::Refused(format!("snapshot {id} {why}")),
                        None => self.take_snapshot(&shelf, &branch, &next).await?,
                    }
                }
            };
            match verdict {
                Verdict::Taken => report_taken(name, Series::Snapshot, id),
                Verdict::Again => return Ok(false),
                Verdict::Refused(why) => {
                    shelf.clear(Series::Snapshot, past, &why).await?;
                    // The writer's hint names a file that is gone.
                    return self.write_head(&branch).await.map(|()| true);
                }
            }
            (branch, current) = self.branch(name).await?;
        }
    }

    /// Why a snapshot could be no head, whatever it was built on.
    async fn objection(
        &self,
        shelf: &Shelf<'_>,
        branch: &Branch,
        next: &Next,
        markers: Option<&[String]>,
    ) -> Result<Option<&'static str>> {
        let snapshot = &next.snapshot;
        let schema = field::<i64>(snapshot, "schemaId").filter(|id| *id <= next.newest_schema);
        Ok(match schema {
            _ if snapshot.id != next.id => Some("holds another id than its name"),
            _ if snapshot.json().len() > MAX_SNAPSHOT_BYTES => Some("is larger than 512 KiB"),
            None => Some("names no schema of the table"),
            Some(id) if self.is_ambiguous(shelf, id).await? => {
                Some("may have been written for a schema that was set aside")
            }
            _ if self.may_be_stale(branch, snapshot, markers).await? => {
                Some("may be left from before a rollback or a drop of the branch")
            }
            // An earlier one may be expiring at this moment.
            _ if next.is_last && self.manifests(branch).lack(snapshot).await? => {
                Some("has lost its manifests")
            }
            _ => None,
        })
    }

    /// A sidecar that knows only format 1 records no discards, so the time must tell.
    async fn may_be_stale(
        &self,
        branch: &Branch,
        next: &Snapshot,
        markers: Option<&[String]>,
    ) -> Result<bool> {
        let Some(markers) = markers else {
            return Ok(false);
        };
        let written = field::<i64>(next, "timeMillis");
        let predates = |time: SystemTime| written.is_none_or(|it| it <= millis(time));
        if branch.name.branch.is_some() && predates(branch.entity.created) {
            return Ok(true);
        }
        let is_recorded = epochs(markers, &branch.entity.id).len() as u64 == branch.record.epoch;
        if is_recorded || next.id > branch.record.reused_up_to {
            return Ok(false);
        }
        // While such a sidecar may be running, a writer's clock is not trusted with that.
        Ok(predates(branch.entity.updated) || !self.has_format_2().await?)
    }

    async fn take_snapshot(
        &self,
        shelf: &Shelf<'_>,
        branch: &Branch,
        file: &Next,
    ) -> Result<Verdict> {
        let (manifests, next) = (self.manifests(branch), &file.snapshot);
        if let Some(head) = &branch.head {
            let own = head.json().to_owned().into();
            if !self.has_expired(branch, head, file).await? {
                shelf.put(Series::Snapshot, head.id, own).await?;
                let is_contested = branch.has_reused_its_head_id()
                    || !shelf.rivals(Series::Snapshot, head.id).await?.is_empty();
                if next.id != head.id + 1 || !manifests.prove(head, next, is_contested).await? {
                    return Ok(Verdict::Refused(format!(
                        "snapshot {} was not built on the catalog's snapshot {}",
                        next.id, head.id
                    )));
                }
            } else if !manifests.lack(head).await? {
                // Expiry would have deleted them, so the writers may never have seen this head.
                let why = "writers went on without the catalog until its head's id had expired";
                shelf.keep(head.id, own, why).await?;
            }
        }
        let follows = next.id == branch.head_id() + 1;
        let totals = match branch.totals().filter(|_| follows) {
            Some(totals) => manifests.add_delta(totals, next).await.ok(),
            None => None,
        };
        let (mut txn, _) = self.advance(branch, next, totals)?;
        if !follows {
            // The ring of recent snapshots has no gaps.
            txn = self.metadata.begin();
            txn.alter(&branch.entity, branch.with_head(next, branch.record.epoch))?;
            txn.then([branch.forget_recent()]);
        }
        Ok(match self.commit(txn).await? {
            true => Verdict::Taken,
            false => Verdict::Again,
        })
    }

    /// Whether writers have gone so far that they expired the head. Nobody can read it then, and
    /// what is left of their history is the table.
    async fn has_expired(&self, branch: &Branch, head: &Snapshot, next: &Next) -> Result<bool> {
        // Expiry deletes manifests, unless a tag keeps them, then files, and then writes the hint.
        let earliest = self.hint(&branch.dir().earliest(Series::Snapshot)).await?;
        Ok(self.manifests(branch).lack(head).await?
            || (next.is_first && next.id > head.id + 1)
            || earliest.is_some_and(|id| head.id < id && id <= next.id))
    }
}

/// The first file past the head.
struct Next {
    snapshot: Snapshot,
    /// In the file's name.
    id: i64,
    /// Among all the files.
    is_first: bool,
    is_last: bool,
    newest_schema: i64,
}
