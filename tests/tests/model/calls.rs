//! A call on a sidecar, one transaction at a time, in the order that the service sends them.

use leasegate::lease::mirror::Step;
use leasegate::lease::rules::{self, Place};
use leasegate::lease::{Held, Record};
use leasegate::store::Revision;

use crate::scenario::Scenario;
use crate::store::{KEYS, RESOURCE};
use crate::world::{Move, Note, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Call {
    /// An index into the scenario's requests.
    pub request: usize,
    pub sidecar: usize,
    /// When it was sent, for as long as its sender listens for the answer.
    pub sent: Option<u64>,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stage {
    Try {
        queues: bool,
    },
    Adopt {
        token: Revision,
        queues: bool,
    },
    Queued {
        place: Place,
        since: Revision,
        beaten: u64,
    },
    Renew(Revision),
    Release {
        token: Revision,
        may_hand_off: bool,
    },
    Withdraw,
}

pub enum Answer {
    Granted(Revision),
    Busy(Option<Held>),
    Renewed,
    Lost,
    Done,
    Unknown,
}

type Next = Result<Answer, Stage>;

impl World {
    fn mirrors_advice(&self, scenario: &Scenario, call: &Call) -> Option<Step> {
        let Stage::Queued { place, since, .. } = call.stage else {
            return None;
        };
        Some(self.sidecars[call.sidecar].mirror.step(
            RESOURCE,
            &scenario.requests[call.request],
            place.id,
            since,
        ))
    }

    pub fn call_moves(&self, scenario: &Scenario, moves: &mut Vec<Move>) {
        for (index, call) in self.calls.iter().enumerate() {
            match (self.mirrors_advice(scenario, call), call.stage) {
                (Some(Step::Wait | Step::Behind), Stage::Queued { beaten, .. }) => {
                    moves.extend(
                        (scenario.beats && beaten < self.now).then_some(Move::Beat { call: index }),
                    );
                    moves.extend(scenario.timeouts.then_some(Move::TimeOut { call: index }));
                }
                // A call that nobody hears is in doubt already.
                _ if call.sent.is_none() => moves.push(Move::Step {
                    call: index,
                    in_doubt: false,
                }),
                _ => moves.extend(self.fates().iter().map(|&in_doubt| Move::Step {
                    call: index,
                    in_doubt,
                })),
            }
        }
    }

    /// Starts a call. A delayed one gets no answer to its sender, and arrives at any time or never.
    pub fn call(
        &mut self,
        scenario: &Scenario,
        request: usize,
        sidecar: usize,
        stage: Stage,
        delayed: bool,
    ) {
        let call = Call {
            request,
            sidecar,
            sent: Some(self.now),
            stage,
        };
        if delayed {
            self.faults_left -= 1;
            self.calls.push(Call { sent: None, ..call });
            self.answer(scenario, call, Answer::Unknown);
        } else {
            self.step(scenario, call, false);
        }
    }

    fn answer(&mut self, scenario: &Scenario, call: Call, answer: Answer) {
        match answer {
            Answer::Granted(token) => self.note(Note::LostLeaseCameBack, self.was_said_lost(token)),
            Answer::Busy(_) => {
                let request = &scenario.requests[call.request];
                let own = self
                    .store
                    .lease
                    .as_ref()
                    .is_some_and(|(_, lease)| lease.same_request(request));
                self.note(Note::OwnLeaseWasRefused, own);
            }
            _ => {}
        }
        match call.sent {
            Some(sent) if call.request < self.clients.len() => {
                self.client_hears(scenario, call, sent, answer)
            }
            Some(_) => self.publisher_hears(call, answer),
            None => {}
        }
    }

    pub fn step(&mut self, scenario: &Scenario, call: Call, in_doubt: bool) {
        match self
            .transact(scenario, call, in_doubt)
            .unwrap_or(Ok(Answer::Unknown))
        {
            Ok(answer) => self.answer(scenario, call, answer),
            Err(stage) => self.calls.push(Call { stage, ..call }),
        }
    }

    /// `None` if the transaction is in doubt.
    fn transact(&mut self, scenario: &Scenario, call: Call, in_doubt: bool) -> Option<Next> {
        let request = &scenario.requests[call.request];
        let mirror = self.sidecars[call.sidecar].mirror.clone();
        Some(match call.stage {
            Stage::Try { queues: true } if mirror.knows(RESOURCE) => {
                self.join(request, in_doubt)?
            }
            Stage::Try { queues } => {
                let tried = self.send(rules::try_grant(&KEYS, request), in_doubt)?;
                match rules::held(&tried) {
                    _ if tried.succeeded => Ok(Answer::Granted(tried.revision)),
                    Some(own) if own.record.same_request(request) => Err(Stage::Adopt {
                        token: own.token,
                        queues,
                    }),
                    _ if queues => self.join(request, false)?,
                    rival => Ok(Answer::Busy(rival)),
                }
            }
            Stage::Adopt { token, queues } => {
                self.adopt(request, token, Stage::Try { queues }, in_doubt)?
            }
            Stage::Queued { place, beaten, .. } => {
                let again = Stage::Queued {
                    place,
                    since: mirror.revision() + 1,
                    beaten,
                };
                match self.mirrors_advice(scenario, &call)? {
                    Step::Claim(place) => {
                        let claimed = self.send(rules::claim(&KEYS, place, request), in_doubt)?;
                        self.serve(call.sidecar, place, claimed.succeeded);
                        claimed
                            .succeeded
                            .then_some(Answer::Granted(claimed.revision))
                            .ok_or(again)
                    }
                    Step::Adopt(own) => self.adopt(request, own.token, again, in_doubt)?,
                    Step::Rejoin => self.join(request, in_doubt)?,
                    Step::Wait | Step::Behind => unreachable!("a waiting call has no step"),
                }
            }
            Stage::Renew(token) => {
                if self
                    .send(rules::renew(&KEYS, token, false), in_doubt)?
                    .succeeded
                {
                    self.note(Note::LostLeaseCameBack, self.was_said_lost(token));
                    return Some(Ok(Answer::Renewed));
                }
                self.note(Note::RenewalRefused, true);
                self.say_lost(token);
                Ok(Answer::Lost)
            }
            Stage::Release {
                token,
                may_hand_off,
            } => {
                if let Some(next) = self
                    .successor(scenario, call.sidecar)
                    .filter(|_| may_hand_off)
                {
                    return self.hand_off(scenario, token, next, in_doubt);
                }
                let released = self
                    .send(rules::release(&KEYS, token, None), in_doubt)?
                    .succeeded;
                self.note(
                    Note::LateReleaseRefused,
                    !released && self.store.lease.is_some(),
                );
                self.say_lost(token);
                Ok(Answer::Done)
            }
            Stage::Withdraw => {
                let left = self.send(rules::withdraw(&KEYS, request.waiter_id()), in_doubt)?;
                match rules::held(&left).filter(|held| held.record.same_request(request)) {
                    Some(own) => Err(Stage::Release {
                        token: own.token,
                        may_hand_off: true,
                    }),
                    None => Ok(Answer::Done),
                }
            }
        })
    }

    fn join(&mut self, request: &Record, in_doubt: bool) -> Option<Next> {
        let id = request.waiter_id();
        let (place, since) =
            rules::place(&self.send(rules::join(&KEYS, id, request), in_doubt)?, id).unwrap();
        Some(Err(Stage::Queued {
            place,
            since,
            beaten: self.now,
        }))
    }

    fn adopt(
        &mut self,
        request: &Record,
        token: Revision,
        otherwise: Stage,
        in_doubt: bool,
    ) -> Option<Next> {
        let adopted = self
            .send(rules::adopt(&KEYS, token, request.waiter_id()), in_doubt)?
            .succeeded;
        self.note(Note::Adopted, adopted);
        Some(adopted.then_some(Answer::Granted(token)).ok_or(otherwise))
    }

    fn serve(&mut self, sidecar: usize, place: Place, granted: bool) {
        if granted {
            self.sidecars[sidecar]
                .mirror
                .change(|mirror| mirror.mark_served(RESOURCE, place));
        }
    }

    /// The first waiter and its call, if that waits on this sidecar.
    fn successor(&self, scenario: &Scenario, sidecar: usize) -> Option<(Place, usize)> {
        let first = self.sidecars[sidecar].mirror.first(RESOURCE)?;
        let waits = |call: &Call| {
            call.sidecar == sidecar
                && matches!(call.stage, Stage::Queued { place, .. } if place.id == first.id)
                && matches!(
                    self.mirrors_advice(scenario, call),
                    Some(Step::Wait | Step::Behind)
                )
        };
        Some((first, self.calls.iter().rposition(waits)?))
    }

    fn hand_off(
        &mut self,
        scenario: &Scenario,
        token: Revision,
        (place, next): (Place, usize),
        in_doubt: bool,
    ) -> Option<Next> {
        let lease = &scenario.requests[self.calls[next].request];
        let passed = self.send(rules::hand_off(&KEYS, token, None, place, lease), in_doubt)?;
        if !passed.succeeded {
            return Some(Err(Stage::Release {
                token,
                may_hand_off: false,
            }));
        }
        let next = self.calls.remove(next);
        self.serve(next.sidecar, place, true);
        self.say_lost(token);
        self.note(Note::HandedOff, true);
        self.answer(scenario, next, Answer::Granted(passed.revision));
        Some(Ok(Answer::Done))
    }

    pub fn beat(&mut self, scenario: &Scenario, index: usize) {
        let Call {
            request,
            stage: Stage::Queued { place, beaten, .. },
            ..
        } = &mut self.calls[index]
        else {
            unreachable!("only a waiter beats");
        };
        *beaten = self.now;
        let beat = rules::beat_place(&KEYS, *place, &scenario.requests[*request]);
        self.commit(&beat);
    }

    /// The wait runs out: the call leaves, and then lets the store have the last word.
    pub fn time_out(&mut self, index: usize) {
        let last_word = Stage::Try { queues: false };
        let Stage::Queued { place, .. } =
            std::mem::replace(&mut self.calls[index].stage, last_word)
        else {
            unreachable!("only a waiter times out");
        };
        self.commit(&rules::leave(&KEYS, place));
    }
}
