//! What a sidecar trusts and presents when it calls another server over TLS.

use tonic::transport::{Certificate, ClientTlsConfig, Identity};

/// All in PEM. It has no `Debug`, because it holds a key.
#[derive(Clone, Default)]
pub struct Pems {
    /// Trusted instead of the system's roots.
    pub ca: Option<Vec<u8>>,
    /// The client's certificate and key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl Pems {
    pub fn for_grpc(&self) -> ClientTlsConfig {
        let config = match &self.ca {
            Some(ca) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(ca)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        match &self.identity {
            Some((certificate, key)) => config.identity(Identity::from_pem(certificate, key)),
            None => config,
        }
    }

    /// A client for this URL that uses no proxy and follows no redirect.
    pub fn for_http(&self, url: &str) -> reqwest::Result<reqwest::ClientBuilder> {
        let http = reqwest::Client::builder().no_proxy();
        let mut http = http.redirect(reqwest::redirect::Policy::none());
        if !url.starts_with("https:") {
            // Plain HTTP must work on a machine with no root certificates.
            return Ok(http.tls_certs_only([]));
        }
        if let Some(ca) = &self.ca {
            http = http.tls_certs_only(reqwest::Certificate::from_pem_bundle(ca)?);
        }
        if let Some((certificate, key)) = &self.identity {
            let pem = [&certificate[..], key].join(&b'\n');
            http = http.identity(reqwest::Identity::from_pem(&pem)?);
        }
        Ok(http)
    }
}
