//! What the commands that call a Paimon REST catalog share.

use std::path::PathBuf;

use leasegate_client::paimon::{Catalog, Config, Error, TableName};

use super::exit::{Exit, Failure};
use crate::access::{CREDENTIAL_HEADER, read_identity};

#[derive(clap::Args)]
pub struct CatalogArgs {
    /// The Paimon REST catalog, such as http://127.0.0.1:7421
    #[arg(long, env = "LEASEGATE_CATALOG", value_name = "URL")]
    catalog: String,
    /// The warehouse to ask for, if the catalog serves several
    #[arg(long, env = "LEASEGATE_CATALOG_WAREHOUSE", value_name = "NAME")]
    catalog_warehouse: Option<String>,
    /// The catalog's bearer token. Prefer the variable: other users can see a command line
    #[arg(
        long,
        env = "LEASEGATE_CATALOG_TOKEN",
        value_name = "SECRET",
        hide_env_values = true
    )]
    catalog_token: Option<String>,
    /// Trust the certificates in this PEM file
    #[arg(long, env = "LEASEGATE_CATALOG_CA", value_name = "FILE")]
    catalog_ca: Option<PathBuf>,
    /// Use mutual TLS, with the certificate in this PEM file
    #[arg(
        long,
        env = "LEASEGATE_CATALOG_CERT",
        value_name = "FILE",
        requires = "catalog_key"
    )]
    catalog_cert: Option<PathBuf>,
    /// The key of --catalog-cert
    #[arg(
        long,
        env = "LEASEGATE_CATALOG_KEY",
        value_name = "FILE",
        requires = "catalog_cert"
    )]
    catalog_key: Option<PathBuf>,
    /// The bearer token of a sidecar in front of the catalog. Prefer the variable
    #[arg(
        long,
        env = "LEASEGATE_SIDECAR_TOKEN",
        value_name = "SECRET",
        hide_env_values = true
    )]
    sidecar_token: Option<String>,
}

impl CatalogArgs {
    pub async fn connect(&self) -> Result<Catalog, Failure> {
        Ok(Catalog::connect(self.config()?).await?)
    }

    pub fn config(&self) -> Result<Config, Failure> {
        // Not left to clap, whose error would quote a password in the URL.
        let url = crate::values::url(&self.catalog);
        let url = url.map_err(|cause| Failure::usage(format!("--catalog: {cause}")))?;
        let mut config = Config::new(url);
        if let Some(warehouse) = &self.catalog_warehouse {
            config = config.warehouse(warehouse);
        }
        if let Some(token) = &self.catalog_token {
            config = config.bearer_token(token.trim());
        }
        if let Some(path) = &self.catalog_ca {
            let unreadable =
                |error| Failure::usage(format!("cannot read {}: {error}", path.display()));
            config = config.ca_pem(std::fs::read(path).map_err(unreadable)?);
        }
        if let (Some(certificate), Some(key)) = (&self.catalog_cert, &self.catalog_key) {
            let (certificate, key) = read_identity(certificate, key).map_err(Failure::usage)?;
            config = config.identity(certificate, key);
        }
        if let Some(token) = &self.sidecar_token {
            config = config.header(CREDENTIAL_HEADER, token.trim());
        }
        Ok(config)
    }
}

/// The table, on the branch that its name or `--branch` gives.
pub fn on_branch(table: &TableName, branch: Option<&str>) -> Result<TableName, Failure> {
    match branch {
        Some(_) if table.branch().is_some() => Err(Failure::usage(
            "the branch is given twice: in the table's name and by --branch",
        )),
        Some(branch) => Ok(table.on_branch(branch)?),
        None => Ok(table.clone()),
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (exit, kind) = match error {
            Error::NotFound(_) => (Exit::NO, "not_found"),
            Error::NotSingleBranch { .. } => (Exit::NO, "not_single_branch"),
            Error::Misconfigured(_) => (Exit::NO, "misconfigured"),
            Error::Invalid(_) | Error::BadRequest(_) => (Exit::USAGE, "usage"),
            Error::Unauthenticated(_) | Error::Forbidden(_) => (Exit::USAGE, "denied"),
            // No outcome of a read is in doubt.
            _ => (Exit::UNAVAILABLE, "unavailable"),
        };
        Self::new(exit, kind, error)
    }
}
