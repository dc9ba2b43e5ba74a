//! One resource's keys, and when each was seen to change.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use leasegate_client::Moment;

use crate::lease::keys::{Part, WaiterId};
use crate::lease::limits::WAITER_LIFE;
use crate::lease::record::{Held, Record, Version};
use crate::lease::rules::{Overdue, Place};
use crate::store::{KeyValue, Revision};

/// How soon an expiry that has shown no effect is sent again.
const RETRY: Duration = Duration::from_millis(500);

/// A key that expires. The value stays encoded, which is a third of the memory.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Aging {
    pub value: Box<[u8]>,
    pub written: Revision,
    pub life: Duration,
    due: Moment,
    /// Whether `due` is the time to repeat an expiry.
    expiring: bool,
    /// Counted only while tracing.
    pub renewals: u8,
}

impl Aging {
    fn new(entry: &KeyValue, life: Duration, now: Moment) -> Self {
        Self {
            value: entry.value[..].into(),
            written: entry.mod_revision,
            life,
            due: now + life,
            expiring: false,
            renewals: 0,
        }
    }

    pub fn record(&self) -> Record {
        Record::read(&self.value)
    }

    pub fn is_due(&self, now: Moment) -> bool {
        self.due <= now
    }

    pub fn due(&self) -> Moment {
        if self.expiring {
            Moment::default()
        } else {
            self.due
        }
    }

    /// Whether it has gone unchanged for its whole life.
    pub fn ran_out(&self, now: Moment) -> bool {
        self.due() <= now
    }

