//! Which refused writers keep their turn. The table stands still until such a writer tries again, so
//! a turn for one that has yet to show that it does is given on credit, and credit is rationed.

use std::time::Duration;

use super::Writer;
use super::settings::SHORTEST_LEASE;
use crate::telemetry::metrics::METRICS;

/// A doubtful writer gets this part of a turn.
const SHORT: u32 = 5;
/// After a turn has lapsed, its table gives no credit for this many times as long. So credit wastes
/// at most a tenth of the table's time.
const WARY: u32 = 9;

/// Whether a writer tries again after a refusal, under the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// Its protocol's clients all do, or it has done so already.
    Sure,
    Likely,
    Doubtful,
    Never,
}

impl Retry {
    /// The length of its turn, where a whole one is `length`.
    pub(super) fn turn(self, length: Duration) -> Duration {
        match self {
            Self::Doubtful => {
                Duration::from_millis((length / SHORT).as_millis() as u64).max(SHORTEST_LEASE)
            }
            Self::Sure | Self::Likely | Self::Never => length,
        }
    }
}

impl Writer {
    /// Whether this writer, whose commit is stale, is refused without a turn for its next attempt.
    pub(super) fn withholds_turn(&self) -> bool {
        let is_wary = |resource: &String| self.leases.has_run_out_within(resource, WARY);
        let withholds = match self.retry {
            Retry::Sure => false,
            Retry::Likely | Retry::Doubtful => self.resources().any(is_wary),
            Retry::Never => true,
        };
        METRICS.withheld_turns.inc_by(withholds.into());
        withholds
    }
}
