//! `leasegate catalog dropped` and `undrop`.

use std::time::{Duration, UNIX_EPOCH};

use serde::Deserialize;
use serde_json::json;

use super::{Name, Sidecar};
use crate::cli::catalog_args::CatalogArgs;
use crate::cli::exit::{Exit, Failure, Outcome};
use crate::cli::output::{Output, escape, line, note, table, timestamp};

/// How many other names are tried for a table whose own is taken.
const SPARE_NAMES: usize = 100;

/// List the dropped tables and databases that can still be brought back, the last first
#[derive(clap::Args)]
pub struct Dropped {
    #[command(flatten)]
    catalog: CatalogArgs,
}

/// Bring back a dropped table or database, whole
#[derive(clap::Args)]
pub struct Undrop {
    /// The name that it had when it was dropped; write a database with a dot in backticks
    #[arg(value_name = "DATABASE[.TABLE]")]
    name: Name,
    /// Give it this name [default: its own, or NAME_undropped if that is taken]
    #[arg(long = "as", env = "LEASEGATE_UNDROP_AS", value_name = "NAME")]
    new_name: Option<Name>,
    /// Which of several drops, as `catalog dropped` lists them [default: the last]
    #[arg(long, env = "LEASEGATE_UNDROP_ID")]
    id: Option<String>,
    #[command(flatten)]
    catalog: CatalogArgs,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    dropped: Vec<Item>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    id: String,
    database: String,
    table: Option<String>,
    at_millis: u64,
    until_millis: u64,
    by: Option<String>,
    held: Option<String>,
    path: Option<String>,
}

impl Dropped {
    pub async fn run(self, out: Output) -> Outcome {
        let (sidecar, mut items) = (Sidecar::connect(&self.catalog).await?, Vec::new());
        let mut next = Some(String::new());
        while let Some(token) = next {
            let page: Page = sidecar
                .call(&format!("dropped?pageToken={token}"), None)
                .await?;
            items.extend(page.dropped);
            next = page.next_page_token;
        }
        items.sort_by_key(|it| std::cmp::Reverse(it.at_millis));
        let mut rows = Vec::new();
        for item in items {
            let kind = if item.table.is_some() {
                "table"
            } else {
                "database"
            };
            let name = Name {
                database: item.database,
                table: item.table,
            }
            .to_string();
            let [at, until] = [item.at_millis, item.until_millis]
                .map(|it| timestamp(Some(UNIX_EPOCH + Duration::from_millis(it))));
            if out.json {
                let (id, by, held, path) = (&item.id, &item.by, &item.held, &item.path);
                out.print("", &json!({"kind": kind, "name": name, "id": id, "dropped_at": at, "dropped_by": by, "kept_until": until, "held": held, "path": path}))?;
            }
            let until = item.held.map(|why| format!("held: {why}")).or(until);
            rows.push(
                [
                    Some(kind.into()),
                    Some(name),
                    Some(item.id),
                    at,
                    item.by,
                    until,
                ]
                .map(|it| it.unwrap_or("-".into())),
            );
        }
        match (out.json, rows.is_empty()) {
            (true, _) => {}
            (false, true) => note("nothing that was dropped is still kept"),
            (false, false) => {
                _ = line(&table(
                    ["KIND", "NAME", "ID", "DROPPED", "BY", "KEPT UNTIL"],
                    &rows,
                ))?
            }
        }
        Ok(Exit::YES)
    }
}

#[derive(Deserialize)]
struct Answer {
    outcome: String,
    id: String,
}

impl Undrop {
    pub async fn run(self, out: Output) -> Outcome {
        let (sidecar, old) = (Sidecar::connect(&self.catalog).await?, &self.name);
        let wire = |it: &Name| json!({"database": it.database, "object": it.table.as_deref().unwrap_or("")});
        for new in self.names() {
            let request = json!({"source": wire(old), "destination": wire(&new), "id": self.id});
            let Answer { outcome, id } = sidecar.call("undrop", Some(&request)).await?;
            let text = match (outcome.as_str(), new == *old) {
                ("taken", _) => continue,
                ("elsewhere", _) => {
                    let why = format!(
                        "{old} is back already under another name, with the id {id}: rename that, or pick an earlier drop with --id"
                    );
                    return Err(Failure::new(Exit::NO, "exists", why));
                }
                ("undropped", true) => format!("{old} is back"),
                ("undropped", false) => format!("{old} is back as {new}"),
                _ => format!("{old} was back already, as {new}; --id picks an earlier drop"),
            };
            let json = json!({"name": new.to_string(), "dropped_as": old.to_string(), "id": id, "changed": outcome == "undropped"});
            out.print(&escape(&text), &json)?;
            return Ok(Exit::YES);
        }
        let name = self.names().next().unwrap_or_else(|| old.clone());
        Err(Failure::new(
            Exit::NO,
            "exists",
            format!("the name {name} is taken: give another with --as"),
        ))
    }

    fn names(&self) -> impl Iterator<Item = Name> {
        let mut first = self.new_name.clone().unwrap_or_else(|| self.name.clone());
        // `--as orders_old` keeps a table in its database.
        if self.name.table.is_some() && first.table.is_none() {
            first.table = Some(std::mem::replace(
                &mut first.database,
                self.name.database.clone(),
            ));
        }
        let spares = if self.new_name.is_some() {
            0
        } else {
            SPARE_NAMES
        };
        (0..=spares).map(move |number| {
            let mut name = first.clone();
            let last = name.table.as_mut().unwrap_or(&mut name.database);
            match number {
                0 => {}
                1 => last.push_str("_undropped"),
                _ => last.push_str(&format!("_undropped_{number}")),
            }
            name
        })
    }
}
