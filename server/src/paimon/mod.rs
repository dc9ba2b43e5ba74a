//! Paimon's REST protocol: its routes, who a commit's writer is, and what counts as a replay.
//!
//! A commit goes from [`router`] through `adapter` to [`crate::turns`], which has a [`Catalog`]
//! publish it: an `upstream`, or the built-in one.

mod adapter;
mod call;
mod catalog;
mod error;
mod identifier;
pub(crate) mod masking;
pub mod narrow;
mod observe;
pub mod route;
mod router;
mod rules;
mod snapshot;
mod spelling;
mod upstream;

pub use adapter::{Adapter, LockAnswer, LockRequest};
pub use call::Call;
pub use catalog::{Catalog, History, LocalCatalog, Table};
pub use error::error_response;
pub use identifier::{Identifier, MAIN};
pub use observe::observed;
pub use route::Route;
pub use router::{Backend, router};
pub use rules::{LOCK_OPTION, check_options};
pub use snapshot::{Base, Commit, Snapshot};
