//! Acquire: the direct grant, and the ways into and out of the queue.

use std::time::{Duration, SystemTime};

use futures::future::join_all;
use leasegate_client::trace::traceparent;
use leasegate_proto::v1;

use super::queue::Queued;
use super::record::{Held, Record};
use super::{LeaseKeys, Leases, limits, rules};
use crate::error::Failure;
use crate::store::Revision;
use crate::telemetry::trace;

/// A repeat finds its own lease, which then ends before it can be adopted: it starts over.
const MAX_ROUNDS: usize = 4;

/// What becomes of a request's place when its wait runs out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnTimeout {
    Leave,
    /// It queues even with no wait, and its place stays for a repeat that comes within 2 s.
    KeepPlace,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Acquired {
    /// Confirmed by a write made during this call. Its beat is 0 unless it was adopted.
    Granted(Held),
    /// With the rival's lease, unless the resource is closed or is passing to a waiter.
    Busy(Option<Held>),
}

/// The one call, of those that would wait for a resource that looks free, which tries a direct grant.
/// Such tries go to the store one at a time, so the rest of a crowd queues at once, in a few batches.
pub(super) struct Scout<'a>(&'a Leases, &'a str);

impl<'a> Scout<'a> {
    fn first(leases: &'a Leases, resource: &'a str) -> Option<Self> {
        let is_first = leases.0.state().scouted.insert(resource.into());
        is_first.then(|| Self(leases, resource))
    }
}

impl Drop for Scout<'_> {
    fn drop(&mut self) {
        self.0.0.state().scouted.remove(self.1);
    }
}

impl Leases {
    /// Dropping the future never releases a lease. A place is left at once if the request has no
    /// id, and otherwise kept for a repeat until it lapses.
    pub async fn acquire(
        &self,
        request: v1::AcquireRequest,
        on_timeout: OnTimeout,
    ) -> Result<Acquired, Failure> {
        let (resource, mut record, wait) = limits::acquire(request)?;
        let deadline = self.0.clock.now() + wait;
        let repeatable = !record.request_id.is_empty();
        if !repeatable {
            record.request_id = uuid::Uuid::new_v4().simple().to_string();
        }
        if trace::is_on() {
            record.traceparent = traceparent(&tracing::Span::current());
        }
        let record = record.stamped(SystemTime::now());
        let keys = LeaseKeys::new(&resource);
        let queues = wait > Duration::ZERO || on_timeout == OnTimeout::KeepPlace;

        let contended = self.clear_overdue(&resource).await;
        let scout = (queues && !contended)
            .then(|| Scout::first(self, &resource))
            .flatten();
        if !queues || scout.is_some() {
            let tried = self.try_acquire(&keys, &record).await?;
            match tried {
                Acquired::Granted(_) => return Ok(tried),
                Acquired::Busy(_) if queues => {}
                Acquired::Busy(None) if repeatable => {
                    // An earlier copy of this request may be the waiter whose turn it is.
                    let id = record.waiter_id();
                    let found = self.0.store.txn(rules::find_place(&keys, id)).await?;
                    let Some((place, written)) = rules::place(&found, id) else {
                        // That copy's claim may have landed between the two looks.
                        return self.try_acquire(&keys, &record).await;
                    };
                    let mut call = Queued::new(self, &resource, &keys, record, repeatable)?;
                    call.resume(place, written);
                    return call.wait(deadline, on_timeout).await;
                }
                Acquired::Busy(_) => return Ok(tried),
            }
        }
        let mut call = Queued::new(self, &resource, &keys, record, repeatable)?;
        call.join().await?;
        call.wait(deadline, on_timeout).await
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
        join_all(
            overdue
                .into_iter()
                .map(|overdue| self.0.expire(resource, overdue)),
        )
        .await;
        true
    }

    /// Grants or adopts without queueing. A refusal rests on the store's word, not the mirror's.
    pub(super) async fn try_acquire(
        &self,
        keys: &LeaseKeys,
        request: &Record,
    ) -> Result<Acquired, Failure> {
        for _ in 0..MAX_ROUNDS {
            let tried = self.0.store.txn(rules::try_grant(keys, request)).await?;
            if tried.succeeded {
                self.0.lag.wrote(tried.revision, self.0.clock);
                return Ok(Acquired::Granted(granted(request.clone(), tried.revision)));
            }
            match rules::held(&tried) {
                Some(own) if own.record.same_request(request) => {
                    if let Some(adopted) = self.adopt(keys, own).await? {
                        return Ok(Acquired::Granted(adopted));
                    }
                }
                rival => return Ok(Acquired::Busy(rival)),
            }
        }
        Err(Failure::unknown(
            "other calls with this request_id keep taking and ending the lease",
        ))
    }

    pub(super) async fn adopt(&self, keys: &LeaseKeys, own: Held) -> Result<Option<Held>, Failure> {
        let adopt = rules::adopt(keys, own.token, own.record.waiter_id());
        // The request does hold the lease, so no failure here may say that nothing happened.
        let in_doubt = |error| Failure::unknown(format!("granted, but not confirmed: {error}"));
        let result = self.0.store.txn(adopt).await.map_err(in_doubt)?;
        Ok(result.succeeded.then_some(Held {
            beat: result.revision,
            ..own
        }))
    }
}

pub(super) fn granted(record: Record, token: Revision) -> Held {
    Held {
        record,
        token,
        beat: 0,
    }
}
