//! Paimon's error body. Its clients pick their exception from `code` and `resourceType`.

use axum::response::{IntoResponse, Response};
use http::StatusCode;

use super::masking::legible;
use crate::rest::{Reply, RestError};

pub fn error_response(error: RestError) -> Response {
    let (kind, name) = error.resource.unzip();
    let mut message = legible(&error.message);
    // Java uses these as format strings, and at a `%` throws another exception without them.
    if let StatusCode::BAD_REQUEST | StatusCode::NOT_IMPLEMENTED = error.status {
        message = message.replace('%', "\u{ff05}");
    }
    let verbatim = error.verbatim.unwrap_or_default();
    let body = verbatim.body.unwrap_or_else(|| {
        serde_json::json!({
            "code": error.status.as_u16(),
            "message": message,
            "resourceType": kind,
            "resourceName": name,
        })
        .to_string()
        .into()
    });
    let retry_after = verbatim
        .retry_after
        .map(|it| [(http::header::RETRY_AFTER, it)]);
    (error.status, retry_after, Reply(body)).into_response()
}
