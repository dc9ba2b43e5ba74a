//! One resource's keys, and when each was seen to change.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use leasegate_client::Moment;

use super::aging::{Aging, Replaced};
use super::queue::{Presences, Queue, Waiting};
use crate::lease::keys::{Part, Slot, WaiterId};
use crate::lease::limits::MAX_TTL;
use crate::lease::record::{Held, Record, Version};
use crate::lease::rules::{Overdue, Place};
use crate::store::{KeyValue, Revision};

/// How long a marker outlives its last slot, if no release clears it and no waiter takes it over.
const MARKER_LIFE: Duration = Duration::from_millis(100);
const SCAN_PAUSE: Duration = Duration::from_millis(100);

/// The keys of one slot.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Holding {
    pub lease: Option<Aging>,
    beat: Revision,
    pub closed: Option<Box<Aging>>,
}

impl Holding {
    pub fn is_vacant(&self) -> bool {
        self.lease.is_none() && self.closed.is_none()
    }

    fn is_empty(&self) -> bool {
        self.is_vacant() && self.beat == 0
    }

    pub fn held(&self, slot: Slot) -> Option<Held> {
        let lease = self.lease.as_ref()?;
        Some(Held {
            version: Version(self.beat),
            ..Held::in_slot(slot, lease.record(), lease.written)
        })
    }

