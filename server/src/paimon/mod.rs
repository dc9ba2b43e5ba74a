//! The Paimon REST adapter: one set of routes and one commit flow, over two kinds of catalog.

pub mod builtin;
mod call;
mod catalog;
mod error;
mod identifier;
pub mod route;
pub mod rules;
mod snapshot;
pub mod warehouse;

pub use call::{Call, Reply};
pub use catalog::{Caller, Catalog, History, LocalCatalog, Outcome, Table};
pub use error::{ResourceType, RestError};
pub use identifier::{Identifier, MAIN};
pub use route::Route;
pub use rules::{Settings, check_options};
pub use snapshot::{Base, Commit, Snapshot};
