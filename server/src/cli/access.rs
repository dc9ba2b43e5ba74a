//! The flags that say who may call a sidecar.

use std::path::PathBuf;

use crate::access::{Policy, Tls, TlsFiles, Tokens, read_certificates, read_identity};
use crate::pems::Pems;
use crate::rest::Upstream;
use crate::sidecar::Address;

#[derive(clap::Args)]
#[command(next_help_heading = "Access")]
pub struct AccessFlags {
    /// Admit only the bearer tokens in this file, which is read again when it changes
    #[arg(long, env = "LEASEGATE_AUTH_FILE", value_name = "FILE")]
    auth_file: Option<PathBuf>,
    /// Serve gRPC and HTTP over TLS, with the certificate chain in this PEM file
    #[arg(
        long,
        env = "LEASEGATE_TLS_CERT",
        value_name = "FILE",
        requires = "tls_key"
    )]
    tls_cert: Option<PathBuf>,
    /// The key of --tls-cert
    #[arg(
        long,
        env = "LEASEGATE_TLS_KEY",
        value_name = "FILE",
        requires = "tls_cert"
    )]
    tls_key: Option<PathBuf>,
    /// Admit only callers with a certificate that one in this PEM file signed
    #[arg(
        long,
        env = "LEASEGATE_TLS_CLIENT_CA",
        value_name = "FILE",
        requires = "tls_cert"
    )]
    tls_client_ca: Option<PathBuf>,
    /// Listen beyond loopback without credentials: whoever can connect may do everything
    #[arg(long, env = "LEASEGATE_ALLOW_ANONYMOUS")]
    allow_anonymous: bool,
}

impl AccessFlags {
    /// Reads the files, and refuses to let just anyone in from beyond loopback.
    pub fn policy<'a>(
        &self,
        addresses: impl IntoIterator<Item = &'a Address>,
    ) -> Result<Policy, String> {
        let files = (self.tls_cert.clone().zip(self.tls_key.clone())).map(|(certificate, key)| {
            let client_ca = self.tls_client_ca.clone();
            TlsFiles {
                certificate,
                key,
                client_ca,
            }
        });
        let policy = Policy {
            tokens: self.auth_file.as_deref().map(Tokens::follow).transpose()?,
            tls: files.map(Tls::follow).transpose()?,
        };
        for address in addresses.into_iter().filter(|it| !it.is_local()) {
            match (policy.asks_for_credentials(), &policy.tls) {
                (true, Some(_)) => {}
                (true, None) => tracing::warn!(%address, "bearer tokens travel without TLS"),
                (false, _) if self.allow_anonymous => {
                    tracing::warn!(%address, "whoever can connect may do everything");
                }
                (false, _) => {
                    return Err(format!(
                        "{address} is beyond loopback, and whoever can connect could revoke \
                         leases and drop tables: give --auth-file or --tls-client-ca, or \
                         --allow-anonymous if that is meant"
                    ));
                }
            }
        }
        Ok(policy)
    }
}

/// The files of three flags such as `--etcd-ca`, `--etcd-cert` and `--etcd-key`.
pub fn read_pems(
    ca: &Option<PathBuf>,
    certificate: &Option<PathBuf>,
    key: &Option<PathBuf>,
) -> Result<Pems, String> {
    let files = certificate.as_deref().zip(key.as_deref());
    Ok(Pems {
        ca: ca.as_deref().map(read_certificates).transpose()?,
        identity: (files.map(|(certificate, key)| read_identity(certificate, key))).transpose()?,
    })
}

/// The way to the catalog that `flag` names, with the files of its CA, and of our certificate and key.
pub fn open_upstream(
    flag: &str,
    url: &url::Url,
    [ca, certificate, key]: [&Option<PathBuf>; 3],
) -> Result<Upstream, String> {
    if url.scheme() == "http" && (ca.is_some() || certificate.is_some()) {
        return Err(format!(
            "TLS is configured for the upstream, so {flag} needs https"
        ));
    }
    let upstream = Upstream::new(url, &read_pems(ca, certificate, key)?);
    upstream.map_err(|error| format!("cannot use {flag}: {error:?}"))
}
