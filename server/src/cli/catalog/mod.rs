//! `leasegate catalog`.

mod adopt;
mod dropped;
mod export;
mod option;

use std::str::FromStr;
use std::time::Duration;

use leasegate_client::paimon::{self, Error};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;

use super::catalog_args::CatalogArgs;
use super::exit::{Exit, Failure, Outcome};
use super::output::{Output, note};
use crate::catalog::shown;

/// One step may list, measure or take in very many files.
const PATIENCE: Duration = Duration::from_secs(3600);
const PROGRESS_EVERY: Duration = Duration::from_secs(2);

/// Take in existing Paimon tables, bring back dropped ones, hand them over again, or mend an option
#[derive(clap::Args)]
pub struct Catalog {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    Adopt(adopt::Adopt),
    Dropped(dropped::Dropped),
    Undrop(dropped::Undrop),
    Export(export::Export),
    /// Give a table's option a value, even if no engine can load the table
    SetOption {
        #[command(flatten)]
        option: option::TableOption,
        /// Its new value
        #[arg(allow_negative_numbers = true)]
        value: String,
    },
    /// Remove a table's option, so that its default applies
    UnsetOption(option::TableOption),
}

impl Catalog {
    pub async fn run(self, out: Output) -> Outcome {
        match self.action {
            Action::Adopt(command) => command.run(out).await,
            Action::Dropped(command) => command.run(out).await,
            Action::Undrop(command) => command.run(out).await,
            Action::Export(command) => command.run(out).await,
            Action::SetOption { option, value } => option.set(Some(&value), out).await,
            Action::UnsetOption(option) => option.set(None, out).await,
        }
    }
}

/// `DATABASE` or `DATABASE.TABLE`. As in SQL, a part may stand in backticks, and then hold a dot.
#[derive(Clone, Debug, PartialEq)]
struct Name {
    database: String,
    table: Option<String>,
}

impl FromStr for Name {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match paimon::split_name(text) {
            Some((database, table)) if !database.is_empty() && table.as_deref() != Some("") => {
                Ok(Self { database, table })
            }
            _ => Err("write DATABASE or DATABASE.TABLE"),
        }
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&shown(&self.database, self.table.as_deref().unwrap_or("")))
    }
}

/// A sidecar that serves the built-in catalog.
struct Sidecar(paimon::Catalog);

impl Sidecar {
    async fn connect(args: &CatalogArgs) -> Result<Self, Failure> {
        let config = args.config()?.request_timeout(PATIENCE);
        Ok(Self(paimon::Catalog::connect(config).await?))
    }

    async fn call<T: DeserializeOwned>(
        &self,
        call: &str,
        body: Option<&Value>,
    ) -> Result<T, Failure> {
        let answer = self.0.call_leasegate(call, body).await;
        let answer = answer.map_err(|error| match error {
            Error::Unsupported(_) => Failure::usage(format!(
                "this needs a sidecar with the built-in catalog: {error}"
            )),
            Error::Unknown(_) | Error::Protocol(_) if body.is_some() => Failure::new(
                Exit::UNAVAILABLE,
                "unknown",
                format!("{error}; it is safe to run the command again"),
            ),
            _ => error.into(),
        })?;
        serde_json::from_value(answer).map_err(|it| {
            Failure::unavailable(format!("the catalog's answer makes no sense: {it}"))
        })
    }
}

/// Says on stderr how far long work has come.
struct Progress(Instant);

impl Progress {
    fn start() -> Self {
        Self(Instant::now())
    }

    fn show(&mut self, text: std::fmt::Arguments<'_>) {
        if self.0.elapsed() >= PROGRESS_EVERY {
            self.0 = Instant::now();
            note(&text.to_string());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_split_at_its_first_dot_outside_backticks() {
        for (text, database, table) in [
            ("d", "d", None),
            ("d.t.u", "d", Some("t.u")),
            ("`a.b`", "a.b", None),
            ("`a.b`.`t`", "a.b", Some("t")),
            ("d.`t`", "d", Some("t")),
            ("`a``b`.`t`$branch_b", "a`b", Some("t$branch_b")),
        ] {
            let (database, table) = (database.into(), table.map(String::from));
            assert_eq!(text.parse(), Ok(Name { database, table }));
        }
        for text in ["", ".t", "d.", "``", "`d`t"] {
            assert!(text.parse::<Name>().is_err(), "{text}");
        }
    }
}
