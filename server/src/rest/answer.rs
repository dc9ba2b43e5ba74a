//! An upstream's whole answer, read within limits of size and memory.

use std::sync::Arc;
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::RestError;
use super::upstream::{failure, strip_hop_by_hop};

/// Gateways send these about requests that they have already passed on.
pub const GAVE_UP: [u16; 2] = [408, 499];

/// Whether this status, or this code in an error's body, says that the request changed nothing.
pub fn is_refusal(code: u16) -> bool {
    matches!(code, 400..=499 | 501) && !GAVE_UP.contains(&code)
}

/// Past this size, an answer needs one of a few places until it is dropped or passed on.
const SMALL: usize = 2 << 20;
const PLACES: usize = 8;
const LONGEST_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    _place: Option<Arc<OwnedSemaphorePermit>>,
}

impl Answer {
    pub fn new(status: StatusCode, headers: HeaderMap, body: impl Into<Bytes>) -> Self {
        Self {
            status,
            headers,
            body: body.into(),
            _place: None,
        }
    }
}

/// The memory that one upstream's answers may take.
#[derive(Debug)]
pub(super) struct Room {
    largest: usize,
    places: Arc<Semaphore>,
}

impl Room {
    pub fn new(largest: usize) -> Self {
        Self {
            largest,
            places: Semaphore::new(PLACES).into(),
        }
    }

    /// `harmless` says that the request only read.
    pub async fn read(
        &self,
        mut response: reqwest::Response,
        harmless: bool,
    ) -> Result<Answer, RestError> {
        let unread = |cause: String| match harmless {
            true => RestError::unavailable(cause),
            false => RestError::unknown(cause),
        };
        let (mut body, mut place) = (Vec::new(), None);
        while let Some(chunk) =
            (response.chunk().await).map_err(|error| failure(&error, harmless))?
        {
            let size = body.len() + chunk.len();
            if size > self.largest {
                return Err(unread(format!(
                    "the upstream catalog's answer is over {} MiB",
                    self.largest >> 20
                )));
            }
            if size > SMALL && place.is_none() {
                let Ok(Ok(taken)) =
                    timeout(LONGEST_WAIT, self.places.clone().acquire_owned()).await
                else {
                    return Err(unread(
                        "too many large answers of the upstream catalog at once".into(),
                    ));
                };
                place = Some(Arc::new(taken));
            }
            body.extend_from_slice(&chunk);
        }
        let mut headers = std::mem::take(response.headers_mut());
        strip_hop_by_hop(&mut headers);
        Ok(Answer {
            _place: place,
            ..Answer::new(response.status(), headers, body)
        })
    }
}

impl IntoResponse for Answer {
    fn into_response(mut self) -> Response {
        // The body may have been changed.
        self.headers.remove(http::header::CONTENT_LENGTH);
        (self.status, self.headers, axum::body::Body::from(self.body)).into_response()
    }
}
