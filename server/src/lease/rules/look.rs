//! Reads.

use super::agreed;
use crate::lease::keys::{self, LeaseKeys, Part, Slot};
use crate::lease::limits::MAX_SHARED;
use crate::lease::record::{Held, Record, Version};
use crate::store::{KeyValue, Op, OpResult, Priority, Revision, Txn, TxnResult};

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

/// The exclusive lease that a transaction read first, and its beat if that was read second.
pub fn held(result: &TxnResult) -> Option<Held> {
    Some(Held {
        version: Version(result.got(1).map_or(0, |beat| beat.mod_revision)),
        ..Held::read(Slot::Sole, result.got(0)?)?
    })
}

/// Whether a transaction's first read found a marker, so that the shared slots must be asked.
pub fn found_marker(result: &TxnResult) -> bool {
    (result.got(0)).is_some_and(|it| Record::read(&it.value).is_marker())
}

/// Reads leases of either kind. The first of its [`leases`] is that of `token`, or else the oldest.
pub fn check_all(keys: &LeaseKeys, token: Revision) -> Txn {
    Txn::of([
        Op::Get(keys.lease()),
        Op::Get(keys.clone().at(Slot::Shared(token)).lease()),
        Op::GetRange(keys.shared_leases(), 1),
    ])
}

/// Reads every lease that a request may have, for [`own`].
pub fn find_own(all: &[LeaseKeys], shared: bool) -> Txn {
    let slots = |keys: &LeaseKeys| Op::GetRange(keys.shared_leases(), MAX_SHARED.into());
    Txn::of(all.iter().map(|keys| Op::Get(keys.lease())))
        .then(all.iter().filter(|_| shared).map(slots))
}

pub(super) fn entries(results: &[OpResult]) -> impl Iterator<Item = &KeyValue> {
    results.iter().flat_map(|result| match result {
        OpResult::Got(found) => &found[..],
        _ => &[],
    })
}

pub(super) fn lease_in(entry: &KeyValue) -> Option<Held> {
    match keys::parse(&entry.key)? {
        (_, Part::Lease(slot)) => Held::read(slot, entry),
        _ => None,
    }
}

/// The leases that a transaction read, in that order.
pub fn leases(result: &TxnResult) -> impl Iterator<Item = Held> {
    entries(&result.results).filter_map(lease_in)
}

/// The request's lease, if the transaction found it one on every resource, all from one grant.
pub fn own(result: &TxnResult, request: &Record, all: &[LeaseKeys]) -> Option<Held> {
    let own = |keys: &LeaseKeys| {
        let range = keys.all();
        let leases = entries(&result.results).filter(|it| range.contains(&it.key));
        leases
            .filter_map(lease_in)
            .find(|it| request.may_adopt(&it.record))
    };
    agreed(all.iter().map(own), |it| it.token)
}
