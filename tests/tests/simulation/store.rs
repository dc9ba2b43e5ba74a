//! The way from a sidecar's batcher to the shared store, and what can go wrong on it.

use std::future::pending;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{FutureExt, StreamExt};
use leasegate::lease::keys::{self, Part};
use leasegate::store::{
    Backend, Changes, Event, KeyRange, Limits, Page, Revision, StoreError, StoreStatus, Txn,
    TxnResult,
};
use tokio_util::sync::CancellationToken;

use crate::history::{Commit, Stamp};
use crate::plan::{Kind, Millis};
use crate::world::{World, one_in, sleep};

#[derive(Clone)]
pub struct StoreLink {
    world: Arc<World>,
    sidecar: usize,
    killed: CancellationToken,
}

impl StoreLink {
    pub fn new(world: &Arc<World>, sidecar: usize, killed: CancellationToken) -> Self {
        let world = world.clone();
        Self {
            world,
            sidecar,
            killed,
        }
    }

    /// A paused sidecar sends and hears nothing until it resumes, and a dead one never again.
    async fn running(&self) {
        let paused = |kind| kind == Kind::SidecarPause(self.sidecar);
        self.world.outlast(paused).await;
        if self.killed.is_cancelled() {
            pending().await
        }
    }

    fn latency(&self) -> Millis {
        match self.world.fault(|kind| kind == Kind::SlowStore) {
            Some(slow) if one_in(10) => {
                let left = slow.during.end - self.world.now();
                fastrand::u64(1..self.world.plan.ttl * 3 / 2).min(left)
            }
            Some(_) => fastrand::u64(10..120),
            None => fastrand::u64(1..4),
        }
    }

    /// Whether the message that travels now is lost.
    fn is_lost(&self) -> bool {
        let is = |wanted| self.world.fault(|kind| kind == wanted).is_some();
        is(Kind::StoreCut(self.sidecar)) || (is(Kind::Election) && one_in(3))
    }

    async fn time_out(&self) -> String {
        sleep(fastrand::u64(20..300)).await;
        self.running().await;
        "no answer from the simulated store".into()
    }

    fn apply(&self, batch: &[Txn], sent: Stamp, late: bool) -> Result<Vec<TxnResult>, StoreError> {
        let (world, before) = (&self.world, self.world.memory.revision());
        let results = world.memory.apply(batch)?;
        if world.memory.revision() == before {
            return Ok(results);
        }
        let mut changes = world.memory.watch(KeyRange::prefix(""), before + 1);
        let events = changes.next().now_or_never().flatten().unwrap()?;
        let at = world.stamp();
        for event in &events {
            if let Event::Put(entry) = event
                && let Some((resource, Part::Lease(_))) = keys::parse(&entry.key)
            {
                world.look_at_guards(&resource);
            }
        }
        let (sidecar, transactions) = (self.sidecar, batch.len());
        let commit = Commit {
            at,
            sidecar,
            sent,
            transactions,
            late,
            events,
        };
        world.history().commits.push(commit);
        Ok(results)
    }
}

#[async_trait]
impl Backend for StoreLink {
    fn limits(&self) -> Limits {
        Limits {
            in_flight: self.world.plan.batches_in_flight,
            ..Limits::ETCD
        }
    }

    async fn commit(&self, batch: Arc<[Txn]>) -> Result<Vec<TxnResult>, StoreError> {
        self.running().await;
        let sent = self.world.stamp();
        sleep(self.latency()).await;
        if self.is_lost() {
            if one_in(2) {
                return Err(StoreError::Unavailable(self.time_out().await));
            }
            let why = self.time_out().await;
            if one_in(2) {
                let link = self.clone();
                tokio::spawn(async move {
                    sleep(fastrand::u64(1..1500)).await;
                    link.apply(&batch, sent, true)
                });
            }
            return Err(StoreError::Unknown(why));
        }
        let results = self.apply(&batch, sent, false);
        sleep(self.latency() - 1).await;
        if self.is_lost() {
            return Err(StoreError::Unknown(self.time_out().await));
        }
        self.running().await;
        results
    }

    async fn range(
        &self,
        range: KeyRange,
        limit: usize,
        at: Option<Revision>,
    ) -> Result<Page, StoreError> {
        self.running().await;
        if self.is_lost() {
            return Err(StoreError::Unavailable(self.time_out().await));
        }
        let page = self.world.memory.range(range, limit, at).await;
        sleep(self.latency()).await;
        self.running().await;
        page
    }

    fn watch(&self, range: KeyRange, from: Revision) -> Changes {
        let link = self.clone();
        let deliver = move |item: Result<Vec<Event>, StoreError>| {
            let link = link.clone();
            async move {
                let own = link.sidecar;
                let stalls = |kind| match kind {
                    Kind::WatchLag { sidecar, .. } | Kind::StoreCut(sidecar) => sidecar == own,
                    _ => false,
                };
                sleep(link.latency() - 1).await;
                link.world.outlast(stalls).await;
                link.running().await;
                link.world.history().compacted_watches += u64::from(item.is_err());
                item
            }
        };
        self.world.memory.watch(range, from).then(deliver).boxed()
    }

    async fn format(&self) -> Result<i64, StoreError> {
        self.world.memory.format().await
    }

    async fn status(&self) -> Result<StoreStatus, StoreError> {
        self.world.memory.status().await
    }

    async fn compact(&self, revision: Revision) -> Result<(), StoreError> {
        self.world.memory.compact(revision).await
    }
}

pub async fn compact_behind_watches(world: Arc<World>) {
    let faults = world.plan.faults.iter();
    let lags = faults.filter(|fault| matches!(fault.kind, Kind::WatchLag { compact: true, .. }));
    let mut ends: Vec<_> = lags.map(|fault| fault.during.end).collect();
    ends.sort_unstable();
    for end in ends {
        world.sleep_until(end - 1).await;
        world.memory.compact(world.memory.revision()).await.unwrap();
    }
}
