//! Drives the calls on a sidecar, one transaction at a time. An Acquire is the product's `Waiter`.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use leasegate::lease::keys::LeaseKeys;
use leasegate::lease::rules::Place;
use leasegate::lease::waiter::{Action, HandOff, RETRY, Request, View, Waiter};
use leasegate::lease::{Acquired, Held, OnTimeout, Record, rules};
use leasegate::store::{Revision, StoreError, Txn, TxnResult};
use leasegate_client::Moment;

use crate::hashed::Hashed;
use crate::released;
use crate::scenario::Scenario;
use crate::store::{KEYS, NAMES};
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
    /// Indexes into [`NAMES`].
    pub resources: Range<usize>,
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
    fn poll(&self, call: &Call, waiter: &mut Waiter, woken: Moment) -> Action {
        let sidecar = call.sidecar;
        let idle = |place| {
            let call = &self.calls[self.idle_at(sidecar, call.resources.start, place)?];
            Some(call.waiter()?.request.record.clone())
        };
        let view = View {
            mirror: &self.sidecars[sidecar].mirror,
            now: self.moment().max(woken),
            time_of_day: SystemTime::UNIX_EPOCH,
            stopping: false,
            presence: self.presence(sidecar),
            idle: &idle,
        };
        waiter.poll(&NAMES[call.resources.clone()], &view)
    }

    pub fn call_moves(&self, scenario: &Scenario, moves: &mut Vec<Move>) {
        for (index, call) in self.calls.iter().enumerate() {
            let action = match &call.stage {
                Stage::Acquire(waiter, woken) => {
                    Some(self.poll(call, &mut Waiter::clone(waiter), *woken))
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
                Some(Action::Admit(_, run)) if !run.admitted.is_empty() => self.fates(),
                _ if matches!(call.stage, Stage::Release { .. })
                    && self.successor(call).is_some() =>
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
        let resources = (scenario.clients.get(request)).map_or(0..1, |it| it.resources.clone());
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
                let (mirror, names) = (&self.sidecars[sidecar].mirror, &NAMES[resources.clone()]);
                let looks_free = !names.iter().any(|it| mirror.knows(it));
                let waiter = Waiter::new(names, asked, looks_free);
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
            resources,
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
            Answer::Granted(token) => {
                let was_lost = call
                    .resources
                    .clone()
                    .any(|at| self.was_said_lost(at, token));
                self.note(Note::LostLeaseCameBack, was_lost);
            }
            Answer::Busy(_) => {
                let request = &scenario.requests[call.request];
                let has = |at: usize| {
                    (self.store.resources[at % 2].leases.iter())
                        .any(|it| it.record.same_request(request))
                };
                let own = call.resources.clone().all(has);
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

    /// `None` if the call ends in doubt. A call for both resources stands for the SDK's two, which
    /// come apart when they are in doubt.
    fn transact(&mut self, scenario: &Scenario, call: &Call, in_doubt: bool) -> Option<Next> {
        let request = &scenario.requests[call.request];
        let each = call.resources.clone();
        Some(match call.stage {
            Stage::Acquire(ref waiter, woken) => {
                self.acquire(scenario, call, Waiter::clone(waiter), woken, in_doubt)
            }
            Stage::Renew(token) => {
                let renewed = Vec::from_iter(each.map(|at| self.renew(at, token, in_doubt)));
                match Option::<Vec<_>>::from_iter(renewed)?.contains(&false) {
                    true => Ok(Answer::Lost),
                    false => Ok(Answer::Renewed),
                }
            }
            Stage::Release {
                token,
                may_hand_off,
            } => {
                if let Some(next) = self
                    .successor(call)
                    .filter(|_| may_hand_off && !request.shared)
                {
                    return self.hand_off(scenario, call, token, next, in_doubt);
                }
                let released = Vec::from_iter(each.map(|at| self.release(at, token, in_doubt)));
                Option::<()>::from_iter(released)?;
                Ok(Answer::Done)
            }
            Stage::Withdraw => {
                let withdraw = |at: usize| {
                    self.send(rules::withdraw(&KEYS[at], request.waiter_id()), in_doubt)
                };
                Option::<Vec<_>>::from_iter(Vec::from_iter(each.clone().map(withdraw)))?;
                let leases = each.flat_map(|at| &self.store.resources[at % 2].leases);
                match leases
                    .into_iter()
                    .find(|it| it.record.same_request(request))
                {
                    Some(own) => Err(Stage::Release {
                        token: own.token,
                        may_hand_off: true,
                    }),
                    None => Ok(Answer::Done),
                }
            }
        })
    }

    /// A sidecar finds a shared lease by its token, and takes any other token for an exclusive one.
    fn on_lease(&self, at: usize, token: Revision, rule: fn(&LeaseKeys, Revision) -> Txn) -> Txn {
        match self.store.resources[at % 2].lease(token) {
            Some(lease) => rule(&lease.keys(&KEYS[at]), lease.granted),
            None => rules::unless_shared(&KEYS[at], rule(&KEYS[at], token)),
        }
    }

    fn renew(&mut self, at: usize, token: Revision, in_doubt: bool) -> Option<bool> {
        let renew = self.on_lease(at, token, |keys, granted| {
            rules::renew(keys, granted, false)
        });
        let renewed = self.send(renew, in_doubt)?.succeeded;
        self.note(
            Note::LostLeaseCameBack,
            renewed && self.was_said_lost(at, token),
        );
        self.note(Note::RenewalRefused, !renewed);
        if !renewed {
            self.say_lost(at, token);
        }
        Some(renewed)
    }

    fn release(&mut self, at: usize, token: Revision, in_doubt: bool) -> Option<()> {
        let release = self.on_lease(at, token, |keys, granted| {
            rules::release(keys, granted, None)
        });
        let released = self.send(release, in_doubt)?.succeeded;
        let is_held = !self.store.resources[at % 2].leases.is_empty();
        self.note(Note::LateReleaseRefused, !released && is_held);
        self.say_lost(at, token);
        Some(())
    }

    fn send_for(
        &mut self,
        sidecar: usize,
        txn: Txn,
        in_doubt: bool,
    ) -> Result<TxnResult, StoreError> {
        let result = self
            .send(txn, in_doubt)
            .ok_or(StoreError::Unknown("".into()))?;
        if !self.sidecars[sidecar].is_released {
            return Ok(result);
        }
        self.note(Note::ReleasedSidecarMetMarker, rules::found_marker(&result));
        Ok(released::result(result))
    }

    fn mark_served(&mut self, call: &Call, place: Place) {
        let (mirror, names) = (
            &mut self.sidecars[call.sidecar].mirror,
            &NAMES[call.resources.clone()],
        );
        mirror.change(|mirror| names.iter().for_each(|it| mirror.mark_served(it, place)));
    }

    fn acquire(
        &mut self,
        scenario: &Scenario,
        call: &Call,
        mut waiter: Waiter,
        woken: Moment,
        lost: bool,
    ) -> Next {
        let now = self.moment().max(woken);
        let (txn, along) = match self.poll(call, &mut waiter, woken) {
            Action::Send(txn) => (Some(txn), Vec::new()),
            Action::Admit(txn, run) => (Some(txn), run.admitted),
            Action::Beat(txn) => {
                waiter.beat_ended(Ok(self.commit(&txn)), now);
                (None, Vec::new())
            }
            Action::Sleep(_) | Action::Answer(_) => (None, Vec::new()),
        };
        if let Some(txn) = txn {
            let result = self.send_for(call.sidecar, txn, lost);
            for (place, lease) in along {
                let follower = self
                    .idle_at(call.sidecar, call.resources.start, place)
                    .unwrap();
                self.offer(scenario, follower, HandOff::after(&result, lease));
            }
            if let Some(place) = waiter.stored(result, now) {
                self.mark_served(call, place);
            }
        }
        self.settle(call, waiter, if lost { now + RETRY } else { woken })
    }

    /// Takes the waiter to its answer or its sleep, unless it has a transaction to send first.
    fn settle(&mut self, call: &Call, waiter: Waiter, woken: Moment) -> Next {
        let mut polled = waiter.clone();
        match self.poll(call, &mut polled, woken) {
            Action::Answer(Ok(Acquired::Granted(lease))) => {
                self.note(Note::Adopted, !lease.is_new());
                Ok(Answer::Granted(lease.token))
            }
            Action::Answer(Ok(Acquired::Busy(obstacle))) => {
                let queue = &self.store.resources[0].queue;
                self.note(
                    Note::KeptPlace,
                    queue.iter().any(|(it, _)| it.id == waiter.id()),
                );
                self.note(Note::RefusedAtTheLimit, obstacle.full.is_some());
                Ok(Answer::Busy(obstacle.rival))
            }
            // Behind a stalled watch, a shared request runs out of time.
            Action::Answer(Err(failure)) if !failure.is_unknown() => {
                assert!(
                    waiter.request.record.shared,
                    "the store never refuses: {failure}"
                );
                self.unspent_calls[call.request] -= 1;
                Ok(Answer::Done)
            }
            Action::Answer(Err(failure)) => {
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
        let next = self.acquire(scenario, &call, waiter, until, false);
        self.go_on(scenario, call, next);
    }

    fn idle_at(&self, sidecar: usize, resource: usize, place: Place) -> Option<usize> {
        self.calls.iter().rposition(|call| {
            (call.sidecar, call.resources.start) == (sidecar, resource)
                && call.waiter().and_then(Waiter::idle_at) == Some(place)
        })
    }

    /// The call of the first waiter, if that is exclusive, and idle on the sidecar of this release.
    fn successor(&self, release: &Call) -> Option<usize> {
        let (sidecar, at) = (release.sidecar, release.resources.start);
        let first = self.sidecars[sidecar].mirror.first(&NAMES[at])?;
        let next = self.idle_at(sidecar, at, first)?;
        (release.resources.len() == 1 && !self.calls[next].waiter()?.request.record.shared)
            .then_some(next)
    }

    fn offer(&mut self, scenario: &Scenario, index: usize, outcome: HandOff) {
        let call = self.calls.remove(index);
        let Stage::Acquire(waiter, woken) = &call.stage else {
            unreachable!("only a waiter is made an offer");
        };
        let mut waiter = Waiter::clone(waiter);
        waiter.offered(self.moment());
        waiter.offer_ended(outcome);
        let next = self.settle(&call, waiter, *woken);
        self.go_on(scenario, call, next);
    }

    fn hand_off(
        &mut self,
        scenario: &Scenario,
        call: &Call,
        token: Revision,
        next: usize,
        in_doubt: bool,
    ) -> Option<Next> {
        let (waiter, keys) = (
            self.calls[next].waiter().unwrap(),
            &KEYS[call.resources.start],
        );
        let (place, lease) = (
            waiter.idle_at().unwrap(),
            Record::clone(&waiter.request.record),
        );
        let hand_off = rules::hand_off(keys, token, None, place, &lease);
        let result = self.send_for(call.sidecar, rules::unless_shared(keys, hand_off), in_doubt);
        let passed = result.as_ref().ok().map(|it| it.succeeded);
        if passed == Some(true) {
            self.mark_served(call, place);
            self.say_lost(call.resources.start, token);
            self.note(Note::HandedOff, true);
        }
        self.offer(scenario, next, HandOff::after(&result, Held::new(lease, 0)));
        Some(match passed? {
            true => Ok(Answer::Done),
            false => Err(Stage::Release {
                token,
                may_hand_off: false,
            }),
        })
    }
}
