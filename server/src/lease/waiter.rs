//! One Acquire call, from its first try to its answer, as a state machine without I/O.
//!
//! A driver calls [`Waiter::poll`] until it says to sleep, and reports what becomes of each
//! transaction. The server's driver is in `acquire.rs`; the model checker is another.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use leasegate_client::Moment;

use super::keys::{LeaseKeys, WaiterId};
use super::mirror::{Mirror, Step};
use super::record::{Held, Record};
use super::rules::{self, Place};
use crate::error::Failure;
use crate::store::{Revision, StoreError, Txn, TxnResult};

/// All of a sidecar's waiters beat on this tick, so that their writes fill a few batches.
const BEAT_TICK: Duration = Duration::from_millis(600);
/// How long past its deadline a call lets the mirror catch up, in case its turn has come.
const CATCH_UP: Duration = Duration::from_millis(500);
/// Longer than an etcd election.
const SHORT_OUTAGE: Duration = Duration::from_secs(5);
pub const RETRY: Duration = Duration::from_millis(50);
/// A repeat finds its own lease, which then ends before it can be adopted: it starts over.
const MAX_ROUNDS: u8 = 4;

/// What becomes of a request's place when its wait runs out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum OnTimeout {
    Leave,
    /// It queues even with no wait, and its place stays for a repeat that comes within 2 s.
    KeepPlace,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Acquired {
    /// Confirmed by a write made during this call.
    Granted(Held),
    /// With the rival's lease, unless the resource is closed or is passing to a waiter.
    Busy(Option<Held>),
}

/// What the caller asks for.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Request {
    pub record: Arc<Record>,
    pub deadline: Moment,
    /// Whether it takes a place if the resource is not free.
    pub queues: bool,
    pub on_timeout: OnTimeout,
    /// Whether the caller chose the request id, and so may have sent this request before.
    pub repeatable: bool,
}

/// What the sidecar knows at the moment of a poll.
pub struct View<'a> {
    pub mirror: &'a Mirror,
    pub now: Moment,
    /// Stamped on a grant, for people to read.
    pub time_of_day: SystemTime,
    pub stopping: bool,
}

#[derive(Debug)]
pub enum Action {
    /// Send this, and give the result to [`Waiter::stored`].
    Send(Txn),
    /// Send this beside any other, and give the result to [`Waiter::beat_ended`].
    Beat(Txn),
    /// Poll again after a result, an offer or a change to the mirror, or else at this moment.
    Sleep(Option<Moment>),
    Answer(Result<Acquired, Failure>),
}

