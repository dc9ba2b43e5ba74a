//! `leasegate pin`.

use std::path::PathBuf;

use leasegate_client::paimon::{Branch, Catalog, Config, Error, Layout, TableName, View};

use super::exit::{Exit, Failure, Outcome};
use super::output::{Output, escape, table};
use crate::access::{CREDENTIAL_HEADER, read_identity};

/// Show which snapshot of each branch a read of a Paimon table must use
#[derive(clap::Args)]
pub struct Pin {
    /// The table. DATABASE.TABLE$branch_NAME asks for one branch
    #[arg(value_name = "DATABASE.TABLE")]
    table: TableName,
    /// Any Paimon REST catalog, such as http://127.0.0.1:7421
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
    /// Pin this branch alone
    #[arg(long, env = "LEASEGATE_BRANCH", value_name = "NAME")]
    branch: Option<String>,
    /// Read the table's own branch at this snapshot instead of its head
    #[arg(long, env = "LEASEGATE_SNAPSHOT", value_name = "ID", value_parser = clap::value_parser!(i64).range(1..))]
    snapshot: Option<i64>,
    /// Add a Paimon reader option; may be repeated
    #[arg(long, env = "LEASEGATE_OPTION", value_name = "KEY=VALUE", value_parser = option)]
    option: Vec<(String, String)>,
    /// Fail unless one branch has all the data
    #[arg(long, env = "LEASEGATE_SINGLE", value_parser = clap::builder::BoolishValueParser::new())]
    single: bool,
}

fn option(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text
        .split_once('=')
        .filter(|(key, _)| !key.is_empty())
        .ok_or("write it as KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

impl Pin {
    pub async fn run(self, out: Output) -> Outcome {
        let name = match &self.branch {
            Some(_) if self.table.branch().is_some() => {
                return Err(Failure::usage(
                    "the branch is given twice: in the table's name and by --branch",
                ));
            }
            Some(branch) => self.table.on_branch(branch)?,
            None => self.table.clone(),
        };
        let view = Catalog::connect(self.config()?).await?.pin(&name).await?;
        let snapshot = self
            .snapshot
            .map(|id| ("scan.snapshot-id".to_owned(), id.to_string()));
        let view = view.with_options(self.option.into_iter().chain(snapshot))?;
        if self.single {
            view.single()?;
        }
        out.print(&describe(&view), &serde_json::json!(view))?;
        Ok(Exit::YES)
    }

    fn config(&self) -> Result<Config, Failure> {
        let mut config = Config::new(&self.catalog);
        if let Some(warehouse) = &self.catalog_warehouse {
            config = config.warehouse(warehouse);
        }
        if let Some(token) = &self.catalog_token {
            config = config.bearer_token(token);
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
            config = config.header(CREDENTIAL_HEADER, token);
        }
        Ok(config)
    }
}

fn describe(view: &View) -> String {
    let (kind, rows) = match view.layout() {
        Layout::Single { branch } => ("is read from one branch", vec![row("branch", branch)]),
        Layout::Fallback {
            preferred,
            fallback,
        } => (
            "is read from a pair of branches",
            vec![row("preferred", preferred), row("fallback", fallback)],
        ),
        Layout::Chain { main, group } => (
            "is a chain table: main, then the group of snapshot and delta",
            vec![
                row("main", main),
                row("snapshot", &group.snapshot),
                row("delta", &group.delta),
            ],
        ),
    };
    let rows = table(["ROLE", "IDENTIFIER", "HEAD", "OPTIONS"], &rows);
    format!("{} {kind}\n{rows}", escape(&view.table().to_string()))
}

fn row(role: &str, branch: &Branch) -> [String; 4] {
    let head = branch.head().map_or("-".into(), |head| head.id.to_string());
    let options = branch
        .options()
        .map_or("empty: do not read".into(), |options| {
            let pairs = options.iter().map(|(key, value)| format!("{key}={value}"));
            pairs.collect::<Vec<_>>().join(" ")
        });
    [role.into(), branch.identifier(), head, options]
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (exit, kind) = match error {
            Error::NotFound(_) => (Exit::NO, "not_found"),
            Error::NotSingleBranch { .. } => (Exit::NO, "not_single_branch"),
            Error::Misconfigured(_) => (Exit::NO, "misconfigured"),
            Error::Invalid(_) | Error::BadRequest(_) => (Exit::USAGE, "usage"),
            Error::Unauthenticated(_) | Error::Forbidden(_) => (Exit::USAGE, "denied"),
            // Pinning only reads, so no outcome is in doubt.
            _ => (Exit::UNAVAILABLE, "unavailable"),
        };
        Self::new(exit, kind, error)
    }
}
