//! Removes dropped entities, old versions and old request ids once their retention has passed.
//!
//! It keeps no progress of its own. A tree is deleted from the leaves up, and the note that names it
//! last, so whichever sidecar comes next finds what is left.
//!
//! Ids come back into use once they are collected, so each delete compares the note or the name that
//! it was decided on. The lease only keeps sidecars from doing the same work, and a full etcd grants none.

use std::time::Duration;

use leasegate_client::{Acquire, Client};

use super::{
    Error, Metadata, keys,
    records::{Garbage, decode, id_in, to_millis},
};
use crate::{
    lease::Fence,
    store::{Compare, KeyRange, KeyValue, Op, StoreError, Txn},
};

/// The lease that a sidecar holds while it collects.
pub const COLLECTOR_RESOURCE: &str = "leasegate/metadata-collector";

const LEASE_TTL: Duration = Duration::from_secs(5);
/// Small transactions leave room for other writers.
const MAX_OPS: usize = 96;
/// etcd walks a whole range however few keys are asked for, so small pages would cost more.
const PAGE: usize = 1024;
/// Attachments can be large.
const ATTACHMENT_PAGE: usize = 128;

pub struct Collector {
    metadata: Metadata,
    leases: Client,
    retention: Duration,
}

impl Collector {
    pub fn new(metadata: Metadata, leases: Client, retention: Duration) -> Self {
        Self {
            metadata,
            leases,
            retention,
        }
    }

    /// Collects now and then, until it is dropped.
    pub async fn run(self) {
        let interval =
            (self.retention / 4).clamp(Duration::from_millis(100), Duration::from_secs(5));
        loop {
            if let Err(error) = self.collect().await {
                // The store's health is reported elsewhere, once, rather than at every pass.
                match error {
                    Error::Store(StoreError::Unavailable(_)) => {
                        tracing::debug!(%error, "no metadata was collected")
                    }
                    _ => tracing::warn!(%error, "metadata collection stopped, and will resume"),
                }
            }
            tokio::time::sleep(interval.mul_f64(0.5 + fastrand::f64())).await;
        }
    }

    /// Removes all that is due, unless another sidecar is doing so.
    pub async fn collect(&self) -> Result<(), Error> {
        let cutoff = self.metadata.now().checked_sub(self.retention);
        let due = keys::due_before(cutoff.map_or(0, to_millis));
        if self.first(due.clone(), 1).await?.is_empty() {
            return Ok(());
        }
        let acquire = Acquire::new(COLLECTOR_RESOURCE).ttl(LEASE_TTL);
        let guard = match self.leases.acquire(acquire).await {
            Ok(guard) => guard,
            Err(leasegate_client::Error::Busy { .. }) => return Ok(()),
            Err(cause) => {
                self.collect_due(due, 0).await?;
                tracing::warn!(%cause, "collected old metadata, though the store grants no lease");
                return Ok(());
            }
        };
        let collected = self.collect_due(due, guard.token()).await;
        // An unreleased lease expires.
        _ = guard.release().await;
        collected
    }

    /// With token 0, it goes on for as long as nobody has the lease.
    async fn collect_due(&self, due: KeyRange, token: i64) -> Result<(), Error> {
        let fenced = || Txn::when([Fence::new(COLLECTOR_RESOURCE, token).compare()]);
        loop {
            let notes = self.first(due.clone(), PAGE).await?;
            if notes.is_empty() {
                return Ok(());
            }
            let mut txn = fenced();
            for note in notes {
                let garbage: Garbage = decode(&note)?;
                // Old versions go first, a few at a time, which leaves little to delete with each node.
                if txn.then.len() + garbage.keys.len() >= MAX_OPS || !garbage.trees.is_empty() {
                    self.delete(std::mem::replace(&mut txn, fenced())).await?;
                }
                txn.compares.push(unchanged(&note));
                for id in &garbage.trees {
                    self.collect_below(id, Txn::when(txn.compares.clone()))
                        .await?;
                }
                // Together, or a resumed run could delete what an id's second use has written.
                let keys = garbage.keys.into_iter().chain([note.key]).map(Op::Delete);
                txn = txn
                    .then(garbage.trees.iter().flat_map(|id| remove(id)))
                    .then(keys);
                if !garbage.trees.is_empty() {
                    self.delete(std::mem::replace(&mut txn, fenced())).await?;
                }
            }
            self.delete(txn).await?;
        }
    }

    /// No write can reach a dropped tree, so what is read here can only shrink.
    async fn collect_below(&self, root: &str, guarded: Txn) -> Result<(), Error> {
        let mut stack = vec![(root.to_owned(), None)];
        while let Some((id, name)) = stack.last().cloned() {
            let mut guarded = guarded.clone();
            guarded.compares.extend(name);
            let names = self.first(keys::children(&id), PAGE).await?;
            if names.is_empty() {
                self.collect_attachments(&id, &guarded).await?;
                stack.pop();
            }
            for names in names.chunks(MAX_OPS / 3) {
                stack.extend(self.collect_leaves(names, guarded.clone()).await?);
            }
        }
        Ok(())
    }

    /// Deletes the children that have nothing under them, and gives the ids and names of the others.
    async fn collect_leaves(
        &self,
        names: &[KeyValue],
        mut txn: Txn,
    ) -> Result<Vec<(String, Option<Compare>)>, Error> {
        let ids = names.iter().map(id_in).collect::<Result<Vec<_>, _>>()?;
        let probe = |id: &String| Op::GetRange(keys::under(id), 1);
        let probes: Vec<_> = ids.iter().map(probe).collect();
        let (under, _) = self.metadata.fetch(probes).await?;
        let mut branches = Vec::new();
        for ((name, id), under) in names.iter().zip(ids).zip(under) {
            if under.is_empty() {
                txn.compares.push(unchanged(name));
                txn = txn.then([Op::Delete(name.key.clone())]).then(remove(&id));
            } else {
                branches.push((id, Some(unchanged(name))));
            }
        }
        self.delete(txn).await?;
        Ok(branches)
    }

    async fn collect_attachments(&self, id: &str, guarded: &Txn) -> Result<(), Error> {
        let all = keys::under(id);
        while let Some(last) = self.first(all.clone(), ATTACHMENT_PAGE).await?.last() {
            let page = KeyRange {
                start: all.start.clone(),
                end: all.after(&last.key).start,
            };
            self.delete(guarded.clone().then([Op::DeleteRange(page)]))
                .await?;
        }
        Ok(())
    }

    async fn first(&self, range: KeyRange, limit: usize) -> Result<Vec<KeyValue>, Error> {
        Ok(self.metadata.store.range(range, limit, None).await?.entries)
    }

    async fn delete(&self, txn: Txn) -> Result<(), Error> {
        if txn.then.is_empty() || self.metadata.store.txn(txn).await?.succeeded {
            return Ok(());
        }
        Err(StoreError::Unavailable(
            "the collector's lease was lost, or another sidecar was first".into(),
        )
        .into())
    }
}

fn unchanged(entry: &KeyValue) -> Compare {
    Compare::ModRevision(entry.key.clone(), entry.mod_revision)
}

/// Deletes an entity that has nothing under it.
fn remove(id: &str) -> [Op; 2] {
    [keys::entity(id), keys::charges(Some(id))].map(Op::DeleteRange)
}
