//! A store in memory whose every request takes a set time. Under a paused clock, the time that a
//! call takes is then the count of the round trips that it waited for.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use leasegate::store::{
    Backend, Changes, KeyRange, Limits, Memory, Page, Revision, StoreError, StoreStatus, Txn,
    TxnResult,
};

/// Clones are further links to the same store.
#[derive(Clone)]
pub struct SlowStore {
    pub memory: Arc<Memory>,
    pub delay: Duration,
    pub fault: fn(&[Txn]) -> Option<StoreError>,
    /// Whether its watches stay silent.
    pub is_deaf: bool,
}

impl SlowStore {
    pub fn new(delay: Duration) -> Self {
        Self {
            memory: Arc::default(),
            delay,
            fault: |_| None,
            is_deaf: false,
        }
    }
}

#[async_trait]
impl Backend for SlowStore {
    fn limits(&self) -> Limits {
        Limits::ETCD
    }

    async fn commit(&self, batch: Arc<[Txn]>) -> Result<Vec<TxnResult>, StoreError> {
        tokio::time::sleep(self.delay).await;
        (self.fault)(&batch).map_or_else(|| self.memory.apply(&batch), Err)
    }

    async fn range(
        &self,
        range: KeyRange,
        limit: usize,
        at: Option<Revision>,
    ) -> Result<Page, StoreError> {
        tokio::time::sleep(self.delay).await;
        self.memory.range(range, limit, at).await
    }

    fn watch(&self, range: KeyRange, from: Revision) -> Changes {
        match self.is_deaf {
            true => futures::stream::pending().boxed(),
            false => self.memory.watch(range, from),
        }
    }

    async fn format(&self) -> Result<i64, StoreError> {
        self.memory.format().await
    }

    async fn status(&self) -> Result<StoreStatus, StoreError> {
        self.memory.status().await
    }

    async fn compact(&self, revision: Revision) -> Result<(), StoreError> {
        self.memory.compact(revision).await
    }
}
