//! One Acquire call while it is in a resource's queue.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use leasegate_client::Moment;
use leasegate_proto::reason;
use tokio::sync::Notify;
use tonic::Code;

use super::acquire::{Acquired, OnTimeout, granted};
use super::callers::{CallId, Caller, Offer};
use super::limits::MAX_WAITERS;
use super::mirror::Step;
use super::observe::Wait;
use super::record::{Held, Record};
use super::rules::{self, Place};
use super::{LeaseKeys, Leases, State};
use crate::error::Failure;
use crate::store::{Revision, Txn, TxnResult};
use crate::telemetry::trace;

/// Waiting calls on one sidecar, over all resources.
const MAX_CALLS: usize = 200_000;
/// All of a sidecar's waiters beat on this tick, so that their writes fill a few batches.
const BEAT_TICK: Duration = Duration::from_millis(600);
/// How long past its deadline a call lets the mirror catch up, in case its turn has come.
const CATCH_UP: Duration = Duration::from_millis(500);
/// Longer than an etcd election.
const SHORT_OUTAGE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(50);

pub(super) struct Queued<'a> {
    leases: &'a Leases,
    resource: &'a str,
    keys: &'a LeaseKeys,
    request: Arc<Record>,
    call: CallId,
    wake: Arc<Notify>,
    place: Option<Place>,
    /// The mirror is not asked until it has reached this revision.
    since: Revision,
    /// When the place was last confirmed.
    beaten: Moment,
    /// The place of a claim or hand-off that went unanswered. At most one of those can land for a
    /// place, so the call may go on asking for this one, but for no other.
    unconfirmed: Option<Place>,
    /// Whether the call has seen its request hold the lease.
    was_granted: bool,
    leaves_on_drop: bool,
    observed: Wait,
}

enum Next {
    Offered(Offer),
    /// The place of an unconfirmed grant is gone, and the lease is not the request's. The grant may
    /// have landed and ended, so neither "busy" nor a second grant would be a true answer.
    Untraceable,
    /// With the revision of the mirror that chose it.
    Step(Step, Revision),
}

impl<'a> Queued<'a> {
    pub fn new(
        leases: &'a Leases,
        resource: &'a str,
        keys: &'a LeaseKeys,
        mut request: Record,
        repeatable: bool,
    ) -> Result<Self, Failure> {
        let (id, wake) = (request.waiter_id(), Arc::<Notify>::default());
        let State {
            mirror, callers, ..
        } = &mut *leases.0.state();
        // A repeat has been waiting since its place was taken.
        if let Some(earlier) = mirror.waiter(resource, id) {
            request.since_ms = earlier.since_ms;
        }
        let request = Arc::new(request);
        let waiting = mirror
            .waiter_count(resource)
            .max(callers.waiting_for(resource));
        if waiting >= MAX_WAITERS && mirror.place_of(resource, id).is_none() {
            let message = format!("{resource:?} has reached the limit of {MAX_WAITERS} waiters");
            return Err(Failure::new(
                Code::ResourceExhausted,
                reason::LIMIT_REACHED,
                message,
            ));
        }
        if callers.total() >= MAX_CALLS {
            return Err(Failure::overloaded(format!(
                "{MAX_CALLS} calls wait on this sidecar"
            )));
        }
        let caller = Caller {
            request: request.clone(),
            wake: wake.clone(),
            idle: None,
            offer: None,
        };
        Ok(Self {
            leases,
            resource,
            keys,
            request,
            call: callers.add(resource, id, caller),
            wake,
            place: None,
            since: 0,
            beaten: leases.0.clock.now(),
            unconfirmed: None,
            was_granted: false,
            leaves_on_drop: !repeatable,
            observed: Wait::begin(),
        })
    }

    fn now(&self) -> Moment {
        self.leases.0.clock.now()
    }

    async fn txn(&self, txn: Txn) -> Result<TxnResult, Failure> {
        Ok(self.leases.0.store.txn(txn).await?)
    }

    pub fn resume(&mut self, place: Place, written: Revision) {
        (self.place, self.since) = (Some(place), written);
    }

    pub async fn join(&mut self) -> Result<(), Failure> {
        let (id, sent) = (self.call.0, self.now());
        let joined = self.txn(rules::join(self.keys, id, &self.request)).await?;
        let (place, written) = rules::place(&joined, id)
            .ok_or_else(|| Failure::unknown("the store did not return the waiter that it wrote"))?;
        self.resume(place, written);
        self.beaten = sent;
        Ok(())
    }

