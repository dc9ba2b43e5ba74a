//! The Iceberg flags of `leasegate serve`.

use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
use url::Url;

use super::access::open_upstream;
use super::turn_args::TurnArgs;
use crate::iceberg;
use crate::lease::Leases;
use crate::values;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Iceberg")]
pub struct IcebergArgs {
    /// Stand in front of this Iceberg REST catalog, under /iceberg. Give the uri that its clients use
    #[arg(long, env = "LEASEGATE_ICEBERG_UPSTREAM", value_name = "URL", value_parser = values::url)]
    iceberg_upstream: Option<Url>,

    /// Trust the certificates in this PEM file for that catalog, instead of the system's
    #[arg(
        long,
        env = "LEASEGATE_ICEBERG_UPSTREAM_CA",
        value_name = "FILE",
        requires = "iceberg_upstream"
    )]
    iceberg_upstream_ca: Option<PathBuf>,

    /// Use mutual TLS to that catalog, with the certificate in this PEM file
    #[arg(long, env = "LEASEGATE_ICEBERG_UPSTREAM_CERT", value_name = "FILE", requires_all = ["iceberg_upstream", "iceberg_upstream_key"])]
    iceberg_upstream_cert: Option<PathBuf>,

    /// The key of --iceberg-upstream-cert
    #[arg(
        long,
        env = "LEASEGATE_ICEBERG_UPSTREAM_KEY",
        value_name = "FILE",
        requires = "iceberg_upstream_cert"
    )]
    iceberg_upstream_key: Option<PathBuf>,
}

impl IcebergArgs {
    /// Adds the routes under `/iceberg` to Paimon's.
    pub fn beside(
        &self,
        paimon: Router,
        leases: &Leases,
        turns: &TurnArgs,
    ) -> Result<Router, String> {
        let Some(url) = &self.iceberg_upstream else {
            return Ok(paimon.merge(iceberg::unserved()));
        };
        tracing::info!(upstream = %url, "serving Iceberg under {}", iceberg::MOUNT);
        if url.path().trim_end_matches('/').ends_with("/v1") {
            tracing::warn!("--iceberg-upstream ends in /v1, which clients add themselves");
        }
        let tls = [
            &self.iceberg_upstream_ca,
            &self.iceberg_upstream_cert,
            &self.iceberg_upstream_key,
        ];
        let upstream = open_upstream("--iceberg-upstream", url, tls)?;
        let upstream = Arc::new(upstream.mounted(iceberg::MOUNT, iceberg::LARGEST_ANSWER));
        let routes = iceberg::router(
            leases.clone(),
            upstream,
            turns.settings(iceberg::defaults()),
        );
        Ok(iceberg::with_signpost(paimon).merge(routes))
    }
}
