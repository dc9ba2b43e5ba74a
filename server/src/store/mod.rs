//! A transactional key-value store shaped like etcd. Everything above it is written once.

mod backend;
mod batch;
mod caller;
#[cfg(feature = "etcd")]
mod etcd;
mod hooked;
mod local;
mod types;

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;

pub use backend::{Backend, BatchObserver, BatchReport, Limits, OpenError, Stopped, StoreStatus};
pub use batch::Batcher;
pub use caller::Caller;
#[cfg(feature = "etcd")]
pub(crate) use etcd::{Connection, Report, Stamp, Work, describe_etcd_error, version_trouble};
#[cfg(feature = "etcd")]
pub use etcd::{DEFAULT_PREFIX, EtcdConfig, FORMAT_KEY};
pub use hooked::{Hooked, hooked};
pub use local::{Embedded, Memory, apply};
pub use types::{
    Compare, Event, KeyRange, KeyValue, Op, OpResult, Page, Priority, Revision, StoreError, Txn,
    TxnResult,
};

/// The version of the stored keys and values that a new store gets.
pub const FORMAT: i64 = 2;
/// The versions that are served. A store that holds another is refused.
const FORMATS: RangeInclusive<i64> = 1..=FORMAT;
/// Written only to raise the revision.
pub(crate) const RAISE_KEY: &str = "raise";
/// For the log of a sidecar that starts on format 1.
pub(crate) const UPGRADE_HINT: &str =
    "the store has format 1: once every sidecar is of this release, run `leasegate admin upgrade`";

/// Changes in revision order. Each item holds one or more whole revisions, and is never empty.
///
/// The stream outlives disconnects without a gap or a repeat. It ends after its first error, such as
/// [`StoreError::Compacted`]; the reader then lists again.
pub type Changes = BoxStream<'static, Result<Vec<Event>, StoreError>>;

pub type SharedStore = Arc<dyn Store>;

/// Every call is linearizable and returns within a few seconds.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Runs a transaction. It is durable before this returns.
    ///
    /// It takes its place in line when first polled. If the future is dropped it may still be
    /// applied, but not after a later transaction on the same keys, unless its outcome is unknown.
    /// One [`Caller`]'s writes of one priority to the same keys keep their order. A renewal, or
    /// another caller's transaction, may pass work that is still waited for.
    async fn txn(&self, txn: Txn) -> Result<TxnResult, StoreError>;

    /// Reads up to `limit` keys, as they were at revision `at` or as they are now.
    async fn range(
        &self,
        range: KeyRange,
        limit: usize,
        at: Option<Revision>,
    ) -> Result<Page, StoreError>;

    /// Follows every change in the range, starting with revision `from`.
    fn watch(&self, range: KeyRange, from: Revision) -> Changes;

    /// The format that the store has now. It only ever rises, so [`FORMAT`] costs no round trip.
    async fn format(&self) -> Result<i64, StoreError>;

    /// Tries to raise the revision by `count`, if the store can take that many writes side by side.
    async fn advance(&self, _count: usize) {}

    /// How far the store has come, and how large it is.
    async fn status(&self) -> Result<StoreStatus, StoreError> {
        Err(StoreError::Rejected("it reports no status".into()))
    }

    /// Forgets the history before `revision`. On etcd this is so for every user of the cluster.
    async fn compact(&self, _revision: Revision) -> Result<(), StoreError> {
        Err(StoreError::Rejected("it cannot be compacted".into()))
    }

    /// Why it will never serve again in this process, if that is so.
    fn stopped(&self) -> Option<Stopped> {
        None
    }

    /// Has every batch reported from now on. Only the first observer is kept.
    fn observe(&self, _observer: BatchObserver) {}
}

/// A store that keeps nothing, and works under a paused clock. Call it inside a tokio runtime.
pub fn in_memory() -> SharedStore {
    Batcher::start(Arc::new(Memory::default()))
}

/// Opens the embedded store in `dir`, or creates it. Call it inside a tokio runtime.
pub fn open_embedded(dir: impl AsRef<Path>) -> Result<SharedStore, OpenError> {
    Ok(Batcher::start(Arc::new(Embedded::open(dir.as_ref())?)))
}

/// Connects to etcd. If no member answers, the store opens all the same and keeps trying.
#[cfg(feature = "etcd")]
pub async fn open_etcd(config: EtcdConfig) -> Result<SharedStore, OpenError> {
    Ok(Batcher::start(Arc::new(etcd::Etcd::open(config).await?)))
}
