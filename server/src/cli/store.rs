//! The flags that choose a store.

use std::path::{Path, PathBuf};

use crate::store::{self, SharedStore};

const DEFAULT_DATA_DIR: &str = "leasegate-data";
#[cfg(not(feature = "etcd"))]
pub const NO_ETCD: &str = "this build has no etcd store: build it with the `etcd` feature";

#[derive(clap::Args)]
#[command(next_help_heading = "Store")]
pub struct StoreFlags {
    /// Keep everything in this directory, in the embedded store [default for serve: leasegate-data]
    #[arg(
        long,
        env = "LEASEGATE_DATA_DIR",
        value_name = "DIR",
        conflicts_with = "etcd"
    )]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    pub etcd: EtcdFlags,
}

#[derive(clap::Args)]
pub struct EtcdFlags {
    /// Keep everything in this etcd cluster, which other sidecars may share
    #[arg(
        long,
        env = "LEASEGATE_ETCD",
        value_name = "URL,URL",
        value_delimiter = ','
    )]
    etcd: Vec<String>,
    /// What every key in etcd starts with
    #[arg(
        long,
        env = "LEASEGATE_ETCD_PREFIX",
        value_name = "PREFIX",
        default_value = "/leasegate/"
    )]
    etcd_prefix: String,
    /// Use TLS to etcd, and trust the certificates in this PEM file
    #[arg(
        long,
        env = "LEASEGATE_ETCD_CA",
        value_name = "FILE",
        requires = "etcd"
    )]
    etcd_ca: Option<PathBuf>,
    /// Use mutual TLS to etcd, with the certificate in this PEM file
    #[arg(long, env = "LEASEGATE_ETCD_CERT", value_name = "FILE", requires_all = ["etcd", "etcd_key"])]
    etcd_cert: Option<PathBuf>,
    /// The key of --etcd-cert
    #[arg(
        long,
        env = "LEASEGATE_ETCD_KEY",
        value_name = "FILE",
        requires = "etcd_cert"
    )]
    etcd_key: Option<PathBuf>,
    /// Log in to etcd as this user
    #[arg(long, env = "LEASEGATE_ETCD_USER", value_name = "NAME", requires_all = ["etcd", "password"])]
    etcd_user: Option<String>,
    /// The password of --etcd-user. Prefer the variable or the file: other users can see a command line
    #[arg(
        long,
        env = "LEASEGATE_ETCD_PASSWORD",
        value_name = "SECRET",
        hide_env_values = true,
        group = "password",
        requires = "etcd_user"
    )]
    etcd_password: Option<String>,
    /// A file that holds the password of --etcd-user. It is read again at each login
    #[arg(
        long,
        env = "LEASEGATE_ETCD_PASSWORD_FILE",
        value_name = "FILE",
        group = "password",
        requires = "etcd_user"
    )]
    etcd_password_file: Option<PathBuf>,
}

impl StoreFlags {
    /// The embedded store's directory, or `None` on etcd.
    pub fn data_dir(&self) -> Option<&Path> {
        let dir = self
            .data_dir
            .as_deref()
            .unwrap_or(DEFAULT_DATA_DIR.as_ref());
        self.etcd.etcd.is_empty().then_some(dir)
    }

    /// As [`data_dir`](Self::data_dir), for a command that must not act on a store by default.
    pub fn named_data_dir(&self) -> Result<Option<&Path>, &'static str> {
        match self.data_dir() {
            Some(_) if self.data_dir.is_none() => Err("give --etcd or --data-dir"),
            dir => Ok(dir),
        }
    }

    /// `quota` is etcd's, for a version that does not report it.
    pub async fn open(&self, quota: u64) -> Result<SharedStore, String> {
        let Some(dir) = self.data_dir() else {
            return self.etcd.open(quota).await;
        };
        let store = store::open_embedded(dir).map_err(|error| error.to_string())?;
        crate::admin::check_may_serve(&store, dir).await?;
        if store.format().await == Ok(1) {
            tracing::info!("{}", store::UPGRADE_HINT);
        }
        Ok(store)
    }
}

impl EtcdFlags {
    #[cfg(feature = "etcd")]
    pub fn config(&self) -> Result<store::EtcdConfig, String> {
        use std::sync::Arc;

        use crate::access::read_secret;

        if self.etcd.is_empty() {
            return Err("give --etcd".into());
        }
        let mut config = store::EtcdConfig::new(&self.etcd);
        config.prefix = self.etcd_prefix.clone();
        let tls = super::access::read_pems(&self.etcd_ca, &self.etcd_cert, &self.etcd_key)?;
        config.tls = Some(tls).filter(|it| it.ca.is_some() || it.identity.is_some());
        let (file, given) = (self.etcd_password_file.clone(), self.etcd_password.clone());
        let password = move || {
            file.as_deref()
                .map_or(Ok(given.clone().unwrap_or_default()), read_secret)
        };
        password()?;
        config.user = (self.etcd_user.clone()).map(|name| (name, Arc::new(password) as _));
        Ok(config)
    }

    #[cfg(feature = "etcd")]
    async fn open(&self, quota: u64) -> Result<SharedStore, String> {
        let store = store::open_etcd(store::EtcdConfig {
            quota,
            ..self.config()?
        })
        .await;
        store.map_err(|error| error.to_string())
    }

    #[cfg(not(feature = "etcd"))]
    async fn open(&self, _: u64) -> Result<SharedStore, String> {
        Err(NO_ETCD.into())
    }
}
