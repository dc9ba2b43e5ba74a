//! The SDK's publisher machine, with a driver that may be late at any point.

use leasegate::store::Revision;
use leasegate_client::publisher::machine::{Action, Claim, Machine, Timing};
use leasegate_client::publisher::{Rival, State};

use crate::calls::{Answer, Ask, Call, Patience, Stage};
use crate::clients::deadline;
use crate::hashed::Hashed;
use crate::scenario::{PUBLISHER, Scenario, TTL};
use crate::store::guarded_write;
use crate::system::{Move, Note, System};

pub struct PublisherPlan {
    pub renewals: u8,
    pub publications: u8,
    pub stops: bool,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Publisher {
    pub machine: Hashed<Machine>,
    /// How many request ids have left a trace, and so cannot stand for a fresh one.
    spent_ids: usize,
    renewals: u8,
    publications: u8,
    /// The token of the publication under way.
    pub publishing: Option<Revision>,
    /// What follows is kept for the checks, apart from the machine's own account.
    in_doubt_since: Option<u64>,
    first_refusal: Option<u64>,
    latest_rival: Option<(Revision, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PublisherMove {
    Poll {
        delayed: bool,
    },
    PollInOutage,
    Renew {
        delayed: bool,
    },
    Begin,
    /// However much later: the process may have been paused since its last look at the lease.
    Write {
        in_doubt: bool,
    },
    Stop,
}

impl Publisher {
    pub fn new(plan: &PublisherPlan) -> Self {
        Self {
            machine: Hashed::new(Machine::new(Timing::new(TTL), Default::default())),
            spent_ids: 0,
            renewals: plan.renewals,
            publications: plan.publications,
            publishing: None,
            in_doubt_since: None,
            first_refusal: None,
            latest_rival: None,
        }
    }

    fn drive<T>(&mut self, step: impl FnOnce(&mut Machine) -> T) -> T {
        self.machine.change(step)
    }
}

impl System {
    pub fn publisher_state(&self) -> Option<State> {
        Some(self.publisher.as_ref()?.machine.state(self.time()))
    }

    fn publisher(&mut self) -> &mut Publisher {
        self.publisher.as_mut().unwrap()
    }

    pub fn publisher_moves(&self, scenario: &Scenario, moves: &mut Vec<Move>) {
        let (Some(publisher), Some(plan)) = (&self.publisher, &scenario.publisher) else {
            return;
        };
        let (now, mut add) = (self.time(), |chosen| moves.push(Move::Publisher(chosen)));
        let fates = || self.fates().iter().copied();
        let mut polled = Machine::clone(&publisher.machine);
        match polled.poll(now) {
            Some(action @ (Action::Claim | Action::Release(_))) => {
                fates().for_each(|delayed| add(PublisherMove::Poll { delayed }));
                if action == Action::Claim && self.faults_left > 0 {
                    add(PublisherMove::PollInOutage);
                }
            }
            _ if polled != *publisher.machine => add(PublisherMove::Poll { delayed: false }),
            _ => {}
        }
        let state = publisher.machine.state(now);
        if publisher.machine.token(now).is_some() && publisher.renewals > 0 {
            fates().for_each(|delayed| add(PublisherMove::Renew { delayed }));
        }
        if publisher.publishing.is_some() {
            fates().for_each(|in_doubt| add(PublisherMove::Write { in_doubt }));
        } else if publisher.publications > 0 && matches!(state, State::Held { .. }) {
            add(PublisherMove::Begin);
        }
        if plan.stops && !state.is_final() && !matches!(state, State::Starting | State::Stopping) {
            add(PublisherMove::Stop);
        }
    }

    pub fn play_publisher(&mut self, scenario: &Scenario, chosen: PublisherMove) {
        let (second, now) = (self.now, self.time());
        let request = self.clients.len() + self.publisher().spent_ids;
        let publisher = self.publisher();
        match chosen {
            PublisherMove::Poll { delayed } => {
                let ask = match publisher.drive(|machine| machine.poll(now)) {
                    Some(Action::Claim) => Ask::Acquire(Patience::None),
                    Some(Action::Release(token)) => Ask::Release(token),
                    Some(Action::Abandon(_)) | None => return,
                };
                if let Some(since) = publisher.in_doubt_since.take() {
                    self.note(Note::SpokeInQuarantine, second <= since + TTL.as_secs());
                    self.note(Note::ClaimedAfterQuarantine, true);
                }
                self.call(scenario, request, 0, ask, delayed);
            }
            PublisherMove::PollInOutage => {
                publisher.drive(|machine| {
                    machine.poll(now);
                    machine.claimed(now, Claim::Unsent(String::new()));
                });
                self.faults_left -= 1;
            }
            PublisherMove::Renew { delayed } => {
                publisher.renewals -= 1;
                let token = publisher.machine.token(now).unwrap();
                self.call(scenario, request, 0, Ask::Renew(token), delayed);
            }
            PublisherMove::Begin => {
                publisher.publications -= 1;
                publisher.publishing = publisher.drive(|machine| machine.begin_publish(now));
                let in_doubt = publisher.in_doubt_since.is_some();
                self.note(Note::SpokeInQuarantine, in_doubt);
            }
            PublisherMove::Write { in_doubt } => {
                let token = publisher.publishing.take().unwrap();
                let landed = self
                    .send(guarded_write(token), in_doubt)
                    .map(|result| result.succeeded);
                self.publisher().in_doubt_since = in_doubt.then_some(second);
                self.publisher().drive(|machine| match landed {
                    None => machine.publish_unknown(now),
                    Some(true) => machine.publish_settled(),
                    Some(false) => {
                        machine.refused(now);
                        machine.publish_settled();
                    }
                });
            }
            PublisherMove::Stop => publisher.drive(Machine::stop),
        }
    }

    pub fn publisher_hears(&mut self, call: &Call, answer: Answer) {
        let (second, now) = (self.now, self.time());
        let deadline = deadline(second, TTL);
        let publisher = self.publisher();
        let claim = match (answer, &call.stage) {
            (Answer::Renewed, _) => {
                return publisher.drive(|machine| machine.renewed(now, deadline));
            }
            (Answer::Lost, _) => return publisher.drive(|machine| machine.refused(now)),
            (Answer::Granted(token), _) => Claim::Granted { token, deadline },
            (Answer::Busy(Some(held)), _) if held.record.holder != PUBLISHER => Claim::Refused(
                Rival::new(&held.record.holder, held.token, held.record.ttl()),
            ),
            (Answer::Busy(own), _) => {
                self.note(Note::RefusedByOwnLease, own.is_some());
                Claim::NotFree
            }
            (Answer::Unknown, Stage::Acquire(..)) => Claim::Unknown(String::new()),
            (Answer::Unknown | Answer::Done, _) => return,
        };
        let publisher = self.publisher();
        publisher.drive(|machine| machine.claimed(now, claim.clone()));
        let latched = matches!(publisher.machine.state(now), State::Latched(_));
        publisher.spent_ids +=
            usize::from(matches!(claim, Claim::Granted { .. } | Claim::Unknown(_)));
        publisher.in_doubt_since = matches!(claim, Claim::Unknown(_)).then_some(second);

        let Claim::Refused(rival) = claim else {
            return self.note(Note::LatchedEarly, latched);
        };
        // No lease comes back, so one that refused then and refuses now was live throughout.
        let known = publisher
            .latest_rival
            .filter(|(token, _)| *token == rival.token);
        let (_, since) = *publisher
            .latest_rival
            .insert(known.unwrap_or((rival.token, second)));
        let first = *publisher.first_refusal.get_or_insert(second);
        let two_ttls_after = |then| second >= then + 2 * TTL.as_secs();
        self.note(Note::LatchedEarly, latched && !two_ttls_after(since));
        self.note(
            Note::SecondRivalAfterTwoTtls,
            two_ttls_after(first) && !two_ttls_after(since),
        );
    }
}
