//! Acquire and AcquireAll: drives a [`Waiter`] with the store, the mirror and the clock.

use std::time::{Duration, SystemTime};

use futures::future::{OptionFuture, join_all};
use leasegate_client::trace::traceparent;
use leasegate_proto::{reason, v1};
use tokio::sync::oneshot;
use tonic::Code;
use tracing::Instrument;

use super::accounts::Counted;
use super::limits::{self, Asked};
use super::mirror::Run;
use super::queued::Queued;
use super::waiter::{Acquired, Action, HandOff, OnTimeout, Request, View, Waiter};
use super::{Held, Leases, State};
use crate::error::Failure;
use crate::quota::Quotas;
use crate::store::{StoreError, TxnResult};
use crate::telemetry::trace;

/// A release shows in the mirror a moment after its answer, so a full quota gets another look.
const QUOTA_PAUSES: [Duration; 2] = [Duration::from_millis(20), Duration::from_millis(200)];

/// An answer, and for how long the call was here before its grant was sent.
pub(super) type Timed = Result<(Acquired, Duration), Failure>;

/// The calls that a shared claim takes along. If the claim's call is dropped, they hear "unknown".
type Followers = Vec<(oneshot::Sender<HandOff>, Held)>;

enum Event {
    Stored(Result<TxnResult, StoreError>),
    BeatEnded(Result<TxnResult, StoreError>),
    OfferEnded(HandOff),
    Woken,
}

impl Leases {
    /// Dropping the future never releases a lease. A place is left at once if the request has no
    /// id, and otherwise kept for a repeat until it lapses.
    pub async fn acquire(
        &self,
        request: v1::AcquireRequest,
        on_timeout: OnTimeout,
    ) -> Result<Acquired, Failure> {
        let asked = limits::acquire(request)?;
        Ok(self.ask(asked, on_timeout, None).await?.0)
    }

    /// As [`acquire`](Self::acquire), for several resources at once.
    pub async fn acquire_all(
        &self,
        request: v1::AcquireAllRequest,
        on_timeout: OnTimeout,
    ) -> Result<Acquired, Failure> {
        let asked = limits::acquire_all(request)?;
        if asked.resources.len() > 1 {
            self.need_format_2("taking several leases at once").await?;
        }
        Ok(self.ask(asked, on_timeout, None).await?.0)
    }

    /// For a caller with quotas.
    pub(super) async fn ask_within(&self, asked: Asked, quotas: &Quotas) -> Timed {
        let mut pauses = QUOTA_PAUSES.into_iter();
        loop {
            let answer = self.ask(asked.clone(), OnTimeout::Leave, Some(quotas));
            match (answer.await, pauses.next()) {
                (Err(refusal), Some(pause)) if quotas.behind(&refusal).is_some() => {
                    self.0.clock.sleep(pause).await;
                }
                (answer, _) => return answer.inspect_err(|failure| quotas.count(failure)),
            }
        }
    }

    pub(super) async fn need_format_2(&self, what: &str) -> Result<(), Failure> {
        if self.0.store.format().await? >= 2 {
            return Ok(());
        }
        let why = format!(
            "{what} needs store format 2: update every sidecar, then run `leasegate admin upgrade`"
        );
        Err(Failure::new(
            Code::FailedPrecondition,
            reason::UPGRADE_NEEDED,
            why,
        ))
    }

    pub(super) async fn ask(
        &self,
        asked: Asked,
        on_timeout: OnTimeout,
        quotas: Option<&Quotas>,
    ) -> Timed {
        let (began, resources, mut record) = (self.0.clock.now(), &asked.resources, asked.record);
        if record.shared {
            self.need_format_2("a shared lease").await?;
        }
        let repeatable = !record.request_id.is_empty();
        if !repeatable {
            record.request_id = uuid::Uuid::new_v4().simple().to_string();
        }
        if trace::is_on() {
            record.traceparent = traceparent(&tracing::Span::current());
        }
        let counted = quotas.map(|quotas| Counted::start(self, resources, &mut record, quotas));
        let mut counted = counted.transpose()?;
        let request = Request {
            record: record.stamped(SystemTime::now()).into(),
            deadline: began + asked.wait,
            queues: asked.wait > Duration::ZERO || on_timeout == OnTimeout::KeepPlace,
            on_timeout,
            repeatable,
        };
        let mut contended = false;
        for resource in resources {
            contended |= self.clear_overdue(resource).await;
        }
        let direct = (request.queues && !contended && !request.record.shared)
            .then(|| DirectTry::first(self, &resources[0]))
            .flatten();
        let mut waiter = Waiter::new(resources, request, direct.is_some());
        let answer = self.drive(resources, &mut waiter, counted.as_mut()).await?;
        if let (Some(counted), Acquired::Granted(lease)) = (&counted, &answer) {
            counted.granted(lease.granted);
        }
        Ok((answer, waiter.grant_sent().since(began)))
    }

