//! One gRPC connection: its address, its TLS and its credentials.

use std::time::Duration;

use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};
use tonic::{Request, Status};

use crate::{Error, trace};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// A connection that adds the credentials and the trace context to each request.
pub type Channel = InterceptedService<tonic::transport::Channel, Headers>;

#[derive(Clone, Default)]
pub(crate) struct Security {
    pub token: Option<String>,
    pub ca: Option<Certificate>,
    pub identity: Option<Identity>,
}

#[derive(Clone)]
pub struct Headers {
    authorization: Option<AsciiMetadataValue>,
}

impl Interceptor for Headers {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let headers = request.metadata_mut();
        if let Some(value) = &self.authorization {
            headers.insert("authorization", value.clone());
        }
        let span = tracing::Span::current();
        for (name, text) in [
            ("traceparent", trace::traceparent(&span)),
            ("tracestate", trace::tracestate(&span)),
        ] {
            if let (false, Ok(value)) = (text.is_empty(), text.parse()) {
                headers.insert(name, value);
            }
        }
        Ok(request)
    }
}

/// Makes connections to one address.
pub(crate) struct Dialer(Endpoint, Headers);

impl Dialer {
    pub fn new(address: &str, security: &Security) -> Result<Self, Error> {
        let authorization = security.token.as_deref().map(bearer).transpose()?;
        Ok(Self(
            endpoint(address, security)?,
            Headers { authorization },
        ))
    }

    /// A new connection, which is made at its first use.
    pub fn dial(&self) -> Channel {
        InterceptedService::new(self.0.connect_lazy(), self.1.clone())
    }
}

fn endpoint(address: &str, security: &Security) -> Result<Endpoint, Error> {
    let invalid = |cause: &dyn std::error::Error| {
        let detail = cause.source().unwrap_or(cause);
        Error::Invalid(format!("endpoint {address:?}: {detail}"))
    };
    let wants_tls = security.ca.is_some() || security.identity.is_some();
    let url = normalise(address, wants_tls)?;
    // The pings find a frozen sidecar, or a connection that drops everything, within 5 s.
    let mut endpoint = Endpoint::from_shared(url.clone())
        .map_err(|error| invalid(&error))?
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(Duration::from_secs(2))
        .keep_alive_timeout(Duration::from_secs(3))
        .keep_alive_while_idle(true);
    if url.starts_with("https:") {
        let mut tls = match &security.ca {
            Some(ca) => ClientTlsConfig::new().ca_certificate(ca.clone()),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        if let Some(identity) = &security.identity {
            tls = tls.identity(identity.clone());
        }
        endpoint = endpoint.tls_config(tls).map_err(|error| invalid(&error))?;
    }
    Ok(endpoint)
}

fn bearer(token: &str) -> Result<AsciiMetadataValue, Error> {
    let mut value = AsciiMetadataValue::try_from(format!("Bearer {token}"))
        .map_err(|_| Error::Invalid("the bearer token holds a control character".into()))?;
    value.set_sensitive(true);
    Ok(value)
}

fn normalise(address: &str, wants_tls: bool) -> Result<String, Error> {
    let invalid = |cause: &str| Err(Error::Invalid(format!("endpoint {address:?}: {cause}")));
    if address.starts_with("unix:") {
        return Ok(address.into());
    }
    let url = match address.split_once("://") {
        Some(("http", _)) if wants_tls => return invalid("TLS is configured, so use https://"),
        Some(("http" | "https", _)) => address.into(),
        Some(_) => return invalid("use host:port, http://, https:// or unix:PATH"),
        None if !address.contains(':') => return invalid("the port is missing, as in host:7420"),
        None if wants_tls => format!("https://{address}"),
        None => format!("http://{address}"),
    };
    match url::Url::parse(&url) {
        Ok(_) => Ok(url),
        Err(error) => invalid(&error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_and_port_work_as_a_url() {
        assert_eq!(normalise("db:7420", false).unwrap(), "http://db:7420");
        assert_eq!(normalise("[::1]:7420", true).unwrap(), "https://[::1]:7420");
        assert_eq!(normalise("unix:/run/lg", true).unwrap(), "unix:/run/lg");
    }

    #[test]
    fn a_bad_address_is_named() {
        for (address, tls) in [
            ("db", false),
            ("db:x", false),
            ("ftp://db", false),
            ("http://db", true),
        ] {
            let error = normalise(address, tls).unwrap_err().to_string();
            assert!(error.contains(address), "{error}");
        }
    }
}
