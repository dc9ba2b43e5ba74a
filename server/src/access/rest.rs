//! What the checks of Paimon's and Iceberg's routes share.

use axum::extract::Request;
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;

use super::Caller;
use crate::rest::{Budget, RestError};

/// Counts one write against the caller's rate.
pub fn spend_one(caller: &Caller) -> Result<(), RestError> {
    let spent = caller.spend_write();
    spent.map_err(|it| RestError::new(http::StatusCode::TOO_MANY_REQUESTS, it.message))
}

/// Whether an upstream that decodes first, decodes twice or drops `;parameters` could take a
/// segment for other names than the ones that were checked.
pub fn may_be_read_otherwise(segment: &str) -> bool {
    let text = percent_decode_str(segment).decode_utf8_lossy();
    text.contains(['/', '\\', '%', ';', '?', '#']) || text.contains(char::is_control)
}

/// A field that is given twice is an error, so no reader can pick another value than this one.
pub async fn peek<T: DeserializeOwned>(
    request: &mut Request,
    bodies: &Budget,
) -> Result<T, RestError> {
    let (body, _share) = bodies.read(std::mem::take(request.body_mut())).await?;
    let parsed = serde_json::from_slice(&body);
    *request.body_mut() = body.into();
    parsed.map_err(|error| RestError::invalid(format!("bad request body: {error}")))
}
