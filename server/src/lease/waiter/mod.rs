//! One Acquire or AcquireAll call, from its first try to its answer, as a state machine without I/O.
//!
//! A driver calls [`Waiter::poll`] until it says to sleep, and reports what becomes of each
//! transaction. The server's driver is in `acquire.rs`; the model checker is another.

mod results;
mod waiting;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use leasegate_client::Moment;

use super::keys::{LeaseKeys, PresenceId, WaiterId};
use super::mirror::{Mirror, Obstacle, Run};
use super::record::{Held, Record};
use super::rules::{self, Place};
use crate::error::Failure;
use crate::store::{Revision, StoreError, Txn, TxnResult};

/// A sidecar's presence beats this often. So do waiters that beat for themselves, all on one tick,
/// so that their writes fill a few batches.
pub const BEAT_TICK: Duration = Duration::from_millis(600);
/// Longer than an etcd election.
pub const SHORT_OUTAGE: Duration = Duration::from_secs(5);
pub const RETRY: Duration = Duration::from_millis(50);
/// How long past its deadline a call lets the mirror catch up, in case its turn has come.
const CATCH_UP: Duration = Duration::from_millis(500);
/// The same for a shared request, which even with no wait lets those ahead of it go in. A dead
/// one among them lapses in this time.
const SHARED_CATCH_UP: Duration = Duration::from_secs(3);

/// What becomes of a request's place when its wait runs out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum OnTimeout {
    Leave,
    /// It queues even with no wait, and its place stays for a repeat that comes within 2 s.
    KeepPlace,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Acquired {
    /// Confirmed by a write made during this call. It stands for the lease on every resource.
    Granted(Held),
    Busy(Obstacle),
}

type Answer = Result<Acquired, Failure>;

/// What the caller asks for.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Request {
    pub record: Arc<Record>,
    pub deadline: Moment,
    /// Whether it waits if a resource is not free.
    pub queues: bool,
    pub on_timeout: OnTimeout,
    /// Whether the caller chose the request id, and so may have sent this request before.
    pub repeatable: bool,
}

/// This sidecar's presence, while that keeps its waiters' places.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Presence {
    /// 0 while each waiter must beat for itself.
    pub id: PresenceId,
    /// When its last confirmed beat was sent.
    pub beaten: Moment,
}

/// What the sidecar knows at the moment of a poll.
pub struct View<'a> {
    pub mirror: &'a Mirror,
    pub now: Moment,
    /// Stamped on a grant, for people to read.
    pub time_of_day: SystemTime,
    pub stopping: bool,
    pub presence: Presence,
    /// The request of a call on this sidecar that is [idle](Waiter::idle_at) at this place.
    pub idle: &'a dyn Fn(Place) -> Option<Arc<Record>>,
}

pub enum Action {
    /// Send this, and give the result to [`Waiter::stored`].
    Send(Txn),
    /// The same, but it also grants the rest of this run, whose calls must be made offers.
    Admit(Txn, Run),
    /// Send this beside any other, and give the result to [`Waiter::beat_ended`].
    Beat(Txn),
    /// Poll again after a result, an offer or a change to the mirror, or else at this moment.
    Sleep(Option<Moment>),
    Answer(Answer),
}

/// What became of another call's transaction that was to grant this call its lease.
#[derive(Debug)]
pub enum HandOff {
    Granted(Held),
    Refused,
    Unknown,
}

