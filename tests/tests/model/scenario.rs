//! What is explored, and what must always and sometimes be true of it.

use std::sync::Arc;
use std::time::Duration;

use leasegate::lease::Record;
use leasegate_client::publisher::State;
use stateright::{Checker, Expectation, Model, Property};

use crate::clients::ClientPlan;
use crate::publisher::PublisherPlan;
use crate::system::{Move, Note, System};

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

/// A state that shows an invariant being put to the test.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Witness {
    SuccessorAfterExpiry,
    StaleMirrorTriedToExpire,
    RevokedHolderStillBelieves,
    SecondToken,
    RenewalRefused,
    LateReleaseRefused,
    StaleWriteRefused,
    ServedFirstOfTwo,
    HandedOff,
    LateClaimLanded,
    Adopted,
    GrantWentUntraced,
    KeptPlace,
    EveryKindOfKeyLeftBehind,
    PublishedBesideASuccessor,
    ClaimedAfterQuarantine,
    StoppedAndReleased,
    Latched,
    RefusedByOwnLease,
    SecondRivalAfterTwoTtls,
}

/// Each invariant, with the witnesses that keep it from holding vacuously.
pub const INVARIANTS: [(&str, Condition, &[Witness]); 11] = [
    (
        "no two holders believe in their leases at once",
        |_, system| system.believers().len() <= 1,
        &[
            Witness::SuccessorAfterExpiry,
            Witness::RevokedHolderStillBelieves,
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
            Witness::StaleMirrorTriedToExpire,
            Witness::LateReleaseRefused,
        ],
    ),
    (
        "tokens only rise",
        |_, system| !system.noted(Note::TokenFell),
        &[Witness::SecondToken],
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
        &[Witness::RenewalRefused],
    ),
    (
        "only the live lease's token writes",
        |_, system| !system.noted(Note::StaleWriteLanded),
        &[
            Witness::StaleWriteRefused,
            Witness::PublishedBesideASuccessor,
        ],
    ),
    (
        "waiters are served in arrival order",
        |_, system| !system.noted(Note::QueueWasJumped),
        &[
            Witness::ServedFirstOfTwo,
            Witness::HandedOff,
            Witness::LateClaimLanded,
        ],
    ),
    (
        "one sidecar clears up after the dead within a TTL",
        |scenario, system| !scenario.revoke || system.clears_within(TTL.as_secs()),
        &[Witness::EveryKindOfKeyLeftBehind],
    ),
    (
        "a request is never refused its own lease",
        |_, system| !system.noted(Note::OwnLeaseWasRefused),
        &[Witness::Adopted],
    ),
    (
        "each grant has a call of its own that was not answered busy",
        |_, system| system.unspent_calls.iter().all(|calls| *calls >= 0),
        &[Witness::GrantWentUntraced, Witness::KeptPlace],
    ),
    (
        "the publisher is silent for over a TTL after an unknown outcome",
        |_, system| !system.noted(Note::SpokeInQuarantine),
        &[Witness::ClaimedAfterQuarantine, Witness::StoppedAndReleased],
    ),
    (
        "the publisher latches only on one rival that has refused it for two TTLs",
        |_, system| !system.noted(Note::LatchedEarly),
        &[
            Witness::Latched,
            Witness::RefusedByOwnLease,
            Witness::SecondRivalAfterTwoTtls,
        ],
    ),
];

impl Witness {
    fn property(self) -> Property<Scenario> {
        let (name, condition): (_, Condition) = match self {
            Self::SuccessorAfterExpiry => (
                "a successor believes after a lease that nobody ended",
                |_, system| {
                    let first = system
                        .store
                        .tokens
                        .first()
                        .filter(|first| !system.was_said_lost(**first));
                    first.is_some_and(|first| system.believers().iter().any(|token| token > first))
                },
            ),
            Self::StaleMirrorTriedToExpire => (
                "a stale mirror tries to expire a renewed lease",
                |_, system| system.noted(Note::StaleExpiryRefused),
            ),
            Self::RevokedHolderStillBelieves => (
                "a revoked holder believes while another waits",
                |_, system| {
                    system.store.closed && !system.believers().is_empty() && system.is_queued(1)
                },
            ),
            Self::SecondToken => ("a second token is issued", |_, system| {
                system.store.tokens.len() > 1
            }),
            Self::RenewalRefused => ("a renewal is refused", |_, system| {
                system.noted(Note::RenewalRefused)
            }),
            Self::LateReleaseRefused => ("a late release meets a later lease", |_, system| {
                system.noted(Note::LateReleaseRefused)
            }),
            Self::StaleWriteRefused => ("an old token is fenced", |_, system| {
                system.noted(Note::StaleWriteRefused)
            }),
            Self::ServedFirstOfTwo => ("one of two waiters is served", |_, system| {
                system.noted(Note::ServedFirstOfTwo)
            }),
            Self::HandedOff => ("a release hands the lease on", |_, system| {
                system.noted(Note::HandedOff)
            }),
            Self::LateClaimLanded => ("a claim lands after its call", |_, system| {
                system.noted(Note::LateClaimLanded)
            }),
            Self::Adopted => ("a repeat adopts its grant", |_, system| {
                system.noted(Note::Adopted)
            }),
            Self::GrantWentUntraced => ("an unconfirmed grant cannot be traced", |_, system| {
                system.noted(Note::GrantWentUntraced)
            }),
            Self::KeptPlace => ("a wait runs out, and its place stays", |_, system| {
                system.noted(Note::KeptPlace)
            }),
            Self::EveryKindOfKeyLeftBehind => (
                "a lease, its beat and a waiter are in the store",
                |_, system| system.store.listing().len() > 2,
            ),
            Self::PublishedBesideASuccessor => (
                "a successor holds while a publication is under way",
                |_, system| {
                    let publishing = system
                        .publisher
                        .as_ref()
                        .and_then(|publisher| publisher.publishing);
                    publishing.is_some_and(|token| system.store.token() > Some(token))
                },
            ),
            Self::ClaimedAfterQuarantine => {
                ("the publisher claims after a quarantine", |_, system| {
                    system.noted(Note::ClaimedAfterQuarantine)
                })
            }
            Self::StoppedAndReleased => (
                "the publisher publishes, stops and releases",
                |_, system| {
                    system.publisher_state() == Some(State::Stopped)
                        && system
                            .store
                            .writer()
                            .is_some_and(|token| system.was_said_lost(token))
                },
            ),
            Self::Latched => ("the publisher latches", |_, system| {
                matches!(system.publisher_state(), Some(State::Latched(_)))
            }),
            Self::RefusedByOwnLease => ("the publisher meets its own late grant", |_, system| {
                system.noted(Note::RefusedByOwnLease)
            }),
            Self::SecondRivalAfterTwoTtls => (
                "a second rival refuses two TTLs after the first",
                |_, system| system.noted(Note::SecondRivalAfterTwoTtls),
            ),
        };
        Property::sometimes(name, condition)
    }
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
        invariants
            .chain(self.shows.iter().map(|witness| witness.property()))
            .collect()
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
