//! Who follows this sidecar's mirror: waiting calls, watch streams, quotas and the status page.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use leasegate_client::Moment;
use leasegate_proto::v1::WatchResponse;
use tokio::sync::{Notify, oneshot};

use super::accounts::{Accounts, Claim};
use super::keys::{Part, WaiterId};
use super::mirror::{Ended, Observer};
use super::record::Record;
use super::rules::Place;
use super::timeline::{Ending, Hold, Timeline};
use super::waiter::HandOff;
use super::watchers::Watchers;
use crate::quota::Quota;
use crate::store::Revision;
use crate::telemetry::metrics::METRICS;

/// Another call's transaction, which is to grant a waiting call its lease.
pub(super) struct Offer {
    /// It was not sent before this.
    pub at: Moment,
    /// A dropped sender means that the outcome is unknown.
    pub outcome: oneshot::Receiver<HandOff>,
}

pub(super) struct WaitingCall {
    pub request: Arc<Record>,
    pub wake: Arc<Notify>,
    /// Its place while it only waits, rather than claims or leaves, and so may be made an offer.
    pub idle: Option<Place>,
    pub offer: Option<Offer>,
}

/// Copies of one request share a waiter, so each call also has a number.
pub(super) type CallId = (WaiterId, u64);

#[derive(Default)]
pub(super) struct Subscribers {
    waiting: BTreeMap<String, BTreeMap<CallId, WaitingCall>>,
    count: usize,
    last_call: u64,
    pub watchers: Watchers,
    pub accounts: Accounts,
    pub timeline: Timeline,
    /// Whether the store has stalled lately.
    pub is_catching_up: bool,
}

impl Subscribers {
    pub fn add(
        &mut self,
        resources: &[String],
        id: WaiterId,
        request: &Arc<Record>,
        wake: &Arc<Notify>,
    ) -> CallId {
        self.last_call += 1;
        self.count += resources.len();
        let id = (id, self.last_call);
        for resource in resources {
            let call = WaitingCall {
                request: request.clone(),
                wake: wake.clone(),
                idle: None,
                offer: None,
            };
            let calls = self.waiting.entry(resource.clone()).or_default();
            calls.insert(id, call);
        }
        id
    }

    pub fn remove(&mut self, resource: &str, call: CallId) {
        let Some(calls) = self.waiting.get_mut(resource) else {
            return;
        };
        self.count -= usize::from(calls.remove(&call).is_some());
        if calls.is_empty() {
            self.waiting.remove(resource);
        }
    }

    pub fn get(&mut self, resource: &str, call: CallId) -> Option<&mut WaitingCall> {
        self.waiting.get_mut(resource)?.get_mut(&call)
    }

    /// The live calls behind one waiter, oldest first.
    fn of(
        &self,
        resource: &str,
        id: WaiterId,
    ) -> impl DoubleEndedIterator<Item = (&CallId, &WaitingCall)> {
        let calls = self.waiting.get(resource).into_iter();
        calls.flat_map(move |calls| calls.range((id, 0)..=(id, u64::MAX)))
    }

    pub fn attends(&self, resource: &str, id: WaiterId) -> bool {
        self.of(resource, id).next().is_some()
    }

    fn idle(&self, resource: &str, place: Place) -> Option<(&CallId, &WaitingCall)> {
        (self.of(resource, place.id)).rfind(|(_, call)| call.idle == Some(place))
    }

    /// The request of the call that an [`offer`](Self::offer) for this place would reach.
    pub fn idle_request(&self, resource: &str, place: Place) -> Option<Arc<Record>> {
        Some(self.idle(resource, place)?.1.request.clone())
    }

    /// Tells that call to await the outcome of a grant that is about to be sent.
    pub fn offer(
        &mut self,
        resource: &str,
        place: Place,
        at: Moment,
    ) -> Option<oneshot::Sender<HandOff>> {
        let call = self.get(resource, *self.idle(resource, place)?.0)?;
        let (offer, outcome) = oneshot::channel();
        (call.idle, call.offer) = (None, Some(Offer { at, outcome }));
        call.wake.notify_one();
        Some(offer)
    }

    pub fn total(&self) -> usize {
        self.count
    }

    pub fn waiting_for(&self, resource: &str) -> usize {
        self.waiting.get(resource).map_or(0, BTreeMap::len)
    }

    pub fn wake_all(&self) {
        self.waiting
            .values()
            .flat_map(BTreeMap::values)
            .for_each(|call| call.wake.notify_one());
    }
}

impl Observer for Subscribers {
    fn wake(&mut self, resource: &str, waiter: WaiterId) {
        self.of(resource, waiter)
            .for_each(|(_, call)| call.wake.notify_one());
    }

    fn ended(&mut self, resource: &Arc<str>, hold: Ended) {
        let (value, token) = (hold.value, hold.token);
        // A call that was about to adopt the lease has no place by which it would be woken.
        if self.waiting.contains_key(&**resource) {
            self.wake(resource, Record::read(&value).waiter_id());
        }
        let ended = SystemTime::now();
        let ran_out = hold.ran_out.filter(|_| !Record::read(&value).resting);
        let ending = match hold.how {
            Ending::Expired if Record::read(&value).resting => Ending::Released,
            // It may have been released in time, and the news have come late.
            Ending::Expired if self.is_catching_up => Ending::Ended,
            ending => ending,
        };
        if let Some(since) = Record::read_since(&value) {
            METRICS.hold.observe(
                ended
                    .duration_since(since)
                    .unwrap_or_default()
                    .as_secs_f64(),
            );
        }
        self.timeline.add(
            resource,
            Hold {
                value,
                token,
                ended,
                ending,
                ran_out,
            },
        );
    }

    fn changed(&mut self, resource: &str, written: Revision, describe: &dyn Fn() -> WatchResponse) {
        self.watchers.tell(resource, written, describe);
    }

    fn count(&mut self, resource: &str, part: Part, value: &[u8], is_new: bool) {
        let Some(record) = Record::read_if_owned(value) else {
            return;
        };
        let quota = if matches!(part, Part::Lease(_)) {
            Quota::Leases
        } else {
            Quota::Waiters
        };
        let claim = Claim::new(resource, &record, quota);
        match is_new {
            true => self.accounts.add(&claim),
            false => self.accounts.remove(&claim),
        }
    }
}
