//! An exhaustive check of small runs: two resources, two sidecars, and every order of events.
//!
//! The waiter, the transactions, the mirror, the store's transaction code and the publisher's machine
//! are the product's own. The two steps of a release or a withdrawal (`calls.rs`) and the guard's
//! deadline (`clients.rs`) are restated here, since in the product they are async code.
//!
//! `LEASEGATE_MODEL_EXTRA_FAULTS=1` allows each run one more fault. That takes far longer.

mod calls;
mod clients;
mod hashed;
mod judge;
mod publisher;
mod released;
mod scenario;
mod sharing;
mod store;
mod system;
mod witness;

use calls::{Ask, Patience};
use clients::{ClientMove, ClientPlan};
use publisher::{PublisherMove, PublisherPlan};
use scenario::{INVARIANTS, Scenario, TTL};
use system::{Move, System};

fn faults(usual: u8) -> u8 {
    let extra = std::env::var("LEASEGATE_MODEL_EXTRA_FAULTS");
    usual + extra.map_or(0, |extra| extra.parse().expect("a number of faults"))
}

const HOLDER: ClientPlan = ClientPlan {
    sidecar: 0,
    resources: 0..1,
    shared: None,
    ttl: TTL,
    patience: Patience::None,
    renewals: 1,
    releases: true,
    unlucky: true,
};
const WAITER: ClientPlan = ClientPlan {
    sidecar: 1,
    patience: Patience::Queues,
    renewals: 0,
    releases: false,
    ..HOLDER
};

const RIVAL: ClientPlan = ClientPlan {
    patience: Patience::None,
    ..WAITER
};

const POLL: Move = Move::Publisher(PublisherMove::Poll { delayed: false });
const RENEW: Move = Move::Publisher(PublisherMove::Renew { delayed: false });

fn first_client_holds(scenario: &Scenario, system: &mut System) {
    let (ask, delayed) = (Ask::Acquire(Patience::None), false);
    system.play(scenario, Move::Client(0, ClientMove::Send { ask, delayed }));
    while !system.calls.is_empty() {
        system.play(
            scenario,
            Move::Step {
                call: 0,
                in_doubt: false,
            },
        );
    }
}

fn publisher_holds(scenario: &Scenario, system: &mut System) {
    system.play(scenario, POLL);
}

fn expiry() -> Scenario {
    Scenario {
        clients: vec![HOLDER, WAITER],
        seconds: 3,
        faults: faults(1),
        stalls: true,
        shows: &[
            witness::SUCCESSOR_AFTER_EXPIRY,
            witness::STALE_MIRROR_TRIED_TO_EXPIRE,
            witness::SECOND_TOKEN,
            witness::LATE_RELEASE_REFUSED,
            witness::STALE_WRITE_REFUSED,
            witness::ADOPTED,
        ],
        ..Scenario::default()
    }
}

fn repeats() -> Scenario {
    Scenario {
        clients: vec![HOLDER, RIVAL],
        seconds: 2,
        faults: faults(2),
        stalls: true,
        shows: &[witness::ADOPTED, witness::LATE_RELEASE_REFUSED],
        ..Scenario::default()
    }
}

fn queue() -> Scenario {
    Scenario {
        clients: vec![
            HOLDER,
            ClientPlan {
                sidecar: 0,
                releases: true,
                ..WAITER
            },
            WAITER,
        ],
        faults: faults(1),
        stalls: true,
        timeouts: true,
        opening: Some(first_client_holds),
        shows: &[
            witness::SERVED_FIRST_OF_TWO,
            witness::HANDED_OFF,
            witness::LATE_CLAIM_LANDED,
        ],
        ..Scenario::default()
    }
}

/// On the holder's sidecar the grant is a hand-off, and on the other it is a claim.
fn unconfirmed(sidecar: usize) -> Scenario {
    let poller = ClientPlan {
        sidecar,
        patience: Patience::Polls,
        releases: true,
        ..WAITER
    };
    Scenario {
        clients: vec![HOLDER, poller],
        faults: faults(2),
        timeouts: true,
        opening: Some(first_client_holds),
        shows: &[witness::GRANT_WENT_UNTRACED, witness::KEPT_PLACE],
        ..Scenario::default()
    }
}

