//! The commit loop: read the head, prepare, publish, and try again after a conflict, with a lease
//! around each attempt so that a slow writer is not overtaken for ever.
//!
//! Implement [`Commit`] for the work and give it to a [`Committer`]. `examples/commit_loop.rs` is a
//! whole program.

mod committer;
mod source;

use crate::Guard;

pub use committer::{Committer, Policy};
pub use source::{LeaseSource, Leased};

/// The steps of one commit. The loop calls them in order, once for each attempt.
pub trait Commit: Send {
    /// The published state that an attempt builds on.
    type Head: Send;
    /// What an attempt has made ready, such as files that nothing refers to yet.
    type Prepared: Send + Sync;
    /// What a publication gives.
    type Output: Send;
    /// Why a step failed. No such failure is retried.
    type Error: Send;

    /// Reads the published state.
    fn read_head(&mut self) -> impl Future<Output = Result<Self::Head, Self::Error>> + Send;

    /// Makes a successor of `head` without publishing it. If it fails, it cleans up after itself.
    fn prepare(
        &mut self,
        head: Self::Head,
        attempt: &Attempt,
    ) -> impl Future<Output = Result<Self::Prepared, Self::Error>> + Send;

    /// Publishes, if the head has not moved. Pass [`Attempt::token`] on to a store that can check
    /// it: the loop's own check cannot stop a process that pauses right after it.
    fn publish(
        &mut self,
        prepared: &Self::Prepared,
        attempt: &Attempt,
    ) -> impl Future<Output = Outcome<Self::Output, Self::Error>> + Send;

    /// Removes what was prepared. It is called only when that certainly was not published.
    fn clean_up(&mut self, prepared: Self::Prepared) -> impl Future<Output = ()> + Send;
}

/// How a write ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub enum Outcome<T, E> {
    /// It took effect.
    Published(T),
    /// It was refused because the head had moved.
    Conflict,
    /// It was refused because its token is no longer the lease's.
    Fenced,
    /// It certainly had no effect, for some other reason.
    Failed(E),
    /// It may have taken effect, or may yet. A timeout is always this.
    Unknown(E),
}

/// One pass through the steps.
#[derive(Debug)]
pub struct Attempt {
    number: u32,
    guard: Option<Guard>,
    /// Set from the start of a publication until its outcome is known.
    in_doubt: bool,
}

impl Attempt {
    /// Counts from 1.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The fencing token, or 0 if the attempt has no lease or its kind of lease has no tokens.
    pub fn token(&self) -> i64 {
        self.guard.as_ref().map_or(0, Guard::token)
    }

    /// The attempt's lease, for long work that wants to stop early once it is lost.
    pub fn guard(&self) -> Option<&Guard> {
        self.guard.as_ref()
    }

    fn is_lost(&self) -> bool {
        self.guard.as_ref().is_some_and(|guard| !guard.is_held())
    }

    async fn release(mut self) {
        if let Some(guard) = self.guard.take()
            && let Err(error) = guard.release().await
        {
            tracing::debug!(%error, "an attempt's lease was not released, and is left to expire");
        }
    }
}

/// A publication in doubt keeps its lease until that expires, even if the caller drops the loop.
impl Drop for Attempt {
    fn drop(&mut self) {
        if let Some(guard) = self.guard.take().filter(|_| self.in_doubt) {
            guard.abandon();
        }
    }
}

/// A commit that was published.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Committed<T> {
    /// What [`Commit::publish`] gave.
    pub output: T,
    /// How many attempts it took, the last included.
    pub attempts: u32,
}

/// How the last attempt ended. After all but [`Error::Unknown`], nothing was published and all
/// that was prepared has been cleaned up.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error<E, L = crate::Error> {
    /// Another writer moved the head first.
    #[error("attempt {attempts}, the last, lost to another writer")]
    Conflict {
        /// How many attempts were made.
        attempts: u32,
    },
    /// The lease could not be had.
    #[error("attempt {attempts}, the last, did not get the lease: {cause}")]
    NoLease {
        /// How many attempts were made.
        attempts: u32,
        /// What the lease's source said.
        cause: L,
    },
    /// The lease ended before the attempt could publish.
    #[error("attempt {attempts}, the last, lost its lease before it could publish")]
    LeaseLost {
        /// How many attempts were made.
        attempts: u32,
    },
    /// One of the caller's steps failed.
    #[error("{0}")]
    Failed(E),
    /// The publication may have taken effect, or may yet. Nothing was cleaned up, and the lease is
    /// left to expire. Look for the commit in the published history before making it again.
    #[error("the commit may or may not have been published: {0}")]
    Unknown(E),
}
