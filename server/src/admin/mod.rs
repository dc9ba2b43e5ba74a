//! The work of the runbooks: compaction, a full quota, a restore, the move to etcd and the upgrade.
//!
//! While a restore or a move is unfinished, the store is marked so that no sidecar serves it.
//! Either can be run again after it was interrupted.

mod compaction;
mod directory;
#[cfg(feature = "etcd")]
mod etcd;
#[cfg(feature = "etcd")]
mod mark;
#[cfg(feature = "etcd")]
mod migration;
#[cfg(feature = "etcd")]
mod quota;
mod restore;
mod upgrade;

pub use self::compaction::keep_compacting;
pub use self::directory::{Directory, check_may_serve};
#[cfg(feature = "etcd")]
pub use self::etcd::Cluster;
#[cfg(feature = "etcd")]
pub use self::migration::{Move, Moved};
#[cfg(feature = "etcd")]
pub use self::quota::{Reclaimed, reclaim};
pub use self::restore::{Restore, Restored};

/// Why a command stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It would do harm, so it was not done.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Failed(String),
}

impl From<crate::store::StoreError> for Error {
    fn from(error: crate::store::StoreError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<crate::store::OpenError> for Error {
    fn from(error: crate::store::OpenError) -> Self {
        match error {
            crate::store::OpenError::InUse(_) => Self::Refused(format!("{error}: stop it first")),
            _ => Self::Failed(error.to_string()),
        }
    }
}

/// Tells the operator how far a long command has come.
pub type Progress = fn(&str);
