//! A REST call, free of HTTP.

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::Route;
use crate::rest::{RestError, parse_json};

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
