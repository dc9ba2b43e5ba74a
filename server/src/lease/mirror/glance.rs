//! Looking at the mirror, for people and watchers. Nothing is decided from this.

use std::ops::Bound;
use std::sync::Arc;

use leasegate_client::Moment;

use super::Mirror;
use super::entry::Entry;
use crate::lease::keys::WaiterId;
use crate::lease::record::{Held, Record};
use crate::store::Revision;

/// One resource that is held, awaited or closed.
#[derive(Clone, Copy)]
pub struct Glance<'a> {
    pub name: &'a Arc<str>,
    entry: &'a Entry,
}

impl Glance<'_> {
    pub fn is_held(&self) -> bool {
        self.entry.lease.is_some()
    }

    pub fn held(&self) -> Option<Held> {
        self.entry.held()
    }

    /// When the lease expires, unless it is renewed.
    pub fn expires(&self) -> Option<Moment> {
        self.entry.lease.as_ref().map(|lease| lease.due())
    }

    /// The lease whose revoke keeps the resource closed.
    pub fn closed(&self) -> Option<Record> {
        self.entry.closed.as_ref().map(|closed| closed.record())
    }

    pub fn waiter_count(&self) -> usize {
        self.entry.waiter_count()
    }

    /// In the order in which they will be served.
    pub fn waiters(&self) -> impl Iterator<Item = Record> {
        self.entry.waiters().map(|(_, waiter)| waiter.record())
    }

    /// The waiters whose encoded record passes a test, which spares decoding the rest. Each comes
    /// with the number of those ahead of it.
    pub fn waiters_where(
        &self,
        test: impl Fn(&[u8]) -> bool,
    ) -> impl Iterator<Item = (usize, Record)> {
        let waiters = self.entry.waiters().map(|(_, waiter)| waiter).enumerate();
        waiters
            .filter(move |(_, it)| test(&it.value))
            .map(|(ahead, it)| (ahead, it.record()))
    }
}

impl Mirror {
    pub fn glance(&self, resource: &str) -> Option<Glance<'_>> {
        let (name, entry) = self.resources.get_key_value(resource)?;
        Some(Glance { name, entry })
    }

    /// In the order of their names.
    pub fn glances(&self, after: Option<&str>) -> impl Iterator<Item = Glance<'_>> + use<'_> {
        let from = after.map_or(Bound::Unbounded, Bound::Excluded);
        let resources = self.resources.range::<str, _>((from, Bound::Unbounded));
        resources.map(|(name, entry)| Glance { name, entry })
    }

    pub fn waiter(&self, resource: &str, id: WaiterId) -> Option<Record> {
        Some(self.resources.get(resource)?.waiter(id)?.record())
    }

    /// Counts a renewal of this lease, and gives the count, which stops at 255.
    pub fn count_renewal(&mut self, resource: &str, token: Revision) -> Option<u8> {
        let lease = self
            .resources
            .get_mut(resource)?
            .lease
            .as_mut()
            .filter(|lease| lease.written == token)?;
        lease.renewals = lease.renewals.saturating_add(1);
        Some(lease.renewals)
    }
}
