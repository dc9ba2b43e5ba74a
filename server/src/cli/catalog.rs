//! `leasegate catalog`.

use leasegate_client::paimon::{Error, TableName};
use serde_json::json;

use super::catalog_args::{CatalogArgs, on_branch};
use super::exit::{Exit, Failure, Outcome};
use super::output::{Output, escape};

/// Change a Paimon table's options, even if no engine can load it
#[derive(clap::Args)]
pub struct Catalog {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Give an option a value
    SetOption {
        #[command(flatten)]
        option: TableOption,
        /// Its new value
        #[arg(allow_negative_numbers = true)]
        value: String,
    },
    /// Remove an option, so that its default applies
    UnsetOption(TableOption),
}

#[derive(clap::Args)]
struct TableOption {
    /// The table. DATABASE.TABLE$branch_NAME means one branch
    #[arg(value_name = "DATABASE.TABLE")]
    table: TableName,
    /// The option, such as file.format
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key: String,
    #[command(flatten)]
    catalog: CatalogArgs,
    /// Change this branch instead of main; each has its own options
    #[arg(long, env = "LEASEGATE_BRANCH", value_name = "NAME")]
    branch: Option<String>,
}

impl Catalog {
    pub async fn run(self, out: Output) -> Outcome {
        match self.action {
            Action::SetOption { option, value } => option.set(Some(&value), out).await,
            Action::UnsetOption(option) => option.set(None, out).await,
        }
    }
}

impl TableOption {
    async fn set(self, value: Option<&str>, out: Output) -> Outcome {
        let (name, key) = (on_branch(&self.table, self.branch.as_deref())?, &self.key);
        let catalog = self.catalog.connect().await?;
        let previous = catalog.table(&name).await?.options.remove(key);
        let changed = catalog.set_option(&name, key, value).await;
        changed.map_err(|error| match error {
            Error::Unknown(_) | Error::Protocol(_) => {
                Failure::new(Exit::UNAVAILABLE, "unknown", error)
            }
            _ => error.into(),
        })?;
        let shown = |value: Option<&str>| value.map_or("not set".into(), |it| format!("{it:?}"));
        let text = format!(
            "{name}: {key} is {}, and was {}",
            shown(value),
            shown(previous.as_deref())
        );
        let json =
            json!({"table": name.to_string(), "key": key, "value": value, "previous": previous});
        out.print(&escape(&text), &json)?;
        Ok(Exit::YES)
    }
}
