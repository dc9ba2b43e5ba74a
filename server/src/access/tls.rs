//! The listeners' TLS, and PEM files.

use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::sign::CertifiedKey;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::reload::{self, read_file};

#[derive(Clone)]
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// With this, callers need a certificate that it signed.
    pub client_ca: Option<PathBuf>,
}

impl TlsFiles {
    fn paths(&self) -> Vec<PathBuf> {
        let paths = [&self.certificate, &self.key].into_iter();
        paths.chain(&self.client_ca).cloned().collect()
    }

    /// `contents` are in the order of [`paths`](Self::paths).
    fn config(&self, contents: &[Vec<u8>]) -> Result<Arc<ServerConfig>, String> {
        let (chain, key) = identity((&self.certificate, &contents[0]), (&self.key, &contents[1]))?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?;
        let builder = match &self.client_ca {
            None => builder.with_no_client_auth(),
            Some(path) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates(path, &contents[2])?);
                // The gate asks for the certificate, not the handshake: a kubelet's probe has none.
                let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
                let verifier = verifier.allow_unauthenticated().build();
                builder.with_client_cert_verifier(verifier.map_err(|error| bad(path, error))?)
            }
        };
        let config = builder.with_single_cert(chain, key);
        let mut config = config.map_err(|error| bad(&self.certificate, error))?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(config.into())
    }
}

/// The settings for the next handshake, kept up to date with their files.
pub struct Tls {
    config: Arc<RwLock<Arc<ServerConfig>>>,
    mutual: bool,
    _reloader: AbortOnDropHandle<()>,
}

impl Tls {
    /// Call it inside a tokio runtime.
    pub fn follow(files: TlsFiles) -> Result<Self, String> {
        let (paths, mutual) = (files.paths(), files.client_ca.is_some());
        let first = reload::read_files(&paths)?;
        let config = Arc::new(RwLock::new(files.config(&first)?));
        let shared = config.clone();
        let apply = move |contents: &[Vec<u8>]| {
            *shared.write().unwrap_or_else(PoisonError::into_inner) = files.config(contents)?;
            Ok(())
        };
        let reloader = tokio::spawn(reload::follow("certificates", paths, first, apply));
        Ok(Self {
            config,
            mutual,
            _reloader: AbortOnDropHandle::new(reloader),
        })
    }

    pub fn is_mutual(&self) -> bool {
        self.mutual
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        let config = self.config.read().unwrap_or_else(PoisonError::into_inner);
        config.clone().into()
    }
}

fn bad(path: &Path, cause: impl std::fmt::Display) -> String {
    format!("cannot use {}: {cause}", path.display())
}

/// The PEM parser's own errors may quote a key, so they are not passed on.
fn certificates(path: &Path, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let parsed = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>();
    let parsed = parsed.ok().filter(|chain| !chain.is_empty());
    parsed.ok_or_else(|| bad(path, "it holds no certificate in PEM form"))
}

fn identity(
    (chain_path, chain): (&Path, &[u8]),
    (key_path, key): (&Path, &[u8]),
) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), String> {
    let chain = certificates(chain_path, chain)?;
    let key = PrivateKeyDer::from_pem_slice(key)
        .map_err(|_| bad(key_path, "it holds no unencrypted private key in PEM form"))?;
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    match CertifiedKey::from_der(chain.clone(), key.clone_key(), &provider) {
        Ok(_) => Ok((chain, key)),
        Err(error) => {
            let cause = format!("it is not the key of {}: {error}", chain_path.display());
            Err(bad(key_path, cause))
        }
    }
}

/// A PEM file that holds at least one certificate.
pub fn read_certificates(path: &Path) -> Result<Vec<u8>, String> {
    let pem = read_file(path)?;
    certificates(path, &pem)?;
    Ok(pem)
}

/// A certificate chain and its key, both in PEM.
pub fn read_identity(certificate: &Path, key: &Path) -> Result<(Vec<u8>, Vec<u8>), String> {
    let (chain_pem, key_pem) = (read_file(certificate)?, read_file(key)?);
    identity((certificate, &chain_pem), (key, &key_pem))?;
    Ok((chain_pem, key_pem))
}

/// What the log calls a verified certificate: its first URI or DNS name, and its serial number.
pub(super) fn describe(certificate: &CertificateDer<'_>) -> String {
    let Ok(parsed) = webpki::EndEntityCert::try_from(certificate) else {
        return "(unreadable)".into();
    };
    let serial = parsed.serial().iter().map(|byte| format!("{byte:02X}"));
    let serial = format!("serial {}", serial.collect::<String>());
    let mut names = parsed.valid_uri_names().chain(parsed.valid_dns_names());
    match names.next().or_else(|| common_name(parsed.subject())) {
        Some(name) => format!("{name}, {serial}"),
        None => serial,
    }
}

/// Only for the log, so it is enough to find the attribute's identifier and read the text behind it.
fn common_name(subject: &[u8]) -> Option<&str> {
    const IDENTIFIER: [u8; 5] = [0x06, 0x03, 0x55, 0x04, 0x03];
    let at = subject.windows(5).position(|bytes| bytes == IDENTIFIER)?;
    let ([_kind, length], text) = subject[at + 5..].split_first_chunk()?;
    str::from_utf8(text.get(..usize::from(*length))?).ok()
}