fn lapses() -> Scenario {
    Scenario {
        clients: vec![
            ClientPlan {
                renewals: 0,
                ..HOLDER
            },
            ClientPlan {
                sidecar: 0,
                ..WAITER
            },
            WAITER,
        ],
        seconds: 2,
        faults: faults(0),
        stalls: true,
        beats: true,
        opening: Some(first_client_holds),
        shows: &[
            witness::SERVED_FIRST_OF_TWO,
            witness::SUCCESSOR_AFTER_EXPIRY,
        ],
        ..Scenario::default()
    }
}

fn revoke() -> Scenario {
    Scenario {
        clients: vec![
            ClientPlan {
                releases: false,
                ..HOLDER
            },
            ClientPlan {
                unlucky: false,
                ..WAITER
            },
        ],
        seconds: 2,
        faults: faults(1),
        stalls: true,
        beats: true,
        revoke: true,
        opening: Some(first_client_holds),
        shows: &[
            witness::REVOKED_HOLDER_STILL_BELIEVES,
            witness::RENEWAL_REFUSED,
            witness::EVERY_KIND_OF_KEY_LEFT_BEHIND,
        ],
        ..Scenario::default()
    }
}

fn publishing() -> Scenario {
    Scenario {
        clients: vec![ClientPlan {
            unlucky: false,
            ..RIVAL
        }],
        publisher: Some(PublisherPlan {
            renewals: 1,
            publications: 1,
            stops: true,
        }),
        seconds: 3,
        faults: faults(1),
        stalls: true,
        opening: Some(publisher_holds),
        shows: &[
            witness::PUBLISHED_BESIDE_A_SUCCESSOR,
            witness::CLAIMED_AFTER_QUARANTINE,
            witness::STOPPED_AND_RELEASED,
        ],
        ..Scenario::default()
    }
}

fn latching() -> Scenario {
    let rival = || ClientPlan {
        ttl: TTL * 100,
        releases: true,
        unlucky: false,
        ..RIVAL
    };
    Scenario {
        clients: vec![rival(), rival()],
        publisher: Some(PublisherPlan {
            renewals: 1,
            publications: 0,
            stops: false,
        }),
        seconds: 4,
        faults: faults(2),
        opening: Some(|scenario, system| {
            publisher_holds(scenario, system);
            system.revoke(true);
            system.play(scenario, RENEW);
        }),
        shows: &[
            witness::LATCHED,
            witness::REFUSED_BY_OWN_LEASE,
            witness::SECOND_RIVAL_AFTER_TWO_TTLS,
        ],
        ..Scenario::default()
    }
}

#[test]
fn a_lease_passes_on_safely_when_it_expires() {
    expiry().check();
}

#[test]
fn lost_delayed_and_repeated_requests_do_no_harm() {
    repeats().check();
}

#[test]
fn waiters_on_two_sidecars_keep_their_order() {
    queue().check();
}

#[test]
fn a_call_whose_grant_goes_unconfirmed_is_neither_refused_nor_granted_twice() {
    unconfirmed(0).check();
    unconfirmed(1).check();
}

#[test]
fn waiters_keep_their_order_as_they_beat_lapse_and_queue_again() {
    lapses().check();
}

#[test]
fn a_revoke_keeps_the_resource_closed_until_its_holder_knows() {
    revoke().check();
}

#[test]
fn a_publisher_never_writes_after_its_successor() {
    publishing().check();
}

#[test]
fn a_publisher_never_adds_two_rivals_up() {
    latching().check();
}

#[test]
fn every_invariant_has_witnesses_that_some_scenario_must_reach() {
    let shown = [
        expiry,
        repeats,
        queue,
        || unconfirmed(0),
        lapses,
        revoke,
        publishing,
        latching,
        sharing::readers_and_a_writer,
        sharing::counted,
        sharing::revoked_reader,
        sharing::both,
        sharing::presence,
        sharing::upgrade,
    ]
    .map(|scenario| scenario().shows);
    let shown = Vec::from_iter(shown.into_iter().flatten().map(|it| it.name()));
    for (name, _, witnesses) in INVARIANTS {
        assert!(
            !witnesses.is_empty() && witnesses.iter().all(|it| shown.contains(&it.name())),
            "{name}"
        );
    }
}
