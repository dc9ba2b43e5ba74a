//! A transactional key-value store shaped like etcd. Everything above it is written once.

mod types;

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;

pub use types::{
    Compare, Event, KeyRange, KeyValue, Op, OpResult, Page, Priority, Revision, StoreError, Txn,
    TxnResult,
};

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
}
