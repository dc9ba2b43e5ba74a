//! One resource's waiters, and what keeps each of them alive.

use std::collections::BTreeMap;
use std::time::Duration;

use leasegate_client::Moment;

use super::aging::{Aging, Replaced};
use crate::lease::keys::{PresenceId, WaiterId};
use crate::lease::limits::WAITER_LIFE;
use crate::lease::record::Record;
use crate::lease::rules::{Overdue, Place};
use crate::store::{KeyValue, Revision};

/// The beats that sidecars make for all their waiters.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Presences {
    /// This sidecar's.
    pub own: PresenceId,
    /// Each one's last beat, and when that was seen.
    pub beats: BTreeMap<PresenceId, (Revision, Moment)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Waiting {
    pub aging: Aging,
    pub presence: PresenceId,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Queue {
    pub waiters: BTreeMap<Place, Waiting>,
    created: BTreeMap<WaiterId, Revision>,
    /// This sidecar granted this place, so all up to it are gone, though the watch may lag.
    pub served: Option<Place>,
}

impl Queue {
    pub fn place_of(&self, id: WaiterId) -> Option<Place> {
        let created = *self.created.get(&id)?;
        Some(Place { created, id })
    }

    pub fn first_unserved(&self) -> Option<Place> {
        (self.waiters.keys().copied()).find(|place| Some(*place) > self.served)
    }

    pub fn unserved_count(&self) -> usize {
        let served = (self.waiters.keys()).take_while(|place| Some(**place) <= self.served);
        self.waiters.len() - served.count()
    }

    pub fn put(&mut self, id: WaiterId, entry: &KeyValue, now: Moment) -> Replaced {
        let mut change = Replaced::default();
        let place = Place {
            created: entry.create_revision,
            id,
        };
        let before = self.created.insert(id, place.created);
        change.is_new = before != Some(place.created);
        if let (true, Some(created)) = (change.is_new, before) {
            let old = self.waiters.remove(&Place { created, id });
            change.old = old.map(|it| it.aging);
        }
        let known = self.waiters.get(&place).map(|it| it.aging.written);
        if known != Some(entry.mod_revision) {
            let record = Record::read(&entry.value);
            let waiting = Waiting {
                aging: Aging::new(entry, &record, WAITER_LIFE, now),
                presence: record.presence,
            };
            let old = self.waiters.insert(place, waiting);
            change.rewritten = (old.map(|it| it.aging.value)).filter(|it| **it != entry.value);
            change.due = Some(now + WAITER_LIFE);
        }
        change
    }

    pub fn delete(&mut self, id: WaiterId) -> Option<Aging> {
        let created = self.created.remove(&id)?;
        Some(self.waiters.remove(&Place { created, id })?.aging)
    }

    /// A place lives by its own last write, and by the presence that it points to. This sidecar's
    /// own presence beats for all its places, so of those it spares only the ones that it `attends`.
    pub fn take_overdue(
        &mut self,
        (now, delay): (Moment, Duration),
        presences: &Presences,
        attends: impl Fn(WaiterId) -> bool,
        overdue: &mut Vec<Overdue>,
    ) {
        for (&Place { id, .. }, Waiting { aging, presence }) in &mut self.waiters {
            let beat = presences.beats.get(presence);
            let (alive, presence) = match *presence {
                0 => (None, None),
                own if own == presences.own => (attends(id).then_some(now), None),
                other => (
                    beat.map(|(_, seen)| *seen),
                    Some((other, beat.map_or(0, |(written, _)| *written))),
                ),
            };
            if let Some(at) = alive.filter(|at| *at + WAITER_LIFE > now) {
                aging.was_alive(at);
            }
            if aging.take_if_due(now, delay) {
                overdue.push(Overdue::Waiter {
                    id,
                    written: aging.written,
                    presence,
                });
            }
        }
    }
}
