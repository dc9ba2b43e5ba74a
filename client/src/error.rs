//! Why a call gave no result.

use leasegate_proto::{ERROR_DOMAIN, reason, v1};
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::{Ended, Lease};

/// Why a call gave no result. Only after [`Error::Unknown`] may it have taken effect.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Someone else has the resource, or is ahead in its queue. If an earlier attempt went
    /// unanswered, it may still leave a lease that nobody owns, for one TTL.
    #[error("{resource:?} is busy: {}", .cause)]
    #[non_exhaustive]
    Busy {
        /// The resource asked for.
        resource: String,
        /// The rival's lease. `None` if the resource is closed or is passing to a waiter.
        current: Option<Box<Lease>>,
        /// What is in the way, for people.
        cause: String,
    },
    /// The lease has ended, for good.
    #[error("the lease on {resource:?} is lost: {reason}")]
    #[non_exhaustive]
    Lost {
        /// The lease's resource. For a guard of several, all of them, with commas between.
        resource: String,
        /// How it ended.
        reason: Ended,
    },
    /// No sidecar could serve the call. Nothing was changed.
    #[error("unavailable: {0}")]
    Unavailable(String),
    /// The call was sent and not confirmed. It may have taken effect, or may yet.
    #[error("outcome unknown: {0}")]
    Unknown(String),
    /// The request is malformed, beyond a limit, or needs an upgrade of the store. Nothing was changed.
    #[error("invalid request: {0}")]
    Invalid(String),
    /// The credentials are missing, or do not allow this. Nothing was changed.
    #[error("access denied: {0}")]
    Denied(String),
}

impl Error {
    /// An [`Error::Busy`].
    pub fn busy(resource: impl Into<String>, current: Option<Lease>) -> Self {
        Self::busy_because(resource, current, "")
    }

    /// `more` is what the sidecar has said beyond who holds the resource.
    pub(crate) fn busy_because(
        resource: impl Into<String>,
        current: Option<Lease>,
        more: &str,
    ) -> Self {
        let cause = match (&current, more) {
            (Some(lease), "") => lease.describe(),
            (Some(lease), more) => format!("{}, and {more}", lease.describe()),
            (None, "") => "an earlier request waits for it, or it is closed after a revoke".into(),
            (None, more) => more.into(),
        };
        Self::Busy {
            resource: resource.into(),
            current: current.map(Box::new),
            cause,
        }
    }

    /// An [`Error::Lost`].
    pub fn lost(resource: impl Into<String>, reason: Ended) -> Self {
        Self::Lost {
            resource: resource.into(),
            reason,
        }
    }

    /// Only a reason from the sidecar itself shows that nothing was changed: a proxy or a broken
    /// connection gives the same codes after the call has gone through.
    fn classify(code: Code, reason: &str, message: String) -> Self {
        match (code, reason) {
            (_, reason::UNAVAILABLE | reason::OVERLOADED) => Self::Unavailable(message),
            (_, reason::INVALID_ARGUMENT | reason::LIMIT_REACHED | reason::UPGRADE_NEEDED)
            | (Code::InvalidArgument, _) => Self::Invalid(message),
            (Code::Unauthenticated | Code::PermissionDenied, _) => Self::Denied(message),
            _ => Self::Unknown(message),
        }
    }

    pub(crate) fn from_failure(failure: v1::Failure) -> Self {
        Self::classify(failure.code.into(), &failure.reason, failure.message)
    }

    pub(crate) fn from_status(status: &Status) -> Self {
        let info = status.get_details_error_info();
        let reason = info.filter(|info| info.domain == ERROR_DOMAIN);
        let reason = reason.map(|info| info.reason).unwrap_or_default();
        let mut message = status.message().to_owned();
        // The innermost cause is the one that says "connection refused".
        let causes = std::iter::successors(std::error::Error::source(status), |e| e.source());
        match causes.last().map(ToString::to_string) {
            Some(cause) if !message.contains(&cause) => message = format!("{message}: {cause}"),
            _ if message.is_empty() => message = status.code().description().into(),
            _ => {}
        }
        Self::classify(status.code(), &reason, message)
    }

    /// The same error for a call that changes nothing, where no outcome is in doubt.
    pub(crate) fn harmless(self) -> Self {
        match self {
            Self::Unknown(cause) => Self::Unavailable(cause),
            other => other,
        }
    }
}

#[cfg(test)]
mod tests {
    use tonic_types::ErrorDetails;

    use super::*;

    #[test]
    fn only_the_sidecars_own_word_shows_that_nothing_changed() {
        let with = |domain: &str| {
            let details = ErrorDetails::with_error_info(reason::UNAVAILABLE, domain, []);
            Error::from_status(&Status::with_error_details(
                Code::Unavailable,
                "down",
                details,
            ))
        };
        assert_eq!(with(ERROR_DOMAIN), Error::Unavailable("down".into()));
        assert_eq!(with("proxy"), Error::Unknown("down".into()));
        for code in [
            Code::Unavailable,
            Code::DeadlineExceeded,
            Code::ResourceExhausted,
        ] {
            let error = Error::from_status(&Status::new(code, "down"));
            assert_eq!(error, Error::Unknown("down".into()));
        }
    }
}
