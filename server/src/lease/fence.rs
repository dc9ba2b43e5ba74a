//! What the layers above may know of a lease in the store: how to make a write depend on it, and
//! how to count the leases in a store that nobody serves.

use std::time::Duration;

use super::keys::{self, LeaseKeys, Part, Slot};
use super::record::{Held, Record};
use crate::store::{Compare, KeyRange, KeyValue, Op, Revision};

/// Makes a transaction depend on a resource's lease.
#[derive(Debug, Clone)]
pub struct Fence {
    keys: LeaseKeys,
    token: Revision,
    yields_to_waiters: bool,
}

impl Fence {
    /// Stands for shared leases, which let nobody write.
    pub const SHARED: Revision = Revision::MIN;

    /// Token 0 stands for a writer without a lease, who may write only while nobody has one.
    pub fn new(resource: &str, token: Revision) -> Self {
        let keys = LeaseKeys::new(resource);
        Self {
            keys,
            token,
            yields_to_waiters: false,
        }
    }

    /// For a writer without a lease, who may write only when a lease would be granted at once:
    /// while nobody holds the resource or waits for it, and it is not closed.
    pub fn free(resource: &str) -> Self {
        Self {
            yields_to_waiters: true,
            ..Self::new(resource, 0)
        }
    }

    pub fn compare(&self) -> Compare {
        match self.token {
            0 if self.yields_to_waiters => Compare::Empty(self.keys.all()),
            0 => self.keys.vacant(),
            token => self.keys.fence(token),
        }
    }

    /// Ends the writer's lease, if it has one. They belong behind [`compare`](Self::compare).
    pub fn release(&self) -> impl Iterator<Item = Op> + use<> {
        let ops = (self.token != 0).then(|| self.keys.release_ops());
        ops.into_iter().flatten()
    }

    /// Reads the lease, for [`token_in`](Self::token_in).
    pub fn read(&self) -> Op {
        Op::Get(self.keys.lease())
    }

    /// The token of the lease that [`read`](Self::read) found, or 0, or [`SHARED`](Self::SHARED).
    pub fn token_in(found: Option<&KeyValue>) -> Revision {
        let token = |entry| Held::read(Slot::Sole, entry).map_or(Self::SHARED, |it| it.token);
        found.map_or(0, token)
    }
}

/// The leases in a store that nobody renews any more.
#[derive(Default)]
pub struct Leftovers {
    pub leases: u64,
    /// By when every holder's own deadline has passed.
    pub longest_ttl: Duration,
}

impl Leftovers {
    /// Everything that the lease service stores.
    pub fn keys() -> KeyRange {
        keys::under("")
    }

    pub fn add(&mut self, key: &[u8], value: &[u8]) {
        // The holder of a revoked lease may not have heard yet.
        if let Some((_, part @ (Part::Lease(_) | Part::Closed(_)))) = keys::parse(key)
            && let record = Record::read(value)
            && !record.is_marker()
        {
            self.leases += u64::from(matches!(part, Part::Lease(_)));
            self.longest_ttl = self.longest_ttl.max(record.ttl());
        }
    }
}
