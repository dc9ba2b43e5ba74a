//! What can go wrong with a Paimon REST catalog.

/// Why a call to a catalog, or a change to a view, failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The caller's input is wrong. Nothing was sent.
    #[error("{0}")]
    Invalid(String),
    /// The table's options do not allow this.
    #[error("{0}")]
    Misconfigured(String),
    /// The catalog answered 400.
    #[error("the catalog rejected the request: {0}")]
    BadRequest(String),
    /// The catalog answered 401.
    #[error("the catalog does not accept these credentials: {0}")]
    Unauthenticated(String),
    /// The catalog answered 403.
    #[error("the catalog forbids this: {0}")]
    Forbidden(String),
    /// The catalog answered 404, or a view lacks the branch or snapshot that was asked for.
    #[error("not found: {0}")]
    NotFound(String),
    /// The catalog answered 405 or 501.
    #[error("the catalog does not serve this call: {0}")]
    Unsupported(String),
    /// The request had no effect, and may be tried again.
    #[error("the catalog is unavailable: {0}")]
    Unavailable(String),
    /// The request was sent and got no answer, or a server error. A write may have taken effect.
    #[error("the catalog gave no definite answer: {0}")]
    Unknown(String),
    /// The catalog's answer breaks the protocol. A write may have taken effect.
    #[error("the catalog's answer is not valid: {0}")]
    Protocol(String),
    /// Another writer held the commit lease for the whole wait.
    #[error("another writer holds the commit lease of {0}")]
    Busy(String),
    /// Several branches kept moving, so no moment was found at which all their heads held.
    #[error("the branches of {0} kept changing while they were being pinned; try again")]
    Unsettled(String),
    /// A read of one branch would give only part of the table.
    #[error(
        "{table} is read from several branches because of {option}; a scan of one would miss data"
    )]
    #[non_exhaustive]
    NotSingleBranch {
        /// The table.
        table: String,
        /// The table option that brings in the other branches.
        option: &'static str,
    },
}
