//! An existing Paimon REST catalog behind the sidecar.

mod catalog;
mod spelling;

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::response::Response;
use http::header::{self, HeaderMap, HeaderValue};
use http::{Method, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use url::Url;

use super::{RestError, body};
use crate::telemetry::requests::send_upstream;

/// Paimon's Java client gives up after three minutes, so no answer is of use later.
const LONGEST_SILENCE: Duration = Duration::from_secs(170);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Headers that describe one connection, not the message.
const HOP_BY_HOP: [&str; 10] = [
    "connection",
    "expect",
    "host",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// The way to an upstream catalog.
#[derive(Debug)]
pub struct Upstream {
    /// Without a final slash.
    base: String,
    http: reqwest::Client,
    /// Marks this sidecar's requests, so that it knows one that has come round again.
    via: String,
}

impl Upstream {
    /// `http` may bring TLS settings; the rest is set here.
    pub fn new(url: &Url, http: reqwest::ClientBuilder) -> Result<Self, reqwest::Error> {
        let http = http
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(LONGEST_SILENCE)
            .build()?;
        Ok(Self {
            base: url.as_str().trim_end_matches('/').to_owned(),
            http,
            via: format!("1.1 leasegate-{:016x}", fastrand::u64(..)),
        })
    }

    /// Reads the value of `--upstream`.
    pub fn parse_url(text: &str) -> Result<Url, String> {
        let url = Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("expected a URL that starts with http:// or https://")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("the URL must hold no credentials: each caller's own are passed on".into());
        }
        if url.query().is_some() || url.fragment().is_some() {
            return Err("the URL must have no query or fragment".into());
        }
        Ok(url)
    }

    /// Streams a request to the upstream, and its answer back. `routed` says that its route is known.
    pub async fn pass(&self, request: Request, routed: bool) -> Result<Response, RestError> {
        let (parts, body) = request.into_parts();
        let path = parts.uri.path();
        spelling::check_not_a_commit(parts.method.as_str(), path, routed)?;
        if body::is_too_large(&body) {
            return Err(body::refuse(body).await);
        }
        let harmless = parts.method.is_safe();
        let mut request = self.request(parts.method, path, parts.uri.query(), parts.headers)?;
        if !body.is_end_stream() {
            let body = Limited::new(body, body::LARGEST_BODY);
            request = request.body(reqwest::Body::wrap_stream(body.into_data_stream()));
        }
        let answer = send_upstream(request)
            .await
            .map_err(|error| failure(&error, harmless))?;
        let (mut parts, body) = http::Response::from(answer).into_parts();
        strip_hop_by_hop(&mut parts.headers);
        let mut response = Response::new(Body::new(body));
        (*response.status_mut(), *response.headers_mut()) = (parts.status, parts.headers);
        Ok(response)
    }

    /// Every request to the upstream starts here.
    fn request(
        &self,
        method: Method,
        path: &str,
        query: Option<&str>,
        mut headers: HeaderMap,
    ) -> Result<reqwest::RequestBuilder, RestError> {
        spelling::check_stable(path)?;
        let own = |via: &HeaderValue| via.to_str().is_ok_and(|via| via.contains(&self.via));
        if headers.get_all(header::VIA).iter().any(own) {
            let message = "--upstream leads back to this sidecar";
            return Err(RestError::new(StatusCode::LOOP_DETECTED, message));
        }
        strip_hop_by_hop(&mut headers);
        let url = match query {
            Some(query) => format!("{}{path}?{query}", self.base),
            None => format!("{}{path}", self.base),
        };
        Ok(self
            .http
            .request(method, url)
            .headers(headers)
            .header(header::VIA, &self.via))
    }
}

fn strip_hop_by_hop(headers: &mut HeaderMap) {
    let listed: Vec<String> = (headers.get_all(header::CONNECTION).iter())
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split(','))
        .map(|name| name.trim().to_owned())
        .collect();
    for name in listed.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

/// Only a failure to connect shows that a write never reached the upstream.
fn failure(error: &reqwest::Error, harmless: bool) -> RestError {
    let first: &(dyn std::error::Error + 'static) = error;
    let causes = || std::iter::successors(Some(first), |error| error.source());
    if causes().any(|cause| cause.is::<LengthLimitError>()) {
        return body::too_large();
    }
    // The outer error would repeat the URL, whose query may hold credentials.
    let cause = causes()
        .skip(1)
        .last()
        .map_or("no cause given".into(), ToString::to_string);
    let cause = format!("no answer from the upstream catalog: {cause}");
    if harmless || error.is_connect() || error.is_builder() {
        RestError::unavailable(cause)
    } else {
        RestError::unknown(cause)
    }
}
