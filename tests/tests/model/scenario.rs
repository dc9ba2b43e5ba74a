//! What is explored, and what must always and sometimes be true of it.

use std::sync::Arc;
use std::time::Duration;

use leasegate::lease::Record;
use stateright::{Checker, Expectation, Model, Property};

use crate::clients::ClientPlan;
use crate::publisher::PublisherPlan;
use crate::system::{Move, Note, System};
use crate::witness::{self, Witness};

/// The shortest in which a renewal can come between a grant and its expiry.
pub const TTL: Duration = Duration::from_secs(2);
pub const PUBLISHER: &str = "publisher";

#[derive(Default)]
pub struct Scenario {
    pub clients: Vec<ClientPlan>,
    pub publisher: Option<PublisherPlan>,
    /// How far the clock runs.
    pub seconds: u64,
    /// How many things go wrong in one run: requests that are lost or delayed and then repeated,
    /// transactions in doubt, dropped connections and stalled watches.
    pub faults: u8,
    pub stalls: bool,
    /// Whether waiters beat, and whether their waits can run out.
    pub beats: bool,
    pub timeouts: bool,
    pub revoke: bool,
    /// Moves that lead to the first state.
    pub opening: Option<fn(&Scenario, &mut System)>,
    /// The witnesses that this scenario must reach. Every invariant is checked in all of them.
    pub shows: &'static [Witness],
    /// Filled in by `check`: each client's request, then the publisher's.
    pub requests: Vec<Arc<Record>>,
}

type Condition = fn(&Scenario, &System) -> bool;

/// Each invariant, with the witnesses that keep it from holding vacuously.
pub const INVARIANTS: [(&str, Condition, &[Witness]); 11] = [
    (
        "no two holders believe in their leases at once",
        |_, system| system.believers().len() <= 1,
        &[
            witness::SUCCESSOR_AFTER_EXPIRY,
            witness::REVOKED_HOLDER_STILL_BELIEVES,
        ],
    ),
    (
        "a lease that is believed in is live, or its resource is closed",
        |_, system| {
            system.store.closed
                || system
                    .believers()
                    .iter()
                    .all(|token| Some(*token) == system.store.token())
        },
        &[
            witness::STALE_MIRROR_TRIED_TO_EXPIRE,
            witness::LATE_RELEASE_REFUSED,
        ],
    ),
    (
        "tokens only rise",
        |_, system| !system.noted(Note::TokenFell),
        &[witness::SECOND_TOKEN],
    ),
    (
        "a token that was said to be lost is never held again",
        |_, system| {
            !system.noted(Note::LostLeaseCameBack)
                && !system
                    .store
                    .token()
                    .is_some_and(|t| system.was_said_lost(t))
        },
        &[witness::RENEWAL_REFUSED],
    ),
    (
        "only the live lease's token writes",
        |_, system| !system.noted(Note::StaleWriteLanded),
        &[
            witness::STALE_WRITE_REFUSED,
            witness::PUBLISHED_BESIDE_A_SUCCESSOR,
        ],
    ),
    (
        "waiters are served in arrival order",
        |_, system| !system.noted(Note::QueueWasJumped),
        &[
            witness::SERVED_FIRST_OF_TWO,
            witness::HANDED_OFF,
            witness::LATE_CLAIM_LANDED,
        ],
    ),
    (
        "one sidecar clears up after the dead within a TTL",
        |scenario, system| !scenario.revoke || system.clears_within(TTL.as_secs()),
        &[witness::EVERY_KIND_OF_KEY_LEFT_BEHIND],
    ),
    (
        "a request is never refused its own lease",
        |_, system| !system.noted(Note::OwnLeaseWasRefused),
        &[witness::ADOPTED],
    ),
    (
        "each grant has a call of its own that was not answered busy",
        |_, system| system.unspent_calls.iter().all(|calls| *calls >= 0),
        &[witness::GRANT_WENT_UNTRACED, witness::KEPT_PLACE],
    ),
    (
        "the publisher is silent for over a TTL after an unknown outcome",
        |_, system| !system.noted(Note::SpokeInQuarantine),
        &[
            witness::CLAIMED_AFTER_QUARANTINE,
            witness::STOPPED_AND_RELEASED,
        ],
    ),
    (
        "the publisher latches only on one rival that has refused it for two TTLs",
        |_, system| !system.noted(Note::LatchedEarly),
        &[
            witness::LATCHED,
            witness::REFUSED_BY_OWN_LEASE,
            witness::SECOND_RIVAL_AFTER_TWO_TTLS,
        ],
    ),
];

fn shows<const AT: usize>(scenario: &Scenario, system: &System) -> bool {
    scenario.shows[AT].is_shown_by(system)
}

impl Model for Scenario {
    type State = System;
    type Action = Move;

    fn init_states(&self) -> Vec<System> {
        let mut system = System::new(self);
        self.opening.inspect(|opening| opening(self, &mut system));
        vec![system]
    }

    fn actions(&self, system: &System, moves: &mut Vec<Move>) {
        system.moves(self, moves);
    }

    fn next_state(&self, system: &System, chosen: Move) -> Option<System> {
        let mut next = system.clone();
        next.play(self, chosen);
        Some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let invariants = INVARIANTS
            .iter()
            .map(|(name, holds, _)| Property::always(name, *holds));
        // A property's condition can capture nothing, so each finds its witness by position.
        let conditions = [
            shows::<0>, shows::<1>, shows::<2>, shows::<3>, shows::<4>, shows::<5>,
        ];
        let witnesses = self.shows.iter().enumerate();
        let witnesses = witnesses.map(|(at, it)| Property::sometimes(it.name(), conditions[at]));
        invariants.chain(witnesses).collect()
    }
}

impl Scenario {
    /// Visits every reachable state. A failure prints the moves that lead to it.
    pub fn check(mut self) {
        let clients = self.clients.iter().map(|plan| ("client", plan.ttl));
        let publisher = std::iter::repeat_n((PUBLISHER, TTL), self.seconds as usize + 3);
        let request = |(id, (holder, ttl)): (usize, _)| {
            let record = Record::default().held_by(holder, id.to_string());
            Arc::new(record.lasting(ttl))
        };
        self.requests = clients.chain(publisher).enumerate().map(request).collect();

        let checker = self
            .checker()
            .finish_when(stateright::HasDiscoveries::AnyFailures)
            .spawn_bfs()
            .join();
        println!(
            "{} states, up to {} moves deep",
            checker.unique_state_count(),
            checker.max_depth()
        );
        let found = checker.discoveries();
        for Property {
            name, expectation, ..
        } in checker.model().properties()
        {
            match (expectation, found.get(name)) {
                (Expectation::Sometimes, None) => panic!("no state was reached in which {name}"),
                (Expectation::Always, Some(path)) => {
                    panic!(
                        "it is not so that {name}, after {:#?}",
                        path.clone().into_actions()
                    )
                }
                _ => {}
            }
        }
    }
}
