//! A sidecar's copy of the lease keys, and what it concludes from them. No I/O happens here.

mod aging;
mod entry;
mod glance;
mod queue;
#[cfg(test)]
mod tests;
mod turn;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use leasegate_client::Moment;
use leasegate_proto::v1::{Change, WatchResponse};

use self::entry::Entry;
pub use self::glance::Glance;
use self::queue::Presences;
pub use self::turn::{Obstacle, Run, Step};
use super::keys::{self, Part, PresenceId, Slot, WaiterId};
use super::record::{Held, Record};
use super::rules::Overdue;
use super::timeline::Ending;
use crate::store::{Event, KeyValue, Revision};

/// A lease whose end the mirror has seen.
pub struct Ended {
    pub value: Box<[u8]>,
    pub token: Revision,
    pub how: Ending,
    /// When it ended, if it had gone unrenewed for nearly its whole TTL by then.
    pub ran_out: Option<Moment>,
}

/// Told what a change to the mirror means.
pub trait Observer {
    /// This waiter's [`Mirror::step`] may have changed.
    fn wake(&mut self, _resource: &str, _waiter: WaiterId) {}

    /// `describe` gives the event for watchers. It is not free, so it is left to the observer.
    /// The lease or the waiter concerned was written at revision `_written`.
    fn changed(
        &mut self,
        _resource: &str,
        _written: Revision,
        _describe: &dyn Fn() -> WatchResponse,
    ) {
    }

    /// A lease or a waiter with this encoded record is new, or is gone.
    fn count(&mut self, _resource: &str, _part: Part, _value: &[u8], _is_new: bool) {}

    /// A lease is gone. Its encoded record is handed over, so that it need not be copied.
    fn ended(&mut self, _resource: &Arc<str>, _hold: Ended) {}
}

impl Observer for () {}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Mirror {
    revision: Revision,
    is_listing: bool,
    resources: BTreeMap<Arc<str>, Entry>,
    presences: Presences,
    timers: BTreeSet<(Moment, Arc<str>)>,
}

impl Mirror {
    /// For the sidecar with this presence.
    pub fn of(own: PresenceId) -> Self {
        let mut mirror = Self::default();
        mirror.presences.own = own;
        mirror
    }

    /// Every change up to this revision has been applied.
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// Applies one or more whole revisions, which were seen at `now`.
    pub fn apply(&mut self, events: &[Event], now: Moment, observer: &mut impl Observer) {
        for event in events {
            self.revision = self.revision.max(event.revision());
            let (key, written) = match event {
                Event::Put(entry) => (&entry.key, Some(entry)),
                Event::Delete { key, .. } => (key, None),
            };
            self.change_key(key, written, now, observer);
        }
    }

    fn change_key(
        &mut self,
        key: &[u8],
        written: Option<&KeyValue>,
        now: Moment,
        observer: &mut impl Observer,
    ) {
        if let Some((resource, part)) = keys::parse(key) {
            self.change(&resource, part, written, now, observer);
        } else if let Some(id) = keys::parse_presence(key) {
            let beats = &mut self.presences.beats;
            match written.map(|it| it.mod_revision) {
                Some(beat) if beats.get(&id).is_some_and(|known| known.0 == beat) => {}
                Some(beat) => _ = beats.insert(id, (beat, now)),
                None => _ = beats.remove(&id),
            }
        }
    }

    /// Moves to a listing of all the keys at `revision`. Unchanged keys keep their ages.
    pub fn replace(
        &mut self,
        listing: &[KeyValue],
        revision: Revision,
        now: Moment,
        observer: &mut impl Observer,
    ) {
        (self.revision, self.is_listing) = (revision, true);
        let keys = || listing.iter().map(|entry| &entry.key);
        let presences = BTreeSet::from_iter(keys().filter_map(|key| keys::parse_presence(key)));
        self.presences.beats.retain(|id, _| presences.contains(id));
        let (mut first, mut last) = (Vec::new(), Vec::new());
        if !self.resources.is_empty() {
            let listed = BTreeSet::from_iter(keys().filter_map(|key| keys::parse(key)));
            let is_shared = |part: &Part| matches!(part, Part::Lease(Slot::Shared(_)));
            let shared = listed.iter().filter(|(_, part)| is_shared(part));
            let shared = BTreeSet::from_iter(shared.map(|(resource, _)| resource.as_ref()));
            // Shared leases may have overlapped, so watchers must not see their resource free.
            (last, first) = (self.resources.iter())
                .flat_map(|(resource, entry)| entry.parts().map(move |part| (resource, part)))
                .filter(|(resource, part)| !listed.contains(&(resource.as_ref().into(), *part)))
                .map(|(resource, part)| (resource.clone(), part))
                .partition(|(resource, part)| is_shared(part) && shared.contains(&**resource));
        }
        for (resource, part) in first {
            self.change(&resource, part, None, now, observer);
        }
        for entry in listing {
            self.change_key(&entry.key, Some(entry), now, observer);
        }
        for (resource, part) in last {
            self.change(&resource, part, None, now, observer);
        }
        self.is_listing = false;
    }

