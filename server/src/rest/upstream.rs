//! The way to an existing REST catalog behind the sidecar.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::response::Response;
use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderValue};
use http::{Method, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use url::Url;

use super::body::{self, LARGEST_BODY};
use super::observe::send_upstream;
use super::{Origin, RestError};

/// Paimon's Java client gives up after three minutes, so no answer is of use later.
const LONGEST_SILENCE: Duration = Duration::from_secs(170);
const READ_TIMEOUT: Duration = Duration::from_secs(30);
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

    /// Streams a request to the upstream, and its answer back.
    pub async fn pass(&self, request: Request) -> Result<Response, RestError> {
        let (parts, body) = request.into_parts();
        let path = parts.uri.path();
        if body::is_too_large(&body) {
            return Err(body::refuse(body).await);
        }
        let harmless = parts.method.is_safe();
        let mut request = self.request(parts.method, path, parts.uri.query(), parts.headers)?;
        if !body.is_end_stream() {
            let body = Limited::new(body, LARGEST_BODY);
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

    /// A GET with the credentials of the request behind it.
    pub async fn get(
        &self,
        origin: &Origin,
        path: &str,
        query: Option<&str>,
    ) -> Result<Answer, RestError> {
        let mut headers = origin.headers.clone();
        // These are about the caller's own body, or would change the form of the answer.
        for name in origin.headers.keys() {
            if ["content-", "if-", "range", "accept-encoding"]
                .iter()
                .any(|start| name.as_str().starts_with(start))
            {
                headers.remove(name);
            }
        }
        let request = self.request(Method::GET, path, query, headers)?;
        let request = request
            .header(header::CACHE_CONTROL, "no-cache")
            .timeout(READ_TIMEOUT);
        Answer::to(request, true).await
    }

    /// Sends on the request behind a write. Unless the error says otherwise, it may have landed.
    pub async fn post(
        &self,
        origin: &Origin,
        path: &str,
        body: Bytes,
    ) -> Result<Answer, RestError> {
        let mut headers = origin.headers.clone();
        headers.remove(header::ACCEPT_ENCODING);
        let request = self.request(Method::POST, path, origin.query.as_deref(), headers)?;
        Answer::to(request.body(body), false).await
    }

    /// Every request to the upstream starts here.
    fn request(
        &self,
        method: Method,
        path: &str,
        query: Option<&str>,
        mut headers: HeaderMap,
    ) -> Result<reqwest::RequestBuilder, RestError> {
        check_stable(path)?;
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

/// The upstream's whole answer.
pub struct Answer {
    pub status: StatusCode,
    pub body: Bytes,
}

impl Answer {
    async fn to(request: reqwest::RequestBuilder, harmless: bool) -> Result<Self, RestError> {
        let mut response = send_upstream(request)
            .await
            .map_err(|error| failure(&error, harmless))?;
        let mut body = Vec::new();
        while let Some(chunk) = response
            .chunk()
            .await
            .map_err(|error| failure(&error, harmless))?
        {
            if body.len() + chunk.len() > LARGEST_BODY {
                let cause = "the upstream catalog's answer is over 16 MiB";
                return Err(if harmless {
                    RestError::unavailable(cause)
                } else {
                    RestError::unknown(cause)
                });
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Self {
            status: response.status(),
            body: body.into(),
        })
    }
}

/// Refuses a path that the HTTP client would rewrite on its way to the upstream.
pub fn check_stable(path: &str) -> Result<(), RestError> {
    let dots = |segment: &str| {
        matches!(
            &*segment.to_ascii_lowercase().replace("%2e", "."),
            "." | ".."
        )
    };
    if path.contains('\\') || path.split('/').any(dots) {
        let message = "a path with `.`, `..` or a backslash is not sent to the upstream";
        return Err(RestError::invalid(message));
    }
    Ok(())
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
