//! Whose turn it is, by the mirror. However stale that is, nobody is ahead of its first waiter.

use std::sync::Arc;

use super::Mirror;
use super::entry::Entry;
use crate::lease::keys::{PresenceId, Slot, WaiterId};
use crate::lease::limits::MAX_SHARED;
use crate::lease::record::{Held, Record};
use crate::lease::rules::{MAX_ADMITTED, Place, agreed};
use crate::store::Revision;

/// What a queued request should do next.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    /// The mirror has not reached the revision asked for, so it cannot tell.
    Behind,
    /// Someone holds a resource, or is ahead.
    Wait,
    Claim(Place),
    /// Another copy of the request has been granted.
    Adopt(Held),
    /// Its place has expired, in one queue at least.
    Rejoin,
}

/// What keeps a request from its lease.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Obstacle {
    /// Which of the request's resources.
    pub resource: usize,
    /// Its lease, unless it is closed or is passing to a waiter.
    pub rival: Option<Held>,
    /// The limit of shared holders that it has reached, if that is the trouble.
    pub full: Option<u16>,
    /// For a shared request, whether a revoke keeps a slot closed.
    pub closed: bool,
}

/// Shared leases to grant in one transaction.
pub struct Run {
    pub admitted: Vec<(Place, Held)>,
    /// How many more could go in, if there were tokens for them.
    pub short_of: usize,
}

/// The shared slots that are taken, and the smallest limit among them.
struct Room {
    taken: usize,
    cap: u16,
}

impl Room {
    /// An exclusive request, which has no cap, fits nowhere.
    fn cap_with(&self, cap: Option<u16>) -> u16 {
        self.cap.min(cap.unwrap_or(0))
    }

    fn fits(&self, cap: Option<u16>) -> bool {
        self.taken < usize::from(self.cap_with(cap))
    }

    /// Takes a slot, if that fits.
    fn admit(&mut self, cap: Option<u16>) -> bool {
        let fits = self.fits(cap);
        if fits {
            (self.taken, self.cap) = (self.taken + 1, self.cap_with(cap));
        }
        fits
    }
}

impl Entry {
    /// `None` while the sole slot is taken.
    fn room(&self) -> Option<Room> {
        let slots = self.shared.iter().flat_map(|it| it.slots.values());
        let caps = slots.clone().flat_map(|it| it.agings());
        self.sole.is_vacant().then(|| Room {
            taken: slots.count(),
            cap: caps.filter_map(|it| it.cap).fold(MAX_SHARED, u16::min),
        })
    }

    fn has_slot(&self, id: WaiterId) -> bool {
        (self.shared.as_ref()).is_some_and(|it| it.tokens.contains_key(&id))
    }

    fn own(&self, request: &Record, id: WaiterId) -> Option<Held> {
        let token = self.shared.as_ref().and_then(|it| it.tokens.get(&id));
        let slot = token.map_or(Slot::Sole, |token| Slot::Shared(*token));
        (self.holding(slot)?.held(slot)).filter(|it| request.may_adopt(&it.record))
    }

    fn admits(&self, request: &Record, place: Place) -> bool {
        match request.cap() {
            None => self.is_free() && self.first() == Some(place),
            // A grant that the mirror has yet to show has a token that it does not know.
            cap => {
                self.waiters()
                    .next()
                    .is_some_and(|(first, _)| first == place)
                    && self.room().is_some_and(|room| room.fits(cap))
            }
        }
    }

    fn first(&self) -> Option<Place> {
        self.queue.as_ref()?.first_unserved()
    }

    /// The waiter that may have something to do now.
    pub(super) fn hopeful(&self) -> Option<Place> {
        let shared = self.waiters().next().filter(|(_, it)| it.cap.is_some());
        match shared {
            Some((place, _)) => self.sole.is_vacant().then_some(place),
            None => self.first().filter(|_| self.is_free()),
        }
    }
}

impl Mirror {
    fn entries(&self, resources: &[String]) -> impl Iterator<Item = Option<&Entry>> {
        resources.iter().map(|it| self.resources.get(it.as_str()))
    }

    /// The next move of `request`, whose latest known write to its place was at revision `since`.
    pub fn step(
        &self,
        resources: &[String],
        request: &Record,
        id: WaiterId,
        since: Revision,
    ) -> Step {
        if self.revision < since {
            return Step::Behind;
        }
        let own = self.entries(resources).map(|it| it?.own(request, id));
        if let Some(own) = agreed(own, |it| it.token) {
            return Step::Adopt(own);
        }
        let admits =
            |place| (self.entries(resources).flatten()).all(|it| it.admits(request, place));
        match self.place_of(resources, id) {
            None => Step::Rejoin,
            Some(place) if admits(place) => Step::Claim(place),
            Some(_) => Step::Wait,
        }
    }

