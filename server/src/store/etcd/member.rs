//! One endpoint of etcd, and the way to a connection on which this sidecar has logged in.

use std::net::SocketAddr;
use std::sync::Once;
use std::time::Duration;

use etcd_client::{Client, ConnectOptions, Error};
use tokio::sync::OnceCell;

use super::config::EtcdConfig;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Of the addresses behind one name.
const MOST_ADDRESSES: usize = 16;

#[derive(Clone)]
pub(crate) struct Member {
    /// `SCHEME://HOST:PORT`.
    pub url: String,
    pub config: EtcdConfig,
}

pub(crate) struct Connection {
    pub client: Client,
    pub member: Member,
    /// `None` if it was left to the name.
    pub(super) address: Option<SocketAddr>,
    /// What the member's metrics gave as its quota. That changes only with a restart.
    pub(super) measured_quota: OnceCell<u64>,
}

impl Member {
    fn scheme_and_authority(&self) -> (&str, &str) {
        self.url.split_once("://").unwrap_or_default()
    }

    pub(super) fn host(&self) -> &str {
        let authority = self.scheme_and_authority().1;
        authority.rsplit_once(':').unwrap_or_default().0
    }

    /// The addresses, if there are several. One name may stand for all members, and a connection
    /// by that name would go to the first of them each time, even if that one is frozen.
    pub async fn addresses(&self) -> Vec<SocketAddr> {
        let mut found = (self.config.resolver)(self.scheme_and_authority().1.into()).await;
        found.truncate(if found.len() > 1 { MOST_ADDRESSES } else { 0 });
        found
    }

    pub async fn connect(&self, address: Option<SocketAddr>) -> Result<Connection, Error> {
        let mut options = ConnectOptions::new()
            .with_connect_timeout(CONNECT_TIMEOUT)
            .with_require_leader(true)
            .with_auto_token_refresh(true);
        let (scheme, _) = self.scheme_and_authority();
        if scheme == "https" {
            let tls = self.config.tls.clone().unwrap_or_default().for_grpc();
            options = options.with_tls(match address {
                Some(_) => tls.domain_name(self.host()),
                None => tls,
            });
        }
        let url = address.map_or(self.url.clone(), |it| format!("{scheme}://{it}"));
        let mut client = Client::connect([url], Some(options)).await?;
        if let Some((name, password)) = &self.config.user {
            let password = password().map_err(Error::InvalidArgs)?;
            match client.update_user(Some((name.clone(), password))).await {
                // So that it can be turned on while sidecars run: they then connect again.
                Err(error) if error.to_string().contains("authentication is not enabled") => {
                    static ONCE: Once = Once::new();
                    ONCE.call_once(|| {
                        tracing::warn!(
                            "etcd's authentication is off, so --etcd-user has no effect yet"
                        )
                    });
                }
                // It takes no login, and serves nothing but its status and its metrics.
                Err(error) if error.to_string().contains("learner") => {}
                logged_in => logged_in?,
            }
        }
        Ok(Connection {
            client,
            member: self.clone(),
            address,
            measured_quota: OnceCell::new(),
        })
    }
}
