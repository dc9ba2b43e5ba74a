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
const PATIENCE: Duration = Duration::from_secs(60);

/// The memory that bodies may take.
#[derive(Debug)]
pub struct Budget(std::sync::Arc<Semaphore>);

/// A body's share of the [`Budget`], given back when dropped.
pub type Share = Option<OwnedSemaphorePermit>;

impl Budget {
    pub fn new() -> Self {
        Self(Semaphore::new(MEMORY).into())
    }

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
        while let Some(frame) = body.frame().await {
            let cut = |error| RestError::invalid(format!("cannot read the request body: {error}"));
            let Ok(data) = frame.map_err(cut)?.into_data() else {
                continue;
            };
            if bytes.len() + data.len() > LARGEST_BODY || is_too_large(&body) {
                drop((bytes, share));
                return Err(refuse(body).await);
            }
            let more = self.0.clone().try_acquire_many_owned(data.len() as u32);
            let more =
                more.map_err(|_| RestError::unavailable("too many large requests at once"))?;
            match &mut share {
                Some(share) => share.merge(more),
                None => share = Some(more),
            }
            bytes.extend_from_slice(&data);
        }
        Ok((bytes.into(), share))
    }
}

/// Whether the body announces more than the limit.
pub fn is_too_large(body: &Body) -> bool {
    body.size_hint().lower() > LARGEST_BODY as u64
}

/// Reads on for a while: a client that is still sending would see a reset, not the reason.
pub async fn refuse(body: Body) -> RestError {
    let mut rest = http_body_util::Limited::new(body, 4 * LARGEST_BODY);
    let discard = async { while let Some(Ok(_)) = rest.frame().await {} };
    _ = tokio::time::timeout(Duration::from_secs(5), discard).await;
    too_large()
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

    #[tokio::test(start_paused = true)]
    async fn a_body_that_never_ends_is_given_up() {
        let silent = futures::stream::pending::<Result<Bytes, std::io::Error>>();
        let error = Budget::new()
            .read(Body::from_stream(silent))
            .await
            .unwrap_err();
        assert_eq!(error.status, StatusCode::REQUEST_TIMEOUT);
    }
}
