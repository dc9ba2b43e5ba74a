//! `leasegate catalog set-option` and `unset-option`.

use leasegate_client::paimon::{Error, TableName};
use serde_json::json;

use crate::cli::catalog_args::{CatalogArgs, on_branch};
use crate::cli::exit::{Exit, Failure, Outcome};
use crate::cli::output::{Output, escape};

#[derive(clap::Args)]
pub struct TableOption {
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

impl TableOption {
    pub async fn set(self, value: Option<&str>, out: Output) -> Outcome {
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