impl HandOff {
    /// Of a transaction that was to grant `lease`.
    pub fn after(result: &Result<TxnResult, StoreError>, lease: Held) -> Self {
        match result {
            Ok(result) if result.succeeded => Self::Granted(lease.landed(result.revision)),
            Err(StoreError::Unknown(_)) => Self::Unknown,
            Ok(_) | Err(_) => Self::Refused,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Stage {
    /// Asks for a direct grant. After the `last`, a refusal is the answer.
    Try {
        last: bool,
        round: u8,
    },
    /// Deletes the markers that were all that a try met, and goes on to `then`.
    Clear {
        markers: Vec<(usize, Revision)>,
        then: Box<Stage>,
    },
    /// Confirms a lease that the request has already. If that has ended, it goes on to `otherwise`.
    Adopt {
        own: Held,
        otherwise: Box<Stage>,
    },
    /// An earlier copy of this request may be the waiter whose turn it is.
    FindPlace,
    Join,
    /// Takes over the places that an earlier copy has in several queues.
    Resume(Place),
    /// Gives up places that were not all taken together, to take them anew.
    Scrap(Vec<Revision>),
    /// Does not ask the mirror until that has reached this revision.
    Wait(Revision),
    /// With the revision of the mirror that chose it.
    Claim(Place, Revision),
    /// Another call is passing the lease to this one.
    Offered,
    /// With the answer, if the mirror has given one.
    Leave(Place, Option<Box<Answer>>),
    /// Refreshes a place that is kept for a repeat.
    LastBeat(Place),
    /// Gives this answer, unless the request turns out to have its lease.
    LastLook(Box<Answer>),
    Done(Answer),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Waiter {
    pub request: Request,
    keys: Vec<LeaseKeys>,
    id: WaiterId,
    stage: Stage,
    /// When the stage's transaction was sent, while it is unanswered.
    sent: Option<Moment>,
    /// The lease that this transaction would grant. Only a shared one has its token yet.
    asked: Option<Held>,
    /// When the latest transaction was sent that could confirm the lease.
    grant_sent: Moment,
    place: Option<Place>,
    /// The presence to which this call last pointed its place.
    presence: PresenceId,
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

impl Request {
    fn catch_up(&self) -> Duration {
        match self.record.shared {
            true => SHARED_CATCH_UP,
            false => CATCH_UP,
        }
    }
}

impl Waiter {
    /// Without `try_first`, a request that queues goes straight to the queue. A shared one always
    /// does, since only the mirror can tell it its token.
    pub fn new(resources: &[String], request: Request, try_first: bool) -> Self {
        let first_try = Stage::Try {
            last: false,
            round: 0,
        };
        Self {
            keys: resources.iter().map(|it| LeaseKeys::new(it)).collect(),
            id: request.record.waiter_id(),
            stage: match (try_first || !request.queues) && !request.record.shared {
                true => first_try,
                false => Stage::Join,
            },
            sent: None,
            asked: None,
            grant_sent: Moment::default(),
            place: None,
            presence: 0,
            since: None,
            beaten: Moment::default(),
            beating: None,
            paused: None,
            last_chance: request.deadline + request.catch_up(),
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

    /// The queue has no room for it. A repeat of a granted request still gets its lease.
    pub fn turn_away(&mut self, why: Failure) {
        self.place = None;
        self.stage = match self.request.repeatable {
            true => Stage::LastLook(Err(why).into()),
            false => Stage::Done(Err(why)),
        };
    }

    /// Its place, while another call may pass the lease to it.
    pub fn idle_at(&self) -> Option<Place> {
        self.place.filter(|_| self.idle && self.keys.len() == 1)
    }

    /// No sidecar has begun to count its lease's TTL before this.
    pub fn grant_sent(&self) -> Moment {
        self.grant_sent
    }

    pub fn poll(&mut self, resources: &[String], view: &View<'_>) -> Action {
        self.paused.take_if(|until| *until <= view.now);
        let is_kept = self.is_kept(resources, view);
        if is_kept {
            self.beaten = self.beaten.max(view.presence.beaten);
        }
        if let Stage::Wait(since) = self.stage {
            if self.paused.is_some() {
                return Action::Sleep(self.paused);
            }
            self.stage = self.next_in_queue(resources, since, view);
        }
        let until = match &self.stage {
            Stage::Done(answer) => return Action::Answer(answer.clone()),
            Stage::Wait(_) if view.now < self.request.deadline => Some(self.request.deadline),
            Stage::Wait(_) => Some(self.last_chance),
            // Under load a grant can take longer than a waiter lives.
            Stage::Offered => None,
            // If it fails, what follows depends on when the presence last beat.
            Stage::Claim(..) if self.sent.is_some() => Some(view.now + BEAT_TICK),
            _ if self.sent.is_some() => return Action::Sleep(None),
            Stage::Join if self.paused.is_some() => return Action::Sleep(self.paused),
            _ => return self.send(resources, view),
        };
        match is_kept {
            true => Action::Sleep(until),
            false => self.keep_place(view, until),
        }
    }

    fn send(&mut self, resources: &[String], view: &View<'_>) -> Action {
        (self.sent, self.grant_sent) = (Some(view.now), view.now);
        let (keys, id) = (&self.keys, self.id);
        let lease = || Record::clone(&self.request.record).stamped(view.time_of_day);
        Action::Send(match &self.stage {
            &Stage::Try { round, .. } => {
                let lease = self.asked.insert(Held::new(lease(), 0));
                rules::try_grant(keys, &lease.record, round > 0 || keys.len() > 1)
            }
            &Stage::Claim(place, _) if self.request.record.shared => {
                return self.admit(&resources[0], place, view);
            }
            &Stage::Claim(place, _) => {
                let markers = resources.iter().map(|it| view.mirror.marker(it));
                let lease = self.asked.insert(Held::new(lease(), 0));
                rules::claim(keys.iter().zip(markers), place, &lease.record)
            }
            Stage::Clear { markers, .. } => {
                rules::clear_markers(markers.iter().map(|(index, at)| (&keys[*index], *at)))
            }
            Stage::Adopt { own, .. } => rules::adopt(keys, own, id),
            Stage::FindPlace => rules::find_place(keys, id),
            Stage::Join => {
                let waiter = self.as_waiter(view);
                rules::join(&self.keys, id, &waiter)
            }
            &Stage::Resume(place) | &Stage::LastBeat(place) => {
                let waiter = self.as_waiter(view);
                rules::beat_place(&self.keys, place, &waiter)
            }
            Stage::Scrap(created) => rules::leave(keys, id, created),
            Stage::Leave(place, _) => rules::leave(keys, id, &vec![place.created; keys.len()]),
            Stage::LastLook(_) | Stage::Wait(_) | Stage::Offered | Stage::Done(_) => {
                rules::find_own(keys, self.request.record.shared)
            }
        })
    }

    /// Claims a shared lease, and takes along those behind it that are on this sidecar and fit.
    fn admit(&mut self, resource: &str, own: Place, view: &View<'_>) -> Action {
        let mut run = view.mirror.run(resource, |place| match place == own {
            true => Some(self.request.record.clone()),
            false => (view.idle)(place),
        });
        for (_, lease) in &mut run.admitted {
            lease.record = std::mem::take(&mut lease.record).stamped(view.time_of_day);
        }
        let txn = rules::admit(&self.keys[0], view.mirror.marker(resource), &run.admitted);
        self.asked = run.admitted.drain(..1).next().map(|(_, lease)| lease);
        Action::Admit(txn, run)
    }

    /// Another call has begun, at `made`, to pass the lease to this one, which must be
    /// [idle](Self::idle_at).
    pub fn offered(&mut self, made: Moment) {
        (self.stage, self.idle, self.paused) = (Stage::Offered, false, Some(made + RETRY));
        self.grant_sent = made;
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

    fn fail(&mut self, failure: Failure) -> Stage {
        self.idle = false;
        Stage::Done(Err(match self.was_granted || self.unconfirmed.is_some() {
            true => Failure::unknown(failure.message),
            false => failure,
        }))
    }
}

fn granted(lease: Held) -> Stage {
    Stage::Done(Ok(Acquired::Granted(lease)))
}

fn unconfirmed() -> Failure {
    Failure::unknown("a grant to this request was not confirmed; it may have landed, or may yet")
}
