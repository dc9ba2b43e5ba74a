//! Posts spans for the exporter, whose own thread has no runtime.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Limited};
use opentelemetry_http::{HttpClient, HttpError};
use tokio::runtime::Handle;
use url::Url;

use crate::pems::Pems;

const LARGEST_ANSWER: usize = 1 << 20;

#[derive(Debug)]
pub struct Poster(reqwest::Client, Handle);

impl Poster {
    pub fn new(url: &Url, timeout: Duration, pems: &Pems) -> Result<Self, String> {
        let http = (pems.for_http(url.as_str())).and_then(|http| http.timeout(timeout).build());
        let http = http.map_err(|error| format!("cannot set up TLS: {error:?}"))?;
        Ok(Self(http, Handle::current()))
    }
}

#[async_trait]
impl HttpClient for Poster {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (http, request) = (self.0.clone(), request.try_into()?);
        let post = async move {
            let (head, body) = Response::from(http.execute(request).await?).into_parts();
            let body = Limited::new(body, LARGEST_ANSWER).collect().await?;
            Ok(Response::from_parts(head, body.to_bytes()))
        };
        self.1.spawn(post).await?
    }
}
