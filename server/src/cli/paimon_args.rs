//! The Paimon flags of `leasegate serve`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use url::Url;

use super::access::open_upstream;
use super::turn_args::TurnArgs;
use crate::catalog::warehouse::{Warehouse, WriterZone};
use crate::catalog::{Builtin, Plugins};
use crate::lease::Leases;
use crate::metadata::Metadata;
use crate::paimon::{self, Backend};
use crate::rest::RestError;
use crate::turns::Settings;
use crate::values::{self, duration_in};

const LONGEST_OUTAGE_WAIT: Duration = Duration::from_secs(45);
const LONGEST_RETENTION: Duration = Duration::from_secs(3653 * 24 * 3600);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Paimon")]
pub struct PaimonArgs {
    /// Where the built-in catalog keeps tables: a directory, or an s3://, s3a://, gs:// or abfs:// URI [default: DATA_DIR/warehouse; none with --etcd]
    #[arg(
        long,
        env = "LEASEGATE_WAREHOUSE",
        value_name = "URI",
        value_parser = values::place,
        conflicts_with = "upstream"
    )]
    pub warehouse: Option<String>,

    /// The warehouse was moved to the place that --warehouse names; stop every sidecar first
    #[arg(long, env = "LEASEGATE_WAREHOUSE_MOVED", requires = "warehouse")]
    pub warehouse_moved: bool,

    /// How long a dropped table or database can be brought back; 0s deletes its files at once
    #[arg(long, env = "LEASEGATE_DROP_RETENTION", value_name = "DURATION", default_value = "24h", value_parser = duration_in(Duration::ZERO..=LONGEST_RETENTION, "over 10 years"), conflicts_with = "upstream")]
    pub drop_retention: Duration,

    #[command(flatten)]
    pub plugins: Plugins,

    /// Stand in front of this Paimon REST catalog, instead of serving the built-in one
    #[arg(long, env = "LEASEGATE_UPSTREAM", value_name = "URL", value_parser = values::url)]
    pub upstream: Option<Url>,

    /// Trust the certificates in this PEM file for an https upstream, instead of the system's
    #[arg(
        long,
        env = "LEASEGATE_UPSTREAM_CA",
        value_name = "FILE",
        requires = "upstream"
    )]
    pub upstream_ca: Option<PathBuf>,

    /// Use mutual TLS to the upstream, with the certificate in this PEM file
    #[arg(long, env = "LEASEGATE_UPSTREAM_CERT", value_name = "FILE", requires_all = ["upstream", "upstream_key"])]
    pub upstream_cert: Option<PathBuf>,

    /// The key of --upstream-cert
    #[arg(
        long,
        env = "LEASEGATE_UPSTREAM_KEY",
        value_name = "FILE",
        requires = "upstream_cert"
    )]
    pub upstream_key: Option<PathBuf>,

    /// How long a Paimon call waits for a store that is out of reach, before it is answered 503
    #[arg(long, env = "LEASEGATE_OUTAGE_WAIT", value_name = "DURATION", default_value = "15s", value_parser = duration_in(Duration::ZERO..=LONGEST_OUTAGE_WAIT, "over 45s, which with the longest --commit-wait is all that clients wait"))]
    pub outage_wait: Duration,

    /// The time zone of the writers, who expire tags by their local time [default: any; tags may outlast their retention by up to 26h]
    #[arg(long, env = "LEASEGATE_WRITER_TIME_ZONE", value_name = "ZONE", allow_hyphen_values = true, value_parser = WriterZone::parse)]
    pub writer_time_zone: Option<WriterZone>,
}

impl PaimonArgs {
    /// Opens the catalog, and gives the routes under `/v1/`. `data_dir` is the embedded store's.
    pub async fn open(
        &self,
        leases: &Leases,
        metadata: &Metadata,
        turns: &TurnArgs,
        data_dir: Option<&Path>,
    ) -> Result<Router, String> {
        let backend = match (&self.upstream, &self.warehouse, data_dir) {
            (Some(url), ..) => {
                let tls = [&self.upstream_ca, &self.upstream_cert, &self.upstream_key];
                Backend::Upstream(open_upstream("--upstream", url, tls)?.into())
            }
            (None, Some(uri), _) => {
                self.built_in(leases, metadata, uri, data_dir.is_some())
                    .await?
            }
            (None, None, Some(dir)) => {
                let path = std::path::absolute(dir.join("warehouse")).ok();
                let uri = path.as_deref().and_then(Path::to_str);
                let uri = uri.ok_or("the data directory's path is not UTF-8: give --warehouse")?;
                self.built_in(leases, metadata, uri, true).await?
            }
            // Sidecars on several hosts have no directory in common to default to.
            (None, None, None) => {
                let message =
                    "this sidecar serves no catalog: with --etcd, give --warehouse or --upstream";
                let refuse = axum::routing::any(move || async move {
                    paimon::error_response(RestError::unsupported(message))
                });
                return Ok(Router::new().route("/v1/{*path}", refuse));
            }
        };
        let settings = Settings {
            outage_wait: self.outage_wait,
            ..turns.settings(Settings::default())
        };
        Ok(paimon::router(leases.clone(), backend, settings))
    }

    /// A sidecar that is `alone` on its store can disagree with no other on the warehouse's address.
    async fn built_in(
        &self,
        leases: &Leases,
        metadata: &Metadata,
        uri: &str,
        alone: bool,
    ) -> Result<Backend, String> {
        let warehouse = Warehouse::open(uri)
            .await
            .map_err(|error| error.to_string())?;
        let catalog = Builtin::open(
            metadata.clone(),
            leases.client(),
            warehouse,
            alone || self.warehouse_moved,
        )
        .await;
        let zone = self.writer_time_zone.clone().unwrap_or_default();
        let catalog = catalog.map_err(|error| error.to_string())?;
        let catalog = catalog
            .with_writer_zone(zone)
            .with_retention(self.drop_retention);
        Ok(Backend::Local(Arc::new(
            catalog.with_plugins(self.plugins.clone()),
        )))
    }
}
