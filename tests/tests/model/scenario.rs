//! What is explored, and what must always and sometimes be true of it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use leasegate::lease::Record;
use stateright::{Checker, Expectation, Model, Property};

use crate::clients::ClientPlan;
use crate::judge::BOTH;
use crate::publisher::PublisherPlan;
use crate::store::may_coexist;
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
    /// Whether waiters beat for themselves, as on store format 1, or their sidecars beat for them.
    pub beats: bool,
    pub presence: bool,
    /// Whether waits can run out.
    pub timeouts: bool,
    pub revoke: bool,
    /// Whether the store starts at format 1, and the second sidecar is of the earlier release.
    pub upgrade: bool,
    /// Moves that lead to the first state.
    pub opening: Option<fn(&Scenario, &mut System)>,
    /// The witnesses that this scenario must reach. Every invariant is checked in all of them.
    pub shows: &'static [Witness],
    /// Filled in by `check`: each client's request, then the publisher's.
    pub requests: Vec<Arc<Record>>,
}

type Condition = fn(&Scenario, &System) -> bool;

/// Each invariant, with the witnesses that keep it from holding vacuously.
pub const INVARIANTS: [(&str, Condition, &[Witness]); 15] = [
    (
        "those who believe in their leases at once may hold together, and have tokens of their own",
        |scenario, system| {
            [0, 1].map(|at| system.believers(at)).iter().all(|all| {
                may_coexist(all.iter().map(|(request, _)| &*scenario.requests[*request]))
                    && BTreeSet::from_iter(all.iter().map(|(_, token)| token)).len() == all.len()
            })
        },
        &[
            witness::SUCCESSOR_AFTER_EXPIRY,
            witness::REVOKED_HOLDER_STILL_BELIEVES,
            witness::TWO_READERS_BELIEVE,
            witness::RELEASED_SIDECAR_MET_MARKER,
        ],
    ),
    (
        "an exclusive lease has no company, and shared ones keep every limit",
        |_, system| (system.store.resources.iter()).all(|it| may_coexist(it.occupants())),
        &[
            witness::ADMITTED_TOGETHER,
            witness::REFUSED_AT_THE_LIMIT,
            witness::MARKER_TAKEN_OVER,
        ],
    ),
    (
        "several leases are granted together or not at all",
        |_, system| !system.noted(Note::GrantedInPart),
        &[witness::GRANTED_BOTH],
    ),
    (
        "all queues agree on the order of their waiters",
        |_, system| {
            let [first, second] = system.in_both_queues();
            first == second
        },
        &[witness::TWO_WAIT_FOR_BOTH],
    ),
    (
        "a waiter keeps its place while its call lives and its sidecar beats",
        |_, system| !system.noted(Note::LivePlaceExpired),
        &[witness::SPARED_BY_ITS_PRESENCE],
    ),
    (
        "a lease that is believed in is live, or its slot is closed",
        |scenario, system| {
            (system.store.resources.iter().enumerate()).all(|(at, resource)| {
                system.believers(at).iter().all(|(request, token)| {
                    let is_own = |it: &Record| it.holder == scenario.requests[*request].holder;
                    resource.lease(*token).is_some() || resource.closed.iter().any(is_own)
                })
            })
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
                && (system.store.resources.iter().enumerate()).all(|(at, it)| {
                    !it.leases
                        .iter()
                        .any(|it| system.was_said_lost(at, it.token))
                })
        },
        &[witness::RENEWAL_REFUSED],
    ),
    (
        "only the live exclusive lease's token writes",
        |_, system| !system.noted(Note::StaleWriteLanded),
        &[
            witness::STALE_WRITE_REFUSED,
            witness::SHARED_WRITE_REFUSED,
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
            witness::READER_BEHIND_A_WRITER,
        ],
    ),
    (
        "one sidecar clears up after the dead within a TTL",
        |scenario, system| {
            !(scenario.revoke || scenario.presence) || system.clears_within(TTL.as_secs())
        },
        &[
            witness::EVERY_KIND_OF_KEY_LEFT_BEHIND,
            witness::EXPIRED_WITH_ITS_PRESENCE,
            witness::ORPHAN_SWEPT,
        ],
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
        let client = |(index, plan): (usize, &ClientPlan)| Record {
            shared: plan.shared.is_some(),
            limit: plan.shared.unwrap_or(0),
            label: if plan.resources.len() > 1 { BOTH } else { "" }.into(),
            ..Record::default()
                .held_by(format!("client {index}"), "")
                .lasting(plan.ttl)
        };
        let publisher = Record::default().held_by(PUBLISHER, "").lasting(TTL);
        let publisher = std::iter::repeat_n(publisher, self.seconds as usize + 3);
        let requests = self.clients.iter().enumerate().map(client).chain(publisher);
        let numbered = |(id, request): (usize, Record)| {
            Arc::new(Record {
                request_id: id.to_string(),
                ..request
            })
        };
        self.requests = requests.enumerate().map(numbered).collect();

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
