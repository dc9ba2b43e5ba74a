//! A backend in memory, for tests and simulations. It uses no thread and no clock.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;

use super::apply::{Table, apply};
use super::history::History;
use crate::store::{
    Backend, Changes, Event, FORMAT, KeyRange, KeyValue, Limits, Page, Revision, StoreError,
    StoreStatus, Txn, TxnResult,
};

type Entries = BTreeMap<Bytes, KeyValue>;

/// Several batchers may share one, as sidecars share etcd. It has etcd's limits.
pub struct Memory {
    state: Mutex<(Entries, Revision)>,
    history: Arc<History>,
    format: AtomicI64,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            state: Mutex::new((Entries::new(), 1)),
            history: History::new(1),
            format: FORMAT.into(),
        }
    }
}

impl Memory {
    pub fn of_format_1() -> Self {
        Self {
            format: 1.into(),
            ..Self::default()
        }
    }

    pub fn upgrade(&self) {
        self.format.store(FORMAT, Ordering::SeqCst);
    }

    /// [`Backend::commit`] for callers that are not async.
    pub fn apply(&self, batch: &[Txn]) -> Result<Vec<TxnResult>, StoreError> {
        let (entries, revision) = &mut *self.state();
        let applied = apply(entries, *revision, batch)?;
        *revision += Revision::from(!applied.changes.is_empty());
        self.history.push(applied.changes);
        Ok(applied.results)
    }

    pub fn revision(&self) -> Revision {
        self.state().1
    }

    fn state(&self) -> MutexGuard<'_, (Entries, Revision)> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Backend for Memory {
    fn limits(&self) -> Limits {
        Limits::ETCD
    }

    async fn commit(&self, batch: Arc<[Txn]>) -> Result<Vec<TxnResult>, StoreError> {
        self.apply(&batch)
    }

    async fn range(
        &self,
        range: KeyRange,
        limit: usize,
        at: Option<Revision>,
    ) -> Result<Page, StoreError> {
        let (entries, revision) = &*self.state();
        self.history.page((entries, *revision), &range, limit, at)
    }

    fn watch(&self, range: KeyRange, from: Revision) -> Changes {
        self.history.watch(range, from)
    }

    async fn format(&self) -> Result<i64, StoreError> {
        Ok(self.format.load(Ordering::SeqCst))
    }

    async fn status(&self) -> Result<StoreStatus, StoreError> {
        let (entries, revision) = &*self.state();
        let sizes = entries.values().map(|e| e.key.len() + e.value.len());
        Ok(StoreStatus {
            revision: *revision,
            size_bytes: sizes.sum::<usize>() as u64,
            ..StoreStatus::default()
        })
    }

    async fn compact(&self, revision: Revision) -> Result<(), StoreError> {
        self.history.compact(revision)
    }
}

impl Table for Entries {
    type Error = StoreError;

    fn get(&self, key: &Bytes) -> Result<Option<KeyValue>, StoreError> {
        Ok(BTreeMap::get(self, key).cloned())
    }

    fn scan(&self, range: &KeyRange, limit: usize) -> Result<Vec<KeyValue>, StoreError> {
        let entries = self.range::<Bytes, _>(&range.start..&range.end).take(limit);
        Ok(entries.map(|(_, entry)| entry.clone()).collect())
    }

    fn write(&mut self, event: &Event) -> Result<(), StoreError> {
        match event {
            Event::Put(entry) => self.insert(entry.key.clone(), entry.clone()),
            Event::Delete { key, .. } => self.remove(key),
        };
        Ok(())
    }
}
