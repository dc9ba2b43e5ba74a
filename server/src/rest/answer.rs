//! An upstream's whole answer, read within limits of size and memory.

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use tokio::sync::Semaphore;

use super::RestError;
use super::upstream::{failure, strip_hop_by_hop};

/// Gateways send these about requests that they have already passed on.
pub const GAVE_UP: [u16; 2] = [408, 499];

/// An Iceberg table's metadata grows with its history, and comes with each load and commit.
const LARGEST: usize = 128 << 20;
/// Past this size, only a few answers are read at a time.
const SMALL: usize = 2 << 20;
static LARGE_AT_ONCE: Semaphore = Semaphore::const_new(4);

#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Answer {
    /// `harmless` says that the request only read.
    pub(super) async fn of(
        mut response: reqwest::Response,
        harmless: bool,
    ) -> Result<Self, RestError> {
        let (mut body, mut place) = (Vec::new(), None);
        while let Some(chunk) =
            (response.chunk().await).map_err(|error| failure(&error, harmless))?
        {
            let size = body.len() + chunk.len();
            if size > LARGEST {
                let cause = "the upstream catalog's answer is over 128 MiB";
                return Err(match harmless {
                    true => RestError::unavailable(cause),
                    false => RestError::unknown(cause),
                });
            }
            if size > SMALL && place.is_none() {
                place = LARGE_AT_ONCE.acquire().await.ok();
            }
            body.extend_from_slice(&chunk);
        }
        let mut headers = std::mem::take(response.headers_mut());
        strip_hop_by_hop(&mut headers);
        Ok(Self {
            status: response.status(),
            headers,
            body: body.into(),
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
