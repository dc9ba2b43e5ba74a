//! Shows a resource's shared leases as one, to a watcher that expects one lease for a resource.
//! It would take the end of any of them to mean that the resource is free.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use leasegate_proto::v1::{Change, Lease, WatchResponse};
use prost::Message;

use super::watchers::Weight;
use crate::error::Failure;

/// What all of a sidecar's summaries may remember together.
const MAX_BYTES: usize = 256 << 20;

struct Group {
    /// The lease that the watcher was shown.
    shown: Lease,
    holders: usize,
    _weight: Weight,
}

pub(super) struct Summary {
    groups: HashMap<String, Group>,
    total: Arc<AtomicUsize>,
}

impl Summary {
    pub fn new(total: Arc<AtomicUsize>) -> Self {
        let groups = HashMap::new();
        Self { groups, total }
    }

    pub fn pass(&mut self, mut event: WatchResponse) -> Result<Option<WatchResponse>, Failure> {
        let Some(lease) = event.lease.as_ref().filter(|it| it.shared) else {
            return Ok(Some(event));
        };
        let begins = matches!(event.change(), Change::Held | Change::Granted);
        match self.groups.entry(event.resource.clone()) {
            Entry::Vacant(_) if self.total.load(Ordering::Relaxed) > MAX_BYTES => {
                let why = "this sidecar has no more room to sum up shared leases: set each_holder";
                return Err(Failure::overloaded(why));
            }
            Entry::Vacant(_) if !begins => {}
            Entry::Vacant(group) => {
                let bytes = size_of::<Group>() + event.resource.len() + lease.encoded_len();
                group.insert(Group {
                    shown: lease.clone(),
                    holders: 1,
                    _weight: Weight::new(&self.total, bytes),
                });
            }
            Entry::Occupied(mut group) if begins || group.get().holders > 1 => {
                let holders = &mut group.get_mut().holders;
                *holders = if begins { *holders + 1 } else { *holders - 1 };
                return Ok(None);
            }
            Entry::Occupied(group) => {
                event.lease = Some(group.remove().shown);
                if event.closed {
                    event.set_change(Change::Revoked);
                }
            }
        }
        Ok(Some(event))
    }
}
