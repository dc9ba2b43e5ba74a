//! Places in queues. A request for several resources has the same place in all of them, so the
//! queues agree on who is first, and nobody waits in a circle.

use bytes::Bytes;

use crate::lease::keys::{self, LeaseKeys, PresenceId, WaiterId};
use crate::lease::record::Record;
use crate::store::{Compare, Op, Priority, Revision, Txn, TxnResult};

/// A waiter's place. The queue is ordered by create revision, then key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub created: Revision,
    pub id: WaiterId,
}

fn puts(all: &[LeaseKeys], id: WaiterId, waiter: &Record) -> impl Iterator<Item = Op> {
    let value = waiter.to_bytes();
    (all.iter()).map(move |keys| Op::Put(keys.waiter(id), value.clone()))
}

fn reads(all: &[LeaseKeys], id: WaiterId) -> impl Iterator<Item = Op> {
    all.iter().map(move |keys| Op::Get(keys.waiter(id)))
}

/// Takes a place. It touches no other key, so it shares a batch with the other arrivals and does
/// not hold up a hand-off.
///
/// In one queue this also resumes a place, since a put keeps the create revision. In several, that
/// could mix old places with new ones, so it fails if there is any.
pub fn join(all: &[LeaseKeys], id: WaiterId, waiter: &Record) -> Txn {
    let several = if all.len() > 1 { all } else { &[] };
    let absent = several.iter().map(|keys| Compare::absent(keys.waiter(id)));
    Txn::when(Vec::from_iter(absent))
        .then(puts(all, id, waiter).chain(reads(all, id)))
        .otherwise(reads(several, id))
}

/// Reads the places of an earlier copy of a request.
pub fn find_place(all: &[LeaseKeys], id: WaiterId) -> Txn {
    Txn::of(reads(all, id))
}

/// What [`join`] or [`find_place`] read in each of `count` queues: the revision at which the place
/// was taken, and that of its latest write. Both are 0 where there is none.
pub fn places(result: &TxnResult, count: usize) -> impl Iterator<Item = (Revision, Revision)> {
    let last = result.results.len().saturating_sub(count)..result.results.len();
    last.map(|at| (result.got(at)).map_or((0, 0), |it| (it.create_revision, it.mod_revision)))
}

pub(super) fn in_place(keys: &LeaseKeys, place: Place) -> Compare {
    Compare::CreateRevision(keys.waiter(place.id), place.created)
}

pub fn beat_place(all: &[LeaseKeys], place: Place, waiter: &Record) -> Txn {
    Txn::when(Vec::from_iter(all.iter().map(|keys| in_place(keys, place))))
        .then(puts(all, place.id, waiter))
        .priority(Priority::Upkeep)
}

/// Beats for every waiter that points to this presence.
pub fn beat_presence(id: PresenceId) -> Txn {
    Txn::of([Op::Put(keys::presence(id), Bytes::new())]).priority(Priority::Renewal)
}

pub fn forget_presence(id: PresenceId, written: Revision) -> Txn {
    Txn::when([Compare::ModRevision(keys::presence(id), written)])
        .then([Op::Delete(keys::presence(id))])
}

/// Gives up the places that were taken at these revisions. Once this has been answered, no claim or
/// hand-off that was sent for them can land.
pub fn leave(all: &[LeaseKeys], id: WaiterId, created: &[Revision]) -> Txn {
    let same = |(keys, &created)| in_place(keys, Place { created, id });
    Txn::when(Vec::from_iter(all.iter().zip(created).map(same)))
        .then(all.iter().map(|keys| Op::Delete(keys.waiter(id))))
}

/// Gives up a request's place, whenever it was taken, and reads the lease.
pub fn withdraw(keys: &LeaseKeys, id: WaiterId) -> Txn {
    Txn::of([Op::Get(keys.lease()), Op::Delete(keys.waiter(id))])
}
