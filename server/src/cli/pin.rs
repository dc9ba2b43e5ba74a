//! `leasegate pin`.

use leasegate_client::paimon::{Branch, Layout, TableName, View};

use super::catalog_args::{CatalogArgs, on_branch};
use super::exit::{Exit, Outcome};
use super::output::{Output, escape, table};

/// Show which snapshot of each branch a read of a Paimon table must use
#[derive(clap::Args)]
pub struct Pin {
    /// The table. DATABASE.TABLE$branch_NAME asks for one branch
    #[arg(value_name = "DATABASE.TABLE")]
    table: TableName,
    #[command(flatten)]
    catalog: CatalogArgs,
    /// Pin this branch alone
    #[arg(long, env = "LEASEGATE_BRANCH", value_name = "NAME")]
    branch: Option<String>,
    /// Read the table's own branch at this snapshot instead of its head
    #[arg(long, env = "LEASEGATE_SNAPSHOT", value_name = "ID", value_parser = crate::values::number(1..=i64::MAX))]
    snapshot: Option<i64>,
    /// Add a Paimon reader option; may be repeated
    #[arg(long, env = "LEASEGATE_OPTION", value_name = "KEY=VALUE", value_parser = option)]
    option: Vec<(String, String)>,
    /// Fail unless one branch has all the data
    #[arg(long, env = "LEASEGATE_SINGLE")]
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
        let name = on_branch(&self.table, self.branch.as_deref())?;
        let view = self.catalog.connect().await?.pin(&name).await?;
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
