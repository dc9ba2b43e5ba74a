//! A failed REST call. Each protocol gives it a body of its own shape.

use http::StatusCode;
use serde::Serialize;

use crate::error::Failure;
use crate::turns::CommitError;

const UNKNOWN: &str = "outcome unknown: ";
const UNAVAILABLE: &str = "unavailable: ";

/// The kind of thing that an error is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ResourceType {
    Database,
    Table,
    Column,
    Snapshot,
    Schema,
    Partition,
    Branch,
    Tag,
    View,
    Dialect,
    Function,
    Definition,
}

/// A failed REST call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct RestError {
    pub status: StatusCode,
    pub message: String,
    pub resource: Option<(ResourceType, String)>,
    /// The parts of an upstream's own answer that are passed on as they came.
    pub verbatim: Option<Box<Verbatim>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Verbatim {
    pub body: Option<bytes::Bytes>,
    pub retry_after: Option<http::HeaderValue>,
}

impl RestError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
            resource: None,
            verbatim: None,
        }
    }

    /// 400.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// 404.
    pub fn not_found(kind: ResourceType, name: impl ToString) -> Self {
        let name = name.to_string();
        Self::new(
            StatusCode::NOT_FOUND,
            format!("{kind:?} {name} does not exist"),
        )
        .about(kind, name)
    }

    /// 409.
    pub fn exists(kind: ResourceType, name: impl ToString) -> Self {
        let name = name.to_string();
        Self::new(
            StatusCode::CONFLICT,
            format!("{kind:?} {name} already exists"),
        )
        .about(kind, name)
    }

    /// 500, for a fault that is not a write in doubt.
    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    /// 500: the write may have taken effect. Not 503, which clients take as leave to send it again.
    pub fn unknown(cause: impl std::fmt::Display) -> Self {
        Self::internal(format!("{UNKNOWN}{cause}"))
    }

    /// 501.
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_IMPLEMENTED, message)
    }

    /// 503: surely nothing was published.
    pub fn unavailable(cause: impl std::fmt::Display) -> Self {
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("{UNAVAILABLE}{cause}"),
        )
    }

    /// Whether a write that failed so may have taken effect.
    pub fn is_in_doubt(&self) -> bool {
        self.status == StatusCode::INTERNAL_SERVER_ERROR
    }

    /// Whether a write went unanswered, which a repeat may put right.
    pub fn is_unknown(&self) -> bool {
        self.is_in_doubt() && self.message.starts_with(UNKNOWN)
    }

    /// The message, without the words that say what kind of error it is.
    pub fn cause(&self) -> &str {
        let mut kinds = [UNKNOWN, UNAVAILABLE].into_iter();
        kinds
            .find_map(|it| self.message.strip_prefix(it))
            .unwrap_or(&self.message)
    }

    /// For a call that only reads. A repair that it left in doubt is not its caller's concern, and
    /// a 500 for the head would fail a commit.
    pub fn of_a_read(self) -> Self {
        match self.is_unknown() {
            true => Self::unavailable(self.cause()),
            false => self,
        }
    }

    pub fn about(mut self, kind: ResourceType, name: impl ToString) -> Self {
        self.resource = Some((kind, name.to_string()));
        self
    }

    pub fn with_message(mut self, message: impl Into<String>) -> Self {
        self.message = message.into();
        self
    }
}

impl From<Failure> for RestError {
    fn from(failure: Failure) -> Self {
        match failure.code {
            _ if failure.is_unknown() => Self::unknown(failure),
            tonic::Code::InvalidArgument => Self::invalid(failure.message),
            _ => Self::unavailable(failure),
        }
    }
}

impl CommitError for RestError {
    fn no_lease(failure: Failure) -> Self {
        match failure.code {
            tonic::Code::InvalidArgument => Self::invalid(failure.message),
            _ => Self::unavailable(format_args!("no commit lease: {failure}")),
        }
    }

    fn is_in_doubt(&self) -> bool {
        self.is_in_doubt()
    }

    fn summary(&self) -> impl std::fmt::Display {
        self.status
    }
}