    /// After a listing, in which every key looks new. Nobody works under a resting lease, so the
    /// time of day may say how much of it is left, and a restart does not start it again.
    pub fn age_resting(&mut self, time_of_day: SystemTime, now: Moment) {
        for (name, entry) in &mut self.resources {
            if entry.age_resting(time_of_day, now) {
                set_timer(&mut self.timers, name, entry, entry.earliest_due(now));
            }
        }
    }

    fn change(
        &mut self,
        resource: &str,
        part: Part,
        written: Option<&KeyValue>,
        now: Moment,
        observer: &mut impl Observer,
    ) {
        let name = match self.resources.get_key_value(resource) {
            Some((name, _)) => name.clone(),
            None if written.is_some() => resource.into(),
            None => return,
        };
        let entry = self.resources.entry(name.clone()).or_default();
        let made = match written {
            Some(written) => entry.put(part, written, now),
            None => entry.delete(part, now),
        };
        if let (Some(before), Some(written)) = (&made.rewritten, written) {
            observer.count(resource, part, before, false);
            observer.count(resource, part, &written.value, true);
        }
        let (new, due) = (written.filter(|_| made.is_new), made.due);
        let is_closed = |slot| entry.holding(slot).is_some_and(|it| it.closed.is_some());
        let (began, ended) = match part {
            Part::Lease(slot) if is_closed(slot) => (Change::Granted, Change::Revoked),
            Part::Lease(_) => (Change::Granted, Change::Ended),
            _ => (Change::Queued, Change::Left),
        };
        if let Some(old) = made.old {
            observer.count(resource, part, &old.value, false);
            observer.changed(resource, old.written, &|| WatchResponse {
                closed: ended != Change::Left && entry.is_closed(),
                ..describe(ended, resource, part, old.record(), old.written)
            });
            if let Part::Lease(slot) = part {
                let how = match ended {
                    Change::Revoked => Ending::Revoked,
                    // A listing does not show what came between.
                    _ if self.is_listing => Ending::Ended,
                    // Only a release puts another lease in its place.
                    _ if new.is_some() => Ending::Released,
                    _ if old.due() <= now => Ending::Expired,
                    _ => Ending::Ended,
                };
                // The sidecar that expired it may have begun to count a little sooner.
                let ran_out = !self.is_listing && old.due() <= now + old.life / 10;
                let hold = Ended {
                    token: slot.token(old.written),
                    value: old.value,
                    how,
                    ran_out: ran_out.then_some(now),
                };
                observer.ended(&name, hold);
            }
        }
        if let Some(new) = new {
            observer.count(resource, part, &new.value, true);
            observer.changed(resource, new.mod_revision, &|| {
                describe(
                    began,
                    resource,
                    part,
                    Record::read(&new.value),
                    new.mod_revision,
                )
            });
        }
        if let Part::Waiter(id) = part {
            observer.wake(resource, id);
        }
        if let Some(next) = entry
            .hopeful()
            .filter(|_| !matches!((part, written), (Part::Beat(_), Some(_))))
        {
            observer.wake(resource, next.id);
        }
        // A timer is only ever moved forward in time when it fires, so a renewal costs no resorting.
        if entry.is_empty() {
            set_timer(&mut self.timers, &name, entry, None);
            self.resources.remove(resource);
        } else if due.is_some_and(|due| entry.timer.is_none_or(|timer| due < timer)) {
            set_timer(&mut self.timers, &name, entry, due);
        }
    }

    /// Whether the resource has any key.
    pub fn knows(&self, resource: &str) -> bool {
        self.resources.contains_key(resource)
    }

