//! The way to an existing REST catalog behind the sidecar.

use std::net::IpAddr;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::response::Response;
use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderValue};
use http::uri::Authority;
use http::{Method, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use url::Url;

use super::answer::Room;
use super::body::{self, LARGEST_BODY};
use super::observe::send_upstream;
use super::{Answer, Origin, RestError};
use crate::pems::Pems;

/// Paimon's and Iceberg's Java clients give up after three minutes, so no answer is of use later.
const LONGEST_SILENCE: Duration = Duration::from_secs(170);
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REPEATS: usize = 2;

/// Headers that describe one connection, not the message.
const HOP_BY_HOP: [&str; 11] = [
    "connection",
    "expect",
    "host",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

#[derive(Debug)]
pub struct Upstream {
    /// Without a final slash.
    base: String,
    /// What the sidecar's paths have in front, and the upstream's lack.
    mount: &'static str,
    http: reqwest::Client,
    room: Room,
    /// Marks this sidecar's requests, so that it knows one that has come round again.
    via: String,
}

impl Upstream {
    pub fn new(url: &Url, tls: &Pems) -> Result<Self, reqwest::Error> {
        let http = (tls.for_http(url.as_str())?)
            .retry(reqwest::retry::never())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(LONGEST_SILENCE)
            .build()?;
        Ok(Self {
            base: url.as_str().trim_end_matches('/').to_owned(),
            mount: "",
            http,
            room: Room::new(LARGEST_BODY),
            via: format!("1.1 leasegate-{:016x}", fastrand::u64(..)),
        })
    }

    /// For a protocol that the sidecar serves under `mount`, and whose answers may be larger.
    pub fn mounted(self, mount: &'static str, largest_answer: usize) -> Self {
        let room = Room::new(largest_answer);
        Self {
            mount,
            room,
            ..self
        }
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
        let (mut parts, body) = http::Response::from(send(request, harmless).await?).into_parts();
        strip_hop_by_hop(&mut parts.headers);
        for name in [header::LOCATION, header::CONTENT_LOCATION] {
            if let Some(own) = parts.headers.get(&name).and_then(|it| self.through_us(it)) {
                parts.headers.insert(name, own);
            }
        }
        let mut response = Response::new(Body::new(body));
        (*response.status_mut(), *response.headers_mut()) = (parts.status, parts.headers);
        Ok(response)
    }

    /// A place at the upstream as a path of this sidecar's: clients cannot reach the upstream, and
    /// must not commit there.
    fn through_us(&self, place: &HeaderValue) -> Option<HeaderValue> {
        let place = place
            .to_str()
            .ok()
            .filter(|it| it.starts_with('/') || it.contains("://"))?;
        let place = Url::parse(&self.base).ok()?.join(place).ok()?;
        let path = place.as_str().strip_prefix(&self.base)?;
        // After two slashes, a client would read a host.
        let is_path = path.starts_with('/') && !path.starts_with("//");
        is_path.then(|| format!("{}{path}", self.mount).parse().ok())?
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
        self.room.read(send(request, true).await?, true).await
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
        self.room
            .read(send(request.body(body), false).await?, false)
            .await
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
            let message = "--upstream or --iceberg-upstream leads back to this sidecar";
            return Err(RestError::new(StatusCode::LOOP_DETECTED, message));
        }
        strip_hop_by_hop(&mut headers);
        let path = path.strip_prefix(self.mount).unwrap_or(path);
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

/// A read is sent again if its connection breaks: the upstream may have just closed it as idle,
/// and the pool's other ones with it.
async fn send(
    request: reqwest::RequestBuilder,
    harmless: bool,
) -> Result<reqwest::Response, RestError> {
    for _ in 0..REPEATS {
        let Some(copy) = request.try_clone().filter(|_| harmless) else {
            break;
        };
        match send_upstream(copy).await {
            Err(error) if error.is_request() && !error.is_connect() && !error.is_timeout() => {}
            answer => return answer.map_err(|error| failure(&error, harmless)),
        }
    }
    let answer = send_upstream(request).await;
    answer.map_err(|error| failure(&error, harmless))
}

/// Tells an upstream whose request this is, and by which name it called (RFC 7239).
pub fn add_forwarded(request: &mut Request, from: Option<IpAddr>, is_tls: bool) {
    let from = match from.map(|ip| ip.to_canonical()) {
        Some(IpAddr::V4(ip)) => ip.to_string(),
        Some(IpAddr::V6(ip)) => format!("\"[{ip}]\""),
        None => "unknown".into(),
    };
    let host = request
        .headers()
        .get(header::HOST)
        .map(HeaderValue::as_bytes);
    let host = host.and_then(|host| Authority::try_from(host).ok());
    let host = host.or_else(|| request.uri().authority().cloned());
    let host = host.map_or(String::new(), |host| format!(";host=\"{host}\""));
    let proto = if is_tls { "https" } else { "http" };
    if let Ok(value) = format!("for={from}{host};proto={proto}").parse() {
        request.headers_mut().append(header::FORWARDED, value);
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

pub(super) fn strip_hop_by_hop(headers: &mut HeaderMap) {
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
pub(super) fn failure(error: &reqwest::Error, harmless: bool) -> RestError {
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
