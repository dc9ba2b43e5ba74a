//! A closed loop of clients, and a count of what they got confirmed.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use hdrhistogram::Histogram;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

/// How long the operations under way at the end may take to finish. They are not counted.
const DRAIN: Duration = Duration::from_secs(15);

/// Keeps a client from spinning on a server that is down.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(50);

/// One client.
#[async_trait]
pub trait Worker: Send + 'static {
    /// Does one operation, and succeeds only if the server confirmed all of it.
    async fn once(&mut self) -> Result<(), String>;
}

/// What a run achieved.
#[derive(Clone, Debug)]
pub struct Tally {
    /// How long the counting has gone on.
    pub elapsed: Duration,
    /// Operations that failed, at any time.
    pub failed: u64,
    /// The cause of the first failure.
    pub first_failure: Option<String>,
    micros: Histogram<u64>,
}

impl Tally {
    /// Operations that were confirmed while the counting went on.
    pub fn confirmed(&self) -> u64 {
        self.micros.len()
    }

    /// Confirmed operations a second.
    pub fn rate(&self) -> f64 {
        if self.elapsed.is_zero() {
            0.0
        } else {
            self.confirmed() as f64 / self.elapsed.as_secs_f64()
        }
    }

    /// The milliseconds within which this share of the confirmed operations finished.
    pub fn millis_at(&self, quantile: f64) -> f64 {
        self.micros.value_at_quantile(quantile) as f64 / 1000.0
    }
}

/// A run in progress.
pub struct Load {
    workers: JoinSet<()>,
    shared: Arc<Mutex<Shared>>,
}

struct Shared {
    tally: Tally,
    from: Instant,
    until: Instant,
}

fn lock(shared: &Mutex<Shared>) -> MutexGuard<'_, Shared> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Load {
    /// Starts the workers. Counting begins after `warm_up` and goes on for `duration`.
    pub fn start(
        workers: impl IntoIterator<Item = impl Worker>,
        warm_up: Duration,
        duration: Duration,
    ) -> Self {
        let tally = Tally {
            elapsed: Duration::ZERO,
            failed: 0,
            first_failure: None,
            micros: Histogram::new(3).expect("three digits are within the histogram's range"),
        };
        let from = Instant::now() + warm_up;
        let shared = Arc::new(Mutex::new(Shared {
            tally,
            from,
            until: from + duration,
        }));
        let workers = workers
            .into_iter()
            .map(|worker| work(worker, shared.clone()))
            .collect();
        Self { workers, shared }
    }

    /// The count so far.
    pub fn tally(&self) -> Tally {
        let shared = lock(&self.shared);
        let elapsed = Instant::now()
            .min(shared.until)
            .saturating_duration_since(shared.from);
        Tally {
            elapsed,
            ..shared.tally.clone()
        }
    }

    /// Ends the counting now.
    pub fn stop(&self) {
        let mut shared = lock(&self.shared);
        shared.until = shared.until.min(Instant::now());
    }

    /// Waits for the counting to end.
    pub async fn counted(&self) {
        let until = lock(&self.shared).until;
        sleep_until(until).await;
    }

    /// Waits for the counting to end, and for the workers to finish what they began.
    pub async fn finish(mut self) -> Tally {
        self.counted().await;
        let _ = timeout(DRAIN, async {
            while self.workers.join_next().await.is_some() {}
        })
        .await;
        let mut tally = self.tally();
        if !self.workers.is_empty() {
            tally
                .first_failure
                .get_or_insert_with(|| format!("no answer {DRAIN:?} after the end"));
            tally.failed += self.workers.len() as u64;
        }
        tally
    }
}

async fn work(mut worker: impl Worker, shared: Arc<Mutex<Shared>>) {
    loop {
        let began = Instant::now();
        let result = worker.once().await;
        let (ended, failed) = (Instant::now(), result.is_err());
        {
            let Shared { tally, from, until } = &mut *lock(&shared);
            if let Err(cause) = result {
                tally.failed += 1;
                tally.first_failure.get_or_insert(cause);
            } else if (*from..*until).contains(&ended) {
                // The histogram grows to fit any value.
                let _ = tally.micros.record((ended - began).as_micros() as u64);
            }
            if ended >= *until {
                return;
            }
        }
        if failed {
            sleep(PAUSE_AFTER_FAILURE).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Takes(Duration, Result<(), String>);

    #[async_trait]
    impl Worker for Takes {
        async fn once(&mut self) -> Result<(), String> {
            sleep(self.0).await;
            self.1.clone()
        }
    }

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn only_what_is_confirmed_after_the_warm_up_counts() {
        let workers = [
            Takes(SECOND / 10, Ok(())),
            Takes(SECOND / 10, Err("refused".into())),
        ];
        let tally = Load::start(workers, SECOND, 2 * SECOND).finish().await;
        assert_eq!((tally.confirmed(), tally.rate()), (20, 10.0));
        assert_eq!(tally.millis_at(0.5).round(), 100.0);
        assert_eq!(tally.first_failure.as_deref(), Some("refused"));
    }

    #[tokio::test(start_paused = true)]
    async fn an_operation_that_never_ends_is_a_failure() {
        let tally = Load::start([Takes(1000 * SECOND, Ok(()))], SECOND, SECOND)
            .finish()
            .await;
        assert_eq!((tally.confirmed(), tally.failed), (0, 1));
    }
}
