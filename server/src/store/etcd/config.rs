//! How to reach etcd, and the checks on that.

use std::net::SocketAddr;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use url::Url;

use super::member::Member;
use crate::pems::Pems;
use crate::store::OpenError;

pub const DEFAULT_PREFIX: &str = "/leasegate/";
const MAX_PREFIX_BYTES: usize = 128;
const DEFAULT_PORT: u16 = 2379;
/// etcd's own default.
pub(super) const USUAL_QUOTA: u64 = 2 << 30;

/// Gives the password as it is now. It is asked at each login, so that one can be rotated.
pub type Password = Arc<dyn Fn() -> Result<String, String> + Send + Sync>;
/// Gives the addresses of a `host:port`.
pub type Resolver = Arc<dyn Fn(String) -> BoxFuture<'static, Vec<SocketAddr>> + Send + Sync>;

/// It has no `Debug`, because it holds secrets.
#[derive(Clone)]
pub struct EtcdConfig {
    /// Members of one cluster, each a URL or `host:port`. An entry may list several, with commas.
    pub endpoints: Vec<String>,
    /// What every key starts with. A `/` is added if it ends without one.
    pub prefix: String,
    /// With this, `host:port` means `https`. Without it, `https` trusts the system's roots.
    pub tls: Option<Pems>,
    pub user: Option<(String, Password)>,
    /// etcd's quota, for a version that does not report it.
    pub quota: u64,
    pub resolver: Resolver,
}

impl EtcdConfig {
    pub fn new(endpoints: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            endpoints: endpoints.into_iter().map(Into::into).collect(),
            prefix: DEFAULT_PREFIX.into(),
            tls: None,
            user: None,
            quota: USUAL_QUOTA,
            resolver: Arc::new(|name| {
                let found = tokio::net::lookup_host(name);
                found
                    .map(|found| found.into_iter().flatten().collect())
                    .boxed()
            }),
        }
    }

    pub(crate) fn full_prefix(&self) -> Result<String, OpenError> {
        let prefix = format!("{}/", self.prefix.strip_suffix('/').unwrap_or(&self.prefix));
        if self.prefix.is_empty() || prefix.len() > MAX_PREFIX_BYTES {
            let why = format!("the key prefix must have 1 to {MAX_PREFIX_BYTES} bytes");
            return Err(OpenError::Etcd(why));
        }
        Ok(prefix)
    }

    pub(crate) fn members(&self) -> Result<Vec<Member>, OpenError> {
        let listed = self.endpoints.iter().flat_map(|entry| entry.split(','));
        let listed = listed.map(str::trim).filter(|text| !text.is_empty());
        let members = listed.map(|text| self.member(text).map_err(OpenError::Etcd));
        let members = members.collect::<Result<Vec<_>, _>>()?;
        if members.is_empty() {
            return Err(OpenError::Etcd("no endpoint was given".into()));
        }
        Ok(members)
    }

    fn member(&self, text: &str) -> Result<Member, String> {
        let url = normalize(text, self.tls.is_some())?;
        if url.starts_with("https:") {
            let tls = self.tls.clone().unwrap_or_default().for_grpc();
            // Bad PEM is refused now, rather than at every attempt to connect.
            tonic::transport::Endpoint::from_shared(url.clone())
                .and_then(|endpoint| endpoint.tls_config(tls))
                .map_err(|e| format!("bad TLS settings: {}", super::fault::root_cause(&e)))?;
        }
        let config = self.clone();
        Ok(Member { url, config })
    }
}

fn normalize(text: &str, tls: bool) -> Result<String, String> {
    if text.contains('@') {
        return Err("an endpoint must not hold a user or password".into());
    }
    let bad = |why: &str| format!("the endpoint {text:?} {why}");
    let implied = if tls { "https" } else { "http" };
    let (scheme, address) = text.split_once("://").unwrap_or((implied, text));
    match scheme {
        "http" if tls => return Err(bad("is not https, though TLS is configured")),
        "http" | "https" => {}
        _ => return Err(bad("is neither http nor https")),
    }
    // Under a scheme that it does not know, the parser keeps port 80 apart from no port.
    let url = Url::parse(&format!("etcd://{address}"));
    let url = url.map_err(|error| bad(&format!("is not host:port or a URL: {error}")))?;
    let bare = matches!(url.path(), "" | "/") && url.query().is_none();
    let host = url.host_str().filter(|host| bare && !host.contains('%'));
    let host = host.ok_or_else(|| bad("must be a host and a port, with no path"))?;
    let port = url.port().unwrap_or(DEFAULT_PORT);
    Ok(format!("{scheme}://{host}:{port}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endpoints_become_urls() {
        for (text, tls, url) in [
            ("etcd-0:2379", false, "http://etcd-0:2379"),
            ("etcd-0", true, "https://etcd-0:2379"),
            ("http://[::1]:80/", false, "http://[::1]:80"),
            ("https://etcd-0:1", false, "https://etcd-0:1"),
        ] {
            assert_eq!(normalize(text, tls).as_deref(), Ok(url));
        }
    }

    #[test]
    fn bad_endpoints_are_named_and_passwords_are_not() {
        for text in ["ftp://a:1", "a:port", "a:1/v3", "http://", "a b:1"] {
            assert!(normalize(text, false).unwrap_err().contains(text));
        }
        assert!(normalize("http://a:1", true).unwrap_err().contains("TLS"));
        let refusal = normalize("http://root:secret@a:1", false).unwrap_err();
        assert!(!refusal.contains("secret"));
    }
}
