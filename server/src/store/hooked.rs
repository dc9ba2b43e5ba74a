//! A store whose transactions a unit test can delay, lose or overtake.

use std::sync::Arc;

use super::{Changes, KeyRange, Page, Revision, SharedStore, Store, StoreError, Txn, TxnResult};

struct Hooked<H>(SharedStore, H);

/// `hook` gets each transaction, with the store that it was meant for.
pub(crate) fn hooked<F>(
    store: &SharedStore,
    hook: impl Fn(SharedStore, Txn) -> F + Send + Sync + 'static,
) -> SharedStore
where
    F: Future<Output = Result<TxnResult, StoreError>> + Send,
{
    Arc::new(Hooked(store.clone(), hook))
}

#[async_trait::async_trait]
impl<H, F> Store for Hooked<H>
where
    H: Fn(SharedStore, Txn) -> F + Send + Sync + 'static,
    F: Future<Output = Result<TxnResult, StoreError>> + Send,
{
    async fn txn(&self, txn: Txn) -> Result<TxnResult, StoreError> {
        self.1(self.0.clone(), txn).await
    }

    async fn range(
        &self,
        range: KeyRange,
        limit: usize,
        at: Option<Revision>,
    ) -> Result<Page, StoreError> {
        self.0.range(range, limit, at).await
    }

    async fn format(&self) -> Result<i64, StoreError> {
        self.0.format().await
    }

    fn watch(&self, range: KeyRange, from: Revision) -> Changes {
        self.0.watch(range, from)
    }
}
