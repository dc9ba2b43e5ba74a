//! Removes dropped entities, old versions and old request ids once their retention has passed.
//!
//! It keeps no progress of its own. A tree is deleted from the leaves up, and the note that names it
//! last, so whichever sidecar comes next finds what is left.

use std::time::Duration;

use leasegate_client::{Acquire, Client};

use super::{
    Error, Metadata, keys,
    records::{Garbage, decode, id_in, to_millis},
};
use crate::{
    lease::Fence,
    store::{KeyRange, KeyValue, Op, StoreError, Txn},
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
            Err(error) => return Err(StoreError::Unavailable(error.to_string()).into()),
        };
        let collected = self.collect_due(due, guard.token()).await;
        // An unreleased lease expires.
        _ = guard.release().await;
        collected
    }

    async fn collect_due(&self, due: KeyRange, token: i64) -> Result<(), Error> {
        loop {
            let notes = self.first(due.clone(), PAGE).await?;
            if notes.is_empty() {
                return Ok(());
            }
            let mut ops = Vec::new();
            for note in notes {
                let garbage: Garbage = decode(&note)?;
                // Old versions go first, a few at a time, which leaves little to delete with each node.
                if ops.len() + garbage.keys.len() >= MAX_OPS || !garbage.trees.is_empty() {
                    self.delete(std::mem::take(&mut ops), token).await?;
                }
                for id in &garbage.trees {
                    self.collect_below(id, token).await?;
                    ops.push(Op::DeleteRange(keys::entity(id)));
                }
                // Together, or a resumed run could delete what an id's second use has written.
                ops.extend(garbage.keys.into_iter().chain([note.key]).map(Op::Delete));
                // A later note may name a key in those ranges, and one transaction deletes a key once.
                if !garbage.trees.is_empty() {
                    self.delete(std::mem::take(&mut ops), token).await?;
                }
            }
            self.delete(ops, token).await?;
        }
    }

    /// No write can reach a dropped tree, so what is read here can only shrink.
    async fn collect_below(&self, root: &str, token: i64) -> Result<(), Error> {
        let mut stack = vec![root.to_owned()];
        while let Some(id) = stack.last().cloned() {
            let names = self.first(keys::children(&id), PAGE).await?;
            if names.is_empty() {
                self.collect_attachments(&id, token).await?;
                stack.pop();
            }
            for names in names.chunks(MAX_OPS / 2) {
                stack.extend(self.collect_leaves(names, token).await?);
            }
        }
        Ok(())
    }

    /// Deletes the children that have nothing under them, and gives the ids of the others.
    async fn collect_leaves(&self, names: &[KeyValue], token: i64) -> Result<Vec<String>, Error> {
        let ids = names.iter().map(id_in).collect::<Result<Vec<_>, _>>()?;
        let probe = |id: &String| Op::GetRange(keys::under(id), 1);
        let probes: Vec<_> = ids.iter().map(probe).collect();
        let (under, _) = self.metadata.fetch(probes).await?;
        let (mut ops, mut branches) = (Vec::new(), Vec::new());
        for ((name, id), under) in names.iter().zip(ids).zip(under) {
            if under.is_empty() {
                ops.push(Op::Delete(name.key.clone()));
                ops.push(Op::DeleteRange(keys::entity(&id)));
            } else {
                branches.push(id);
            }
        }
        self.delete(ops, token).await?;
        Ok(branches)
    }

    async fn collect_attachments(&self, id: &str, token: i64) -> Result<(), Error> {
        let all = keys::under(id);
        while let Some(last) = self.first(all.clone(), ATTACHMENT_PAGE).await?.last() {
            let page = KeyRange {
                start: all.start.clone(),
                end: all.after(&last.key).start,
            };
            self.delete(vec![Op::DeleteRange(page)], token).await?;
        }
        Ok(())
    }

    async fn first(&self, range: KeyRange, limit: usize) -> Result<Vec<KeyValue>, Error> {
        Ok(self.metadata.store.range(range, limit, None).await?.entries)
    }

    async fn delete(&self, ops: Vec<Op>, token: i64) -> Result<(), Error> {
        if ops.is_empty() {
            return Ok(());
        }
        let txn = Txn::when([Fence::new(COLLECTOR_RESOURCE, token).compare()]).then(ops);
        if self.metadata.store.txn(txn).await?.succeeded {
            return Ok(());
        }
        Err(StoreError::Unavailable("the collector's lease was lost".into()).into())
    }
}
