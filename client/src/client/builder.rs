//! How to reach the sidecars.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tonic::transport::{Certificate, Identity};

use super::{Client, DEFAULT_TIMEOUT};
use crate::transport::{Dialer, Security, Session, Transport};
use crate::{Clock, Error};

/// Settings for a [`Client`], from [`Client::builder`].
#[derive(Clone)]
#[must_use]
pub struct Builder {
    endpoints: String,
    security: Security,
    timeout: Duration,
}

impl Builder {
    pub(super) fn new(endpoints: &str) -> Self {
        Self {
            endpoints: endpoints.into(),
            security: Security::default(),
            timeout: DEFAULT_TIMEOUT,
        }
    }

    /// Sends this bearer token with every call.
    pub fn auth_token(mut self, token: impl Into<String>) -> Self {
        self.security.token = Some(token.into());
        self
    }

    /// Uses TLS, trusting these PEM certificates instead of the system's.
    pub fn ca(mut self, pem: impl AsRef<[u8]>) -> Self {
        self.security.ca = Some(Certificate::from_pem(pem));
        self
    }

    /// Uses mutual TLS, with this PEM certificate chain and key.
    pub fn identity(mut self, certificate: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Self {
        self.security.identity = Some(Identity::from_pem(certificate, key));
        self
    }

    /// How long a failing call is tried again, on top of any wait: 5 s by default. Each endpoint is
    /// tried at least once, for up to 4 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Connects, and fails if no endpoint answers.
    pub async fn connect(self) -> Result<Client, Error> {
        let client = self.lazy()?;
        client.reach_any().await?;
        Ok(client)
    }

    /// Makes a client that connects at its first call.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn lazy(self) -> Result<Client, Error> {
        let mut transports = Vec::<Arc<dyn Transport>>::new();
        let addresses = self.endpoints.split(',').map(str::trim);
        for address in addresses.filter(|address| !address.is_empty()) {
            let dialer = Dialer::new(address, &self.security)?;
            transports.push(Arc::new(Session::new(address.into(), dialer)));
        }
        if transports.is_empty() {
            return Err(Error::Invalid("no endpoint was given".into()));
        }
        let id = uuid::Uuid::new_v4().as_u128();
        Ok(Client::new(transports, Clock::default(), self.timeout, id))
    }
}

// By hand, to keep the credentials out of logs.
impl fmt::Debug for Builder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Builder")
            .field("endpoints", &self.endpoints)
            .finish_non_exhaustive()
    }
}
