//! Takes a branch back to an earlier snapshot. It ignores the commit lease: that holder's next
//! commit is simply on an old head.

use prost::Message;
use serde::Deserialize;

use super::error::log_unfinished;
use super::history::no_snapshot;
use super::intake::Doomed;
use super::records::{BranchRecord, Published, Work};
use super::state::{Attempts, Branch, TABLE, field, no_table};
use super::{Builtin, Result, audit};
use crate::paimon::{Call, Identifier, Snapshot};
use crate::rest::RestError;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rollback {
    instant: Instant,
    from_snapshot: Option<i64>,
    table_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
enum Instant {
    Snapshot { snapshot_id: i64 },
    Tag { tag_name: String },
}

impl Branch {
    /// The branch's record with a head that no commit led to, and other snapshots from `from_id` on.
    /// Those up to `kept` stay as they were.
    pub fn moved_to(&self, head: Published, from_id: i64, kept: i64) -> Vec<u8> {
        let record = BranchRecord {
            head: Some(head),
            epoch: self.record.epoch + 1,
            reused_up_to: self.record.reused_up_to.max(self.head_id()),
            first_id: self.record.first_id.min(from_id),
            kept_up_to: match self.record.reused_up_to {
                0 => kept,
                _ => self.record.kept_up_to.min(kept),
            },
        };
        record.encode_to_vec()
    }
}

impl Builtin {
    pub(super) async fn rollback(&self, name: &Identifier, call: &Call) -> Result<()> {
        let request: Rollback = call.json()?;
        let branch = self.load(name).await?;
        if request.table_id.is_some_and(|id| id != branch.table.id) {
            return Err(no_table(name));
        }
        let lock = self.lock(&branch).await?;
        lock.take_in(name).await?;
        // Under the lock the history only grows, so the target need be found only once.
        let (branch, _) = lock.branch(name).await?;
        let target = match &request.instant {
            Instant::Snapshot { snapshot_id } => self.retained(&branch, *snapshot_id).await?,
            Instant::Tag { tag_name } => self.tagged(&branch, tag_name).await?,
        };
        let head = self.as_head(&branch, &target).await?;
        let mut doomed = Doomed::from_snapshot(target.id + 1);
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let (branch, _) = lock.branch(name).await?;
            if let Some(from) = request.from_snapshot {
                check_origin(&branch, from, target.id)?;
            }
            doomed.add_snapshots(&lock, &branch, None).await?;
            let mut txn = self.metadata.begin();
            txn.alter(
                &branch.entity,
                branch.moved_to(head.clone(), target.id, target.id),
            )?;
            if lock
                .start_job(txn, &branch, Work::Trim(()), doomed.discards(&branch))
                .await?
            {
                let ids = format!("from snapshot {} to {}", branch.head_id(), target.id);
                audit::log(call, "rolled back", TABLE, name, ids);
                log_unfinished(name, lock.finish_job().await);
                return Ok(());
            }
        }
    }

    /// A snapshot whose data is still there: it has not expired, or a tag keeps it.
    async fn retained(&self, branch: &Branch, id: i64) -> Result<Snapshot> {
        if let Some(snapshot) = self.snapshot(branch, id).await? {
            return Ok(snapshot);
        }
        if (1..branch.head_id()).contains(&id) {
            for name in self.warehouse.tags(&branch.dir()).await? {
                match self.tag(branch, &name).await {
                    Ok(Some(tag)) if tag.snapshot.id == id => return Ok(tag.snapshot),
                    Err(error) if error.status == http::StatusCode::SERVICE_UNAVAILABLE => {
                        return Err(error);
                    }
                    _ => {}
                }
            }
        }
        Err(no_snapshot(id))
    }

    /// One of the branch's snapshots, with its totals if the store still has them.
    pub(super) async fn as_head(&self, branch: &Branch, snapshot: &Snapshot) -> Result<Published> {
        let recent = self.recent(branch).await?;
        let kept = recent.into_iter().find(|(it, _)| it.id == snapshot.id);
        Ok(Published {
            snapshot: snapshot.json().to_owned().into(),
            totals: kept.and_then(|(_, published)| published.totals),
        })
    }
}

fn check_origin(branch: &Branch, from: i64, target: i64) -> Result<()> {
    let refuse = |why: String| Err(RestError::new(http::StatusCode::CONFLICT, why));
    let head = branch.head_id();
    if from != head {
        return refuse(format!("Latest snapshot {head} is not {from}"));
    }
    // A writer undoes a compaction that is in its way by naming only its id. If a rival has done so
    // first, that id now holds the rival's rows.
    let kind: Option<String> = branch.head.as_ref().and_then(|it| field(it, "commitKind"));
    if branch.has_reused_its_head_id() && target == head - 1 && kind.as_deref() != Some("COMPACT") {
        return refuse(format!(
            "the id {head} has been reused since a rollback, and is not a compaction now; \
             to undo it anyway, leave out fromSnapshot"
        ));
    }
    Ok(())
}
