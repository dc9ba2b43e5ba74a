//! JSON, as it comes in a request and goes in a reply.

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

use super::RestError;

pub fn parse_json<T: DeserializeOwned>(body: &[u8]) -> Result<T, RestError> {
    // serde would also fill a struct from an array.
    if !body.trim_ascii_start().starts_with(b"{") {
        return Err(RestError::invalid(
            "bad request body: expected a JSON object",
        ));
    }
    serde_json::from_slice(body).map_err(|e| RestError::invalid(format!("bad request body: {e}")))
}

/// The JSON body of a 200 answer. Paimon's Java client takes any other success for an error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply(pub Bytes);

impl Reply {
    pub fn json(value: &impl Serialize) -> Result<Self, RestError> {
        serde_json::to_vec(value)
            .map(|json| Self(json.into()))
            .map_err(|error| RestError::internal(format!("cannot write the reply: {error}")))
    }

    /// For a call that has no result.
    pub fn empty() -> Self {
        Self(Bytes::from_static(b"{}"))
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        ([(http::header::CONTENT_TYPE, "application/json")], self.0).into_response()
    }
}
