//! Drives the calls on a sidecar, one transaction at a time. An Acquire is the product's `Waiter`.

use std::time::{Duration, SystemTime};

use leasegate::lease::waiter::{Action, HandOff, RETRY, Request, View, Waiter};
use leasegate::lease::{Acquired, Held, OnTimeout, rules};
use leasegate::store::{Revision, StoreError};
use leasegate_client::Moment;

use crate::hashed::Hashed;
use crate::scenario::Scenario;
use crate::store::{KEYS, RESOURCE};
use crate::system::{Move, Note, System};

/// A wait that can run out: after one retry, and before the first beat.
const SHORT_WAIT: Duration = Duration::from_millis(70);

/// What a client sends.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Ask {
    Acquire(Patience),
    Renew(Revision),
    Release(Revision),
    Withdraw,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Patience {
    None,
    Queues,
    /// Queues, and keeps its place when its wait runs out.
    Polls,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Call {
    /// An index into the scenario's requests.
    pub request: usize,
    pub sidecar: usize,
    /// When it was sent, for as long as its sender listens for the answer.
    pub sent: Option<u64>,
    pub stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Stage {
    /// With the moment to which its sleeps have taken it, within the system's second.
    Acquire(Hashed<Waiter>, Moment),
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

impl Call {
    pub fn waiter(&self) -> Option<&Waiter> {
        match &self.stage {
            Stage::Acquire(waiter, _) => Some(waiter),
            _ => None,
        }
    }
}

impl System {
    fn poll(&self, sidecar: usize, waiter: &mut Waiter, woken: Moment) -> Action {
        let view = View {
            mirror: &self.sidecars[sidecar].mirror,
            now: self.moment().max(woken),
            time_of_day: SystemTime::UNIX_EPOCH,
            stopping: false,
        };
        waiter.poll(RESOURCE, &view)
    }

    pub fn call_moves(&self, scenario: &Scenario, moves: &mut Vec<Move>) {
        for (index, call) in self.calls.iter().enumerate() {
            let action = match &call.stage {
                Stage::Acquire(waiter, woken) => {
                    Some(self.poll(call.sidecar, &mut Waiter::clone(waiter), *woken))
                }
                _ => None,
            };
            let fates = match action {
                Some(Action::Sleep(until)) => {
                    let until = until.filter(|_| scenario.timeouts);
                    moves.extend(until.map(|until| Move::Wake { call: index, until }));
                    continue;
                }
                Some(Action::Beat(_)) if !scenario.beats => continue,
                Some(Action::Beat(_) | Action::Answer(_)) => &[false],
                // A waiter hears of a hand-off, whether or not its sender does.
                _ if matches!(call.stage, Stage::Release { .. })
                    && self.successor(call.sidecar).is_some() =>
                {
                    self.fates()
                }
                // A call that nobody hears is in doubt already.
                _ if call.sent.is_none() => &[false],
                _ => self.fates(),
            };
            moves.extend(fates.iter().map(|&in_doubt| Move::Step {
                call: index,
                in_doubt,
            }));
        }
    }

    /// Starts a call. A delayed one gets no answer to its sender, and arrives at any time or never.
    pub fn call(
        &mut self,
        scenario: &Scenario,
        request: usize,
        sidecar: usize,
        ask: Ask,
        delayed: bool,
    ) {
        let stage = match ask {
            Ask::Acquire(patience) => {
                self.unspent_calls[request] += 1;
                let wait = match patience {
                    Patience::None => Duration::ZERO,
                    _ if scenario.timeouts => SHORT_WAIT,
                    _ => Duration::from_secs(3600),
                };
                let asked = Request {
                    record: scenario.requests[request].clone(),
                    deadline: Moment::default() + wait,
                    queues: patience != Patience::None,
                    on_timeout: match patience {
                        Patience::Polls => OnTimeout::KeepPlace,
                        _ => OnTimeout::Leave,
                    },
                    repeatable: true,
                };
                let looks_free = !self.sidecars[sidecar].mirror.knows(RESOURCE);
                let waiter = Waiter::new(RESOURCE, asked, looks_free);
                Stage::Acquire(Hashed::new(waiter), Moment::default())
            }
            Ask::Renew(token) => Stage::Renew(token),
            Ask::Release(token) => Stage::Release {
                token,
                may_hand_off: true,
            },
            Ask::Withdraw => Stage::Withdraw,
        };
        let call = Call {
            request,
            sidecar,
            sent: Some(self.now),
            stage,
        };
        if delayed {
            self.faults_left -= 1;
            self.answer(scenario, &call, Answer::Unknown);
            self.calls.push(Call { sent: None, ..call });
        } else {
            self.step(scenario, call, false);
        }
    }

    fn answer(&mut self, scenario: &Scenario, call: &Call, answer: Answer) {
        match answer {
            Answer::Granted(token) => self.note(Note::LostLeaseCameBack, self.was_said_lost(token)),
            Answer::Busy(_) => {
                let request = &scenario.requests[call.request];
                let lease = self.store.lease.as_ref();
                let own = lease.is_some_and(|(_, lease)| lease.same_request(request));
                self.note(Note::OwnLeaseWasRefused, own);
                self.unspent_calls[call.request] -= 1;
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
        let next = self.transact(scenario, &call, in_doubt);
        self.go_on(scenario, call, next.unwrap_or(Ok(Answer::Unknown)));
    }

    fn go_on(&mut self, scenario: &Scenario, call: Call, next: Next) {
        match next {
            Ok(answer) => self.answer(scenario, &call, answer),
            Err(stage) => self.calls.push(Call { stage, ..call }),
        }
    }

    /// `None` if the call ends in doubt.
    fn transact(&mut self, scenario: &Scenario, call: &Call, in_doubt: bool) -> Option<Next> {
        let request = &scenario.requests[call.request];
        Some(match call.stage {
            Stage::Acquire(ref waiter, woken) => {
                self.acquire(call.sidecar, Waiter::clone(waiter), woken, in_doubt)
            }
            Stage::Renew(token) => {
                let renewed = self.send(rules::renew(&KEYS, token, false), in_doubt)?;
                if renewed.succeeded {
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
                if let Some(next) = self.successor(call.sidecar).filter(|_| may_hand_off) {
                    return self.hand_off(scenario, token, next, in_doubt);
                }
                let released = self.send(rules::release(&KEYS, token, None), in_doubt)?;
                let is_late = !released.succeeded && self.store.lease.is_some();
                self.note(Note::LateReleaseRefused, is_late);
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

    fn acquire(&mut self, sidecar: usize, mut waiter: Waiter, woken: Moment, lost: bool) -> Next {
        let now = self.moment().max(woken);
        match self.poll(sidecar, &mut waiter, woken) {
            Action::Send(txn) => {
                let result = self.send(txn, lost).ok_or(StoreError::Unknown("".into()));
                if let Some(place) = waiter.stored(result, now) {
                    let mirror = &mut self.sidecars[sidecar].mirror;
                    mirror.change(|mirror| mirror.mark_served(RESOURCE, place));
                }
            }
            Action::Beat(txn) => waiter.beat_ended(Ok(self.commit(&txn)), now),
            Action::Sleep(_) | Action::Answer(_) => {}
        }
        self.settle(sidecar, waiter, if lost { now + RETRY } else { woken })
    }

    /// Takes the waiter to its answer or its sleep, unless it has a transaction to send first.
    fn settle(&mut self, sidecar: usize, waiter: Waiter, woken: Moment) -> Next {
        let mut polled = waiter.clone();
        match self.poll(sidecar, &mut polled, woken) {
            Action::Answer(Ok(Acquired::Granted(lease))) => {
                self.note(Note::Adopted, !lease.is_new());
                Ok(Answer::Granted(lease.token))
            }
            Action::Answer(Ok(Acquired::Busy(rival))) => {
                let place = |it: &rules::Place| it.id == waiter.id();
                self.note(Note::KeptPlace, self.store.queue().iter().any(place));
                Ok(Answer::Busy(rival))
            }
            Action::Answer(Err(failure)) => {
                assert!(failure.is_unknown(), "the store never refuses: {failure}");
                let untraced = failure.message.starts_with("a grant to this request");
                self.note(Note::GrantWentUntraced, untraced);
                Ok(Answer::Unknown)
            }
            Action::Sleep(_) => Err(Stage::Acquire(Hashed::new(polled), woken)),
            _ => Err(Stage::Acquire(Hashed::new(waiter), woken)),
        }
    }

    pub fn wake(&mut self, scenario: &Scenario, index: usize, until: Moment) {
        let call = self.calls.remove(index);
        let waiter = call.waiter().expect("only a waiter sleeps").clone();
        let next = self.acquire(call.sidecar, waiter, until, false);
        self.go_on(scenario, call, next);
    }

    /// The call of the first waiter, if that is idle on this sidecar.
    fn successor(&self, sidecar: usize) -> Option<usize> {
        let first = self.sidecars[sidecar].mirror.first(RESOURCE)?;
        self.calls.iter().rposition(|call| {
            call.sidecar == sidecar && call.waiter().and_then(Waiter::idle_at) == Some(first)
        })
    }

    fn hand_off(
        &mut self,
        scenario: &Scenario,
        token: Revision,
        next: usize,
        in_doubt: bool,
    ) -> Option<Next> {
        let call = self.calls.remove(next);
        let Stage::Acquire(waiter, woken) = &call.stage else {
            unreachable!("a successor is a waiter");
        };
        let (place, lease) = (waiter.idle_at().unwrap(), &waiter.request.record);
        let passed = self.send(rules::hand_off(&KEYS, token, None, place, lease), in_doubt);
        let (outcome, released) = match passed {
            None => (HandOff::Unknown, None),
            Some(passed) if passed.succeeded => {
                let mirror = &mut self.sidecars[call.sidecar].mirror;
                mirror.change(|mirror| mirror.mark_served(RESOURCE, place));
                self.say_lost(token);
                self.note(Note::HandedOff, true);
                let lease = Held::new((**lease).clone(), passed.revision);
                (HandOff::Granted(lease), Some(Ok(Answer::Done)))
            }
            Some(_) => {
                let alone = Stage::Release {
                    token,
                    may_hand_off: false,
                };
                (HandOff::Refused, Some(Err(alone)))
            }
        };
        let mut waiter = Waiter::clone(waiter);
        waiter.offered(self.moment());
        waiter.offer_ended(outcome);
        let next = self.settle(call.sidecar, waiter, *woken);
        self.go_on(scenario, call, next);
        released
    }
}
