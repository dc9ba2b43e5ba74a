//! Acquire: drives a [`Waiter`] with the store, the mirror and the clock.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::future::{OptionFuture, join_all};
use leasegate_client::trace::traceparent;
use leasegate_proto::{reason, v1};
use tokio::sync::Notify;
use tonic::Code;
use tracing::Instrument;

use super::accounts::Claim;
use super::limits::{self, MAX_WAITERS};
use super::observe::Wait;
use super::subscribers::{CallId, WaitingCall};
use super::waiter::{Acquired, Action, HandOff, OnTimeout, Request, View, Waiter};
use super::{LeaseKeys, Leases, Record, State, rules};
use crate::error::Failure;
use crate::quota::{Quota, Quotas};
use crate::store::{Revision, StoreError, TxnResult};
use crate::telemetry::trace;

/// Waiting calls on one sidecar, over all resources.
const MAX_CALLS: usize = 200_000;
/// A release shows in the mirror a moment after its answer, so a full quota gets another look.
const QUOTA_PAUSES: [Duration; 2] = [Duration::from_millis(20), Duration::from_millis(200)];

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
        self.ask(request, on_timeout, None).await
    }

    /// As [`acquire`](Self::acquire), for a caller with quotas.
    pub(super) async fn acquire_within(
        &self,
        request: v1::AcquireRequest,
        quotas: &Quotas,
    ) -> Result<Acquired, Failure> {
        let mut pauses = QUOTA_PAUSES.into_iter();
        loop {
            match (
                self.ask(request.clone(), OnTimeout::Leave, Some(quotas))
                    .await,
                pauses.next(),
            ) {
                (Err(refusal), Some(pause)) if quotas.behind(&refusal).is_some() => {
                    self.0.clock.sleep(pause).await;
                }
                (answer, _) => return answer.inspect_err(|failure| quotas.count(failure)),
            }
        }
    }

    async fn ask(
        &self,
        request: v1::AcquireRequest,
        on_timeout: OnTimeout,
        quotas: Option<&Quotas>,
    ) -> Result<Acquired, Failure> {
        let (resource, mut record, wait) = limits::acquire(request)?;
        let repeatable = !record.request_id.is_empty();
        if !repeatable {
            record.request_id = uuid::Uuid::new_v4().simple().to_string();
        }
        if trace::is_on() {
            record.traceparent = traceparent(&tracing::Span::current());
        }
        let counted = quotas.map(|quotas| Counted::start(self, &resource, &mut record, quotas));
        let mut counted = counted.transpose()?;
        let request = Request {
            record: record.stamped(SystemTime::now()).into(),
            deadline: self.0.clock.now() + wait,
            queues: wait > Duration::ZERO || on_timeout == OnTimeout::KeepPlace,
            on_timeout,
            repeatable,
        };
        let contended = self.clear_overdue(&resource).await;
        let direct = (request.queues && !contended)
            .then(|| DirectTry::first(self, &resource))
            .flatten();
        let waiter = Waiter::new(&resource, request, direct.is_some());
        let answer = self.drive(&resource, waiter, counted.as_mut()).await;
        if let (Some(counted), Ok(Acquired::Granted(lease))) = (&counted, &answer) {
            counted.granted(lease.token);
        }
        answer
    }

    async fn drive(
        &self,
        resource: &str,
        mut waiter: Waiter,
        mut counted: Option<&mut Counted<'_>>,
    ) -> Result<Acquired, Failure> {
        let (store, clock) = (&self.0.store, self.0.clock);
        let (mut write, mut beat, mut offer) = (None, None, None);
        let (mut queued, mut event) = (None::<Queued<'_>>, Event::Woken);
        let answer = loop {
            // Offers are made under this lock, so a call never acts while one is under way.
            let next = {
                let (state, now) = (&mut *self.0.state(), clock.now());
                if let Some(made) = queued.as_ref().and_then(|it| it.call(state)?.offer.take()) {
                    waiter.offered(now);
                    offer = Some(made);
                }
                match event {
                    Event::Stored(result) => {
                        if let Some(place) = waiter.stored(result, now) {
                            state.mirror.mark_served(resource, place);
                        }
                    }
                    Event::BeatEnded(result) => waiter.beat_ended(result, now),
                    Event::OfferEnded(outcome) => waiter.offer_ended(outcome),
                    Event::Woken => {}
                }
                if queued.is_none() && waiter.is_queued() {
                    counted
                        .as_mut()
                        .map_or(Ok(()), |it| it.queue(state, resource, &waiter))?;
                    queued = Some(Queued::enter(self, state, resource, &mut waiter)?);
                }
                let view = View {
                    mirror: &state.mirror,
                    now,
                    time_of_day: SystemTime::now(),
                    stopping: self.0.draining.is_cancelled(),
                };
                let next = loop {
                    match waiter.poll(resource, &view) {
                        Action::Send(txn) => write = Some(store.txn(txn)),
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
                (queued.observed).note_holder(self, resource, &waiter.request.record);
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
            self.0.lag.wrote(lease.token, clock);
        }
        if let Some(queued) = &mut queued {
            queued.observed.end(&waiter.request, &answer);
            queued.leaves_on_drop &= answer.is_err();
        }
        answer
    }

    /// Expires what is overdue on a resource, and says whether it looks contended even so.
    async fn clear_overdue(&self, resource: &str) -> bool {
        let overdue = {
            let mirror = &mut self.0.state().mirror;
            if !mirror.knows(resource) {
                return false;
            }
            mirror.take_overdue_of(resource, self.0.clock.now())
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

/// A call's part of its caller's quotas: a lease until it queues, and then a waiter.
struct Counted<'a> {
    leases: &'a Leases,
    quotas: &'a Quotas,
    claim: Claim,
}

impl<'a> Counted<'a> {
    fn start(
        leases: &'a Leases,
        resource: &str,
        record: &mut Record,
        quotas: &'a Quotas,
    ) -> Result<Self, Failure> {
        record.owner.clone_from(&quotas.owner);
        let claim = Claim::new(resource, record, Quota::Leases);
        leases
            .0
            .state()
            .subscribers
            .accounts
            .admit(&claim, quotas)?;
        Ok(Self {
            leases,
            quotas,
            claim,
        })
    }

    fn queue(&mut self, state: &mut State, resource: &str, call: &Waiter) -> Result<(), Failure> {
        // The repeat of a granted request only passes through the queue.
        let lease = state.mirror.glance(resource).and_then(|it| it.held());
        if lease.is_some_and(|it| it.record.same_request(&call.request.record)) {
            return Ok(());
        }
        let (accounts, waiter) = (
            &mut state.subscribers.accounts,
            self.claim.of(Quota::Waiters),
        );
        accounts.admit(&waiter, self.quotas)?;
        accounts.remove(&std::mem::replace(&mut self.claim, waiter));
        Ok(())
    }

    fn granted(&self, token: Revision) {
        let state = &mut *self.leases.0.state();
        if state.mirror.revision() < token {
            (state.subscribers.accounts).granted(self.claim.of(Quota::Leases), token);
        }
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.leases
            .0
            .state()
            .subscribers
            .accounts
            .remove(&self.claim);
    }
}

/// A call's entry among those that the mirror wakes and a release can reach.
struct Queued<'a> {
    leases: &'a Leases,
    resource: &'a str,
    id: CallId,
    wake: Arc<Notify>,
    leaves_on_drop: bool,
    observed: Wait,
}

impl<'a> Queued<'a> {
    fn enter(
        leases: &'a Leases,
        state: &mut State,
        resource: &'a str,
        waiter: &mut Waiter,
    ) -> Result<Self, Failure> {
        let (mirror, subscribers, id) = (&state.mirror, &mut state.subscribers, waiter.id());
        let waiting = (mirror.waiter_count(resource)).max(subscribers.waiting_for(resource));
        match mirror.waiter(resource, id) {
            // A repeat has been waiting since its place was taken.
            Some(earlier) => Arc::make_mut(&mut waiter.request.record).since_ms = earlier.since_ms,
            None if waiting >= MAX_WAITERS => {
                return Err(Failure::new(
                    Code::ResourceExhausted,
                    reason::LIMIT_REACHED,
                    format!("{resource:?} has reached the limit of {MAX_WAITERS} waiters"),
                ));
            }
            None => {}
        }
        if subscribers.total() >= MAX_CALLS {
            let message = format!("{MAX_CALLS} calls wait on this sidecar");
            return Err(Failure::overloaded(message));
        }
        let call = WaitingCall {
            request: waiter.request.record.clone(),
            wake: Arc::default(),
            idle: None,
            offer: None,
        };
        Ok(Self {
            leases,
            resource,
            wake: call.wake.clone(),
            id: subscribers.add(resource, id, call),
            leaves_on_drop: !waiter.request.repeatable,
            observed: Wait::begin(),
        })
    }

    fn call<'s>(&self, state: &'s mut State) -> Option<&'s mut WaitingCall> {
        state.subscribers.get(self.resource, self.id)
    }
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        let inner = &self.leases.0;
        inner.state().subscribers.remove(self.resource, self.id);
        if let (true, Ok(runtime)) = (self.leaves_on_drop, tokio::runtime::Handle::try_current()) {
            let store = inner.store.clone();
            let leave = rules::withdraw(&LeaseKeys::new(self.resource), self.id.0);
            // If this fails, the place lapses.
            runtime.spawn(async move { store.txn(leave).await });
        }
    }
}
