//! The rule that says how long a holder may believe in its lease.

use std::fmt;
use std::time::Duration;

use crate::Moment;

/// How much earlier than the sidecars a holder gives a lease up: 2% of its length, for two clocks
/// that each run up to 1% off, and 10 ms for timers.
pub fn drift_margin(valid_for: Duration) -> Duration {
    valid_for / 50 + Duration::from_millis(10)
}

/// How a lease ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ended {
    /// The holder released it, or dropped its guard.
    Released,
    /// The holder cancelled its renewals, or abandoned it.
    Cancelled,
    /// A renewal was refused: it had expired or been revoked.
    Refused,
    /// Its deadline passed with no renewal confirmed.
    Expired,
}

impl Ended {
    /// One lower-case word, for logs and labels.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Released => "released",
            Self::Cancelled => "cancelled",
            Self::Refused => "refused",
            Self::Expired => "expired",
        }
    }
}

impl fmt::Display for Ended {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Released => "it was released",
            Self::Cancelled => "its renewal was cancelled",
            Self::Refused => "its renewal was refused",
            Self::Expired => "it expired with no renewal confirmed",
        })
    }
}

/// A deadline that moves forward until the lease ends, and never after.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Tenure(Result<Moment, Ended>);

/// A sidecar starts its count after the request was sent, so this is never later than its own.
pub(crate) fn deadline(sent: Moment, valid_for: Duration) -> Moment {
    sent + valid_for.saturating_sub(drift_margin(valid_for))
}

impl Tenure {
    pub fn new(sent: Moment, valid_for: Duration) -> Self {
        Self(Ok(deadline(sent, valid_for)))
    }

    /// The deadline, or how the lease ended.
    pub fn look(&mut self, now: Moment) -> Result<Moment, Ended> {
        if self.0.is_ok_and(|deadline| now >= deadline) {
            self.0 = Err(Ended::Expired);
        }
        self.0
    }

    pub fn confirm(&mut self, sent: Moment, valid_for: Duration, now: Moment) {
        self.0 = self.look(now).map(|old| old.max(deadline(sent, valid_for)));
    }

    pub fn end(&mut self, why: Ended, now: Moment) {
        self.0 = self.look(now).and(Err(why));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TTL: Duration = Duration::from_secs(10);

    fn at(ms: u64) -> Moment {
        Moment::default() + Duration::from_millis(ms)
    }

    #[test]
    fn the_deadline_counts_from_the_send() {
        let mut tenure = Tenure::new(at(0), TTL);
        tenure.confirm(at(3000), TTL, at(9000));
        assert_eq!(tenure.look(at(9000)), Ok(at(12_790)));
    }

    #[test]
    fn a_late_reply_revives_nothing_even_if_nobody_looked() {
        let mut tenure = Tenure::new(at(0), TTL);
        tenure.confirm(at(9000), TTL, at(9790));
        assert_eq!(tenure.look(at(9790)), Err(Ended::Expired));
    }

    #[test]
    fn the_first_ending_stands() {
        let mut tenure = Tenure::new(at(0), TTL);
        tenure.end(Ended::Refused, at(1));
        tenure.end(Ended::Released, at(2));
        tenure.confirm(at(3), TTL, at(4));
        assert_eq!(tenure.look(at(60_000)), Err(Ended::Refused));
    }

    #[test]
    fn the_margin_covers_a_slow_holder_and_a_fast_sidecar() {
        for ttl in [100, 10_000, 86_400_000].map(Duration::from_millis) {
            let believed = deadline(at(0), ttl).since(at(0));
            assert!(believed.div_f64(0.99) < ttl.div_f64(1.01), "{ttl:?}");
        }
    }
}
