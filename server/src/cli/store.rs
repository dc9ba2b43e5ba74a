//! The flags that choose a store.

use std::path::{Path, PathBuf};

use crate::store::{self, SharedStore};

const DEFAULT_DATA_DIR: &str = "leasegate-data";

#[derive(clap::Args)]
#[command(next_help_heading = "Store")]
pub struct StoreFlags {
    /// Keep everything in this directory, in the embedded store [default: leasegate-data]
    #[arg(
        long,
        env = "LEASEGATE_DATA_DIR",
        value_name = "DIR",
        conflicts_with = "etcd"
    )]
    data_dir: Option<PathBuf>,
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
}

impl StoreFlags {
    /// The embedded store's directory, or `None` on etcd.
    pub fn data_dir(&self) -> Option<&Path> {
        let dir = self
            .data_dir
            .as_deref()
            .unwrap_or(DEFAULT_DATA_DIR.as_ref());
        self.etcd.is_empty().then_some(dir)
    }

    pub async fn open(&self) -> Result<SharedStore, String> {
        match self.data_dir() {
            Some(dir) => store::open_embedded(dir).map_err(|error| error.to_string()),
            None => self.open_etcd().await,
        }
    }

    #[cfg(feature = "etcd")]
    async fn open_etcd(&self) -> Result<SharedStore, String> {
        let mut config = store::EtcdConfig::new(&self.etcd);
        config.prefix = self.etcd_prefix.clone();
        store::open_etcd(config)
            .await
            .map_err(|error| error.to_string())
    }

    #[cfg(not(feature = "etcd"))]
    async fn open_etcd(&self) -> Result<SharedStore, String> {
        Err("this build has no etcd store: build it with the `etcd` feature".into())
    }
}
