//! What the adapter needs from a catalog, built-in or upstream.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::{Call, Commit, Identifier, Snapshot};
use crate::lease::Fence;
use crate::rest::{Origin, Reply, RestError};
use crate::turns::Outcome;

/// One branch of one incarnation of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    pub name: Identifier,
    /// The `id` with which loading this branch answers, and which writers send as `tableId`.
    pub id: String,
    /// The resource of its commit lease. It outlives a rename, but not a drop.
    pub resource: String,
    pub options: BTreeMap<String, String>,
}

/// What a catalog knows of a snapshot id.
#[derive(Clone, Debug)]
pub enum History {
    Published(Snapshot),
    /// Never published, rolled back or expired.
    Absent,
    /// The catalog cannot be asked.
    Unavailable,
}

/// The calls of the commit flow. An error of 500 from `publish` means that the outcome is unknown;
/// any other error means that nothing was published.
#[async_trait]
pub trait Catalog: Send + Sync + 'static {
    /// Whether `publish` checks and ends the lease in the transaction that publishes.
    fn fences(&self) -> bool;

    /// Loads a branch, or says that the caller may not.
    async fn table(&self, origin: &Origin, name: &Identifier) -> Result<Table, RestError>;

    /// The branch's newest published snapshot, read linearizably.
    async fn head(&self, origin: &Origin, table: &Table) -> Result<Option<Snapshot>, RestError>;

    /// The published snapshot with an id below the head's.
    async fn history(&self, origin: &Origin, table: &Table, id: i64) -> Result<History, RestError>;

    /// Makes the commit the branch's head. Token 0 means that no lease may exist.
    async fn publish(
        &self,
        origin: &Origin,
        table: &Table,
        commit: &Commit,
        token: i64,
    ) -> Result<Outcome, RestError>;

    /// The branch as it was last loaded here. It is only for [`publish_unread`](Self::publish_unread).
    fn last_seen(&self, _: &Identifier) -> Option<Table> {
        None
    }

    /// Publishes behind the fence, if the table and its head are still as they were last seen.
    /// False means that nothing was written, and says nothing else.
    async fn publish_unread(&self, _: &Table, _: &Commit, _: &Fence) -> Result<bool, RestError> {
        Ok(false)
    }
}

/// A catalog that lives in this process, and so answers every other route too.
#[async_trait]
pub trait LocalCatalog: Catalog {
    /// Never gets a commit, a commit-lock call or `Route::Other`.
    async fn call(&self, call: Call) -> Result<Reply, RestError>;
}
