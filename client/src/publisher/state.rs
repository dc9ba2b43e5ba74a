//! What a publisher tells its owner.

use std::fmt;
use std::time::Duration;

/// Where a publisher is in its life.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// It has not held the lease yet, and is waiting out a predecessor.
    Starting,
    /// It holds the lease. This is the only state in which it publishes.
    Held {
        /// The lease's fencing token.
        token: i64,
    },
    /// Something it sent may still land, so it sends nothing for one TTL.
    Quarantined,
    /// It is asking for a new lease.
    Reacquiring,
    /// It was told to stop, and is finishing a publication or a claim.
    Stopping,
    /// It stopped when told to. Final.
    Stopped,
    /// One rival held on through two TTLs of refusals. Final.
    Latched(Rival),
    /// It never got the lease. Final.
    Failed(StartFailure),
}

impl State {
    /// Whether no other state can follow.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Stopped | Self::Latched(_) | Self::Failed(_))
    }
}

/// [`Publisher::held`](super::Publisher::held) fails with a state.
impl std::error::Error for State {}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Starting => f.write_str("starting"),
            Self::Held { token } => write!(f, "holding token {token}"),
            Self::Quarantined => f.write_str("in quarantine after an unknown outcome"),
            Self::Reacquiring => f.write_str("reacquiring its lease"),
            Self::Stopping => f.write_str("stopping"),
            Self::Stopped => f.write_str("stopped"),
            Self::Latched(rival) => write!(f, "latched: {rival} has taken over"),
            Self::Failed(failure) => write!(f, "unable to start: {failure}"),
        }
    }
}

/// Someone else's lease on the publisher's resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Rival {
    /// The name that it gave.
    pub holder: String,
    /// Its fencing token, which tells one rival from the next even if their names are equal.
    pub token: i64,
    /// How long its lease outlives its last renewal.
    pub ttl: Duration,
}

impl Rival {
    /// Describes a rival's lease.
    pub fn new(holder: impl Into<String>, token: i64, ttl: Duration) -> Self {
        Self {
            holder: holder.into(),
            token,
            ttl,
        }
    }
}

impl fmt::Display for Rival {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} (token {})", self.holder, self.token)
    }
}

/// Why a publisher never got its lease.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum StartFailure {
    /// A live rival outlasted the start wait.
    #[error("{0} still holds the lease")]
    Held(Rival),
    /// The resource was still closed, promised to a waiter, or taken by a late claim of our own.
    #[error("the resource did not come free in time")]
    NotFree,
    /// No claim got an answer in time.
    #[error("no answer from the lease service: {0}")]
    Unanswered(String),
    /// The service rejected the claim itself, for example for a TTL out of range.
    #[error("{0}")]
    Rejected(String),
}
