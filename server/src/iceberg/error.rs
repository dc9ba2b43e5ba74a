//! Iceberg's error body, as the sidecar writes it and as a catalog does.

use axum::response::{IntoResponse, Response};
use http::{HeaderValue, Method, StatusCode, header};
use serde_json::{Value, json};

use crate::rest::{Answer, RestError, is_refusal};

const LONGEST_QUOTE: usize = 1000;

/// No POST gets a 503 from the sidecar itself. That would say that nothing has changed, when the
/// request may be the repeat of a commit whose first copy is still on its way.
pub fn error_response(method: &Method, mut error: RestError) -> Response {
    if method == Method::POST && error.status == StatusCode::SERVICE_UNAVAILABLE {
        error.status = StatusCode::INTERNAL_SERVER_ERROR;
    }
    error_answer(error).into_response()
}

pub fn error_answer(error: RestError) -> Answer {
    let kind = match error.status.as_u16() {
        401 => "NotAuthorizedException",
        403 => "ForbiddenException",
        404 => "NoSuchTableException",
        409 => "CommitFailedException",
        429 => "TooManyRequestsException",
        400..=499 => "BadRequestException",
        501 => "UnsupportedOperationException",
        503 => "ServiceUnavailableException",
        _ if error.is_unknown() => "CommitStateUnknownException",
        _ => "ServiceFailureException",
    };
    let body =
        json!({"error": {"message": error.message, "type": kind, "code": error.status.as_u16()}});
    let json = (
        header::CONTENT_TYPE,
        HeaderValue::from_static("application/json"),
    );
    Answer::new(error.status, [json].into_iter().collect(), body.to_string())
}

/// What a catalog's answer says of a request. The texts are for messages.
#[derive(Debug, PartialEq, Eq)]
pub enum Said {
    Done,
    Conflict(String),
    Refused(String),
    Unclear(String),
}

impl Said {
    pub fn by(answer: &Answer) -> Self {
        if answer.status.is_success() {
            return Self::Done;
        }
        let body: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
        let status = answer.status.as_u16();
        let mut words = format!("the upstream catalog answered {status}");
        let quote = body["error"]["message"].as_str();
        words.extend(quote.map(|it| format!(": {}", &it[..it.floor_char_boundary(LONGEST_QUOTE)])));
        // Java believes the body's code, and Python the status.
        let code = u16::try_from(body["error"]["code"].as_u64().unwrap_or(0)).unwrap_or(0);
        let codes = [status, if code == 0 { status } else { code }];
        match codes.into_iter().all(is_refusal) {
            false => Self::Unclear(words),
            true if codes.contains(&409) => Self::Conflict(words),
            true => Self::Refused(words),
        }
    }
}