    pub async fn wait(
        mut self,
        deadline: Moment,
        on_timeout: OnTimeout,
    ) -> Result<Acquired, Failure> {
        let outcome = match self.wait_for_turn(deadline).await {
            Ok(Some(held)) => Ok(Acquired::Granted(held)),
            Ok(None) => self.give_up(on_timeout).await,
            Err(failure) => Err(failure),
        };
        self.observed.end(&self.request, &outcome, on_timeout);
        self.leaves_on_drop &= outcome.is_err();
        let in_doubt = self.was_granted || self.unconfirmed.is_some();
        outcome.map_err(|failure| match in_doubt {
            true => Failure::unknown(failure.message),
            false => failure,
        })
    }

    async fn wait_for_turn(&mut self, deadline: Moment) -> Result<Option<Held>, Failure> {
        let last_chance = deadline.max(self.now()) + CATCH_UP;
        loop {
            self.observed
                .note_holder(self.leases, self.resource, &self.request);
            let now = self.now();
            let stopping = self.leases.0.draining.is_cancelled();
            let stays = !stopping && now < deadline;
            let outcome = match self.next(stays) {
                Next::Offered(offer) => Ok(self.accept(offer).await),
                Next::Untraceable => return Err(unconfirmed()),
                Next::Step(..) if stopping => return Err(Failure::stopping()),
                Next::Step(..) if now >= last_chance => return Ok(None),
                Next::Step(Step::Wait, _) if !stays => return Ok(None),
                Next::Step(Step::Claim(place), seen) => self.claim(place, seen).await,
                Next::Step(Step::Adopt(own), seen) => self.adopt(own, seen).await,
                Next::Step(Step::Rejoin, _) if !stays => return Ok(None),
                Next::Step(Step::Rejoin, _) => self.join().await.map(|()| None),
                Next::Step(Step::Wait | Step::Behind, _) => self
                    .pass_time(if stays { deadline } else { last_chance })
                    .await
                    .map(|()| None),
            };
            match outcome {
                Ok(Some(held)) => return Ok(Some(held)),
                Ok(None) => {}
                // A short outage is sat out. After a longer one, another sidecar may do better.
                Err(_) if self.now() < self.beaten + SHORT_OUTAGE => {
                    self.leases.0.clock.sleep(RETRY).await
                }
                Err(failure) => return self.take_offer().await.map(Some).ok_or(failure),
            }
        }
    }

    /// Offers are made under the same lock, so a call never acts while one is under way.
    fn next(&mut self, stays: bool) -> Next {
        let State {
            mirror, callers, ..
        } = &mut *self.leases.0.state();
        let mut caller = callers.get(self.resource, self.call);
        if let Some(caller) = &mut caller {
            caller.idle = None;
            if let Some(offer) = caller.offer.take() {
                return Next::Offered(offer);
            }
        }
        let step = mirror.step(self.resource, &self.request, self.call.0, self.since);
        if matches!(step, Step::Wait | Step::Claim(_) | Step::Rejoin) {
            let place = mirror.place_of(self.resource, self.call.0);
            if self.unconfirmed.is_some() && self.unconfirmed != place {
                return Next::Untraceable;
            }
            // Another copy of the request may have queued again, and holds the place for both.
            self.place = place.or(self.place);
        }
        if let Some(caller) = caller {
            caller.idle = self
                .place
                .filter(|_| stays && matches!(step, Step::Wait | Step::Behind));
        }
        Next::Step(step, mirror.revision())
    }

    async fn take_offer(&mut self) -> Option<Held> {
        match self.next(false) {
            Next::Offered(offer) => self.accept(offer).await,
            Next::Untraceable | Next::Step(..) => None,
        }
    }

    async fn accept(&mut self, offer: Offer) -> Option<Held> {
        let answer = self.beating(offer).await;
        if answer.is_err() {
            self.unconfirmed = self.place;
        }
        answer.ok().flatten()
    }

