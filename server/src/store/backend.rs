//! What the batcher asks of a database.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::{Changes, FORMAT, KeyRange, Page, Revision, StoreError, Txn, TxnResult};

/// A database that commits batches. [`Batcher`](super::Batcher) makes a store of it.
#[async_trait]
pub trait Backend: Send + Sync + 'static {
    fn limits(&self) -> Limits;

    /// Runs all of the batch at one revision or none of it, and gives one result for each member.
    ///
    /// Every compare sees the state before the batch. A batch without writes should be served as
    /// a read.
    async fn commit(&self, batch: Arc<[Txn]>) -> Result<Vec<TxnResult>, StoreError>;

    /// As [`Store::range`](super::Store::range), with a `limit` of at least one.
    async fn range(
        &self,
        range: KeyRange,
        limit: usize,
        at: Option<Revision>,
    ) -> Result<Page, StoreError>;

    fn watch(&self, range: KeyRange, from: Revision) -> Changes;

    async fn format(&self) -> Result<i64, StoreError>;

    async fn status(&self) -> Result<StoreStatus, StoreError>;

    async fn compact(&self, revision: Revision) -> Result<(), StoreError>;

    fn stopped(&self) -> Option<Stopped> {
        None
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stopped {
    pub reason: String,
    /// False while a new process, which knows nothing of this, could issue old tokens again.
    pub restart_is_safe: bool,
}

/// How much a backend takes at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// For writes, a batch's length plus its widest member. For reads, all its compares and ops.
    pub batch_ops: usize,
    /// The size past which no further transaction joins a batch.
    pub batch_bytes: usize,
    /// Batches of writes under way at once. As many batches of reads may run beside them.
    pub in_flight: usize,
}

impl Limits {
    /// What etcd accepts with its default flags.
    pub const ETCD: Self = Self {
        batch_ops: 128,
        batch_bytes: 1 << 20,
        in_flight: 2,
    };
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct StoreStatus {
    pub revision: Revision,
    /// The size of the database, which is what counts against etcd's quota.
    pub size_bytes: u64,
    /// The part of it that a defragmentation would keep, where known.
    pub used_bytes: Option<u64>,
    /// The size at which etcd stops writing, where known.
    pub quota_bytes: Option<u64>,
    /// In etcd's words, such as `alarm:NOSPACE`.
    pub alarms: Vec<String>,
}

/// One request to the backend, once it has ended.
#[derive(Debug, Clone, Copy)]
pub struct BatchReport<'a> {
    pub transactions: usize,
    pub read_only: bool,
    pub latency: Duration,
    pub error: Option<&'a StoreError>,
}

/// Called on the hot path: it must not block.
pub type BatchObserver = Box<dyn Fn(BatchReport<'_>) + Send + Sync>;

/// Why a store cannot be opened. Trying again will not help until someone acts.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    #[error("the data directory {} is in use by another Leasegate process", .0.display())]
    InUse(PathBuf),
    #[error(
        "{place} holds data of format {found}, and this Leasegate reads formats 1 to {FORMAT}: \
         use a newer Leasegate"
    )]
    Format { place: String, found: String },
    #[error("cannot open the data directory {}: {cause}", dir.display())]
    Disk { dir: PathBuf, cause: String },
    #[error("cannot use etcd: {0}")]
    Etcd(String),
}
