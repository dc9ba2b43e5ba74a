//! What a guard, its renewal task and its streams share.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tracing::Span;

use super::tenure::Tenure;
use super::{Ended, Renewal};
use crate::{Clock, Error, Grant, Lease, Moment};

pub(super) struct State {
    pub lease: Lease,
    pub others: Vec<Lease>,
    pub clock: Clock,
    inner: Mutex<Inner>,
    changed: Notify,
}

struct Inner {
    tenure: Tenure,
    /// The latest event, and how many there have been.
    event: Option<(u64, Renewal)>,
    task: Option<AbortHandle>,
    /// Taken when the lease ends, so that a stream that is kept does not keep the trace open.
    span: Option<Span>,
}

impl State {
    pub fn new(grant: Grant, clock: Clock, span: Span) -> Self {
        Self {
            inner: Mutex::new(Inner {
                tenure: Tenure::new(grant.sent, grant.valid_for),
                event: None,
                task: None,
                span: Some(span),
            }),
            lease: grant.lease,
            others: grant.others,
            clock,
            changed: Notify::new(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes the end of the lease abort this task, with any renewal that it has in flight.
    pub fn renewed_by(&self, task: AbortHandle) {
        self.lock().task = Some(task);
    }

    /// Applies a change at the present moment, and winds up once if the lease has ended.
    fn update(&self, change: impl FnOnce(&mut Tenure, Moment)) -> Result<Moment, Ended> {
        let mut inner = self.lock();
        let now = self.clock.now();
        change(&mut inner.tenure, now);
        let standing = inner.tenure.look(now);
        if let Err(why) = standing
            && let Some(span) = inner.span.take()
        {
            let task = inner.task.take();
            drop(inner);
            if let Some(task) = task {
                task.abort();
            }
            self.changed.notify_waiters();
            span.record("ended", why.as_str());
            if matches!(why, Ended::Refused | Ended::Expired) {
                let Lease {
                    resource, token, ..
                } = &self.lease;
                tracing::warn!(parent: &span, ?resource, token, reason = why.as_str(), "lease lost");
            }
        }
        standing
    }

    /// The deadline, or how the lease ended.
    pub fn look(&self) -> Result<Moment, Ended> {
        self.update(|_, _| {})
    }

    pub fn end(&self, why: Ended) -> Ended {
        self.update(|tenure, now| tenure.end(why, now))
            .err()
            .unwrap_or(why)
    }

    pub fn confirm(&self, sent: Moment, valid_for: Duration) {
        if let Ok(deadline) = self.update(|tenure, now| tenure.confirm(sent, valid_for, now)) {
            self.publish(Renewal::Renewed(deadline.since(self.clock.now())));
        }
    }

    pub fn failed(&self, error: Error) {
        self.publish(Renewal::Retrying(error));
    }

    fn publish(&self, event: Renewal) {
        let mut inner = self.lock();
        let count = inner.event.as_ref().map_or(0, |(count, _)| *count);
        inner.event = Some((count + 1, event));
        drop(inner);
        self.changed.notify_waiters();
    }

    /// The first event after the `seen`th, and its number. It keeps its own watch on the deadline,
    /// so it does not depend on the renewal task being run.
    pub async fn event_after(&self, seen: u64) -> (u64, Renewal) {
        loop {
            let changed = self.changed.notified();
            let deadline = match self.look() {
                Ok(deadline) => deadline,
                Err(why) => return (seen, Renewal::Ended(why)),
            };
            let latest = self.lock().event.clone();
            if let Some(event) = latest.filter(|(count, _)| *count > seen) {
                return event;
            }
            tokio::select! {
                biased;
                () = changed => {}
                () = self.clock.sleep_until(deadline) => {}
            }
        }
    }
}
