//! Keeps metadata from filling etcd. A full etcd takes no renewal, and so ends every lease.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::Error;
use crate::store::{SharedStore, StoreError, StoreStatus};
use crate::telemetry::metrics::METRICS;
use crate::values::show_size;

/// etcd counts a write in its size within this time.
const LAG: Duration = Duration::from_millis(250);
/// Other sidecars write too, so a reading is good for this long, and for this part of the quota.
const GOOD_FOR: (Duration, u64) = (Duration::from_secs(5), 64);
/// While writes are refused, etcd is asked this often.
const BETWEEN_REFUSALS: Duration = Duration::from_millis(250);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(1);
/// etcd's pages are about half full.
const PAGE_WASTE: u64 = 2;

/// Up to what part of etcd's quota a write is taken, in percent.
#[derive(Debug, Clone, Copy)]
pub enum Share {
    Metadata = 75,
    /// For what makes the built-in catalog larger. Its commits replace what they wrote before.
    Catalog = 90,
}

#[derive(Default)]
pub(super) struct Room {
    state: Mutex<State>,
    /// Held by the one write that asks etcd.
    asking: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    reading: StoreStatus,
    read: Option<Instant>,
    /// The bytes of all writes so far that were let in, and of those that have ended.
    begun: u64,
    ended: u64,
    /// What `ended` was at times within the last [`LAG`], and once before that.
    history: VecDeque<(Instant, u64)>,
    /// What `begun` was when the reading was made, and how much of that the reading shows.
    begun_by_reading: u64,
    shown: u64,
    warned: Option<Instant>,
}

/// A write that is under way.
pub struct Admitted<'a>(&'a Room, u64);

impl Drop for Admitted<'_> {
    fn drop(&mut self) {
        let state = &mut *self.0.state();
        state.ended += self.1;
        state.history.push_back((Instant::now(), state.ended));
        state.counted_by_etcd();
    }
}

impl State {
    fn counted_by_etcd(&mut self) -> u64 {
        let is_old = |entry: Option<&(Instant, u64)>| entry.is_some_and(|it| it.0.elapsed() >= LAG);
        while is_old(self.history.get(1)) {
            self.history.pop_front();
        }
        let oldest = self.history.front();
        oldest.filter(|_| is_old(oldest)).map_or(0, |it| it.1)
    }

    fn in_use(&self) -> u64 {
        self.reading.used_bytes.unwrap_or(self.reading.size_bytes) + self.begun - self.shown
    }

    fn has_room(&self, bytes: u64, share: Share) -> bool {
        (self.reading.quota_bytes)
            .is_none_or(|quota| self.in_use() + bytes <= quota / 100 * share as u64)
    }

    fn is_stale(&self, bytes: u64, share: Share) -> bool {
        let Some(age) = self.read.map(|read| read.elapsed()) else {
            return true;
        };
        let written = self.begun - self.begun_by_reading;
        match self.has_room(bytes, share) {
            true => {
                age >= GOOD_FOR.0
                    || (self.reading.quota_bytes).is_some_and(|quota| written > quota / GOOD_FOR.1)
            }
            false => age >= BETWEEN_REFUSALS,
        }
    }
}

impl Room {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn admit(
        &self,
        store: &SharedStore,
        bytes: u64,
        share: Share,
    ) -> Result<Admitted<'_>, Error> {
        let (bytes, came) = (bytes * PAGE_WASTE, Instant::now());
        if self.state().is_stale(bytes, share) {
            let _turn = self.asking.lock().await;
            if self.state().read.is_none_or(|read| read < came) {
                self.read(store).await;
            }
        }
        let state = &mut *self.state();
        if state.has_room(bytes, share) {
            state.begun += bytes;
            return Ok(Admitted(self, bytes));
        }
        METRICS.metadata_refused.inc();
        let quota = show_size(state.reading.quota_bytes.unwrap_or_default());
        let why = format!(
            "this write would take etcd past {}% of its quota of {quota}, and the rest is kept for \
             leases: lower --metadata-retention, have etcd compact, or raise its quota",
            share as u64
        );
        if state
            .warned
            .is_none_or(|it| it.elapsed() >= BETWEEN_WARNINGS)
        {
            state.warned = Some(Instant::now());
            tracing::warn!("refusing metadata: {why}");
        }
        Err(Error::Store(StoreError::Full(why)))
    }

    /// If etcd does not give its size, the old reading stays. The write will meet any outage itself.
    async fn read(&self, store: &SharedStore) {
        let (begun, shown) = {
            let state = &mut *self.state();
            (state.begun, state.counted_by_etcd())
        };
        let reading = timeout(PATIENCE, store.status()).await;
        let state = &mut *self.state();
        (state.read, state.begun_by_reading) = (Some(Instant::now()), begun);
        if let Ok(Ok(
            reading @ StoreStatus {
                size_bytes: 1.., ..
            },
        )) = reading
        {
            (state.reading, state.shown) = (reading, shown);
        }
    }
}