    async fn drive(
        &self,
        resources: &[String],
        waiter: &mut Waiter,
        mut counted: Option<&mut Counted<'_>>,
    ) -> Result<Acquired, Failure> {
        let (store, clock) = (&self.0.store, self.0.clock);
        let (mut write, mut beat, mut offer) = (None, None, None);
        let mut followers = Followers::new();
        let (mut queued, mut event) = (None::<Queued<'_>>, Event::Woken);
        let answer = loop {
            // Offers are made under this lock, so a call never acts while one is under way.
            let next = {
                let (state, now) = (&mut *self.0.state(), clock.now());
                if let Some(made) = queued.as_ref().and_then(|it| it.call(state)?.offer.take()) {
                    waiter.offered(made.at);
                    offer = Some(made.outcome);
                }
                match event {
                    Event::Stored(result) => {
                        for (follower, lease) in followers.drain(..) {
                            let _ = follower.send(HandOff::after(&result, lease));
                        }
                        if let Some(place) = waiter.stored(result, now) {
                            (resources.iter()).for_each(|it| state.mirror.mark_served(it, place));
                        }
                    }
                    Event::BeatEnded(result) => waiter.beat_ended(result, now),
                    Event::OfferEnded(outcome) => waiter.offer_ended(outcome),
                    Event::Woken => {}
                }
                if queued.is_none() && waiter.is_queued() {
                    let counted = counted.as_mut().filter(|_| waiter.request.queues);
                    let entered = (counted.map_or(Ok(()), |it| it.queue(state)))
                        .and_then(|()| Queued::enter(self, state, resources, waiter));
                    queued = entered.map_err(|why| waiter.turn_away(why)).ok();
                }
                let next = loop {
                    let view = View {
                        mirror: &state.mirror,
                        now,
                        time_of_day: SystemTime::now(),
                        stopping: self.0.draining.is_cancelled(),
                        presence: state.presence,
                        idle: &|place| state.subscribers.idle_request(&resources[0], place),
                    };
                    match waiter.poll(resources, &view) {
                        Action::Send(txn) => write = Some(store.txn(txn)),
                        Action::Admit(txn, run) => {
                            followers = self.take_along(state, &resources[0], run);
                            write = Some(store.txn(txn));
                        }
                        Action::Beat(txn) => beat = Some(Box::pin(trace::quietly(store.txn(txn)))),
                        Action::Sleep(until) => break Ok(until),
                        Action::Answer(answer) => break Err(answer),
                    }
                };
                if let Some(call) = queued.as_ref().and_then(|it| it.call(state)) {
                    call.idle = waiter.idle_at();
                }
                next
            };
            if let Some(queued) = &mut queued {
                (queued.observed).note_holders(self, resources, &waiter.request.record);
            }
            let until = match next {
                Ok(until) => until,
                Err(answer) => break answer,
            };
            let woken = OptionFuture::from(queued.as_ref().map(|it| it.wake.notified()));
            event = tokio::select! {
                biased;
                result = outcome(&mut write) => Event::Stored(result),
                made = outcome(&mut offer) => Event::OfferEnded(made.unwrap_or(HandOff::Unknown)),
                result = outcome(&mut beat) => Event::BeatEnded(result),
                Some(()) = woken => Event::Woken,
                () = clock.sleep_until(until.unwrap_or_default()), if until.is_some() => Event::Woken,
            };
        };
        if let Ok(Acquired::Granted(lease)) = &answer
            && lease.is_new()
        {
            self.0.lag.wrote(lease.granted, clock);
        }
        if let Some(queued) = &mut queued {
            queued.observed.end(&waiter.request, &answer);
            queued.leaves_on_drop &= answer.is_err();
        }
        answer
    }

    /// Makes offers to the rest of a run. A resource cannot have more tokens than the store has
    /// revisions, so if the run was short of them, the store is moved on for the next.
    fn take_along(&self, state: &mut State, resource: &str, run: Run) -> Followers {
        if run.short_of > 0 && !std::mem::replace(&mut state.is_advancing, true) {
            let inner = self.0.clone();
            tokio::spawn(async move {
                inner.store.advance(run.short_of).await;
                inner.state().is_advancing = false;
            });
        }
        let now = self.0.clock.now();
        let offer = |(place, lease)| Some((state.subscribers.offer(resource, place, now)?, lease));
        run.admitted.into_iter().filter_map(offer).collect()
    }

    /// Expires what is overdue on a resource, and says whether it looks contended even so.
    async fn clear_overdue(&self, resource: &str) -> bool {
        let overdue = {
            let State {
                mirror,
                subscribers,
                ..
            } = &mut *self.0.state();
            if !mirror.knows(resource) {
                return false;
            }
            let attends = |resource: &str, id| subscribers.attends(resource, id);
            mirror.take_overdue_of(resource, self.0.clock.now(), attends)
        };
        if !overdue.is_empty() {
            // The mirror will not offer these again for a while, so a hang-up must not cut this off.
            let (inner, resource) = (self.0.clone(), resource.to_owned());
            let expire = async move {
                join_all(overdue.into_iter().map(|it| inner.expire(&resource, it))).await;
            };
            let _ = tokio::spawn(expire.in_current_span()).await;
        }
        true
    }
}

/// Waits for the work in a slot, if there is any, and then empties the slot.
async fn outcome<F: Future + Unpin>(slot: &mut Option<F>) -> F::Output {
    let Some(work) = slot else {
        return std::future::pending().await;
    };
    let outcome = work.await;
    *slot = None;
    outcome
}

/// The one call, of those that would wait for a resource that looks free, which tries a direct grant.
/// Such tries go to the store one at a time, so the rest of a crowd queues at once, in a few batches.
struct DirectTry<'a>(&'a Leases, &'a str);

impl<'a> DirectTry<'a> {
    fn first(leases: &'a Leases, resource: &'a str) -> Option<Self> {
        let is_first = leases.0.state().direct_tries.insert(resource.into());
        is_first.then(|| Self(leases, resource))
    }
}

impl Drop for DirectTry<'_> {
    fn drop(&mut self) {
        self.0.0.state().direct_tries.remove(self.1);
    }
}
