//! A REST call and its reply, free of HTTP.

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

use super::{RestError, Route};

/// Who sent a request. The gate adds it as an extension.
#[derive(Clone, Debug)]
pub struct User(pub String);

/// A routed request whose body has been read.
#[derive(Clone, Debug)]
pub struct Call {
    pub route: Route,
    /// Decoded.
    pub query: Vec<(String, String)>,
    pub body: Bytes,
    /// The name of the caller's token, if the sidecar asks for one.
    pub user: Option<String>,
    /// Whether the client is pypaimon, which has file formats that Java lacks.
    pub is_from_python: bool,
}

impl Call {
    /// A query parameter, unless it is missing or empty.
    pub fn query(&self, name: &str) -> Option<&str> {
        let (_, value) = self.query.iter().find(|(key, _)| key == name)?;
        Some(value.as_str()).filter(|value| !value.is_empty())
    }

    /// The body, whatever its `Content-Type`: pypaimon sends none.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, RestError> {
        parse_json(&self.body)
    }
}

pub(super) fn parse_json<T: DeserializeOwned>(body: &[u8]) -> Result<T, RestError> {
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
