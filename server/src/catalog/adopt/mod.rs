//! Takes in what the warehouse has and the store lacks: a filesystem catalog's tables, or all that
//! a lost store knew.
//!
//! The sidecar remembers nothing of a run. The caller keeps a queue of steps, and each step either
//! takes in one thing or gives further steps. Those with cards come first, and so keep their names.

mod branches;
mod carded;
mod files;
mod slot;
mod tables;

use std::collections::BTreeSet;
use std::mem::discriminant;

use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::cards::{DATABASES, FOLDERS, OBJECTS, TABLES};
use super::claims::CLAIMS;
use super::databases::shown;
use super::state::{DATABASE, TABLE, root_path};
use super::warehouse::{BranchDir, Series, database_dir};
use super::{Builtin, Result};
use crate::paimon::{Call, MAIN};
use crate::rest::{Reply, RestError};

/// Steps that one call takes, and how many of them at once.
const STEPS_A_CALL: usize = 128;
const WIDTH: usize = 16;

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "step", content = "at", rename_all = "camelCase")]
enum Step {
    /// The cards of the tables in one folder of the warehouse.
    CardsIn(String),
    /// The directories in that folder that have no card.
    TablesIn(String),
    Database(String),
    Object(String),
    Table(String),
    /// One that had no card.
    Directory(String),
    /// A filesystem catalog's database.
    Folder(String),
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Run {
    database: Option<String>,
    table: Option<String>,
    dry_run: bool,
    /// Empty at the start.
    steps: Vec<Step>,
}

impl Run {
    /// `name` is empty for a database itself.
    fn wants(&self, database: &str, name: &str) -> bool {
        self.database.as_ref().is_none_or(|it| it == database)
            && self.table.as_ref().is_none_or(|it| it == name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Outcome {
    Adopted,
    /// It is in the store again, and still dropped.
    Dropped,
    /// The store had it already.
    Known,
    Skipped,
    Failed,
}

#[derive(Debug, Serialize)]
struct Report {
    kind: String,
    name: String,
    path: Option<String>,
    outcome: Outcome,
    detail: Option<String>,
}

/// What became of one thing, and anything that people should know of it.
type Taken = (Outcome, Option<String>);

fn because(outcome: Outcome, detail: impl Into<String>) -> Taken {
    (outcome, Some(detail.into()))
}

impl Report {
    fn new(kind: &str, database: &str, name: &str, taken: Result<Taken>) -> Self {
        let (outcome, detail) = taken.unwrap_or_else(|it| because(Outcome::Failed, it.message));
        let name = shown(database, name);
        let (kind, path) = (kind.to_owned(), None);
        Self {
            kind,
            name,
            path,
            outcome,
            detail,
        }
    }

    fn of_files(kind: &str, folder: &str, error: RestError) -> Self {
        let name = folder.to_owned();
        Self {
            name,
            ..Self::new(kind, "", "", Err(error))
        }
    }
}

fn reply(taken: usize, more: Vec<Step>, results: Vec<Report>) -> Result<Reply> {
    Reply::json(&json!({"taken": taken, "more": more, "results": results}))
}

impl Builtin {
    /// Takes some of the steps, from the first on, and says how many.
    pub(super) async fn adopt(&self, call: &Call) -> Result<Reply> {
        self.need_format_2("adopting tables").await?;
        let run: Run = call.json()?;
        // Until then a directory may be some table's without a claim that says so.
        self.backfill().await?;
        let (folder, more) = match run.steps.first() {
            None => {
                let (more, warehouse) = (self.first_steps(&run).await?, self.warehouse.uri());
                return Reply::json(
                    &json!({"taken": 0, "more": more, "results": [], "warehouse": warehouse}),
                );
            }
            Some(Step::CardsIn(folder)) => {
                let dirs = self.carded_in(folder).await;
                (folder, dirs.map(|dirs| steps_in(folder, dirs, Step::Table)))
            }
            Some(Step::TablesIn(folder)) => (folder, self.uncarded_in(folder).await),
            Some(first) => {
                let is_alike = |it: &&Step| discriminant(*it) == discriminant(first);
                let steps = run.steps.iter().take_while(is_alike).take(STEPS_A_CALL);
                let work = Vec::from_iter(steps.map(|step| self.take_step(step, &run)));
                let done: Vec<_> = stream::iter(work).buffered(WIDTH).collect().await;
                return reply(done.len(), Vec::new(), done.into_iter().flatten().collect());
            }
        };
        match more {
            Ok(more) => reply(1, more, Vec::new()),
            Err(error) => reply(
                1,
                Vec::new(),
                vec![Report::of_files("folder", folder, error)],
            ),
        }
    }

    async fn first_steps(&self, run: &Run) -> Result<Vec<Step>> {
        let (warehouse, mut steps) = (&self.warehouse, Vec::new());
        steps.extend(
            warehouse
                .folders(DATABASES)
                .await?
                .into_iter()
                .map(Step::Database),
        );
        steps.extend(
            warehouse
                .folders(OBJECTS)
                .await?
                .into_iter()
                .map(Step::Object),
        );
        steps.extend(
            warehouse
                .folders(TABLES)
                .await?
                .into_iter()
                .map(Step::CardsIn),
        );
        let is_wanted = |folder: &String| match (folder.strip_suffix(".db"), &run.database) {
            (Some(name), Some(wanted)) => name == wanted || *folder == database_dir(wanted),
            (name, _) => name.is_some(),
        };
        let folders = warehouse.folders("").await?.into_iter();
        steps.extend(folders.filter(is_wanted).map(Step::TablesIn));
        Ok(steps)
    }

    async fn carded_in(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self
            .warehouse
            .folders(&format!("{TABLES}/{folder}"))
            .await?)
    }

    async fn uncarded_in(&self, folder: &str) -> Result<Vec<Step>> {
        let mut dirs = self.warehouse.folders(folder).await?;
        let carded = BTreeSet::from_iter(self.carded_in(folder).await?);
        dirs.retain(|dir| !carded.contains(dir));
        let mut steps = steps_in(folder, dirs, Step::Directory);
        if self
            .warehouse
            .read(&format!("{FOLDERS}/{folder}"))
            .await?
            .is_none()
        {
            steps.insert(0, Step::Folder(folder.into()));
        }
        Ok(steps)
    }

    async fn take_step(&self, step: &Step, run: &Run) -> Option<Report> {
        match step {
            Step::Database(id) => self.take_card(&format!("{DATABASES}/{id}"), run).await,
            Step::Object(id) => self.take_card(&format!("{OBJECTS}/{id}"), run).await,
            Step::Table(dir) | Step::Directory(dir) => self.take_directory(dir, run).await,
            Step::Folder(folder) => {
                let name = folder.strip_suffix(".db").filter(|it| run.wants(it, ""))?;
                let taken = self.take_database_named(name, run.dry_run).await;
                Some(Report::new(DATABASE, name, "", taken.map(|it| (it, None))))
            }
            Step::CardsIn(_) | Step::TablesIn(_) => None,
        }
    }

    /// Tells the operator of a store that has no table, beside a warehouse that has.
    pub(super) async fn suggest_adoption(&self) -> Result<()> {
        if !self.root_page(CLAIMS, None).await?.0.is_empty() {
            return Ok(());
        }
        let mut databases = self.children(&root_path(), DATABASE);
        while let Some(database) = databases.next().await? {
            if self.children(&database.path, TABLE).next().await?.is_some() {
                return Ok(());
            }
        }
        let folders = self.warehouse.folders("").await?;
        for folder in folders.iter().filter(|it| it.ends_with(".db")) {
            for table in self.warehouse.folders(folder).await? {
                let dir = format!("{folder}/{table}");
                let files = BranchDir::new(&dir, MAIN);
                // Or else it was made a moment ago.
                if !self.warehouse.ids(&files, Series::Schema).await?.is_empty()
                    && self.claimant(&dir).await?.is_none()
                {
                    let found = self.warehouse.locate(&dir);
                    tracing::warn!(
                        found,
                        "the warehouse has tables and the store has none: take them in with `leasegate catalog adopt`"
                    );
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

fn steps_in(folder: &str, dirs: Vec<String>, step: fn(String) -> Step) -> Vec<Step> {
    Vec::from_iter(dirs.iter().map(|dir| step(format!("{folder}/{dir}"))))
}
