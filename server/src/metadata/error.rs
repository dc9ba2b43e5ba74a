//! Why a metadata call did not succeed.

use leasegate_proto::reason;
use tonic::Code;

use super::Path;
use crate::{error::Failure, store::StoreError};

/// Nothing was changed, unless this is `Store(StoreError::Unknown)`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The shortest part of the path that does not exist.
    #[error("{0} does not exist")]
    NotFound(Path),
    #[error("no entity has the id {0}")]
    NoSuchId(String),
    #[error("{0} is now another entity: the one with that id was dropped, renamed or moved")]
    Replaced(Path),
    #[error("{0} already exists")]
    AlreadyExists(Path),
    #[error("{path} is at version {current}, not {expected}")]
    Conflict {
        path: Path,
        expected: i64,
        current: i64,
    },
    #[error("{0} has children; drop them first, or cascade")]
    NotEmpty(Path),
    #[error("{path} is leased, so a write needs that lease's token")]
    LeaseHeld { path: Path },
    #[error("token {token} does not hold the lease of {path}")]
    LeaseLost { path: Path, token: i64 },
    #[error("{path} has shared leases, under which nobody can write it")]
    LeaseShared { path: Path, token: i64 },
    #[error("{0}")]
    Invalid(String),
    #[error("{0} belongs to Leasegate itself and can only be read")]
    ReadOnly(Path),
    /// The recorded answer to an earlier copy of the request.
    #[error("{message}")]
    Repeated {
        code: i32,
        reason: String,
        message: String,
    },
    #[error(transparent)]
    OverQuota(Failure),
    #[error("the stored metadata is damaged: {0}")]
    Corrupt(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Error {
    /// Gives up on a loop that rivals keep restarting.
    pub(super) fn contended() -> Self {
        StoreError::Overloaded("other writers kept changing the same entities".into()).into()
    }
}

const REFUSALS: [&str; 7] = [
    reason::ENTITY_NOT_FOUND,
    reason::NAME_TAKEN,
    reason::VERSION_CONFLICT,
    reason::NOT_EMPTY,
    reason::LEASE_HELD,
    reason::LEASE_LOST,
    reason::INVALID_ARGUMENT,
];

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (code, reason) = match &error {
            Error::NotFound(_) | Error::NoSuchId(_) | Error::Replaced(_) => {
                (Code::NotFound, reason::ENTITY_NOT_FOUND)
            }
            Error::AlreadyExists(_) => (Code::AlreadyExists, reason::NAME_TAKEN),
            Error::Conflict { .. } => (Code::Aborted, reason::VERSION_CONFLICT),
            Error::NotEmpty(_) => (Code::FailedPrecondition, reason::NOT_EMPTY),
            Error::LeaseHeld { .. } | Error::LeaseShared { token: 0, .. } => {
                (Code::FailedPrecondition, reason::LEASE_HELD)
            }
            Error::LeaseLost { .. } | Error::LeaseShared { .. } => {
                (Code::FailedPrecondition, reason::LEASE_LOST)
            }
            Error::Invalid(_) => (Code::InvalidArgument, reason::INVALID_ARGUMENT),
            Error::ReadOnly(_) => (Code::PermissionDenied, reason::READ_ONLY),
            Error::Repeated { code, reason, .. } => {
                // A newer sidecar may have recorded a reason that this one does not know.
                let known = REFUSALS.into_iter().find(|known| known == reason);
                (Code::from(*code), known.unwrap_or(reason::INVALID_ARGUMENT))
            }
            Error::Corrupt(_) => (Code::DataLoss, reason::UNAVAILABLE),
            Error::OverQuota(failure) => return failure.clone(),
            Error::Store(error) => return error.clone().into(),
        };
        Failure::new(code, reason, error.to_string())
    }
}
