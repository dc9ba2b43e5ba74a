//! A sidecar's copy of the lease keys, and what it concludes from them. No I/O happens here.

mod entry;
mod glance;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use leasegate_client::Moment;
use leasegate_proto::v1::{Change, WatchResponse};

use self::entry::{Aging, Entry};
pub use self::glance::Glance;
use super::keys::{self, Part, WaiterId};
use super::record::{Held, Record};
use super::rules::{Overdue, Place};
use super::timeline::Ending;
use crate::store::{Event, KeyValue, Revision};

/// Told what a change to the mirror means.
pub trait Observer {
    /// This waiter's [`Mirror::step`] may have changed.
    fn wake(&mut self, _resource: &str, _waiter: WaiterId) {}

    /// `describe` gives the event for watchers. It is not free, so it is left to the observer.
    fn changed(&mut self, _resource: &str, _describe: &dyn Fn() -> WatchResponse) {}

    /// A lease or a waiter with this encoded record is new, or is gone.
    fn count(&mut self, _resource: &str, _part: Part, _value: &[u8], _is_new: bool) {}

    /// A lease is gone. `value` is its encoded record, handed over so that it need not be copied.
    #[allow(clippy::boxed_local)]
    fn ended(&mut self, _resource: &Arc<str>, _value: Box<[u8]>, _token: Revision, _how: Ending) {}
}

impl Observer for () {}

/// What a queued request should do next.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    /// The mirror has not reached the revision asked for, so it cannot tell.
    Behind,
    /// Someone holds the resource, or is ahead.
    Wait,
    Claim(Place),
    /// Another copy of the request has been granted.
    Adopt(Held),
    /// Its place has expired.
    Rejoin,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Mirror {
    revision: Revision,
    is_listing: bool,
    resources: BTreeMap<Arc<str>, Entry>,
    timers: BTreeSet<(Moment, Arc<str>)>,
}

impl Mirror {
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
            if let Some((resource, part)) = keys::parse(key) {
                self.change(&resource, part, written, now, observer);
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
        if !self.resources.is_empty() {
            let listed: BTreeSet<_> = listing
                .iter()
                .filter_map(|each| keys::parse(&each.key))
                .collect();
            let gone: Vec<_> = (self.resources.iter())
                .flat_map(|(resource, entry)| entry.parts().map(move |part| (resource, part)))
                .filter(|(resource, part)| !listed.contains(&(resource.as_ref().into(), *part)))
                .map(|(resource, part)| (resource.clone(), part))
                .collect();
            for (resource, part) in gone {
                self.change(&resource, part, None, now, observer);
            }
        }
        for entry in listing {
            if let Some((resource, part)) = keys::parse(&entry.key) {
                self.change(&resource, part, Some(entry), now, observer);
            }
        }
        self.is_listing = false;
    }

