//! When a command must be told to end, and when it must be dead.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// The longest sleep between looks at the clock, since timers do not count a suspend.
pub const TICK: Duration = Duration::from_millis(25);

/// A clock that all processes share and that counts suspend, so that a time means the same to the
/// watchdog however long it lay in the pipe.
pub fn now() -> Duration {
    #[cfg(target_os = "linux")]
    let clock = ClockId::Boottime;
    #[cfg(not(target_os = "linux"))]
    let clock = ClockId::Monotonic;
    clock_gettime(clock).try_into().unwrap_or_default()
}

/// Two moments on the clock of [`now`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// When to send SIGTERM.
    pub term: Duration,
    /// When to send SIGKILL.
    pub kill: Duration,
}

impl Schedule {
    /// Ends a command ahead of its lease's deadline, leaving the kernel time to carry out the kill.
    pub fn before(deadline: Duration, ttl: Duration, grace: Duration) -> Self {
        let kill = deadline.saturating_sub((ttl / 10).min(Duration::from_secs(1)));
        Self {
            term: kill.saturating_sub(grace),
            kill,
        }
    }

    /// Starts the ending by `now`, with the same grace. It never moves anything later.
    pub fn hastened(self, now: Duration) -> Self {
        let early = self.term.saturating_sub(now);
        Self {
            term: self.term - early,
            kill: self.kill.saturating_sub(early),
        }
    }

    /// One line for the watchdog's pipe.
    pub fn encode(self) -> String {
        format!("{} {}\n", self.term.as_micros(), self.kill.as_micros())
    }

    /// The reverse of [`Schedule::encode`].
    pub fn decode(line: &str) -> Option<Self> {
        let (term, kill) = line.trim_end().split_once(' ')?;
        let time = |micros: &str| micros.parse().ok().map(Duration::from_micros);
        Some(Self {
            term: time(term)?,
            kill: time(kill)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(term: u64, kill: u64) -> Schedule {
        Schedule {
            term: Duration::from_secs(term),
            kill: Duration::from_secs(kill),
        }
    }

    #[test]
    fn the_kill_precedes_the_deadline_and_follows_the_grace() {
        let [deadline, ttl, grace] = [100, 10, 2].map(Duration::from_secs);
        assert_eq!(Schedule::before(deadline, ttl, grace), schedule(97, 99));
    }

    #[test]
    fn hastening_keeps_the_grace_but_never_delays_the_kill() {
        assert_eq!(
            schedule(97, 99).hastened(Duration::from_secs(90)),
            schedule(90, 92)
        );
        assert_eq!(
            schedule(97, 99).hastened(Duration::from_secs(98)),
            schedule(97, 99)
        );
    }

    #[test]
    fn a_schedule_survives_the_pipe() {
        assert_eq!(
            Schedule::decode(&schedule(1, 2).encode()),
            Some(schedule(1, 2))
        );
        assert_eq!(Schedule::decode("12"), None);
    }
}