/// What became of a release that was passing the lease to this call.
#[derive(Debug)]
pub enum HandOff {
    Granted(Held),
    Refused,
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Stage {
    /// Asks for a direct grant. After the `last`, a refusal is the answer.
    Try {
        last: bool,
        round: u8,
    },
    /// Confirms a lease that the request has already. If that has ended, it goes on to `otherwise`.
    Adopt {
        own: Held,
        otherwise: Box<Stage>,
    },
    /// An earlier copy of this request may be the waiter whose turn it is.
    FindPlace,
    Join,
    /// Does not ask the mirror until that has reached this revision.
    Wait(Revision),
    /// With the revision of the mirror that chose it.
    Claim(Place, Revision),
    /// A release is passing the lease to this call.
    Offered,
    Leave(Place),
    /// Refreshes a place that is kept for a repeat.
    LastBeat(Place),
    /// Looks for a grant that went unconfirmed.
    LastLook,
    Done(Result<Acquired, Failure>),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Waiter {
    pub request: Request,
    keys: LeaseKeys,
    id: WaiterId,
    stage: Stage,
    /// When the stage's transaction was sent, while it is unanswered.
    sent: Option<Moment>,
    /// The lease that this transaction would grant.
    asked: Option<Record>,
    place: Option<Place>,
    /// The revision of the `Wait` to go back to, while the call is between waits.
    since: Option<Revision>,
    /// When the place was last confirmed, and when an unanswered beat was sent.
    beaten: Moment,
    beating: Option<Moment>,
    /// After a failure, nothing is sent before this.
    paused: Option<Moment>,
    last_chance: Moment,
    /// Whether it only waits, and so may be made an offer.
    idle: bool,
    /// The place of a claim or hand-off that went unanswered. At most one of those can land for a
    /// place, so the call may go on asking for this one, but for no other.
    unconfirmed: Option<Place>,
    /// Whether the mirror has shown the request holding the lease.
    was_granted: bool,
}

impl Waiter {
    /// Without `try_first`, a request that queues goes straight to the queue.
    pub fn new(resource: &str, request: Request, try_first: bool) -> Self {
        let first_try = Stage::Try {
            last: false,
            round: 0,
        };
        Self {
            keys: LeaseKeys::new(resource),
            id: request.record.waiter_id(),
            stage: match try_first || !request.queues {
                true => first_try,
                false => Stage::Join,
            },
            sent: None,
            asked: None,
            place: None,
            since: None,
            beaten: Moment::default(),
            beating: None,
            paused: None,
            last_chance: request.deadline + CATCH_UP,
            idle: false,
            unconfirmed: None,
            was_granted: false,
            request,
        }
    }

    pub fn id(&self) -> WaiterId {
        self.id
    }

    /// Whether it has come to the queue, and so must be woken when the mirror changes.
    pub fn is_queued(&self) -> bool {
        self.stage == Stage::Join || self.place.is_some()
    }

    /// Its place, while a release may pass the lease to it.
    pub fn idle_at(&self) -> Option<Place> {
        self.place.filter(|_| self.idle)
    }

    pub fn poll(&mut self, resource: &str, view: &View<'_>) -> Action {
        self.paused.take_if(|until| *until <= view.now);
        if let Stage::Wait(since) = self.stage {
            if self.paused.is_some() {
                return Action::Sleep(self.paused);
            }
            self.stage = self.next_in_queue(resource, since, view);
        }
        let (keys, id) = (&self.keys, self.id);
        let lease = || Record::clone(&self.request.record).stamped(view.time_of_day);
        let txn = match &self.stage {
            Stage::Done(answer) => return Action::Answer(answer.clone()),
            Stage::Wait(_) if self.idle => {
                return self.keep_place(view.now, Some(self.request.deadline));
            }
            Stage::Wait(_) => return self.keep_place(view.now, Some(self.last_chance)),
            // Under load a grant can take longer than a waiter lives.
            Stage::Offered => return self.keep_place(view.now, None),
            Stage::Claim(..) if self.sent.is_some() => return self.keep_place(view.now, None),
            _ if self.sent.is_some() => return Action::Sleep(None),
            Stage::Try { .. } => rules::try_grant(keys, self.asked.insert(lease())),
            Stage::Claim(place, _) => rules::claim(keys, *place, self.asked.insert(lease())),
            Stage::Adopt { own, .. } => rules::adopt(keys, own.token, id),
            Stage::FindPlace => rules::find_place(keys, id),
            Stage::Join => rules::join(keys, id, &self.request.record),
            Stage::Leave(place) => rules::leave(keys, *place),
            Stage::LastBeat(place) => rules::beat_place(keys, *place, &self.request.record),
            Stage::LastLook => rules::check(keys),
        };
        self.sent = Some(view.now);
        Action::Send(txn)
    }

    fn next_in_queue(&mut self, resource: &str, since: Revision, view: &View<'_>) -> Stage {
        let View { mirror, now, .. } = *view;
        let step = mirror.step(resource, &self.request.record, self.id, since);
        (self.idle, self.since) = (false, Some(since));
        if matches!(step, Step::Wait | Step::Claim(_) | Step::Rejoin) {
            let place = mirror.place_of(resource, self.id);
            // That grant may have landed and ended, so neither "busy" nor a second grant would be true.
            if self.unconfirmed.is_some() && self.unconfirmed != place {
                return Stage::Done(Err(unconfirmed()));
            }
            // Another copy of the request may have queued again, and holds the place for both.
            self.place = place.or(self.place);
        }
        let stays = now < self.request.deadline;
        match step {
            _ if view.stopping => self.fail(Failure::stopping()),
            _ if now >= self.last_chance => self.give_up(now),
            Step::Wait | Step::Rejoin if !stays => self.give_up(now),
            Step::Wait | Step::Behind => {
                self.idle = stays;
                Stage::Wait(since)
            }
            Step::Claim(place) => {
                self.paused = Some(now + RETRY);
                Stage::Claim(place, mirror.revision())
            }
            Step::Adopt(own) => {
                self.was_granted = true;
                let otherwise = Stage::Wait(mirror.revision() + 1).into();
                Stage::Adopt { own, otherwise }
            }
            Step::Rejoin => Stage::Join,
        }
    }

    /// Beats if that is due. If the place is gone, the mirror will say why.
    fn keep_place(&mut self, now: Moment, until: Option<Moment>) -> Action {
        let due = next_beat(self.beaten).max(self.paused.unwrap_or_default());
        match (self.place, self.beating) {
            (Some(place), None) if due <= now => {
                self.beating = Some(now);
                Action::Beat(rules::beat_place(&self.keys, place, &self.request.record))
            }
            (_, None) => Action::Sleep(Some(until.map_or(due, |until| until.min(due)))),
            (_, Some(_)) => Action::Sleep(until),
        }
    }

    fn give_up(&mut self, now: Moment) -> Stage {
        self.since = None;
        match (self.request.on_timeout, self.place) {
            (OnTimeout::Leave, Some(place)) => Stage::Leave(place),
            (OnTimeout::KeepPlace, Some(place)) if now > self.beaten + BEAT_TICK / 2 => {
                Stage::LastBeat(place)
            }
            _ => self.last_word(),
        }
    }

    /// The last word is the store's: the request may have been granted unnoticed.
    fn last_word(&self) -> Stage {
        match self.unconfirmed {
            Some(_) => Stage::LastLook,
            None => Stage::Try {
                last: true,
                round: 0,
            },
        }
    }

    /// Takes the result of [`Action::Send`]. Gives the place that it has served, for the mirror.
    pub fn stored(&mut self, result: Result<TxnResult, StoreError>, now: Moment) -> Option<Place> {
        let (sent, asked) = (self.sent.take()?, self.asked.take());
        let stage = std::mem::replace(&mut self.stage, Stage::LastLook);
        self.paused = None;
        let served = match (&stage, &result) {
            (Stage::Claim(place, _), Ok(result)) if result.succeeded => Some(*place),
            _ => None,
        };
        self.stage = match (result, asked) {
            (Ok(result), Some(lease)) if result.succeeded => {
                granted(Held::new(lease, result.revision))
            }
            (Ok(result), _) => self.after(stage, &result, sent, now),
            // The request does hold the lease, so no failure may say that nothing happened.
            (Err(error), _) if matches!(stage, Stage::Adopt { .. }) => {
                let in_doubt = format!("granted, but not confirmed: {error}");
                self.after_failure(Failure::unknown(in_doubt), now)
            }
            (Err(error), _) => {
                if let (Stage::Claim(place, _), StoreError::Unknown(_)) = (stage, &error) {
                    self.unconfirmed = Some(place);
                }
                self.after_failure(error.into(), now)
            }
        };
        served
    }

    /// What follows a transaction that the store answered, and that made no new grant.
    fn after(&mut self, stage: Stage, result: &TxnResult, sent: Moment, now: Moment) -> Stage {
        let is_own = |held: &Held| held.record.same_request(&self.request.record);
        match stage {
            Stage::Try { last, round } => match rules::held(result) {
                Some(own) if is_own(&own) => {
                    let otherwise = match round + 1 {
                        MAX_ROUNDS => Stage::Done(Err(Failure::unknown(
                            "other calls with this request_id keep taking and ending the lease",
                        ))),
                        round => Stage::Try { last, round },
                    };
                    let otherwise = otherwise.into();
                    Stage::Adopt { own, otherwise }
                }
                _ if !last && self.request.queues => Stage::Join,
                None if !last && self.request.repeatable => Stage::FindPlace,
                rival => Stage::Done(Ok(Acquired::Busy(rival))),
            },
            Stage::Adopt { own, .. } if result.succeeded => granted(own.renewed(result.revision)),
            Stage::Adopt { otherwise, .. } => *otherwise,
            Stage::FindPlace | Stage::Join => match rules::place(result, self.id) {
                Some((place, written)) => {
                    if self.place.replace(place).is_none() {
                        self.last_chance = self.request.deadline.max(now) + CATCH_UP;
                    }
                    self.beaten = sent;
                    Stage::Wait(written)
                }
                // That copy's claim may have landed between the two looks.
                None if stage == Stage::FindPlace => self.last_word(),
                None => {
                    let absent = "the store did not return the waiter that it wrote";
                    self.after_failure(Failure::unknown(absent), now)
                }
            },
            // The store differs from that mirror, so a change is on its way.
            Stage::Claim(_, seen) => Stage::Wait(seen + 1),
            Stage::Leave(_) => {
                // If the place was still there, no grant has landed for it, and now none can.
                self.unconfirmed.take_if(|_| result.succeeded);
                self.last_word()
            }
            Stage::LastBeat(_) => self.last_word(),
            Stage::LastLook => {
                let otherwise = Box::new(Stage::Done(Err(unconfirmed())));
                match rules::held(result).filter(is_own) {
                    Some(own) => Stage::Adopt { own, otherwise },
                    None => *otherwise,
                }
            }
            Stage::Wait(_) | Stage::Offered | Stage::Done(_) => stage,
        }
    }

    /// In the queue, a short outage is sat out. After a longer one, another sidecar may do better.
    fn after_failure(&mut self, failure: Failure, now: Moment) -> Stage {
        match self.since {
            Some(since) if now < self.beaten + SHORT_OUTAGE => {
                self.paused = Some(now + RETRY);
                Stage::Wait(since)
            }
            _ => self.fail(failure),
        }
    }

    fn fail(&mut self, failure: Failure) -> Stage {
        self.idle = false;
        Stage::Done(Err(match self.was_granted || self.unconfirmed.is_some() {
            true => Failure::unknown(failure.message),
            false => failure,
        }))
    }

    /// Takes the result of [`Action::Beat`].
    pub fn beat_ended(&mut self, result: Result<TxnResult, StoreError>, now: Moment) {
        let sent = self.beating.take().unwrap_or_default();
        match (result, &self.stage) {
            (Ok(_), _) => self.beaten = self.beaten.max(sent),
            (Err(error), &Stage::Wait(since)) => {
                self.since = Some(since);
                self.stage = self.after_failure(error.into(), now);
            }
            (Err(_), _) => self.paused = Some(now + RETRY),
        }
    }

    /// A release has begun to pass the lease to this call, which must be [idle](Self::idle_at).
    pub fn offered(&mut self, now: Moment) {
        (self.stage, self.idle, self.paused) = (Stage::Offered, false, Some(now + RETRY));
    }

    pub fn offer_ended(&mut self, outcome: HandOff) {
        self.paused = None;
        self.stage = Stage::Wait(self.since.unwrap_or_default());
        match outcome {
            HandOff::Granted(lease) => self.stage = granted(lease),
            HandOff::Refused => {}
            HandOff::Unknown => self.unconfirmed = self.place,
        }
    }
}

fn granted(lease: Held) -> Stage {
    Stage::Done(Ok(Acquired::Granted(lease)))
}

fn unconfirmed() -> Failure {
    Failure::unknown("a grant to this request was not confirmed; it may have landed, or may yet")
}

/// The first tick that is at least half a tick after the last beat.
fn next_beat(beaten: Moment) -> Moment {
    let earliest = beaten + BEAT_TICK / 2;
    let past_tick = earliest.since(Moment::default()).as_nanos() % BEAT_TICK.as_nanos();
    earliest + (BEAT_TICK - Duration::from_nanos(past_tick as u64))
}
