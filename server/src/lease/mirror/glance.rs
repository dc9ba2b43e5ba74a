//! Looking at the mirror, for people, watchers and Checks. No write rests on this.

use std::ops::Bound;
use std::sync::Arc;

use leasegate_client::Moment;

use super::Mirror;
use super::entry::Entry;
use crate::lease::keys::WaiterId;
use crate::lease::limits::MAX_SHARED;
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
        self.entry.holdings().any(|(_, it)| it.lease.is_some())
    }

    /// The exclusive lease, or the oldest of the shared ones.
    pub fn held(&self) -> Option<Held> {
        self.entry.leases().next()
    }

    /// Oldest first, each with the moment at which it expires, unless it is renewed.
    pub fn leases(&self) -> impl Iterator<Item = (Held, Moment)> {
        self.leases_where(|_| true)
    }

    /// Those whose encoded record passes a test, which spares decoding the rest.
    pub fn leases_where(
        &self,
        test: impl Fn(&[u8]) -> bool,
    ) -> impl Iterator<Item = (Held, Moment)> {
        self.entry.holdings().filter_map(move |(slot, holding)| {
            let lease = holding.lease.as_ref().filter(|it| test(&it.value))?;
            Some((holding.held(slot)?, lease.due()))
        })
    }

    pub fn lease(&self, token: Revision) -> Option<Held> {
        let (slot, _) = self.entry.find(token)?;
        self.entry.holding(slot)?.held(slot)
    }

    pub fn lease_count(&self) -> usize {
        let holdings = self.entry.holdings();
        holdings.filter(|(_, it)| it.lease.is_some()).count()
    }

    pub fn shared_count(&self) -> usize {
        self.lease_count() - usize::from(self.entry.sole.lease.is_some())
    }

    /// The smallest limit that a shared holder has set.
    pub fn limit(&self) -> Option<u16> {
        let holders = self.entry.holdings().flat_map(|(_, it)| it.agings());
        holders
            .filter_map(|it| it.cap)
            .filter(|it| *it < MAX_SHARED)
            .min()
    }

    /// A lease whose revoke keeps its slot closed.
    pub fn closed(&self) -> Option<Record> {
        let mut holdings = self.entry.holdings();
        holdings.find_map(|(_, it)| Some(it.closed.as_ref()?.record()))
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
        Some(self.resources.get(resource)?.waiter(id)?.aging.record())
    }

    /// Counts a renewal of this lease, and gives the count, which stops at 255.
    pub fn count_renewal(&mut self, resource: &str, token: Revision) -> Option<u8> {
        let entry = self.resources.get_mut(resource)?;
        let (slot, _) = entry.find(token)?;
        let lease = entry.holding_mut(slot).lease.as_mut()?;
        lease.renewals = lease.renewals.saturating_add(1);
        Some(lease.renewals)
    }
}
