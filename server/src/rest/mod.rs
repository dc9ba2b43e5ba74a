//! What any REST catalog needs from a proxy: bounded bodies, errors that say whether a write may
//! have landed, waiting out a store's outage, and the way to an upstream.

mod answer;
mod body;
mod caller;
mod error;
pub mod observe;
mod outage;
mod reply;
mod upstream;

use http::HeaderMap;
use tokio_util::sync::CancellationToken;

pub use self::answer::{Answer, GAVE_UP, is_refusal};
pub use self::body::Budget;
pub use self::caller::Caller;
pub use self::error::{ResourceType, RestError, Verbatim};
pub use self::outage::{OutageWait, Repeat, was_away};
pub use self::reply::{Reply, parse_json};
pub use self::upstream::{Upstream, add_forwarded, check_stable};

/// The name of the token that a request came with. The gate adds it as an extension.
#[derive(Clone, Debug)]
pub struct User(pub String);

/// The request behind a call, as far as an upstream needs to know. The built-in catalog ignores it.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The request's headers, credentials included.
    pub headers: HeaderMap,
    /// The table's path, as the request spelt it.
    pub table_path: String,
    /// The request's query string, undecoded.
    pub query: Option<String>,
    /// Cancelled once nobody waits for the reply.
    pub gone: CancellationToken,
}
