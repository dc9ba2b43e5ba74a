//! Keeps a stall of the store, such as an etcd election, from costing waiters their places.
//!
//! A live waiter cannot beat while the store stalls, so its age says nothing until some time after.

use std::time::Duration;

use leasegate_client::Moment;

use super::limits::WAITER_LIFE;

/// A read that takes longer shows a stall.
pub const SLOW_READ: Duration = Duration::from_millis(250);
/// The shortest election must not fit between two reads.
pub const READ_INTERVAL: Duration = Duration::from_millis(500);
/// A store that is always slow must not keep a dead waiter at the head of its queue for ever.
const LONGEST_GRACE: Duration = Duration::from_secs(15);

/// When the latest run of stalls was first and last noticed.
#[derive(Debug, Clone, Copy, Default)]
pub struct Stalls(Option<(Moment, Moment)>);

impl Stalls {
    pub fn note(&mut self, now: Moment) {
        // A run ends once there has been time to expire waiters in: in a calm, or past its grace.
        let goes_on =
            |(first, last): &(Moment, Moment)| now < grace_until(*first, *last) + WAITER_LIFE;
        let run = self.0.filter(goes_on);
        self.0 = Some((run.map_or(now, |(first, _)| first), now));
    }

    /// Whether overdue waiters are to be left alone for now.
    pub fn spare_waiters(&self, now: Moment) -> bool {
        (self.0).is_some_and(|(first, last)| now < grace_until(first, last))
    }
}

fn grace_until(first: Moment, last: Moment) -> Moment {
    (last + WAITER_LIFE).min(first + LONGEST_GRACE)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Moment {
        Moment::default() + Duration::from_secs(seconds)
    }

    #[test]
    fn waiters_get_one_life_after_a_stall_but_not_for_ever() {
        let mut stalls = Stalls::default();
        assert!(!stalls.spare_waiters(at(0)));
        for second in 0..30 {
            stalls.note(at(second));
            assert_eq!(stalls.spare_waiters(at(second)), second % 17 < 15);
        }
        stalls.note(at(40));
        assert!(stalls.spare_waiters(at(41)));
        assert!(!stalls.spare_waiters(at(42)));
    }
}
