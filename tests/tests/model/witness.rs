//! States that show an invariant being put to the test.

use leasegate_client::publisher::State;

use self::Witness::{Noted, Seen};
use crate::system::{Note, System};

pub enum Witness {
    /// The latest move did this.
    Noted(&'static str, Note),
    Seen(&'static str, fn(&System) -> bool),
}

impl Witness {
    pub fn name(&self) -> &'static str {
        let (Noted(name, _) | Seen(name, _)) = self;
        name
    }

    pub fn is_shown_by(&self, system: &System) -> bool {
        match self {
            Noted(_, note) => system.noted(*note),
            Seen(_, holds) => holds(system),
        }
    }
}

pub const STALE_MIRROR_TRIED_TO_EXPIRE: Witness = Noted(
    "a stale mirror tries to expire a renewed lease",
    Note::StaleExpiryRefused,
);
pub const RENEWAL_REFUSED: Witness = Noted("a renewal is refused", Note::RenewalRefused);
pub const LATE_RELEASE_REFUSED: Witness = Noted(
    "a late release meets a later lease",
    Note::LateReleaseRefused,
);
pub const STALE_WRITE_REFUSED: Witness = Noted("an old token is fenced", Note::StaleWriteRefused);
pub const SERVED_FIRST_OF_TWO: Witness =
    Noted("one of two waiters is served", Note::ServedFirstOfTwo);
pub const HANDED_OFF: Witness = Noted("a release hands the lease on", Note::HandedOff);
pub const LATE_CLAIM_LANDED: Witness = Noted("a claim lands after its call", Note::LateClaimLanded);
pub const ADOPTED: Witness = Noted("a repeat adopts its grant", Note::Adopted);
pub const GRANT_WENT_UNTRACED: Witness = Noted(
    "an unconfirmed grant cannot be traced",
    Note::GrantWentUntraced,
);
pub const KEPT_PLACE: Witness = Noted("a wait runs out, and its place stays", Note::KeptPlace);
pub const CLAIMED_AFTER_QUARANTINE: Witness = Noted(
    "the publisher claims after a quarantine",
    Note::ClaimedAfterQuarantine,
);
pub const REFUSED_BY_OWN_LEASE: Witness = Noted(
    "the publisher meets its own late grant",
    Note::RefusedByOwnLease,
);
pub const SECOND_RIVAL_AFTER_TWO_TTLS: Witness = Noted(
    "a second rival refuses two TTLs after the first",
    Note::SecondRivalAfterTwoTtls,
);
pub const SHARED_WRITE_REFUSED: Witness =
    Noted("a live shared token is fenced", Note::SharedWriteRefused);
pub const ADMITTED_TOGETHER: Witness = Noted(
    "one transaction grants two shared leases",
    Note::AdmittedTogether,
);
pub const MARKER_TAKEN_OVER: Witness = Noted(
    "an exclusive lease replaces a marker",
    Note::MarkerTakenOver,
);
pub const REFUSED_AT_THE_LIMIT: Witness = Noted(
    "a shared request is refused at the limit",
    Note::RefusedAtTheLimit,
);
pub const GRANTED_BOTH: Witness = Noted("both resources are granted at once", Note::GrantedBoth);
pub const EXPIRED_WITH_ITS_PRESENCE: Witness = Noted(
    "a silent sidecar's waiter is expired",
    Note::ExpiredWithItsPresence,
);
pub const ORPHAN_SWEPT: Witness = Noted(
    "a sidecar deletes a place whose call has gone",
    Note::OrphanSwept,
);
pub const SPARED_BY_ITS_PRESENCE: Witness = Noted(
    "a stale mirror tries to expire a live waiter",
    Note::SparedByItsPresence,
);
pub const RELEASED_SIDECAR_MET_MARKER: Witness = Noted(
    "the released sidecar tries a resource that is shared",
    Note::ReleasedSidecarMetMarker,
);

pub const TWO_READERS_BELIEVE: Witness = Seen("two hold a resource together", |system| {
    system.believers(0).len() > 1
});
pub const READER_BEHIND_A_WRITER: Witness = Seen(
    "a reader holds, a writer waits, and a reader waits behind it",
    |system| {
        let resource = &system.store.resources[0];
        let queue = Vec::from_iter(resource.queue.iter().map(|(_, it)| it.shared));
        resource.marker.is_some() && !resource.leases.is_empty() && queue == [false, true]
    },
);
pub const TWO_WAIT_FOR_BOTH: Witness = Seen("two requests wait in both queues", |system| {
    system.in_both_queues()[0].len() > 1
});
pub const SUCCESSOR_AFTER_EXPIRY: Witness = Seen(
    "a successor believes after a lease that nobody ended",
    |system| {
        let first = system.store.tokens[0].first();
        let first = first.filter(|first| !system.was_said_lost(0, **first));
        first.is_some_and(|first| system.believers(0).iter().any(|(_, token)| token > first))
    },
);
pub const REVOKED_HOLDER_STILL_BELIEVES: Witness =
    Seen("a revoked holder believes while another waits", |system| {
        !system.store.resources[0].closed.is_empty()
            && !system.believers(0).is_empty()
            && system.is_queued(1)
    });
pub const SECOND_TOKEN: Witness = Seen("a second token is issued", |system| {
    system.store.tokens[0].len() > 1
});
pub const EVERY_KIND_OF_KEY_LEFT_BEHIND: Witness = Seen(
    "a lease, its beat and a waiter are in the store",
    |system| system.store.listing().len() > 2,
);
pub const PUBLISHED_BESIDE_A_SUCCESSOR: Witness = Seen(
    "a successor holds while a publication is under way",
    |system| {
        let publishing = system
            .publisher
            .as_ref()
            .and_then(|publisher| publisher.publishing);
        publishing.is_some_and(|token| system.store.token() > Some(token))
    },
);
pub const STOPPED_AND_RELEASED: Witness =
    Seen("the publisher publishes, stops and releases", |system| {
        system.publisher_state() == Some(State::Stopped)
            && system
                .store
                .writer()
                .is_some_and(|token| system.was_said_lost(0, token))
    });
pub const LATCHED: Witness = Seen("the publisher latches", |system| {
    matches!(system.publisher_state(), Some(State::Latched(_)))
});
