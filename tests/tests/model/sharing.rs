//! Shared, counted and several leases, the presence of a sidecar, and the upgrade to them.

use crate::calls::Patience;
use crate::clients::ClientPlan;
use crate::scenario::Scenario;
use crate::{HOLDER, WAITER, faults, first_client_holds, witness};

const READER: ClientPlan = ClientPlan {
    shared: Some(0),
    renewals: 0,
    ..HOLDER
};
const STEADY_READER: ClientPlan = ClientPlan {
    patience: Patience::Queues,
    releases: false,
    unlucky: false,
    ..READER
};
const STEADY_WRITER: ClientPlan = ClientPlan {
    unlucky: false,
    ..WAITER
};

pub fn readers_and_a_writer() -> Scenario {
    Scenario {
        clients: vec![
            READER,
            ClientPlan {
                releases: true,
                ..STEADY_WRITER
            },
            ClientPlan {
                sidecar: 1,
                unlucky: true,
                ..STEADY_READER
            },
        ],
        faults: faults(1),
        stalls: true,
        opening: Some(first_client_holds),
        shows: &[
            witness::READER_BEHIND_A_WRITER,
            witness::TWO_READERS_BELIEVE,
            witness::MARKER_TAKEN_OVER,
            witness::SHARED_WRITE_REFUSED,
            witness::ADOPTED,
        ],
        ..Scenario::default()
    }
}

/// Three readers on one sidecar, of whom one admits no more than two.
pub fn counted() -> Scenario {
    Scenario {
        clients: vec![
            ClientPlan {
                unlucky: false,
                ..READER
            },
            ClientPlan {
                shared: Some(2),
                ..STEADY_READER
            },
            ClientPlan {
                patience: Patience::None,
                ..STEADY_READER
            },
        ],
        faults: faults(1),
        stalls: true,
        shows: &[witness::ADMITTED_TOGETHER, witness::REFUSED_AT_THE_LIMIT],
        ..Scenario::default()
    }
}

pub fn revoked_reader() -> Scenario {
    Scenario {
        clients: vec![
            ClientPlan {
                shared: Some(1),
                renewals: 1,
                releases: false,
                ..READER
            },
            STEADY_WRITER,
            STEADY_READER,
        ],
        seconds: 2,
        faults: faults(0),
        stalls: true,
        revoke: true,
        opening: Some(first_client_holds),
        shows: &[
            witness::REVOKED_HOLDER_STILL_BELIEVES,
            witness::SUCCESSOR_AFTER_EXPIRY,
        ],
        ..Scenario::default()
    }
}

/// Two requests name both resources, in opposite orders, while a reader has one of them.
pub fn both() -> Scenario {
    Scenario {
        clients: vec![
            ClientPlan {
                unlucky: false,
                ..READER
            },
            ClientPlan {
                resources: 0..2,
                releases: true,
                ..WAITER
            },
            ClientPlan {
                resources: 1..3,
                sidecar: 0,
                ..STEADY_WRITER
            },
        ],
        faults: faults(1),
        stalls: true,
        opening: Some(first_client_holds),
        shows: &[
            witness::GRANTED_BOTH,
            witness::TWO_WAIT_FOR_BOTH,
            witness::ADOPTED,
        ],
        ..Scenario::default()
    }
}

/// A request for both resources loses its places one by one, or runs out of time.
fn both_lapse(timeouts: bool) -> Scenario {
    Scenario {
        clients: vec![
            ClientPlan {
                resources: 1..2,
                renewals: 0,
                unlucky: false,
                ..HOLDER
            },
            ClientPlan {
                resources: 0..2,
                ..WAITER
            },
        ],
        seconds: if timeouts { 0 } else { 2 },
        faults: faults(if timeouts { 2 } else { 1 }),
        timeouts,
        opening: Some(first_client_holds),
        shows: &[witness::GRANTED_BOTH],
        ..Scenario::default()
    }
}

/// A reader whose wait runs out while its grant is in doubt.
fn hurried_reader() -> Scenario {
    Scenario {
        clients: vec![
            ClientPlan {
                unlucky: false,
                ..HOLDER
            },
            ClientPlan {
                patience: Patience::Queues,
                ..READER
            },
        ],
        faults: faults(2),
        stalls: true,
        timeouts: true,
        opening: Some(first_client_holds),
        shows: &[witness::GRANT_WENT_UNTRACED, witness::ADOPTED],
        ..Scenario::default()
    }
}

pub fn presence() -> Scenario {
    Scenario {
        clients: vec![
            ClientPlan {
                renewals: 0,
                releases: false,
                unlucky: false,
                ..HOLDER
            },
            ClientPlan {
                sidecar: 0,
                ..STEADY_WRITER
            },
        ],
        seconds: 2,
        faults: faults(1),
        stalls: true,
        presence: true,
        opening: Some(first_client_holds),
        shows: &[
            witness::SPARED_BY_ITS_PRESENCE,
            witness::EXPIRED_WITH_ITS_PRESENCE,
            witness::ORPHAN_SWEPT,
        ],
        ..Scenario::default()
    }
}

pub fn upgrade() -> Scenario {
    Scenario {
        clients: vec![
            ClientPlan {
                renewals: 1,
                unlucky: false,
                ..READER
            },
            ClientPlan {
                releases: true,
                ..STEADY_WRITER
            },
        ],
        seconds: 2,
        faults: faults(1),
        stalls: true,
        upgrade: true,
        shows: &[witness::RELEASED_SIDECAR_MET_MARKER, witness::SECOND_TOKEN],
        ..Scenario::default()
    }
}

#[test]
fn readers_hold_together_and_none_passes_a_waiting_writer() {
    readers_and_a_writer().check();
}

#[test]
fn a_run_of_readers_keeps_the_smallest_limit() {
    counted().check();
}

#[test]
fn a_revoked_reader_keeps_its_slot_until_it_knows() {
    revoked_reader().check();
}

#[test]
fn a_hurried_reader_is_neither_refused_its_lease_nor_granted_twice() {
    hurried_reader().check();
}

#[test]
fn several_leases_come_together_or_not_at_all() {
    both().check();
    both_lapse(false).check();
    both_lapse(true).check();
}

#[test]
fn a_sidecars_presence_keeps_its_live_waiters_and_no_others() {
    presence().check();
}

#[test]
fn a_released_sidecar_that_misses_the_upgrade_grants_nothing_under_a_reader() {
    upgrade().check();
}