    async fn claim(&mut self, place: Place, seen: Revision) -> Result<Option<Held>, Failure> {
        let lease = Record::clone(&self.request).stamped(SystemTime::now());
        let claim = self
            .leases
            .0
            .store
            .txn(rules::claim(self.keys, place, &lease));
        let claimed = self.beating(claim).await.map_err(Failure::from);
        if claimed.as_ref().is_err_and(Failure::is_unknown) {
            self.unconfirmed = Some(place);
        }
        let claimed = claimed?;
        if !claimed.succeeded {
            // The store differs from that mirror, so a change is on its way.
            self.since = seen + 1;
            return Ok(None);
        }
        self.leases
            .0
            .state()
            .mirror
            .mark_served(self.resource, place);
        Ok(Some(granted(lease, claimed.revision)))
    }

    async fn adopt(&mut self, own: Held, seen: Revision) -> Result<Option<Held>, Failure> {
        self.was_granted = true;
        let adopted = self.leases.adopt(self.keys, own).await?;
        self.since = seen + 1;
        Ok(adopted)
    }

    /// Beats if that is due, or else sleeps until something changes.
    async fn pass_time(&mut self, until: Moment) -> Result<(), Failure> {
        let beat_at = next_beat(self.beaten);
        if self.now() >= beat_at {
            return self.beat().await;
        }
        tokio::select! {
            biased;
            () = self.wake.notified() => {}
            () = self.leases.0.clock.sleep_until(until.min(beat_at)) => {}
        }
        Ok(())
    }

    /// Keeps the place while `write` waits its turn, which under load can outlast a waiter's life.
    async fn beating<T>(&mut self, write: impl Future<Output = T>) -> T {
        let clock = self.leases.0.clock;
        let beats = async {
            loop {
                clock
                    .sleep_until(next_beat(self.beaten).max(clock.now() + RETRY))
                    .await;
                let _ = self.beat().await;
            }
        };
        tokio::select! {
            biased;
            outcome = write => outcome,
            never = beats => never,
        }
    }

    /// If the place is gone, the mirror will say why: it expired, or it was granted.
    async fn beat(&mut self) -> Result<(), Failure> {
        let sent = self.now();
        if let Some(place) = self.place {
            let beat = rules::beat_place(self.keys, place, &self.request);
            trace::quietly(self.txn(beat)).await?;
        }
        self.beaten = sent;
        Ok(())
    }

    /// The last word is the store's: the request may have been granted unnoticed.
    async fn give_up(&mut self, on_timeout: OnTimeout) -> Result<Acquired, Failure> {
        match (on_timeout, self.place) {
            (OnTimeout::Leave, Some(place)) => {
                let left = self.txn(rules::leave(self.keys, place)).await?;
                // If the place was still there, no grant has landed for it, and now none can.
                self.unconfirmed.take_if(|_| left.succeeded);
            }
            (OnTimeout::KeepPlace, _) if self.now() > self.beaten + BEAT_TICK / 2 => {
                self.beat().await?
            }
            _ => {}
        }
        if self.unconfirmed.is_none() {
            let request = Record::clone(&self.request).stamped(SystemTime::now());
            return self.leases.try_acquire(self.keys, &request).await;
        }
        let held = rules::held(&self.txn(rules::check(self.keys)).await?);
        let own = held.filter(|held| held.record.same_request(&self.request));
        let adopted = self.leases.adopt(self.keys, own.ok_or_else(unconfirmed)?);
        adopted
            .await?
            .map(Acquired::Granted)
            .ok_or_else(unconfirmed)
    }
}

fn unconfirmed() -> Failure {
    Failure::unknown("a grant to this request was not confirmed; it may have landed, or may yet")
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        self.leases
            .0
            .state()
            .callers
            .remove(self.resource, self.call);
        if let (true, Ok(runtime)) = (self.leaves_on_drop, tokio::runtime::Handle::try_current()) {
            let (store, leave) = (
                self.leases.0.store.clone(),
                rules::withdraw(self.keys, self.call.0),
            );
            // If this fails, the place lapses.
            runtime.spawn(async move { store.txn(leave).await });
        }
    }
}

/// The first tick that is at least half a tick after the last beat.
fn next_beat(beaten: Moment) -> Moment {
    let earliest = beaten + BEAT_TICK / 2;
    let past_tick = earliest.since(Moment::default()).as_nanos() % BEAT_TICK.as_nanos();
    earliest + (BEAT_TICK - Duration::from_nanos(past_tick as u64))
}
