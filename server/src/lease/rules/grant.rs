//! Grants. Each one compares and rewrites the resource's `lease` key, so no two share a revision
//! unless they share a transaction, and none is decided on a state that another has changed.

use bytes::Bytes;

use super::hold::unchanged;
use super::look::{entries, lease_in};
use super::queue::{Place, in_place};
use crate::lease::keys::{LeaseKeys, Slot, WaiterId};
use crate::lease::record::{Held, Record, Version};
use crate::store::{Compare, Op, Revision, Txn, TxnResult};

/// The shared leases that one transaction can grant, at two steps each.
pub const MAX_ADMITTED: usize = 60;

/// Grants if the resources have no key at all. The token is the result's revision. With `closely`,
/// a refusal also reads what [`sights`] needs.
pub fn try_grant(all: &[LeaseKeys], lease: &Record, closely: bool) -> Txn {
    let (value, mut txn) = (lease.to_bytes(), Txn::default());
    for keys in all {
        txn.compares.push(Compare::Empty(keys.all()));
        txn.then.push(Op::Put(keys.lease(), value.clone()));
        txn.otherwise.push(Op::Get(keys.lease()));
        if closely {
            txn.otherwise.push(Op::GetRange(keys.shared_leases(), 1));
            txn.otherwise.push(Op::GetRange(keys.all(), 3));
        }
    }
    txn
}

/// What a close try met on one resource.
#[derive(Debug)]
pub enum Sight {
    Free,
    /// Only a marker, written at this revision, whose last slot has gone.
    Leftover(Revision),
    /// With its lease, unless it is closed or is passing to a waiter.
    Taken(Option<Held>),
}

pub fn sights(result: &TxnResult) -> impl Iterator<Item = Sight> {
    result.results.chunks(3).map(|seen| {
        let (leases, all) = seen.split_at(seen.len() - 1);
        let lease = entries(leases).find_map(lease_in);
        // A renewal with a made-up token may have left a beat beside a marker.
        let keys = entries(all).filter(|it| !it.key.ends_with(b"/beat"));
        match (lease, entries(leases).next(), keys.count()) {
            (None, None, 0) => Sight::Free,
            (None, Some(marker), 1) => Sight::Leftover(marker.mod_revision),
            (lease, ..) => Sight::Taken(lease),
        }
    })
}

/// Holds while nothing has been granted since the resource had this marker, or with 0 none.
fn as_seen(keys: &LeaseKeys, marker: Revision) -> [Compare; 2] {
    [
        Compare::ModRevision(keys.lease(), marker),
        Compare::absent(keys.closed()),
    ]
}

/// Grants free resources to a waiter, which must be the first: nobody can get ahead of it. Each
/// resource comes with its marker, which must have been seen to have no slot left, or with 0.
pub fn claim<'a>(
    all: impl IntoIterator<Item = (&'a LeaseKeys, Revision)>,
    place: Place,
    lease: &Record,
) -> Txn {
    let (value, mut txn) = (lease.to_bytes(), Txn::default());
    for (keys, marker) in all {
        txn.compares.extend(as_seen(keys, marker));
        txn.compares.push(in_place(keys, place));
        txn.then.push(Op::Put(keys.lease(), value.clone()));
        txn.then.push(Op::Delete(keys.waiter(place.id)));
        txn.then
            .extend((marker != 0).then(|| Op::Delete(keys.beat())));
    }
    txn
}

/// Grants shared leases to the first waiters. Their number and their tokens were worked out under
/// this marker, or with 0 under none, and since then slots can only have gone.
pub fn admit(keys: &LeaseKeys, marker: Revision, admitted: &[(Place, Held)]) -> Txn {
    let last_token = admitted.last().map_or(0, |(_, lease)| lease.token);
    let next = Record::marker(last_token).to_bytes();
    let mut txn = Txn::when(as_seen(keys, marker)).then([Op::Put(keys.lease(), next)]);
    for (place, lease) in admitted {
        txn.compares.push(in_place(keys, *place));
        txn.then.extend([
            Op::Put(lease.keys(keys).lease(), lease.record.to_bytes()),
            Op::Delete(keys.waiter(place.id)),
        ]);
    }
    txn
}

/// Gives a repeated request the leases that it already has. It beats, because the caller counts
/// its deadline from the repeat.
pub fn adopt(all: &[LeaseKeys], own: &Held, id: WaiterId) -> Txn {
    let mut txn = Txn::default();
    for keys in all.iter().map(|keys| own.keys(keys)) {
        txn.compares.push(keys.fence(own.granted));
        txn.then.push(Op::Put(keys.beat(), Bytes::new()));
        txn.then.push(Op::Delete(keys.waiter(id)));
    }
    txn
}

/// The release of an exclusive lease and the first waiter's [`claim`] at once. An exclusive lease
/// never coexists with a closed key or a shared slot.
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

/// Ends an exclusive lease and grants `rest` in its place, ahead of any waiter.
pub fn rest(keys: &LeaseKeys, token: Revision, rest: &Record) -> Txn {
    Txn::when([keys.fence(token)]).then([
        Op::Put(keys.lease(), rest.to_bytes()),
        Op::Delete(keys.beat()),
    ])
}

/// The same for a shared lease. The marker's revision is above every token so far, and becomes the
/// new one as the marker moves on. The grant goes first, so that watchers never see no holder.
pub fn rest_shared(keys: &LeaseKeys, marker: Revision, lease: &Held, rest: &Record) -> Txn {
    let (old, new) = (lease.keys(keys), keys.clone().at(Slot::Shared(marker)));
    Txn::when([keys.fence(marker), old.fence(lease.granted)])
        .then([
            Op::Put(keys.lease(), Record::marker(marker).to_bytes()),
            Op::Put(new.lease(), rest.to_bytes()),
        ])
        .then(old.release_ops())
}