    /// A request's place, if it has the same one in every queue.
    pub fn place_of(&self, resources: &[String], id: WaiterId) -> Option<Place> {
        agreed(self.entries(resources).map(|it| it?.place_of(id)), |it| *it)
    }

    /// Whether one of a request's places is known to point to another presence, or to none.
    pub fn points_elsewhere(&self, resources: &[String], id: WaiterId, own: PresenceId) -> bool {
        let mut places = self.entries(resources).filter_map(|it| it?.waiter(id));
        places.any(|it| it.presence != own)
    }

    /// The waiter to which a release may pass an exclusive lease.
    pub fn first(&self, resource: &str) -> Option<Place> {
        self.resources.get(resource)?.first()
    }

    /// Notes that this sidecar has granted a place, without waiting for the watch to say so.
    pub fn mark_served(&mut self, resource: &str, place: Place) {
        let entry = self.resources.get_mut(resource);
        if let Some(queue) = entry.and_then(|it| it.queue.as_mut()) {
            queue.served = queue.served.max(Some(place));
        }
    }

    /// The revision of the resource's marker, or 0.
    pub fn marker(&self, resource: &str) -> Revision {
        let marker = self.resources.get(resource).and_then(Entry::marker);
        marker.map_or(0, |it| it.written)
    }

    /// The revision of a marker that has no slot left, and no waiter to take it over.
    pub fn leftover(&self, resource: &str) -> Option<Revision> {
        let entry = self.resources.get(resource)?;
        (entry.is_free() && entry.queue.is_none()).then_some(entry.marker()?.written)
    }

    /// What a shared request waits for, unless it and all ahead of it can go in without a release.
    pub fn obstacle(&self, resource: &str, request: &Record, id: WaiterId) -> Option<Obstacle> {
        let entry = self.resources.get(resource)?;
        let obstacle = |full| Obstacle {
            resource: 0,
            rival: entry.leases().next(),
            full,
            closed: entry.is_closed(),
        };
        let Some(mut room) = entry.room() else {
            return Some(obstacle(None));
        };
        let ahead = entry.waiters().take_while(|(place, _)| place.id != id);
        let mut is_blocked = false;
        for (place, waiter) in ahead {
            if !room.fits(request.cap()) {
                break;
            }
            // Neither a repeat that will adopt its lease, nor one that will be refused, takes a slot.
            let adopts = waiter.cap.is_some() && entry.has_slot(place.id);
            if !adopts && !room.admit(waiter.cap) && !waiter.record().hurried {
                is_blocked = true;
                break;
            }
        }
        let full = (!room.fits(request.cap())).then(|| room.cap_with(request.cap()));
        (is_blocked || full.is_some()).then(|| obstacle(full))
    }

    /// The shared waiters from the first on, for as long as they fit and `present` has a request
    /// for each.
    ///
    /// Their tokens follow the marker's last, and stop at this mirror's revision, which is below
    /// that of the grant. With no marker, that revision itself is known to be above every token.
    pub fn run(&self, resource: &str, present: impl Fn(Place) -> Option<Arc<Record>>) -> Run {
        let entry = self.resources.get(resource);
        let marker = entry.and_then(Entry::marker);
        let first = marker.map_or(self.revision, |it| it.record().last_token + 1);
        let mut room = entry.and_then(Entry::room);
        let ready = (entry.into_iter().flat_map(Entry::waiters)).map_while(|(place, _)| {
            // A repeat that has a lease adopts it.
            let request =
                present(place).filter(|_| entry.is_some_and(|it| !it.has_slot(place.id)))?;
            let fits = room.as_mut()?.admit(request.cap());
            fits.then_some((place, request))
        });
        let mut ready = ready.fuse();
        let admitted = (first..=self.revision).take(MAX_ADMITTED).zip(&mut ready);
        let admitted =
            Vec::from_iter(admitted.map(|(token, (place, request))| {
                (place, Held::new(Record::clone(&request), token))
            }));
        let short_of = match admitted.len() {
            MAX_ADMITTED => 0,
            _ => ready.take(MAX_ADMITTED).count(),
        };
        Run { admitted, short_of }
    }
}
