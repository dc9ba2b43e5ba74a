//! How far the mirror is behind, timed on one of this sidecar's own writes at a time. Revisions
//! alone cannot say: the store's also rises with writes that the mirror never sees.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use leasegate_client::{Clock, Moment};

use crate::store::Revision;
use crate::telemetry::metrics::METRICS;

#[derive(Default)]
pub(super) struct Lag {
    /// Spares the other writes the lock.
    timing: AtomicBool,
    /// The latest write that was offered, since a batch offers the same one many times.
    offered: AtomicI64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    mirrored: Revision,
    awaited: Option<(Revision, Moment)>,
}

impl Lag {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The store has confirmed a write to a lease key.
    pub fn wrote(&self, revision: Revision, clock: Clock) {
        if self.timing.load(Ordering::Relaxed) || self.offered.load(Ordering::Relaxed) >= revision {
            return;
        }
        self.offered.store(revision, Ordering::Relaxed);
        let mut state = self.state();
        if state.mirrored >= revision {
            METRICS.mirror_lag.observe(0.0);
        } else {
            state.awaited.get_or_insert((revision, clock.now()));
            self.timing.store(true, Ordering::Relaxed);
        }
    }

    pub fn mirrored(&self, revision: Revision, clock: Clock) {
        let mut state = self.state();
        state.mirrored = revision;
        if let Some((_, since)) = state.awaited.take_if(|(awaited, _)| *awaited <= revision) {
            self.timing.store(false, Ordering::Relaxed);
            METRICS
                .mirror_lag
                .observe(clock.now().since(since).as_secs_f64());
        }
    }

    pub fn behind(&self, clock: Clock) -> Duration {
        self.state()
            .awaited
            .map_or(Duration::ZERO, |(_, since)| clock.now().since(since))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_grows_until_the_watch_delivers_the_write() {
        let (lag, clock, pause) = (Lag::default(), Clock::tokio(), Duration::from_secs(3));
        lag.wrote(5, clock);
        tokio::time::advance(pause).await;
        lag.wrote(6, clock);
        lag.mirrored(4, clock);
        assert_eq!(lag.behind(clock), pause);
        lag.mirrored(7, clock);
        lag.wrote(7, clock);
        tokio::time::advance(pause).await;
        assert_eq!(lag.behind(clock), Duration::ZERO);
    }
}
