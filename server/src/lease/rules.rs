//! Every transaction of the lease protocol, and how to read its result. No I/O happens here.
//!
//! Safety rests on these compares alone. The mirror only chooses which to send and when.

use bytes::Bytes;

use super::keys::{LeaseKeys, WaiterId};
use super::record::{Held, Record, Version};
use crate::store::{Compare, Op, Priority, Revision, Txn, TxnResult};

/// A waiter's place. The queue is ordered by create revision, then key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub created: Revision,
    pub id: WaiterId,
}

/// The lease that a transaction read first, and its beat if that was read second.
pub fn held(result: &TxnResult) -> Option<Held> {
    let lease = result.got(0)?;
    Some(Held {
        record: Record::read(&lease.value),
        token: lease.mod_revision,
        version: Version(result.got(1).map_or(0, |beat| beat.mod_revision)),
    })
}

/// Shows whether the store answers. Other work cannot crowd it out.
pub fn ping() -> Txn {
    Txn::of([Op::Get("lease".into())]).priority(Priority::Renewal)
}

pub fn inspect(keys: &LeaseKeys) -> Txn {
    Txn::of([Op::Get(keys.lease()), Op::Get(keys.beat())])
}

/// Like [`inspect`], without the beat.
pub fn check(keys: &LeaseKeys) -> Txn {
    Txn::of([Op::Get(keys.lease())])
}

/// Grants if the resource has no lease, waiter or closed key. The token is the result's revision.
pub fn try_grant(keys: &LeaseKeys, lease: &Record) -> Txn {
    Txn::when([Compare::Empty(keys.all())])
        .then([Op::Put(keys.lease(), lease.to_bytes())])
        .otherwise([Op::Get(keys.lease())])
}

/// Takes a place, or resumes one: a put keeps the create revision. It touches no other key, so
/// it shares a batch with the other arrivals and does not hold up a hand-off.
pub fn join(keys: &LeaseKeys, id: WaiterId, waiter: &Record) -> Txn {
    Txn::of([
        Op::Put(keys.waiter(id), waiter.to_bytes()),
        Op::Get(keys.waiter(id)),
    ])
}

/// Reads the place of an earlier copy of a request.
pub fn find_place(keys: &LeaseKeys, id: WaiterId) -> Txn {
    Txn::of([Op::Get(keys.waiter(id))])
}

/// The place that [`join`] or [`find_place`] read, and the revision of its latest write.
pub fn place(result: &TxnResult, id: WaiterId) -> Option<(Place, Revision)> {
    let waiter = result.got(result.results.len().checked_sub(1)?)?;
    let created = waiter.create_revision;
    Some((Place { created, id }, waiter.mod_revision))
}

fn in_place(keys: &LeaseKeys, place: Place) -> Compare {
    Compare::CreateRevision(keys.waiter(place.id), place.created)
}

pub fn beat_place(keys: &LeaseKeys, place: Place, waiter: &Record) -> Txn {
    Txn::when([in_place(keys, place)])
        .then([Op::Put(keys.waiter(place.id), waiter.to_bytes())])
        .priority(Priority::Renewal)
}

/// Once this has been answered, no claim or hand-off that was sent for the place can land.
pub fn leave(keys: &LeaseKeys, place: Place) -> Txn {
    Txn::when([in_place(keys, place)]).then([Op::Delete(keys.waiter(place.id))])
}

/// Gives up a request's place, whenever it was taken, and reads the lease.
pub fn withdraw(keys: &LeaseKeys, id: WaiterId) -> Txn {
    Txn::of([Op::Get(keys.lease()), Op::Delete(keys.waiter(id))])
}

/// Grants a free resource to a waiter, which must be the first: nobody can get ahead of it.
pub fn claim(keys: &LeaseKeys, place: Place, lease: &Record) -> Txn {
    Txn::when([
        keys.vacant(),
        Compare::absent(keys.closed()),
        in_place(keys, place),
    ])
    .then([
        Op::Put(keys.lease(), lease.to_bytes()),
        Op::Delete(keys.waiter(place.id)),
    ])
}

/// Gives a repeated request the lease that it already has. It beats, because the caller counts
/// its deadline from the repeat.
pub fn adopt(keys: &LeaseKeys, token: Revision, id: WaiterId) -> Txn {
    Txn::when([keys.fence(token)]).then([
        Op::Put(keys.beat(), Bytes::new()),
        Op::Delete(keys.waiter(id)),
    ])
}

/// With `read`, [`held`] gives the renewed lease.
pub fn renew(keys: &LeaseKeys, token: Revision, read: bool) -> Txn {
    Txn::when([keys.fence(token)])
        .then(read.then(|| Op::Get(keys.lease())))
        .then([Op::Put(keys.beat(), Bytes::new())])
        .priority(Priority::Renewal)
}

fn unchanged(keys: &LeaseKeys, token: Revision, seen: Option<Version>) -> Vec<Compare> {
    let beat = seen.map(|Version(beat)| Compare::ModRevision(keys.beat(), beat));
    [keys.fence(token)].into_iter().chain(beat).collect()
}

/// With `seen`, a lease that has since been renewed or adopted is left alone.
pub fn release(keys: &LeaseKeys, token: Revision, seen: Option<Version>) -> Txn {
    Txn::when(unchanged(keys, token, seen)).then(keys.release_ops())
}

/// [`release`] and the first waiter's [`claim`] at once. A lease and a closed key never coexist.
pub fn hand_off(
    keys: &LeaseKeys,
    token: Revision,
    seen: Option<Version>,
    place: Place,
    lease: &Record,
) -> Txn {
    let mut compares = unchanged(keys, token, seen);
    compares.push(in_place(keys, place));
    Txn::when(compares).then([
        Op::Put(keys.lease(), lease.to_bytes()),
        Op::Delete(keys.beat()),
        Op::Delete(keys.waiter(place.id)),
    ])
}

/// Ends a lease and grants `rest` in its place, ahead of any waiter.
pub fn rest(keys: &LeaseKeys, token: Revision, rest: &Record) -> Txn {
    Txn::when([keys.fence(token)]).then([
        Op::Put(keys.lease(), rest.to_bytes()),
        Op::Delete(keys.beat()),
    ])
}

/// Unless `now`, it closes the resource for the lease's TTL, so that the holder's deadline passes
/// before the next grant. The closed key goes first: that tells watchers why the lease ended.
pub fn revoke(keys: &LeaseKeys, lease: &Held, now: bool) -> Txn {
    Txn::when([keys.fence(lease.token)])
        .then((!now).then(|| Op::Put(keys.closed(), lease.record.to_bytes())))
        .then(keys.release_ops())
}

/// Something that a mirror has seen unchanged for its whole life.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Overdue {
    Lease(Held),
    Closed { written: Revision },
    Waiter { id: WaiterId, written: Revision },
}

/// Deletes it if it is still as the mirror saw it, so a stale mirror can only delay expiry.
pub fn expire(keys: &LeaseKeys, overdue: &Overdue) -> Txn {
    let delete = |key: Bytes, written| {
        Txn::when([Compare::ModRevision(key.clone(), written)]).then([Op::Delete(key)])
    };
    match *overdue {
        Overdue::Lease(ref lease) => release(keys, lease.token, Some(lease.version)),
        Overdue::Closed { written } => delete(keys.closed(), written),
        Overdue::Waiter { id, written } => delete(keys.waiter(id), written),
    }
}
