//! The flags that say which sidecars a command talks to.

use std::path::PathBuf;
use std::time::Duration;

use leasegate_client::Client;

use super::exit::Failure;
use crate::access::{read_certificates, read_identity, read_secret};
use crate::values::{addresses, duration};

/// How to reach the sidecars.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Target {
    /// Sidecars, separated by commas: host:port, an http:// or https:// URL, or unix:PATH
    #[arg(
        long,
        global = true,
        env = "LEASEGATE_ENDPOINT",
        value_name = "URL,URL",
        value_parser = addresses,
        default_value = "127.0.0.1:7420"
    )]
    pub endpoint: String,
    /// How long to keep trying when no sidecar can answer
    #[arg(long, global = true, env = "LEASEGATE_TIMEOUT", default_value = "2s", value_parser = duration)]
    timeout: Duration,
    /// The bearer credential. Prefer the variable: other users can see a command line
    #[arg(
        long,
        global = true,
        env = "LEASEGATE_AUTH_TOKEN",
        value_name = "SECRET",
        hide_env_values = true
    )]
    pub auth_token: Option<String>,
    /// A file that holds the bearer credential
    #[arg(
        long,
        global = true,
        env = "LEASEGATE_AUTH_TOKEN_FILE",
        value_name = "FILE",
        conflicts_with = "auth_token"
    )]
    auth_token_file: Option<PathBuf>,
    /// Use TLS, and trust the certificates in this PEM file
    #[arg(long, global = true, env = "LEASEGATE_CA", value_name = "FILE")]
    pub ca: Option<PathBuf>,
    /// Use mutual TLS, with the certificate in this PEM file
    #[arg(
        long,
        global = true,
        env = "LEASEGATE_CLIENT_CERT",
        value_name = "FILE",
        requires = "client_key"
    )]
    pub client_cert: Option<PathBuf>,
    /// The key of --client-cert
    #[arg(
        long,
        global = true,
        env = "LEASEGATE_CLIENT_KEY",
        value_name = "FILE",
        requires = "client_cert"
    )]
    pub client_key: Option<PathBuf>,
}

impl Target {
    /// A client that connects at its first call.
    pub fn client(&self) -> Result<Client, Failure> {
        let mut builder = Client::builder(&self.endpoint).timeout(self.timeout);
        if let Some(token) = &self.auth_token {
            builder = builder.auth_token(token.trim());
        }
        if let Some(path) = &self.auth_token_file {
            builder = builder.auth_token(read_secret(path).map_err(Failure::usage)?);
        }
        if let Some(ca) = &self.ca {
            builder = builder.ca(read_certificates(ca).map_err(Failure::usage)?);
        }
        if let (Some(certificate), Some(key)) = (&self.client_cert, &self.client_key) {
            let (certificate, key) = read_identity(certificate, key).map_err(Failure::usage)?;
            builder = builder.identity(certificate, key);
        }
        Ok(builder.lazy()?)
    }
}
