//! Why a metadata call gave no result.

use leasegate_proto::{ERROR_DOMAIN, reason};
use tonic::Status;
use tonic_types::StatusExt;

use super::wire::Reply;

/// Why a metadata call gave no result.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The sidecar said no, with a message for people. Nothing was changed.
    #[error("{1}")]
    Refused(Refusal, String),
    /// The call failed, or the entity's lease could not be had or kept.
    #[error(transparent)]
    Call(#[from] crate::Error),
}

/// Why the sidecar said no.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Refusal {
    /// The entity is where it was, at another version. Read it again.
    Conflict,
    /// The entity or an ancestor does not exist, or was dropped, renamed or moved.
    NotFound,
    /// The name is taken.
    AlreadyExists,
    /// The entity has children.
    NotEmpty,
    /// Someone holds the entity's lease, and the write had no token.
    LeaseHeld,
    /// The write's token no longer holds the entity's lease.
    LeaseLost,
}

impl Error {
    /// Why the sidecar said no, if it did.
    pub fn refusal(&self) -> Option<Refusal> {
        match self {
            Self::Refused(refusal, _) => Some(*refusal),
            Self::Call(_) => None,
        }
    }

    /// Whether the write may have been applied, or may yet be. After any other error it was not.
    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Call(crate::Error::Unknown(_)))
    }
}

/// Sorts an attempt's result into an answer, which may be a refusal, and a failure to get one.
pub(super) fn sort(result: Result<Reply, Status>) -> Result<Result<Reply, Error>, crate::Error> {
    let status = match result {
        Ok(reply) => return Ok(Ok(reply)),
        Err(status) => status,
    };
    let info = status.get_details_error_info();
    let info = info.filter(|info| info.domain == ERROR_DOMAIN);
    let refusal = match info.as_ref().map(|info| info.reason.as_str()) {
        Some(reason::VERSION_CONFLICT) => Refusal::Conflict,
        Some(reason::ENTITY_NOT_FOUND) => Refusal::NotFound,
        Some(reason::NAME_TAKEN) => Refusal::AlreadyExists,
        Some(reason::NOT_EMPTY) => Refusal::NotEmpty,
        Some(reason::LEASE_HELD) => Refusal::LeaseHeld,
        Some(reason::LEASE_LOST) => Refusal::LeaseLost,
        _ => return Err(crate::Error::from_status(&status)),
    };
    Ok(Err(Error::Refused(refusal, status.message().into())))
}
