//! Background tasks: one feeds the mirror, one expires what it finds overdue, and one looks
//! out for stalls of the store.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::task::coop::{consume_budget, unconstrained};

use super::rules::{self, Overdue};
use super::stalls::{READ_INTERVAL, SLOW_READ};
use super::{Ending, Inner, LeaseKeys, State, keys, observe};
use crate::store::{KeyValue, Priority, Revision, StoreError};
use crate::telemetry::metrics::METRICS;

const LIST_PAGE: usize = 2000;
const RETRY: Duration = Duration::from_millis(200);
/// Enough to fill several batches, and few enough that callers' transactions get in between.
const MAX_EXPIRING: usize = 1024;

impl Inner {
    pub(super) async fn follow(&self) {
        loop {
            let error = match self.list_all().await {
                Ok((listing, revision)) => self.follow_from(listing, revision).await,
                Err(error) => error,
            };
            // The store's health is reported elsewhere, once, rather than at every retry.
            tracing::debug!(%error, "listing the leases again");
            self.clock.sleep(RETRY).await;
        }
    }

    async fn list_all(&self) -> Result<(Vec<KeyValue>, Revision), StoreError> {
        let all = keys::under("");
        let mut page = self.store.range(all.clone(), LIST_PAGE, None).await?;
        let revision = page.revision;
        let mut listing = Vec::new();
        loop {
            listing.append(&mut page.entries);
            let Some(last) = listing.last().filter(|_| page.more) else {
                return Ok((listing, revision));
            };
            page = self
                .store
                .range(all.after(&last.key), LIST_PAGE, Some(revision))
                .await?;
        }
    }

    async fn follow_from(&self, listing: Vec<KeyValue>, revision: Revision) -> StoreError {
        self.update(
            |State {
                 mirror,
                 subscribers,
                 ..
             }| {
                mirror.replace(&listing, revision, self.clock.now(), subscribers);
                mirror.age_resting(std::time::SystemTime::now(), self.clock.now());
                subscribers.wake_all();
            },
        );
        drop(listing);
        let mut changes = self.store.watch(keys::under(""), revision + 1);
        loop {
            match changes.next().await {
                Some(Ok(events)) => self.update(
                    |State {
                         mirror,
                         subscribers,
                         ..
                     }| {
                        mirror.apply(&events, self.clock.now(), subscribers);
                    },
                ),
                Some(Err(error)) => return error,
                None => return StoreError::Unavailable("the watch ended".into()),
            }
        }
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state();
        let before = state.mirror.next_timer();
        state.subscribers.is_catching_up = state.stalls.spare_waiters(self.clock.now());
        change(&mut state);
        let revision = state.mirror.revision();
        state.subscribers.accounts.mirrored(revision);
        self.lag.mirrored(revision, self.clock);
        self.mirrored.store(revision.max(1), Ordering::Release);
        self.mirror_moved.notify_waiters();
        let after = state.mirror.next_timer();
        if after.is_some_and(|after| before.is_none_or(|before| after < before)) {
            self.timer_moved.notify_one();
        }
    }

    pub(super) async fn expire_overdue(&self) {
        let mut expiring = FuturesUnordered::new();
        loop {
            let room = MAX_EXPIRING.saturating_sub(expiring.len());
            let (overdue, next) = {
                let State {
                    mirror,
                    subscribers,
                    ..
                } = &mut *self.state();
                let delay = |resource: &str| match subscribers.waiting_for(resource) {
                    0 => self.stagger,
                    _ => Duration::ZERO,
                };
                let attends = |resource: &str, id| subscribers.attends(resource, id);
                (
                    mirror.take_overdue(self.clock.now(), room, delay, attends),
                    mirror.next_timer(),
                )
            };
            expiring.extend(overdue.into_iter().map(
                |(resource, overdue): (Arc<str>, _)| async move {
                    self.expire(&resource, overdue).await;
                },
            ));
            let next = next.filter(|_| expiring.len() < MAX_EXPIRING);
            tokio::select! {
                biased;
                Some(()) = unconstrained(expiring.next()) => consume_budget().await,
                () = self.timer_moved.notified() => {}
                () = self.clock.sleep_until(next.unwrap_or_default()), if next.is_some() => {}
            }
        }
    }

    /// A stall can be over before a waiter whose beat it swallowed is overdue.
    pub(super) async fn watch_for_stalls(&self) {
        loop {
            self.clock.sleep(READ_INTERVAL).await;
            let _ = self.timed_read().await;
        }
    }

    /// Reads from the store, and notes whether it stalls.
    async fn timed_read(&self) -> Result<(), StoreError> {
        let mut read = self.store.txn(rules::ping());
        // Noted while it lasts: after a failover, new reads get through before this one ends.
        loop {
            let answer = tokio::time::timeout(SLOW_READ, &mut read).await;
            if !matches!(answer, Ok(Ok(_))) {
                self.state().stalls.note(self.clock.now());
            }
            if let Ok(answer) = answer {
                return answer.map(drop);
            }
        }
    }

    /// A failure needs no handling: the mirror finds the key overdue again.
    pub(super) async fn expire(&self, resource: &str, overdue: Overdue) {
        if matches!(overdue, Overdue::Waiter { .. })
            && (self.timed_read().await.is_err()
                || self.state().stalls.spare_waiters(self.clock.now()))
        {
            return;
        }
        // Among the callers' writes, all of a dead client's leases would have one caller's share.
        let expire = rules::expire(&LeaseKeys::new(resource), &overdue);
        let result = self.store.txn(expire.priority(Priority::Upkeep)).await;
        match (result.is_ok_and(|result| result.succeeded), overdue) {
            (true, Overdue::Lease(lease)) if lease.record.resting => {
                self.note_ending(resource, lease.token, Ending::Released);
            }
            (true, Overdue::Lease(lease)) => {
                self.note_ending(resource, lease.token, Ending::Expired);
                observe::lost(resource, &lease, "expired");
                let _ = self.expired.send(lease.into_lease(resource));
            }
            (true, Overdue::Waiter { .. }) => _ = METRICS.lapsed_waiters.inc(),
            _ => {}
        }
    }
}
