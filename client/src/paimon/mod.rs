//! A client for any Paimon REST catalog: commit leases for the commit loop, and pinned views.
//!
//! It speaks Paimon's protocol only, so it needs no Leasegate sidecar. It reads and writes no table
//! files: snapshots pass through it as JSON.

mod catalog;
mod error;
mod http;
mod lease;
#[cfg(test)]
mod lease_tests;
mod name;
mod pin;
mod view;
mod view_json;
#[cfg(test)]
mod view_tests;

pub use catalog::{Catalog, Snapshot, Table};
pub use error::Error;
pub use http::Config;
pub use lease::CommitLease;
pub use name::TableName;
#[doc(hidden)]
pub use name::split_name;
pub use view::{Branch, ChainGroup, Head, Layout, View};
