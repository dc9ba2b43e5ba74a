//! Iceberg's REST protocol, in front of an existing catalog: its routes, who a commit's writer is,
//! and when a commit may be refused.
//!
//! A commit goes from [`router`] through `committer` to [`crate::turns`], which has an `attempt`
//! look at the table and send the commit on. `commit`, `table` and `writer` hold the rules.

mod attempt;
mod catalog;
mod commit;
mod committer;
mod config;
mod error;
mod identifier;
mod listing;
mod look;
mod receipt;
mod recent;
pub mod route;
mod router;
mod table;
mod writer;

use std::time::Duration;

pub use catalog::Catalog;
pub use error::error_response;
pub use identifier::Identifier;
pub use listing::Shown;
pub use router::{router, unserved, with_signpost};

use crate::turns::Settings;

/// Where the protocol is served.
pub const MOUNT: &str = "/iceberg";

/// A table's metadata grows with its history, and comes with each load and commit.
pub const LARGEST_ANSWER: usize = 128 << 20;

/// The table property that makes its writers take turns.
const TURNS_PROPERTY: &str = "leasegate.turns";
/// What the label of a commit lease starts with.
const TABLE_KIND: &str = "Iceberg table";

pub fn serves(path: &str) -> bool {
    (path.strip_prefix(MOUNT)).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn defaults() -> Settings {
    Settings {
        // A writer has only five attempts, and many proxies give up after 60 s.
        wait: Duration::from_secs(50),
        // A commit that is lost on its way to the catalog must not use up the others' wait.
        max_hold: Duration::from_secs(30),
        ..Settings::default()
    }
}
