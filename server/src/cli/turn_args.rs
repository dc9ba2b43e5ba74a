//! The flags of `leasegate serve` that Paimon's and Iceberg's turns share.

use std::time::Duration;

use crate::turns::{Settings, parse_lease};
use crate::values::duration_in;

/// With the upstream's time, it must fit in the three minutes that the Java clients wait.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const SHORTEST_HOLD: Duration = Duration::from_millis(100);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Turns")]
pub struct TurnArgs {
    /// Make writers take turns on every table, not only those with rest.commit.lock-enabled=true (Paimon) or leasegate.turns=true (Iceberg)
    #[arg(long, env = "LEASEGATE_TURNS")]
    turns: bool,

    /// The length of a commit lease or turn, unless the table option leasegate.commit-lease sets it
    #[arg(long, env = "LEASEGATE_COMMIT_LEASE", value_name = "DURATION", default_value = "5s", value_parser = parse_lease)]
    commit_lease: Duration,

    /// How long the reply to a queued commit is held back [default: 5s] [for Iceberg: 50s]
    #[arg(long, env = "LEASEGATE_COMMIT_WAIT", value_name = "DURATION", value_parser = duration_in(Duration::ZERO..=LONGEST_WAIT, "over 2m, by when clients have given up"))]
    commit_wait: Option<Duration>,

    /// How long after its grant a commit lease is still renewed [default: 10m] [for Iceberg: 30s]
    #[arg(long, env = "LEASEGATE_COMMIT_MAX_HOLD", value_name = "DURATION", value_parser = duration_in(SHORTEST_HOLD..=Duration::MAX, "under 100ms, the shortest lease"))]
    commit_max_hold: Option<Duration>,
}

impl TurnArgs {
    /// `defaults` are the protocol's.
    pub fn settings(&self, defaults: Settings) -> Settings {
        Settings {
            every_table: self.turns,
            lease: self.commit_lease,
            max_hold: self.commit_max_hold.unwrap_or(defaults.max_hold),
            wait: self.commit_wait.unwrap_or(defaults.wait),
            ..defaults
        }
    }
}
