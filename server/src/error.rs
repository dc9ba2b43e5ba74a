//! A call's failure, and its one mapping to gRPC.

use leasegate_proto::{ERROR_DOMAIN, reason, v1};
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::store::StoreError;

/// Why a call failed. Nothing was changed, unless [`Failure::is_unknown`].
#[derive(Debug, Clone, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub code: Code,
    /// The `ErrorInfo` reason, which is what callers branch on.
    pub reason: &'static str,
    pub message: String,
}

impl Failure {
    pub fn new(code: Code, reason: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            code,
            reason,
            message,
        }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidArgument, reason::INVALID_ARGUMENT, message)
    }

    pub fn overloaded(message: impl Into<String>) -> Self {
        Self::new(Code::ResourceExhausted, reason::OVERLOADED, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(Code::Unavailable, reason::UNAVAILABLE, message)
    }

    pub fn unknown(message: impl Into<String>) -> Self {
        Self::new(Code::Unavailable, reason::OUTCOME_UNKNOWN, message)
    }

    /// The call was cut off wherever it stood.
    pub fn too_late() -> Self {
        Self::new(
            Code::DeadlineExceeded,
            reason::OUTCOME_UNKNOWN,
            "the caller's deadline has passed",
        )
    }

    pub fn stopping() -> Self {
        Self::unavailable("the sidecar is stopping")
    }

    /// Whether the call may have taken effect.
    pub fn is_unknown(&self) -> bool {
        self.reason == reason::OUTCOME_UNKNOWN
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        let message = error.to_string();
        match error {
            StoreError::Unknown(_) => Self::unknown(message),
            StoreError::Overloaded(_) => Self::overloaded(message),
            StoreError::Full(_) => Self::new(Code::ResourceExhausted, reason::UNAVAILABLE, message),
            StoreError::Rejected(_) => Self::new(Code::Internal, reason::UNAVAILABLE, message),
            StoreError::Unavailable(_) | StoreError::Compacted => Self::unavailable(message),
        }
    }
}

impl From<Failure> for Status {
    fn from(failure: Failure) -> Self {
        let details = ErrorDetails::with_error_info(failure.reason, ERROR_DOMAIN, []);
        Self::with_error_details(failure.code, failure.message, details)
    }
}

impl From<Failure> for v1::Failure {
    fn from(failure: Failure) -> Self {
        Self {
            code: failure.code.into(),
            message: failure.message,
            reason: failure.reason.into(),
        }
    }
}
