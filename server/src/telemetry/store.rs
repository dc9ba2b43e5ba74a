//! The store's metrics and spans.

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use tracing::field::Empty;
use tracing::{Instrument, Span};

use super::metrics::METRICS;
use super::trace;
use crate::store::{
    BatchObserver, BatchReport, Changes, KeyRange, Page, Revision, SharedStore, Store, StoreError,
    StoreStatus, Txn, TxnResult,
};

const STATUS_INTERVAL: Duration = Duration::from_secs(10);
/// The log warns at this share of the quota, and again at each further step.
const WARN_AT_PERCENT: u64 = 80;
const WARN_STEP_PERCENT: u64 = 5;

pub fn watch(store: SharedStore, on_etcd: bool) -> SharedStore {
    store.observe(batch_observer());
    tokio::spawn(follow_size(Arc::downgrade(&store)));
    if !trace::is_on() {
        return store;
    }
    let system = if on_etcd { "etcd" } else { "embedded" };
    Arc::new(Traced { store, system })
}

fn batch_observer() -> BatchObserver {
    let by_kind = ["write", "read"].map(|kind| {
        let label = [("kind", kind)];
        (
            METRICS.batch_size.get_or_create_owned(&label),
            METRICS.store_latency.get_or_create_owned(&label),
        )
    });
    Box::new(move |batch: BatchReport<'_>| {
        let (size, latency) = &by_kind[usize::from(batch.read_only)];
        size.observe(batch.transactions as f64);
        latency.observe(batch.latency.as_secs_f64());
        let reason = match batch.error {
            None => return,
            Some(StoreError::Unknown(_)) if !batch.read_only => "unknown",
            Some(StoreError::Full(_)) => "full",
            Some(StoreError::Rejected(_)) => "rejected",
            Some(_) => "unavailable",
        };
        METRICS
            .store_errors
            .get_or_create(&[("reason", reason)])
            .inc();
    })
}

async fn follow_size(store: Weak<dyn Store>) {
    let gauge = |bytes: u64| i64::try_from(bytes).unwrap_or(i64::MAX);
    let mut warned_at = 0;
    while let Some(store) = store.upgrade() {
        // An outage is reported by the readiness check.
        if let Ok(status) = store.status().await {
            let (size, quota) = (status.size_bytes, status.quota_bytes.unwrap_or(0));
            METRICS.store_revision.set(status.revision);
            METRICS.store_size.set(gauge(size));
            METRICS
                .store_used
                .set(gauge(status.used_bytes.unwrap_or(size)));
            METRICS.store_quota.set(gauge(quota));
            METRICS.store_alarms.set(gauge(status.alarms.len() as u64));
            let percent = size.saturating_mul(100).checked_div(quota).unwrap_or(0);
            let step = percent / WARN_STEP_PERCENT;
            if percent >= WARN_AT_PERCENT && step > warned_at {
                tracing::warn!(
                    size_bytes = size,
                    quota_bytes = quota,
                    "etcd is at {percent}% of its quota, and nothing is granted once it is full: compact and defragment it"
                );
            }
            warned_at = step;
        }
        drop(store);
        tokio::time::sleep(STATUS_INTERVAL).await;
    }
}

/// Gives a span to each call that is part of a trace. It covers the wait for a batch too.
struct Traced {
    store: SharedStore,
    system: &'static str,
}

impl Traced {
    fn span(&self, operation: &str) -> Span {
        if !trace::is_active() {
            return Span::none();
        }
        tracing::info_span!(
            "store",
            otel.name = format!("{} {operation}", self.system),
            otel.kind = "client",
            db.system.name = self.system,
            revision = Empty,
            succeeded = Empty,
        )
    }
}

#[async_trait]
impl Store for Traced {
    async fn txn(&self, txn: Txn) -> Result<TxnResult, StoreError> {
        let span = self.span(if txn.is_read_only() { "read" } else { "txn" });
        let result = self.store.txn(txn).instrument(span.clone()).await;
        match &result {
            Ok(done) => {
                _ = span
                    .record("revision", done.revision)
                    .record("succeeded", done.succeeded)
            }
            Err(error) => trace::fail(&span, error),
        }
        result
    }

    async fn range(
        &self,
        range: KeyRange,
        limit: usize,
        at: Option<Revision>,
    ) -> Result<Page, StoreError> {
        let span = self.span("range");
        let page = self
            .store
            .range(range, limit, at)
            .instrument(span.clone())
            .await;
        page.inspect_err(|error| trace::fail(&span, error))
    }

    fn watch(&self, range: KeyRange, from: Revision) -> Changes {
        self.store.watch(range, from)
    }

    async fn format(&self) -> Result<i64, StoreError> {
        self.store.format().await
    }

    async fn status(&self) -> Result<StoreStatus, StoreError> {
        self.store.status().await
    }

    async fn compact(&self, revision: Revision) -> Result<(), StoreError> {
        self.store.compact(revision).await
    }

    fn stopped(&self) -> Option<crate::store::Stopped> {
        self.store.stopped()
    }

    fn observe(&self, observer: BatchObserver) {
        self.store.observe(observer);
    }
}
