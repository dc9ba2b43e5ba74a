//! Lays the warehouse out as Paimon's filesystem catalog reads it: each table in `DATABASE.db/TABLE`,
//! and what is dropped out of sight. The store follows, so the catalog goes on working.
//!
//! The caller asks for the plan, a page at a time, and then has each table moved.

mod moving;
mod plan;

use serde::Deserialize;
use serde_json::json;

use super::cards::FOLDERS;
use super::drops::is_doomed;
use super::records::TableRecord;
use super::state::{DATABASE, database_path, root_path, table_name};
use super::warehouse::{made_for, survives_as_uri};
use super::{Builtin, Result};
use crate::metadata::Entity;
use crate::paimon::Call;
use crate::rest::{Reply, RestError};

/// Keeps the folder of an empty database in being.
const KEEPER: &str = "_leasegate-database";

#[derive(Deserialize)]
#[serde(tag = "step", rename_all = "camelCase")]
enum Step {
    /// Only names and paths.
    List {
        after: Option<String>,
    },
    /// With each table's state, and with `measure`, what its move would copy.
    Plan {
        after: Option<String>,
        measure: bool,
    },
    /// `state` is the plan's.
    Move {
        id: String,
        state: String,
    },
    Finish,
}

/// A filesystem catalog looks only into folders that end with `.db`.
fn aside(id: &str) -> String {
    format!("_leasegate-aside/table-{id:.16}")
}

/// Where a filesystem catalog looks for a table.
fn home(database: &str, table: &str) -> Result<String> {
    let dir = format!("{database}.db/{table}");
    let is_odd = [database, table].concat().contains(['/', '\\', ':']);
    let why = match is_odd || !survives_as_uri(&dir) {
        true => "holds `/`, `\\`, `:`, `#`, `?` or `%XX`, which clients misread in a path",
        false if database.len() > 252 => "is too long for a directory",
        false if made_for(&dir).is_some() => {
            "looks like that of a directory that the catalog makes"
        }
        false => return Ok(dir),
    };
    Err(RestError::invalid(format!("its name {why}: rename it")))
}

/// Whether an export could have chosen this directory for the table with this id.
pub fn is_target(dir: &str, id: &str) -> bool {
    let names = dir.split_once(".db/");
    dir == aside(id) || names.is_some_and(|(database, table)| home(database, table).is_ok())
}

/// Where the table belongs. `None` if it stays wherever it is.
fn target(table: &Entity, record: &TableRecord) -> Result<Option<String>> {
    // Without a stamp, it has no schema file either.
    if is_doomed(&table.path) || (record.registration.is_some() && record.stamp.is_none()) {
        return Ok(None);
    }
    match table_name(&table.path) {
        Some(name) => home(&name.database, &name.table).map(Some),
        None => Ok(Some(aside(&table.id))),
    }
}

impl Builtin {
    pub(super) async fn export(&self, call: &Call) -> Result<Reply> {
        let step: Step = call.json()?;
        if !matches!(step, Step::List { .. }) {
            self.need_format_2("an export").await?;
        }
        match step {
            Step::List { after } => self.plan(after, None).await,
            Step::Plan { after, measure } => self.plan(after, Some(measure)).await,
            Step::Move { id, state } => {
                Reply::json(&json!({"done": self.export_table(&id, &state).await?}))
            }
            Step::Finish => self.lay_out_databases().await.map(|()| Reply::empty()),
        }
    }

    /// For a filesystem catalog a database is a folder, and every such folder is a database.
    async fn lay_out_databases(&self) -> Result<()> {
        let mut databases = self.children(&root_path(), DATABASE);
        while let Some(database) = databases.next().await? {
            if let Ok(keeper) = home(database.path.name(), KEEPER) {
                self.warehouse.create(&keeper, "\n".into()).await?;
            }
        }
        for folder in self.warehouse.list(FOLDERS).await? {
            let name = folder.strip_suffix(".db").unwrap_or(&folder);
            if self.find(database_path(name)).await?.is_none() {
                self.warehouse.delete(&format!("{folder}/{KEEPER}")).await?;
                self.warehouse.remove_if_empty(&folder).await;
                self.warehouse.remove_markers(&folder).await?;
            }
        }
        Ok(())
    }
}