    /// Those that are not known to have been served.
    pub fn waiter_count(&self, resource: &str) -> usize {
        let queue = self
            .resources
            .get(resource)
            .and_then(|it| it.queue.as_ref());
        queue.map_or(0, |it| it.unserved_count())
    }

    /// The slot of a token's lease, the revision of its grant, and its TTL. None of these ever
    /// changes, so a stale mirror knows them as well as the store.
    pub fn find(&self, resource: &str, token: Revision) -> Option<(Slot, Revision, Duration)> {
        let (slot, lease) = self.resources.get(resource)?.find(token)?;
        Some((slot, lease.written, lease.life))
    }

    /// A call on this sidecar has ended. If it leaves a place, that lasts one life from now.
    pub fn note_call_ended(&mut self, resource: &str, id: WaiterId, now: Moment) {
        let queue = (self.resources.get_mut(resource)).and_then(|it| it.queue.as_mut());
        let waiting = queue.and_then(|queue| queue.waiters.get_mut(&queue.place_of(id)?));
        if let Some(waiting) =
            waiting.filter(|it| it.presence != 0 && it.presence == self.presences.own)
        {
            waiting.aging.was_alive(now);
        }
    }

    /// A presence that has not beaten for `age`, and its last beat.
    pub fn silent_presence(&self, age: Duration, now: Moment) -> Option<(PresenceId, Revision)> {
        let mut beats = self.presences.beats.iter();
        beats.find_map(|(id, (written, seen))| (*seen + age <= now).then_some((*id, *written)))
    }

    /// When [`take_overdue`](Self::take_overdue) may next have something.
    pub fn next_timer(&self) -> Option<Moment> {
        self.timers.first().map(|(at, _)| *at)
    }

    /// What is to be expired now, from as many resources as it takes to reach `limit`. A resource's
    /// keys are left for `delay(resource)` past their time, so that sidecars do not all write at once.
    /// `attends` says whether a place has a live call on this sidecar.
    pub fn take_overdue(
        &mut self,
        now: Moment,
        limit: usize,
        delay: impl Fn(&str) -> Duration,
        attends: impl Fn(&str, WaiterId) -> bool,
    ) -> Vec<(Arc<str>, Overdue)> {
        let mut overdue = Vec::new();
        while overdue.len() < limit && self.next_timer().is_some_and(|at| at <= now) {
            let Some((_, name)) = self.timers.pop_first() else {
                break;
            };
            let Some(entry) = self.resources.get_mut(&name) else {
                continue;
            };
            let delay = delay(&name);
            overdue.extend(
                entry
                    .take_overdue((now, delay), &self.presences, |id| attends(&name, id))
                    .into_iter()
                    .map(|each| (name.clone(), each)),
            );
            // It wakes when the key is due even with a delay, since a caller may have come by then.
            let next = entry
                .earliest_due(now)
                .map(|due| if due > now { due } else { due + delay });
            set_timer(&mut self.timers, &name, entry, next);
        }
        overdue
    }

    /// What is overdue on one resource, for a caller who has just come for it.
    pub fn take_overdue_of(
        &mut self,
        resource: &str,
        now: Moment,
        attends: impl Fn(&str, WaiterId) -> bool,
    ) -> Vec<Overdue> {
        let Some(entry) = self.resources.get_mut(resource) else {
            return Vec::new();
        };
        // A long queue is left to its timer: scanning it at every arrival would be quadratic.
        if entry.has_long_queue() && entry.sole.lease.as_ref().is_none_or(|it| it.next > now) {
            return Vec::new();
        }
        entry.take_overdue((now, Duration::ZERO), &self.presences, |id| {
            attends(resource, id)
        })
    }
}

fn set_timer(
    timers: &mut BTreeSet<(Moment, Arc<str>)>,
    name: &Arc<str>,
    entry: &mut Entry,
    at: Option<Moment>,
) {
    if let Some(old) = std::mem::replace(&mut entry.timer, at) {
        timers.remove(&(old, name.clone()));
    }
    timers.extend(at.map(|at| (at, name.clone())));
}

fn describe(
    change: Change,
    resource: &str,
    part: Part,
    record: Record,
    written: Revision,
) -> WatchResponse {
    let mut event = WatchResponse {
        change: change.into(),
        resource: resource.into(),
        ..Default::default()
    };
    match part {
        Part::Lease(slot) => {
            event.lease = Some(Held::in_slot(slot, record, written).into_lease(resource))
        }
        _ => event.waiter = Some(record.into_waiter()),
    }
    event
}
