//! Reads request bodies within limits of size, time and memory.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::RestError;

pub const LARGEST_BODY: usize = 16 << 20;
/// For all bodies of calls in progress together.
const MEMORY: usize = 16 * LARGEST_BODY;
/// A value can be 2 bytes long, and takes about this many once it is parsed.
const VALUE_BYTES: usize = 200;
const MOST_VALUES: usize = 1_000_000;
/// Bodies that cost more than `SMALL` leave this much free, so that a few stalled uploads cannot
/// keep commits and renewals out.
const KEPT_FOR_SMALL: usize = 32 << 20;
const SMALL: usize = 256 << 10;
const PATIENCE: Duration = Duration::from_secs(60);

/// The memory that bodies may take.
#[derive(Debug)]
pub struct Budget(std::sync::Arc<Semaphore>);

/// A body's share of the [`Budget`], given back when dropped.
pub type Share = Option<OwnedSemaphorePermit>;

impl Default for Budget {
    fn default() -> Self {
        Self(Semaphore::new(MEMORY).into())
    }
}

impl Budget {
    pub async fn read(&self, body: Body) -> Result<(Bytes, Share), RestError> {
        let late = || {
            RestError::new(
                StatusCode::REQUEST_TIMEOUT,
                "the request body took over 60 s",
            )
        };
        tokio::time::timeout(PATIENCE, self.collect(body))
            .await
            .map_err(|_| late())?
    }

    async fn collect(&self, mut body: Body) -> Result<(Bytes, Share), RestError> {
        let (mut bytes, mut share): (_, Share) = (Vec::new(), None);
        let mut values = ValueCounter::default();
        let refusal = loop {
            let Some(frame) = body.frame().await else {
                return Ok((bytes.into(), share));
            };
            let cut = |error| RestError::invalid(format!("cannot read the request body: {error}"));
            let Ok(data) = frame.map_err(cut)?.into_data() else {
                continue;
            };
            if bytes.len() + data.len() > LARGEST_BODY || is_too_large(&body) {
                break too_large();
            }
            let cost = data.len() + values.add(&data) * VALUE_BYTES;
            if values.count > MOST_VALUES {
                let message = "the request body is over the limit of 1,000,000 JSON values";
                break RestError::new(StatusCode::PAYLOAD_TOO_LARGE, message);
            }
            if !self.grow(&mut share, cost) {
                break RestError::unavailable("too many large requests at once");
            }
            bytes.extend_from_slice(&data);
        };
        drop((bytes, share));
        discard(body).await;
        Err(refusal)
    }

    fn grow(&self, share: &mut Share, cost: usize) -> bool {
        let held = share.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        if held + cost > SMALL && self.0.available_permits() < cost + KEPT_FOR_SMALL {
            return false;
        }
        let Ok(more) = self.0.clone().try_acquire_many_owned(cost as u32) else {
            return false;
        };
        match share {
            Some(share) => share.merge(more),
            None => *share = Some(more),
        }
        true
    }
}

/// Counts the values of JSON that arrives in pieces, by the `[`, `{` or `,` before each.
#[derive(Default)]
struct ValueCounter {
    count: usize,
    in_string: bool,
    escaped: bool,
}

impl ValueCounter {
    /// Gives the number in this piece.
    fn add(&mut self, piece: &[u8]) -> usize {
        let before = self.count;
        for byte in piece {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' => self.escaped = self.in_string,
                b'"' => self.in_string = !self.in_string,
                b'[' | b'{' | b',' if !self.in_string => self.count += 1,
                _ => {}
            }
        }
        self.count - before
    }
}

/// Whether the body announces more than the limit.
pub fn is_too_large(body: &Body) -> bool {
    body.size_hint().lower() > LARGEST_BODY as u64
}

pub async fn refuse(body: Body) -> RestError {
    discard(body).await;
    too_large()
}

/// Reads on for a while: a client that is still sending would see a reset, not the reason.
async fn discard(body: Body) {
    let mut rest = http_body_util::Limited::new(body, 4 * LARGEST_BODY);
    let discard = async { while let Some(Ok(_)) = rest.frame().await {} };
    _ = tokio::time::timeout(Duration::from_secs(5), discard).await;
}

pub fn too_large() -> RestError {
    RestError::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        "the request body is over the limit of 16 MiB",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn memory_is_bounded_and_given_back() {
        let budget = Budget(Semaphore::new(10).into());
        let held = budget.read(Body::from("12345678")).await.unwrap();
        let refused = budget.read(Body::from("123")).await.unwrap_err();
        assert_eq!(refused.status, StatusCode::SERVICE_UNAVAILABLE);
        drop(held);
        assert_eq!(budget.read(Body::from("123")).await.unwrap().0, "123");
    }

    #[test]
    fn values_are_counted_alike_wherever_the_json_is_cut() {
        let json = br#"{"a,\"[": [1, {"b": "\\"}, "{"]}"#;
        for cut in 0..json.len() {
            let mut values = ValueCounter::default();
            assert_eq!(values.add(&json[..cut]) + values.add(&json[cut..]), 5);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_that_never_ends_is_given_up() {
        let silent = futures::stream::pending::<Result<Bytes, std::io::Error>>();
        let error = Budget::default()
            .read(Body::from_stream(silent))
            .await
            .unwrap_err();
        assert_eq!(error.status, StatusCode::REQUEST_TIMEOUT);
    }
}