    /// Whether to expire it now; if so, it is not due again for a while.
    fn take_if_due(&mut self, now: Moment, delay: Duration) -> bool {
        let due = self.due + delay <= now;
        if due {
            (self.due, self.expiring) = (now + RETRY, true);
        }
        due
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
struct Queue {
    waiters: BTreeMap<Place, Aging>,
    created: BTreeMap<WaiterId, Revision>,
    /// This sidecar granted this place, so all up to it are gone, though the watch may lag.
    served: Option<Place>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Entry {
    pub lease: Option<Aging>,
    beat: Revision,
    pub closed: Option<Box<Aging>>,
    queue: Option<Box<Queue>>,
    /// When the mirror looks at this entry next. It is never later than anything is due.
    pub timer: Option<Moment>,
}

/// What a write did, beyond changing an age.
#[derive(Default)]
pub(super) struct Replaced {
    pub old: Option<Aging>,
    pub is_new: bool,
    /// The record that a place had, if a repeat of its request has written another.
    pub rewritten: Option<Box<[u8]>>,
    pub due: Option<Moment>,
}

impl Entry {
    pub fn is_empty(&self) -> bool {
        self.is_free() && self.beat == 0 && self.queue.is_none()
    }

    pub fn is_free(&self) -> bool {
        self.lease.is_none() && self.closed.is_none()
    }

    pub fn held(&self) -> Option<Held> {
        let lease = self.lease.as_ref()?;
        Some(Held {
            record: lease.record(),
            token: lease.written,
            version: Version(self.beat),
        })
    }

    pub fn waiter_count(&self) -> usize {
        self.queue.as_ref().map_or(0, |queue| queue.waiters.len())
    }

    pub fn place_of(&self, id: WaiterId) -> Option<Place> {
        let created = *self.queue.as_ref()?.created.get(&id)?;
        Some(Place { created, id })
    }

    pub fn waiter(&self, id: WaiterId) -> Option<&Aging> {
        self.queue.as_ref()?.waiters.get(&self.place_of(id)?)
    }

    pub fn waiters(&self) -> impl Iterator<Item = (&Place, &Aging)> {
        self.queue.iter().flat_map(|queue| &queue.waiters)
    }

    pub fn first(&self) -> Option<Place> {
        let served = self.queue.as_ref()?.served;
        self.waiters()
            .map(|(place, _)| *place)
            .find(|place| Some(*place) > served)
    }

    pub fn mark_served(&mut self, place: Place) {
        if let Some(queue) = &mut self.queue {
            queue.served = queue.served.max(Some(place));
        }
    }

    pub fn parts(&self) -> impl Iterator<Item = Part> {
        let singles = [
            self.lease.as_ref().map(|_| Part::Lease),
            (self.beat != 0).then_some(Part::Beat),
            self.closed.as_ref().map(|_| Part::Closed),
        ];
        let waiters = self.waiters().map(|(place, _)| Part::Waiter(place.id));
        singles.into_iter().flatten().chain(waiters)
    }

    /// A revision that is already known changes nothing, so listing again keeps the ages.
    pub fn put(&mut self, part: Part, entry: &KeyValue, now: Moment) -> Replaced {
        let known = |aging: &Aging| aging.written == entry.mod_revision;
        let lasting = || Aging::new(entry, Record::read(&entry.value).ttl(), now);
        let mut change = Replaced::default();
        match part {
            Part::Lease if self.lease.as_ref().is_some_and(known) => {}
            Part::Lease => {
                let lease = lasting();
                (change.is_new, change.due) = (true, Some(lease.due));
                change.old = self.lease.replace(lease);
            }
            Part::Beat if self.beat == entry.mod_revision => {}
            Part::Beat => {
                self.beat = entry.mod_revision;
                if let Some(lease) = &mut self.lease {
                    (lease.due, lease.expiring) = (now + lease.life, false);
                    change.due = Some(lease.due);
                }
            }
            Part::Closed if self.closed.as_deref().is_some_and(known) => {}
            Part::Closed => change.due = Some(self.closed.insert(lasting().into()).due),
            Part::Waiter(id) => {
                let queue = self.queue.get_or_insert_default();
                let place = Place {
                    created: entry.create_revision,
                    id,
                };
                let before = queue.created.insert(id, place.created);
                change.is_new = before != Some(place.created);
                if let (true, Some(created)) = (change.is_new, before) {
                    change.old = queue.waiters.remove(&Place { created, id });
                }
                if !queue.waiters.get(&place).is_some_and(known) {
                    let old = queue
                        .waiters
                        .insert(place, Aging::new(entry, WAITER_LIFE, now));
                    change.rewritten = old.map(|it| it.value).filter(|it| **it != entry.value);
                    change.due = Some(now + WAITER_LIFE);
                }
            }
        }
        change
    }

    /// Gives the entry's next timer, if its lease is resting.
    pub fn age_resting(&mut self, time_of_day: SystemTime, now: Moment) -> Option<Moment> {
        let lease = self.lease.as_mut().filter(|_| self.beat == 0)?;
        let record = Some(lease.record()).filter(|record| record.resting)?;
        let age = time_of_day.duration_since(record.since()).ok()?;
        lease.due = lease.due.min(now + lease.life.saturating_sub(age));
        self.earliest_due()
    }

    /// Gives the lease or the waiter that was removed.
    pub fn delete(&mut self, part: Part) -> Option<Aging> {
        match part {
            Part::Lease => return self.lease.take(),
            Part::Beat => self.beat = 0,
            Part::Closed => self.closed = None,
            Part::Waiter(id) => {
                let queue = self.queue.as_mut()?;
                let created = queue.created.remove(&id)?;
                let waiter = queue.waiters.remove(&Place { created, id });
                self.queue.take_if(|queue| queue.waiters.is_empty());
                return waiter;
            }
        }
        None
    }

    /// What has been due for `delay`.
    pub fn take_overdue(&mut self, now: Moment, delay: Duration) -> Vec<Overdue> {
        let mut overdue = Vec::new();
        if self
            .lease
            .as_mut()
            .is_some_and(|lease| lease.take_if_due(now, delay))
        {
            overdue.extend(self.held().map(Overdue::Lease));
        }
        if let Some(closed) = &mut self.closed
            && closed.take_if_due(now, delay)
        {
            overdue.push(Overdue::Closed {
                written: closed.written,
            });
        }
        for (place, waiter) in self.queue.iter_mut().flat_map(|queue| &mut queue.waiters) {
            if waiter.take_if_due(now, delay) {
                overdue.push(Overdue::Waiter {
                    id: place.id,
                    written: waiter.written,
                });
            }
        }
        overdue
    }

    pub fn earliest_due(&self) -> Option<Moment> {
        let waiters = self.waiters().map(|(_, waiter)| waiter);
        let all = self
            .lease
            .iter()
            .chain(self.closed.as_deref())
            .chain(waiters);
        all.map(|aging| aging.due).min()
    }
}
