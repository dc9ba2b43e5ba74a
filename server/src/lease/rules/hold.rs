//! Keeping and ending a lease. The keys are those of its slot, and `granted` is the revision of its
//! grant, which for an exclusive lease is the token.

use bytes::Bytes;

use crate::lease::keys::{self, LeaseKeys, PresenceId, Slot, WaiterId};
use crate::lease::record::{Held, Version};
use crate::store::{Compare, Op, Priority, Revision, Txn};

/// With `read`, [`held`](super::held) gives the renewed lease.
pub fn renew(keys: &LeaseKeys, granted: Revision, read: bool) -> Txn {
    Txn::when([keys.fence(granted)])
        .then(read.then(|| Op::Get(keys.lease())))
        .then([Op::Put(keys.beat(), Bytes::new())])
        .priority(Priority::Renewal)
}

pub(super) fn unchanged(
    keys: &LeaseKeys,
    granted: Revision,
    seen: Option<Version>,
) -> Vec<Compare> {
    let beat = seen.map(|Version(beat)| Compare::ModRevision(keys.beat(), beat));
    [keys.fence(granted)].into_iter().chain(beat).collect()
}

/// With `seen`, a lease that has since been renewed or adopted is left alone.
pub fn release(keys: &LeaseKeys, granted: Revision, seen: Option<Version>) -> Txn {
    Txn::when(unchanged(keys, granted, seen)).then(keys.release_ops())
}

/// For a token that is only supposed to be exclusive. It may be any number, such as the revision
/// of a marker, which must not end under its slots.
pub fn unless_shared(keys: &LeaseKeys, mut txn: Txn) -> Txn {
    txn.compares.push(Compare::Empty(keys.slots()));
    txn
}

/// Unless `now`, it closes the lease's slot for its TTL, so that the holder's deadline passes
/// before the slot is granted again. The closed key goes first: that tells watchers why.
pub fn revoke(keys: &LeaseKeys, lease: &Held, now: bool) -> Txn {
    let keys = lease.keys(keys);
    Txn::when([keys.fence(lease.granted)])
        .then((!now).then(|| Op::Put(keys.closed(), lease.record.to_bytes())))
        .then(keys.release_ops())
}

/// Deletes markers that were seen to have no slot left. A grant since would have rewritten them.
pub fn clear_markers<'a>(all: impl IntoIterator<Item = (&'a LeaseKeys, Revision)>) -> Txn {
    all.into_iter().fold(Txn::default(), |mut txn, (keys, at)| {
        txn.compares.push(keys.fence(at));
        txn.then(keys.release_ops())
    })
}

/// Something that a mirror has seen unchanged for its whole life.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Overdue {
    Lease(Held),
    Closed {
        slot: Slot,
        written: Revision,
    },
    Marker {
        written: Revision,
    },
    Waiter {
        id: WaiterId,
        written: Revision,
        /// Another sidecar's presence that it points to, and that one's last beat, or 0.
        presence: Option<(PresenceId, Revision)>,
    },
}

/// Deletes it if it is still as the mirror saw it, so a stale mirror can only delay expiry.
pub fn expire(keys: &LeaseKeys, overdue: &Overdue) -> Txn {
    let delete = |key: Bytes, written| {
        Txn::when([Compare::ModRevision(key.clone(), written)]).then([Op::Delete(key)])
    };
    match *overdue {
        Overdue::Lease(ref lease) => release(&lease.keys(keys), lease.granted, Some(lease.version)),
        Overdue::Closed { slot, written } => delete(keys.clone().at(slot).closed(), written),
        Overdue::Marker { written } => clear_markers([(keys, written)]),
        Overdue::Waiter {
            id,
            written,
            presence,
        } => {
            let silent = presence.map(|(id, beat)| Compare::ModRevision(keys::presence(id), beat));
            let mut txn = delete(keys.waiter(id), written);
            txn.compares.extend(silent);
            txn
        }
    }
}
