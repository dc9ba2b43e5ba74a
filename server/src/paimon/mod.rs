//! The Paimon REST adapter: one set of routes and one commit flow, over two kinds of catalog.

mod adapter;
mod body;
mod call;
mod catalog;
mod error;
mod identifier;
mod lapses;
mod masking;
pub mod narrow;
mod outage;
pub mod route;
mod router;
pub mod rules;
mod snapshot;
mod upstream;

pub use adapter::{Adapter, LockAnswer, LockRequest};
pub(crate) use body::Budget;
pub use call::{Call, Reply, User};
pub use catalog::{Caller, Catalog, History, LocalCatalog, Outcome, Table};
pub use error::{ResourceType, RestError};
pub use identifier::{Identifier, MAIN};
pub use route::Route;
pub use router::{Backend, router};
pub use rules::{Settings, check_options};
pub use snapshot::{Base, Commit, Snapshot};
pub use upstream::Upstream;
