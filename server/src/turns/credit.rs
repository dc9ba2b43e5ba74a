//! Which refused writers keep their turn. The table stands still until such a writer tries again,
//! and in vain if it does not. So a table on which turns have lapsed gives fewer for a while.

use std::time::Duration;

use super::Writer;
use super::settings::SHORTEST_LEASE;
use crate::lease::Record;
use crate::telemetry::metrics::METRICS;

/// A short turn is this part of a whole one.
const SHORT: u32 = 5;
/// A lapse counts for this many times its own length. So one lapse at a time wastes a tenth of
/// the table's time, and two a fifth.
const REMEMBERED: u32 = 9;

/// Whether a writer tries again after a refusal, under the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// Its protocol's clients all do.
    Always,
    /// This is a later attempt of a commit that nothing conflicts with, or that needed more time.
    Proven,
    /// It has come back before, but may not again.
    Seen,
    Likely,
    Doubtful,
    Never,
}

impl Retry {
    /// The length of its turn, where a whole one is `length`.
    pub(super) fn turn(self, length: Duration) -> Duration {
        match self {
            Self::Seen | Self::Doubtful => {
                Duration::from_millis((length / SHORT).as_millis() as u64).max(SHORTEST_LEASE)
            }
            Self::Always | Self::Proven | Self::Likely | Self::Never => length,
        }
    }
}

impl Writer {
    /// Whether a turn of this writer's has lapsed lately.
    pub fn has_overrun(&self) -> bool {
        let lapses = self.leases.lapses_within(&self.resource, REMEMBERED);
        lapses.iter().any(|it| it.holder == self.name)
    }

    /// Whether this writer, whose commit is stale, is refused without a turn of this length.
    pub(super) fn withholds_turn(&self, length: Duration) -> bool {
        let too_many = match self.retry {
            Retry::Always => return false,
            Retry::Proven | Retry::Seen => 2,
            Retry::Likely | Retry::Doubtful => 1,
            Retry::Never => 0,
        };
        // Short turns that lapse take no whole one from a writer that is surer to use it.
        let counts = |lapse: &&Record| lapse.ttl() >= length;
        let mut tables = self
            .resources()
            .map(|it| self.leases.lapses_within(it, REMEMBERED));
        let withholds = tables.any(|lapses| lapses.iter().filter(counts).count() >= too_many);
        METRICS.withheld_turns.inc_by(withholds.into());
        withholds
    }
}