    /// After a listing, in which every key looks new. Nobody works under a resting lease, so the
    /// time of day may say how much of it is left, and a restart does not start it again.
    pub fn age_resting(&mut self, time_of_day: SystemTime, now: Moment) {
        for (name, entry) in &mut self.resources {
            if let Some(due) = entry.age_resting(time_of_day, now) {
                set_timer(&mut self.timers, name, entry, Some(due));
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
        let (old, new, due) = match written {
            Some(written) => {
                let put = entry.put(part, written, now);
                if let Some(before) = &put.rewritten {
                    observer.count(resource, part, before, false);
                    observer.count(resource, part, &written.value, true);
                }
                (put.old, Some(written).filter(|_| put.is_new), put.due)
            }
            None => (entry.delete(part), None, None),
        };
        let (began, ended) = match part {
            Part::Waiter(_) => (Change::Queued, Change::Left),
            _ if entry.closed.is_some() => (Change::Granted, Change::Revoked),
            _ => (Change::Granted, Change::Ended),
        };
        if let Some(old) = old {
            observer.count(resource, part, &old.value, false);
            observer.changed(resource, &|| {
                describe(ended, resource, old.record(), old.written)
            });
            if part == Part::Lease {
                let how = match ended {
                    Change::Revoked => Ending::Revoked,
                    // A listing does not show what came between.
                    _ if self.is_listing => Ending::Ended,
                    // Only a release puts another lease in its place.
                    _ if new.is_some() => Ending::Released,
                    _ if old.ran_out(now) => Ending::Expired,
                    _ => Ending::Ended,
                };
                observer.ended(&name, old.value, old.written, how);
            }
        }
        if let Some(new) = new {
            observer.count(resource, part, &new.value, true);
            let record = || Record::read(&new.value);
            observer.changed(resource, &|| {
                describe(began, resource, record(), new.mod_revision)
            });
        }
        if let Part::Waiter(id) = part {
            observer.wake(resource, id);
        }
        if let Some(first) = entry.first().filter(|_| entry.is_free()) {
            observer.wake(resource, first.id);
        }
        // A timer is only ever moved forward in time when it fires, so a renewal costs no resorting.
        if entry.is_empty() {
            set_timer(&mut self.timers, &name, entry, None);
            self.resources.remove(resource);
        } else if due.is_some_and(|due| entry.timer.is_none_or(|timer| due < timer)) {
            set_timer(&mut self.timers, &name, entry, due);
        }
    }

    /// The next move of `request`, whose latest known write to its place was at revision `since`.
    pub fn step(&self, resource: &str, request: &Record, id: WaiterId, since: Revision) -> Step {
        if self.revision < since {
            return Step::Behind;
        }
        let Some(entry) = self.resources.get(resource) else {
            return Step::Rejoin;
        };
        if let Some(held) = entry
            .held()
            .filter(|held| held.record.same_request(request))
        {
            return Step::Adopt(held);
        }
        match entry.place_of(id) {
            None => Step::Rejoin,
            Some(place) if entry.is_free() && entry.first() == Some(place) => Step::Claim(place),
            Some(_) => Step::Wait,
        }
    }

    /// The waiter whose turn is next. However stale the mirror, nobody is ahead of it.
    pub fn first(&self, resource: &str) -> Option<Place> {
        self.resources.get(resource)?.first()
    }

    /// Notes that this sidecar has granted a place, without waiting for the watch to say so.
    pub fn mark_served(&mut self, resource: &str, place: Place) {
        if let Some(entry) = self.resources.get_mut(resource) {
            entry.mark_served(place);
        }
    }

    /// Whether the resource has any key.
    pub fn knows(&self, resource: &str) -> bool {
        self.resources.contains_key(resource)
    }

    pub fn waiter_count(&self, resource: &str) -> usize {
        self.resources.get(resource).map_or(0, Entry::waiter_count)
    }

    pub fn place_of(&self, resource: &str, id: WaiterId) -> Option<Place> {
        self.resources.get(resource)?.place_of(id)
    }

    /// A token's TTL never changes, so a stale mirror knows it as well as the store.
    pub fn ttl(&self, resource: &str, token: Revision) -> Option<Duration> {
        let lease = self.resources.get(resource)?.lease.as_ref()?;
        (lease.written == token).then_some(lease.life)
    }

    /// When [`take_overdue`](Self::take_overdue) may next have something.
    pub fn next_timer(&self) -> Option<Moment> {
        self.timers.first().map(|(at, _)| *at)
    }

    /// What is to be expired now, from as many resources as it takes to reach `limit`. A resource's
    /// keys are left for `delay(resource)` past their time, so that sidecars do not all write at once.
    pub fn take_overdue(
        &mut self,
        now: Moment,
        limit: usize,
        delay: impl Fn(&str) -> Duration,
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
                    .take_overdue(now, delay)
                    .into_iter()
                    .map(|each| (name.clone(), each)),
            );
            // It wakes when the key is due even with a delay, since a caller may have come by then.
            let next = entry
                .earliest_due()
                .map(|due| if due > now { due } else { due + delay });
            set_timer(&mut self.timers, &name, entry, next);
        }
        overdue
    }

    /// What is overdue on one resource, for a caller who has just come for it.
    pub fn take_overdue_of(&mut self, resource: &str, now: Moment) -> Vec<Overdue> {
        let Some(entry) = self.resources.get_mut(resource) else {
            return Vec::new();
        };
        let is_due = |lease: &Aging| lease.is_due(now);
        // A long queue is left to its timer: scanning it at every arrival would be quadratic.
        if entry.waiter_count() > 64 && !entry.lease.as_ref().is_some_and(is_due) {
            return Vec::new();
        }
        entry.take_overdue(now, Duration::ZERO)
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

fn describe(change: Change, resource: &str, record: Record, token: Revision) -> WatchResponse {
    let mut event = WatchResponse {
        change: change.into(),
        resource: resource.into(),
        ..Default::default()
    };
    match change {
        Change::Queued | Change::Left => event.waiter = Some(record.into_waiter()),
        _ => event.lease = Some(record.into_lease(resource, token)),
    }
    event
}