    pub fn agings(&self) -> impl Iterator<Item = &Aging> {
        self.lease.iter().chain(self.closed.as_deref())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Shared {
    pub marker: Option<Aging>,
    /// By token.
    pub slots: BTreeMap<Revision, Holding>,
    /// The token of each request that has a lease.
    pub tokens: BTreeMap<WaiterId, Revision>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Entry {
    pub sole: Holding,
    pub shared: Option<Box<Shared>>,
    pub queue: Option<Box<Queue>>,
    /// When the mirror looks at this entry next. It is never later than anything is due.
    pub timer: Option<Moment>,
}

impl Entry {
    pub fn is_empty(&self) -> bool {
        self.sole.is_empty() && self.shared.is_none() && self.queue.is_none()
    }

    /// Whether it has no lease of either kind, and nothing is closed.
    pub fn is_free(&self) -> bool {
        self.sole.is_vacant() && self.shared.as_ref().is_none_or(|it| it.slots.is_empty())
    }

    pub fn is_closed(&self) -> bool {
        self.holdings().any(|(_, it)| it.closed.is_some())
    }

    pub fn marker(&self) -> Option<&Aging> {
        self.shared.as_ref()?.marker.as_ref()
    }

    pub fn holding(&self, slot: Slot) -> Option<&Holding> {
        match slot {
            Slot::Sole => Some(&self.sole),
            Slot::Shared(token) => self.shared.as_ref()?.slots.get(&token),
        }
    }

    pub fn holding_mut(&mut self, slot: Slot) -> &mut Holding {
        match slot {
            Slot::Sole => &mut self.sole,
            Slot::Shared(token) => {
                let shared = self.shared.get_or_insert_default();
                shared.slots.entry(token).or_default()
            }
        }
    }

    /// The sole slot, and then the shared ones, oldest first.
    pub fn holdings(&self) -> impl Iterator<Item = (Slot, &Holding)> {
        let shared = self.shared.iter().flat_map(|it| &it.slots);
        let shared = shared.map(|(token, it)| (Slot::Shared(*token), it));
        std::iter::once((Slot::Sole, &self.sole)).chain(shared)
    }

    fn holdings_mut(&mut self) -> impl Iterator<Item = (Slot, &mut Holding)> {
        let shared = self.shared.iter_mut().flat_map(|it| &mut it.slots);
        let shared = shared.map(|(token, it)| (Slot::Shared(*token), it));
        std::iter::once((Slot::Sole, &mut self.sole)).chain(shared)
    }

    pub fn leases(&self) -> impl Iterator<Item = Held> {
        self.holdings().filter_map(|(slot, it)| it.held(slot))
    }

    /// The lease with this token, and its slot.
    pub fn find(&self, token: Revision) -> Option<(Slot, &Aging)> {
        let sole = self.sole.lease.as_ref().filter(|it| it.written == token);
        let slot = Slot::Shared(token);
        let shared = || Some((slot, self.holding(slot)?.lease.as_ref()?));
        sole.map(|it| (Slot::Sole, it)).or_else(shared)
    }

    pub fn waiter_count(&self) -> usize {
        self.queue.as_ref().map_or(0, |queue| queue.waiters.len())
    }

    pub fn place_of(&self, id: WaiterId) -> Option<Place> {
        self.queue.as_ref()?.place_of(id)
    }

    pub fn waiter(&self, id: WaiterId) -> Option<&Waiting> {
        self.queue.as_ref()?.waiters.get(&self.place_of(id)?)
    }

    pub fn waiters(&self) -> impl Iterator<Item = (Place, &Aging)> {
        let waiters = self.queue.iter().flat_map(|queue| &queue.waiters);
        waiters.map(|(place, it)| (*place, &it.aging))
    }

    pub fn parts(&self) -> impl Iterator<Item = Part> {
        let of_slots = self.holdings().flat_map(|(slot, it)| {
            [
                it.lease.as_ref().map(|_| Part::Lease(slot)),
                (it.beat != 0).then_some(Part::Beat(slot)),
                it.closed.as_ref().map(|_| Part::Closed(slot)),
            ]
        });
        let marker = self.marker().map(|_| Part::Lease(Slot::Sole));
        let waiters = self.waiters().map(|(place, _)| Part::Waiter(place.id));
        of_slots.flatten().chain(marker).chain(waiters)
    }

    /// A revision that is already known changes nothing, so listing again keeps the ages.
    pub fn put(&mut self, part: Part, entry: &KeyValue, now: Moment) -> Replaced {
        let mut change = Replaced::default();
        match part {
            Part::Lease(slot) => return self.put_lease(slot, entry, now),
            Part::Beat(slot) => {
                let holding = self.holding_mut(slot);
                if std::mem::replace(&mut holding.beat, entry.mod_revision) != entry.mod_revision {
                    change.due = holding.lease.as_mut().map(|lease| lease.was_alive(now));
                }
            }
            Part::Closed(slot) => {
                let closed = &mut self.holding_mut(slot).closed;
                if closed.as_ref().map(|it| it.written) != Some(entry.mod_revision) {
                    let record = Record::read(&entry.value);
                    let aging = Aging::new(entry, &record, record.ttl().min(MAX_TTL), now);
                    change.due = Some(closed.insert(aging.into()).next);
                }
            }
            Part::Waiter(id) => return self.queue.get_or_insert_default().put(id, entry, now),
        }
        change
    }

    fn put_lease(&mut self, slot: Slot, entry: &KeyValue, now: Moment) -> Replaced {
        let present = self.holding(slot).and_then(|it| it.lease.as_ref());
        let present = present.or(self.marker().filter(|_| slot == Slot::Sole));
        if present.is_some_and(|it| it.written == entry.mod_revision) {
            return Replaced::default();
        }
        let record = Record::read(&entry.value);
        let mut change = Replaced {
            old: self.take_lease(slot),
            ..Replaced::default()
        };
        if slot == Slot::Sole && record.is_marker() {
            let marker = Aging::new(entry, &record, MARKER_LIFE, now);
            change.due = Some(marker.next);
            self.shared.get_or_insert_default().marker = Some(marker);
            return change;
        }
        let lease = Aging::new(entry, &record, record.ttl(), now);
        (change.is_new, change.due) = (true, Some(lease.next));
        self.holding_mut(slot).lease = Some(lease);
        if let (Slot::Shared(token), Some(shared)) = (slot, &mut self.shared) {
            shared.tokens.insert(record.waiter_id(), token);
        }
        self.tidy(slot);
        change
    }

    /// Empties a slot's lease key, and gives what was there, unless that was a marker.
    fn take_lease(&mut self, slot: Slot) -> Option<Aging> {
        let lease = self.holding_mut(slot).lease.take();
        match (slot, &mut self.shared, &lease) {
            (Slot::Sole, Some(shared), _) => shared.marker = None,
            (Slot::Shared(token), Some(shared), Some(lease)) => {
                let id = lease.record().waiter_id();
                if shared.tokens.get(&id) == Some(&token) {
                    shared.tokens.remove(&id);
                }
            }
            _ => {}
        }
        lease
    }

    fn tidy(&mut self, slot: Slot) {
        if let (Slot::Shared(token), Some(shared)) = (slot, &mut self.shared)
            && shared.slots.get(&token).is_some_and(Holding::is_empty)
        {
            shared.slots.remove(&token);
        }
        (self.shared).take_if(|it| it.marker.is_none() && it.slots.is_empty());
    }

    pub fn delete(&mut self, part: Part, now: Moment) -> Replaced {
        let mut change = Replaced::default();
        match part {
            Part::Lease(slot) => change.old = self.take_lease(slot),
            Part::Beat(slot) => self.holding_mut(slot).beat = 0,
            Part::Closed(slot) => self.holding_mut(slot).closed = None,
            Part::Waiter(id) => {
                change.old = self.queue.as_mut().and_then(|queue| queue.delete(id));
                self.queue.take_if(|queue| queue.waiters.is_empty());
            }
        }
        if let Part::Lease(slot) | Part::Beat(slot) | Part::Closed(slot) = part {
            self.tidy(slot);
            change.due = self.leftover().map(|marker| marker.was_alive(now));
        }
        change
    }

    /// The marker, if it has no slot left.
    fn leftover(&mut self) -> Option<&mut Aging> {
        let shared = self.shared.as_mut().filter(|it| it.slots.is_empty());
        shared?.marker.as_mut()
    }

    /// Shortens the lives of resting leases by their ages, and says whether there were any.
    pub fn age_resting(&mut self, time_of_day: SystemTime, now: Moment) -> bool {
        let age = |(_, holding): (Slot, &mut Holding)| {
            let lease = holding.lease.as_mut().filter(|_| holding.beat == 0)?;
            let record = Some(lease.record()).filter(|record| record.resting)?;
            let age = time_of_day.duration_since(record.since()).ok()?;
            lease.next = lease.next.min(now + lease.life.saturating_sub(age));
            Some(())
        };
        self.holdings_mut().filter_map(age).count() > 0
    }

    /// What has been due for `delay`.
    pub fn take_overdue(
        &mut self,
        (now, delay): (Moment, Duration),
        presences: &Presences,
        attends: impl Fn(WaiterId) -> bool,
    ) -> Vec<Overdue> {
        let mut overdue = Vec::new();
        let take = |it: Option<&mut Aging>| {
            it.and_then(|it| it.take_if_due(now, delay).then_some(it.written))
        };
        for (slot, holding) in self.holdings_mut() {
            if take(holding.lease.as_mut()).is_some() {
                overdue.extend(holding.held(slot).map(Overdue::Lease));
            }
            let closed = take(holding.closed.as_deref_mut());
            overdue.extend(closed.map(|written| Overdue::Closed { slot, written }));
        }
        overdue.extend(take(self.leftover()).map(|written| Overdue::Marker { written }));
        if let Some(queue) = &mut self.queue {
            queue.take_overdue((now, delay), presences, attends, &mut overdue);
        }
        overdue
    }

    /// The waiters of a long queue are looked at only so often, since each look is at all of them.
    pub fn earliest_due(&self, now: Moment) -> Option<Moment> {
        let leftover = self.marker().filter(|_| self.holdings().nth(1).is_none());
        let held = self.holdings().flat_map(|(_, it)| it.agings());
        let waiters = self.waiters().map(|(_, it)| it.next).min();
        let waiters = waiters.map(|due| {
            if self.has_long_queue() {
                due.max(now + SCAN_PAUSE)
            } else {
                due
            }
        });
        held.chain(leftover).map(|it| it.next).chain(waiters).min()
    }

    pub fn has_long_queue(&self) -> bool {
        self.waiter_count() > 64
    }
}
