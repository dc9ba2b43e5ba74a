//! The commits that this sidecar has told 409 lately. Forgetting one costs time, never safety.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::commit::Commit;
use super::table::Finding;

const REMEMBERED: usize = 4096;

struct Refusal {
    id: i64,
    parent: Option<i64>,
    /// Its one table, as that was loaded.
    table: Option<Finding>,
}

#[derive(Default)]
pub struct Refusals(Mutex<VecDeque<Refusal>>);

fn parent(commit: &Commit) -> Option<i64> {
    commit.added().next()?.parent_snapshot_id
}

impl Refusals {
    fn newest_first(&self) -> MutexGuard<'_, VecDeque<Refusal>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, commit: &Commit, table: Option<Finding>) {
        let mut refusals = self.newest_first();
        refusals.truncate(REMEMBERED - 1);
        refusals.push_front(Refusal {
            id: commit.id(),
            parent: parent(commit),
            table: table.filter(|_| !commit.is_transaction),
        });
    }

    pub fn has(&self, commit: &Commit) -> bool {
        let id = commit.id();
        self.newest_first().iter().any(|it| it.id == id)
    }

    /// Gives the table, once, if the commit has been built anew since it was refused. The table
    /// stands still for that attempt, which is worth sending on without another load.
    pub fn table_of_retry(&self, commit: &Commit) -> Option<Finding> {
        let (mut refusals, id) = (self.newest_first(), commit.id());
        let refusal = refusals.iter_mut().find(|it| it.id == id)?;
        (refusal.table).take_if(|_| refusal.parent != parent(commit) && !commit.is_transaction)
    }
}
