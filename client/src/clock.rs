//! The clock that lease deadlines are read from.

use std::ops::Add;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

// Linux's monotonic clock stops during suspend; on macOS it is the one that keeps counting.
#[cfg(any(target_os = "linux", target_os = "android"))]
const COUNTS_SUSPEND: ClockId = ClockId::Boottime;
#[cfg(not(any(target_os = "linux", target_os = "android")))]
const COUNTS_SUSPEND: ClockId = ClockId::Monotonic;

/// Tokio's timers skip suspend, so a sleep looks at the clock at least this often.
const LONGEST_NAP: Duration = Duration::from_secs(1);

/// A reading of a [`Clock`]. Only readings of one clock can be compared.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment(Duration);

impl Moment {
    /// The time from `earlier` to this moment, or zero if that is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration))
    }
}

/// A clock that never goes back. The default is the system's, and counts suspended time.
#[derive(Debug, Clone, Copy, Default)]
pub struct Clock(Source);

#[derive(Debug, Clone, Copy, Default)]
enum Source {
    #[default]
    System,
    Tokio {
        origin: tokio::time::Instant,
        rate: f64,
    },
}

impl Clock {
    /// Follows tokio's clock, for tests that pause it. It does not count suspended time.
    pub fn tokio() -> Self {
        Self::drifting(1.0)
    }

    /// Like [`Clock::tokio`], but runs `rate` times as fast, from 0.01 to 100.
    pub fn drifting(rate: f64) -> Self {
        Self(Source::Tokio {
            origin: tokio::time::Instant::now(),
            rate: if rate.is_nan() {
                1.0
            } else {
                rate.clamp(0.01, 100.0)
            },
        })
    }

    /// Reads the clock.
    pub fn now(&self) -> Moment {
        Moment(match self.0 {
            Source::System => clock_gettime(COUNTS_SUSPEND).try_into().unwrap_or_default(),
            Source::Tokio { origin, rate: 1.0 } => origin.elapsed(),
            Source::Tokio { origin, rate } => origin.elapsed().mul_f64(rate),
        })
    }

    /// Returns once the clock reads `moment` or later.
    pub async fn sleep_until(&self, moment: Moment) {
        self.nap_until(moment, LONGEST_NAP).await;
    }

    /// After a suspend, it may return up to `longest_nap` late.
    pub(crate) async fn nap_until(&self, moment: Moment, longest_nap: Duration) {
        loop {
            let left = moment.since(self.now()).min(longest_nap);
            if left.is_zero() {
                return;
            }
            let nap = match self.0 {
                Source::System | Source::Tokio { rate: 1.0, .. } => left,
                // Rounding must not make this a sleep of zero, which a paused clock never ends.
                Source::Tokio { rate, .. } => left.div_f64(rate).max(Duration::from_nanos(1)),
            };
            tokio::time::sleep(nap).await;
        }
    }

    /// Returns once `duration` has passed on this clock.
    pub async fn sleep(&self, duration: Duration) {
        self.sleep_until(self.now() + duration).await;
    }
}
