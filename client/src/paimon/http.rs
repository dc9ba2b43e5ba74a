//! One HTTP exchange with a catalog: bounded in time and size, and never repeated.

use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Error;

const MAX_BODY_BYTES: usize = 16 << 20;
const MAX_MESSAGE_CHARS: usize = 1000;

/// How to reach a catalog.
#[derive(Clone)]
pub struct Config {
    url: String,
    pub(super) warehouse: Option<String>,
    headers: Vec<(String, String)>,
    ca_pem: Option<Vec<u8>>,
    identity_pem: Option<Vec<u8>>,
    timeout: Duration,
}

impl Config {
    /// A catalog at this URL, which is what Paimon clients call `uri`.
    pub fn new(url: impl Into<String>) -> Self {
        let timeout = Duration::from_secs(30);
        Self {
            url: url.into(),
            warehouse: None,
            headers: Vec::new(),
            ca_pem: None,
            identity_pem: None,
            timeout,
        }
    }

    /// The warehouse to ask for, if the catalog serves several.
    pub fn warehouse(mut self, warehouse: impl Into<String>) -> Self {
        self.warehouse = Some(warehouse.into());
        self
    }

    /// Sends this bearer token with every request.
    pub fn bearer_token(self, token: &str) -> Self {
        self.header(AUTHORIZATION.as_str(), format!("Bearer {token}"))
    }

    /// Sends this header with every request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Trusts these PEM certificates instead of the system's.
    pub fn ca_pem(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.ca_pem = Some(pem.into());
        self
    }

    /// Uses mutual TLS, with this PEM certificate chain and key.
    pub fn identity(mut self, certificate: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Self {
        self.identity_pem = Some([certificate.as_ref(), b"\n", key.as_ref()].concat());
        self
    }

    /// How long one request may take: 30 s unless set.
    pub fn request_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }
}

impl<T: AsRef<str>> From<T> for Config {
    fn from(url: T) -> Self {
        Self::new(url.as_ref())
    }
}

/// The headers, and even the URL, may hold secrets.
impl std::fmt::Debug for Config {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Config")
            .field("warehouse", &self.warehouse)
            .finish_non_exhaustive()
    }
}

