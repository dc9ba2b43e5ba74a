//! A call's entry among those that the mirror wakes and an offer can reach.

use std::sync::Arc;

use leasegate_proto::reason;
use tokio::sync::Notify;
use tonic::Code;

use super::limits::MAX_WAITERS;
use super::observe::Wait;
use super::subscribers::{CallId, WaitingCall};
use super::waiter::Waiter;
use super::{LeaseKeys, Leases, State, rules};
use crate::error::Failure;

/// Places of waiting calls on one sidecar, over all resources.
const MAX_CALLS: usize = 200_000;

pub(super) struct Queued<'a> {
    leases: &'a Leases,
    resources: &'a [String],
    id: CallId,
    pub wake: Arc<Notify>,
    pub leaves_on_drop: bool,
    pub observed: Wait,
}

impl<'a> Queued<'a> {
    pub fn enter(
        leases: &'a Leases,
        state: &mut State,
        resources: &'a [String],
        waiter: &mut Waiter,
    ) -> Result<Self, Failure> {
        let (mirror, subscribers, id) = (&state.mirror, &mut state.subscribers, waiter.id());
        for resource in resources {
            let waiting = (mirror.waiter_count(resource)).max(subscribers.waiting_for(resource));
            match mirror.waiter(resource, id) {
                // A repeat has been waiting since its place was taken.
                Some(earlier) => {
                    Arc::make_mut(&mut waiter.request.record).since_ms = earlier.since_ms
                }
                None if waiting >= MAX_WAITERS => {
                    return Err(Failure::new(
                        Code::ResourceExhausted,
                        reason::LIMIT_REACHED,
                        format!("{resource:?} has reached the limit of {MAX_WAITERS} waiters"),
                    ));
                }
                None => {}
            }
        }
        if subscribers.total() >= MAX_CALLS {
            let message = format!("{MAX_CALLS} calls wait on this sidecar");
            return Err(Failure::overloaded(message));
        }
        let wake = Arc::default();
        Ok(Self {
            leases,
            resources,
            id: subscribers.add(resources, id, &waiter.request.record, &wake),
            wake,
            leaves_on_drop: !waiter.request.repeatable,
            observed: Wait::begin(),
        })
    }

    /// Only a call for one resource is made offers.
    pub fn call<'s>(&self, state: &'s mut State) -> Option<&'s mut WaitingCall> {
        state.subscribers.get(&self.resources[0], self.id)
    }
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        let inner = &self.leases.0;
        for resource in self.resources {
            {
                let (state, now) = (&mut *inner.state(), inner.clock.now());
                state.subscribers.remove(resource, self.id);
                state.mirror.note_call_ended(resource, self.id.0, now);
            }
            if let (true, Ok(runtime)) =
                (self.leaves_on_drop, tokio::runtime::Handle::try_current())
            {
                let store = inner.store.clone();
                let leave = rules::withdraw(&LeaseKeys::new(resource), self.id.0);
                // If this fails, the place lapses.
                runtime.spawn(async move { store.txn(leave).await });
            }
        }
    }
}
