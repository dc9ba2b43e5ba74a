//! The calls that are made to the Iceberg catalog, so that a simulation can stand in for it.

use async_trait::async_trait;
use axum::extract::Request;
use axum::response::Response;
use bytes::Bytes;

use crate::rest::{Answer, Origin, RestError, Upstream};

/// As the methods of [`Upstream`]. Paths are the sidecar's own.
#[async_trait]
pub trait Catalog: Send + Sync + 'static {
    async fn pass(&self, request: Request) -> Result<Response, RestError>;
    async fn get(
        &self,
        origin: &Origin,
        path: &str,
        query: Option<&str>,
    ) -> Result<Answer, RestError>;
    async fn post(&self, origin: &Origin, path: &str, body: Bytes) -> Result<Answer, RestError>;
}

#[async_trait]
impl Catalog for Upstream {
    async fn pass(&self, request: Request) -> Result<Response, RestError> {
        self.pass(request).await
    }

    async fn get(
        &self,
        origin: &Origin,
        path: &str,
        query: Option<&str>,
    ) -> Result<Answer, RestError> {
        self.get(origin, path, query).await
    }

    async fn post(&self, origin: &Origin, path: &str, body: Bytes) -> Result<Answer, RestError> {
        self.post(origin, path, body).await
    }
}