/// A failed call.
#[derive(Debug)]
pub(super) struct Failure {
    pub error: Error,
    /// What a 404 says is missing, such as `SNAPSHOT`.
    pub missing: Option<String>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            error,
            missing: None,
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

fn is_loopback(url: &url::Url) -> bool {
    let is_own = |ip: std::net::IpAddr| ip.to_canonical().is_loopback() || ip.is_unspecified();
    match url.host() {
        Some(url::Host::Ipv4(ip)) => is_own(ip.into()),
        Some(url::Host::Ipv6(ip)) => is_own(ip.into()),
        Some(url::Host::Domain(name)) => {
            name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
        }
        None => false,
    }
}

#[derive(Clone, Debug)]
pub(super) struct Http {
    client: reqwest::Client,
    /// The URL so far, without a trailing slash.
    base: String,
    headers: HeaderMap,
}

impl Http {
    pub fn new(config: &Config) -> Result<Self, Error> {
        let invalid = |why: &str| Error::Invalid(format!("the catalog's URL {why}"));
        let url = url::Url::parse(&config.url)
            .map_err(|error| invalid(&format!("is not valid: {error}")))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid("must start with http:// or https://"));
        }
        if url.query().is_some() || url.fragment().is_some() || url.authority().contains('@') {
            return Err(invalid("must have no query, fragment or user name"));
        }
        // A redirect or a retry could send a commit twice.
        let mut client = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(config.timeout / 2)
            .timeout(config.timeout);
        // A proxy could not reach this machine's loopback, and would be shown the credentials.
        if is_loopback(&url) {
            client = client.no_proxy();
        }
        if let Some(pem) = &config.ca_pem {
            let roots = reqwest::Certificate::from_pem_bundle(pem)
                .ok()
                .filter(|roots| !roots.is_empty());
            let roots = roots
                .ok_or_else(|| Error::Invalid("the CA file holds no PEM certificate".into()))?;
            client = client.tls_certs_only(roots);
        } else if url.scheme() == "http" {
            // Plain HTTP must work on a machine with no root certificates.
            client = client.tls_certs_only([]);
        }
        if let Some(pem) = &config.identity_pem {
            let unreadable = |_| Error::Invalid("the certificate or its key is not PEM".into());
            client = client.identity(reqwest::Identity::from_pem(pem).map_err(unreadable)?);
        }
        let mut http = Self {
            client: client
                .build()
                .map_err(|error| Error::Invalid(causes(&error)))?,
            base: format!("{}/v1", url.as_str().trim_end_matches('/')),
            headers: HeaderMap::new(),
        };
        for (name, value) in &config.headers {
            http.set_header(name, value)?;
        }
        Ok(http)
    }

    pub fn set_header(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let (Ok(key), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value))
        else {
            return Err(Error::Invalid(format!(
                "the header {name:?} has a character that HTTP does not allow"
            )));
        };
        value.set_sensitive(true);
        self.headers.insert(key, value);
        Ok(())
    }

    pub fn has_header(&self, name: &str) -> bool {
        self.headers.contains_key(name)
    }

    /// Puts every later path under this segment.
    pub fn descend(&mut self, segment: &str) {
        self.base = format!("{}/{}", self.base, encode(segment));
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        parse(
            &self
                .send(self.client.get(format!("{}/{path}", self.base)))
                .await?,
        )
    }

    /// Returns the reply's body, which some calls leave empty.
    pub async fn post(&self, path: &str, body: &Value) -> Result<Vec<u8>, Failure> {
        self.send(self.client.post(format!("{}/{path}", self.base)).json(body))
            .await
    }

    async fn send(&self, request: reqwest::RequestBuilder) -> Result<Vec<u8>, Failure> {
        let mut response = request
            .headers(self.headers.clone())
            .send()
            .await
            .map_err(|error| {
                let unsent = error.is_connect() || error.is_builder();
                if unsent {
                    Error::Unavailable(causes(&error))
                } else {
                    Error::Unknown(causes(&error))
                }
            })?;
        let mut body = Vec::new();
        while let Some(chunk) = response
            .chunk()
            .await
            .map_err(|error| Error::Unknown(causes(&error)))?
        {
            if body.len() + chunk.len() > MAX_BODY_BYTES {
                return Err(Error::Protocol("it is larger than 16 MiB".into()).into());
            }
            body.extend_from_slice(&chunk);
        }
        if response.status().is_success() {
            Ok(body)
        } else {
            Err(failure(response.status().as_u16(), &body))
        }
    }
}

/// Paimon form-encodes path segments.
pub(super) fn encode(segment: &str) -> String {
    form_urlencoded::byte_serialize(segment.as_bytes()).collect()
}

pub(super) fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(body)
        .map_err(|error| Error::Protocol(shorten(&error.to_string())).into())
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ErrorBody {
    code: Option<u16>,
    message: Option<String>,
    resource_type: Option<String>,
}

fn failure(status: u16, body: &[u8]) -> Failure {
    let parsed: ErrorBody = serde_json::from_slice(body).unwrap_or_default();
    // As in Paimon's own clients, the body's code outranks the status.
    let code = parsed.code.unwrap_or(status);
    let message = parsed
        .message
        .unwrap_or_else(|| String::from_utf8_lossy(body).into_owned());
    let message = format!("{} (HTTP {code})", shorten(&message))
        .trim_start()
        .to_owned();
    let error = match code {
        401 => Error::Unauthenticated(message),
        403 => Error::Forbidden(message),
        404 => {
            return Failure {
                error: Error::NotFound(message),
                missing: parsed.resource_type,
            };
        }
        405 | 501 => Error::Unsupported(message),
        429 => Error::Unavailable(message),
        // Gateways send these about requests that they have already passed on.
        408 | 499 => Error::Unknown(message),
        400..500 => Error::BadRequest(message),
        500..600 => Error::Unknown(message),
        _ => Error::Protocol(message),
    };
    error.into()
}

fn shorten(text: &str) -> String {
    text.trim().chars().take(MAX_MESSAGE_CHARS).collect()
}

/// The error itself says only "error sending request".
fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}
