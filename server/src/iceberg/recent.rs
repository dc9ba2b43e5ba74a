//! The commits that this sidecar has answered lately.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::commit::Commit;
use super::table::Finding;

const REMEMBERED: usize = 4096;

struct Answered {
    id: i64,
    base: Base,
    /// A hash of the path and the writer's name.
    writer: u64,
    at: Instant,
    is_refused: bool,
    /// Its one table, as that was loaded.
    table: Option<Finding>,
}

#[derive(Default)]
pub struct Recent(Mutex<VecDeque<Answered>>);

/// The parent and the sequence number, of which one changes when a commit is built anew.
type Base = Option<[Option<i64>; 2]>;

fn base(commit: &Commit) -> Base {
    (commit.added().next()).map(|it| [it.parent_snapshot_id, it.sequence_number])
}

fn key(commit: &Commit, writer: &str) -> u64 {
    foldhash::fast::FixedState::default().hash_one((&commit.path, writer))
}

impl Recent {
    fn newest_first(&self) -> MutexGuard<'_, VecDeque<Answered>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, commit: &Commit, writer: &str, is_refused: bool, table: Option<Finding>) {
        let mut recent = self.newest_first();
        recent.truncate(REMEMBERED - 1);
        recent.push_front(Answered {
            id: commit.id(),
            base: base(commit),
            writer: key(commit, writer),
            at: Instant::now(),
            is_refused,
            table: table.filter(|_| is_refused && !commit.is_transaction),
        });
    }

    /// Whether it was answered with a success, or left in doubt.
    pub fn may_have_landed(&self, commit: &Commit) -> bool {
        let id = commit.id();
        self.newest_first()
            .iter()
            .any(|it| it.id == id && !it.is_refused)
    }

    /// If the writer's last commit was refused, and this one is built anew: whether it has the same
    /// snapshot id, and the time between the two.
    pub fn retry(&self, commit: &Commit, writer: &str) -> Option<(bool, Duration)> {
        let (recent, writer) = (self.newest_first(), key(commit, writer));
        let last = recent.iter().find(|it| it.writer == writer)?;
        (last.is_refused && last.base != base(commit))
            .then(|| (last.id == commit.id(), last.at.elapsed()))
    }

    /// Gives the table, once, to a later attempt of a refused snapshot. The table stands still for
    /// that attempt, which is worth sending on without another load.
    pub fn table_of_retry(&self, commit: &Commit, writer: &str) -> Option<Finding> {
        let (mut recent, writer) = (self.newest_first(), key(commit, writer));
        let last = recent.iter_mut().find(|it| it.writer == writer)?;
        (last.table).take_if(|_| last.id == commit.id() && last.base != base(commit))
    }
}
