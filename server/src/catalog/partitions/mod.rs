//! A table's partitions. Those with files are counted from the manifests when somebody asks; the
//! store has only those that were created or marked done.

mod change;
mod counted;
mod filter;
mod keys;
mod list;
mod partition;
mod source;
mod stored;
mod value;

pub use counted::Cache;
