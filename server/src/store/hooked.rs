//! A store whose transactions a test can delay, lose or overtake. It is here, and not in the tests'
//! library, so that this crate's own tests can use it too.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Changes, KeyRange, Page, Revision, SharedStore, Store, StoreError, Txn, TxnResult};

pub struct Hooked<H> {
    store: SharedStore,
    hook: H,
    /// The range reads, and the keys that they have given.
    pub range_work: AtomicUsize,
}

/// `hook` gets each transaction, with the store that it was meant for.
pub fn hooked<F, H: Fn(SharedStore, Txn) -> F>(store: &SharedStore, hook: H) -> Arc<Hooked<H>> {
    let (store, range_work) = (store.clone(), AtomicUsize::new(0));
    Arc::new(Hooked {
        store,
        hook,
        range_work,
    })
}

#[async_trait::async_trait]
impl<H, F> Store for Hooked<H>
where
    H: Fn(SharedStore, Txn) -> F + Send + Sync + 'static,
    F: Future<Output = Result<TxnResult, StoreError>> + Send,
{
    async fn txn(&self, txn: Txn) -> Result<TxnResult, StoreError> {
        (self.hook)(self.store.clone(), txn).await
    }

    async fn range(
        &self,
        range: KeyRange,
        limit: usize,
        at: Option<Revision>,
    ) -> Result<Page, StoreError> {
        let page = self.store.range(range, limit, at).await?;
        (self.range_work).fetch_add(1 + page.entries.len(), Ordering::Relaxed);
        Ok(page)
    }

    async fn format(&self) -> Result<i64, StoreError> {
        self.store.format().await
    }

    fn watch(&self, range: KeyRange, from: Revision) -> Changes {
        self.store.watch(range, from)
    }
}
