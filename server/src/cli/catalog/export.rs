//! `leasegate catalog export`.

use std::collections::HashMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Progress, Sidecar};
use crate::cli::catalog_args::CatalogArgs;
use crate::cli::exit::{Exit, Failure, Outcome};
use crate::cli::output::{Output, escape, note, span};

/// Move each table to where Paimon's filesystem catalog looks for its name; stop all writers first
#[derive(clap::Args)]
pub struct Export {
    /// Only print each table's name and path
    #[arg(long, env = "LEASEGATE_EXPORT_LIST", conflicts_with = "dry_run")]
    list: bool,
    /// Say what would move, and how much, and change nothing
    #[arg(long, env = "LEASEGATE_EXPORT_DRY_RUN")]
    dry_run: bool,
    /// Move nothing unless no table changes for this long; make it longer than a checkpoint interval
    #[arg(long, env = "LEASEGATE_QUIET_FOR", value_name = "DURATION", default_value = "5s", value_parser = crate::values::duration)]
    quiet_for: Duration,
    #[command(flatten)]
    catalog: CatalogArgs,
}

#[derive(Deserialize)]
struct Page {
    tables: Vec<Table>,
    next: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Table {
    id: String,
    name: String,
    path: String,
    is_dropped: bool,
    to: Option<String>,
    objects: u64,
    bytes: u64,
    state: String,
    left: Option<String>,
    obstacle: Option<String>,
}

impl Table {
    fn print(&self, out: Output, outcome: &str, text: &str) -> Result<bool, Failure> {
        let json = json!({
            "name": self.name, "id": self.id, "dropped": self.is_dropped, "outcome": outcome, "path": self.path,
            "to": self.to, "objects": self.objects, "bytes": self.bytes, "detail": self.obstacle.as_ref().or(self.left.as_ref()),
        });
        let dropped = if self.is_dropped { "the dropped " } else { "" };
        out.print(&escape(&format!("{dropped}{} {text}", self.name)), &json)
    }
}

impl Sidecar {
    async fn tables(&self, mut request: Value) -> Result<Vec<Table>, Failure> {
        let (mut tables, mut progress) = (Vec::new(), Progress::start());
        loop {
            let page: Page = self.call("export", Some(&request)).await?;
            tables.extend(page.tables);
            progress.show(format_args!("looked at {} tables", tables.len()));
            if page.next.is_none() {
                // The dropped ones first: they may lie where a live one must go.
                tables.sort_by(|a, b| (!a.is_dropped, &a.name).cmp(&(!b.is_dropped, &b.name)));
                return Ok(tables);
            }
            request["after"] = json!(page.next);
        }
    }
}

impl Export {
    pub async fn run(self, out: Output) -> Outcome {
        let sidecar = Sidecar::connect(&self.catalog).await?;
        if self.list {
            let tables = sidecar.tables(json!({"step": "list"})).await?;
            for Table { name, id, path, .. } in tables.iter().filter(|it| !it.is_dropped) {
                let text = format!("{}\t{}", escape(name), escape(path));
                out.print(&text, &json!({"name": name, "id": id, "path": path}))?;
            }
            return Ok(Exit::YES);
        }
        let mut plan = sidecar
            .tables(json!({"step": "plan", "measure": true}))
            .await?;
        self.announce(&plan, out)?;
        let is_clear = |plan: &[Table]| plan.iter().all(|it| it.obstacle.is_none());
        if !self.dry_run && is_clear(&plan) {
            plan = self.watch(&sidecar, plan).await?;
        }
        for table in &plan {
            if let Some(why) = &table.obstacle {
                table.print(out, "blocked", &format!("blocks the export: {why}"))?;
            }
        }
        if !is_clear(&plan) {
            return Err(Failure::new(
                Exit::NO,
                "blocked",
                "this run has moved nothing",
            ));
        }
        if self.dry_run {
            return Ok(Exit::YES);
        }
        let mut progress = Progress::start();
        for (done, table) in plan.iter().enumerate().filter(|(_, it)| it.left.is_none()) {
            let request = json!({"step": "move", "id": table.id, "state": table.state});
            let failed = |it: Failure| {
                let exit = if it.exit == Exit::USAGE {
                    Exit::NO
                } else {
                    it.exit
                };
                Failure::new(
                    exit,
                    it.kind,
                    format!("the export stopped at {}: {}", table.name, it.message),
                )
            };
            while sidecar
                .call::<Value>("export", Some(&request))
                .await
                .map_err(failed)?["done"]
                != true
            {
                progress.show(format_args!(
                    "moving {}, after {done} of {} tables",
                    table.name,
                    plan.len()
                ));
            }
            if let Some(to) = &table.to {
                table.print(out, "moved", &format!("has moved to {to}"))?;
            }
        }
        sidecar
            .call::<Value>("export", Some(&json!({"step": "finish"})))
            .await?;
        let count = plan
            .iter()
            .filter(|it| !it.is_dropped && it.left.is_none())
            .count();
        let text = format!(
            "a filesystem catalog can now read {count} tables; it has no views, functions or database options"
        );
        out.print(&text, &json!({"exported": count}))?;
        Ok(Exit::YES)
    }

    fn announce(&self, plan: &[Table], out: Output) -> Result<(), Failure> {
        for table in plan {
            match (&table.left, &table.to) {
                (Some(why), _) => {
                    table.print(out, "left", &format!("stays at {}: {why}", table.path))?
                }
                (_, Some(to)) if self.dry_run => {
                    table.print(out, "planned", &format!("would move to {to}"))?
                }
                _ => true,
            };
        }
        let moves = plan.iter().filter(|it| it.to.is_some()).count();
        let objects: u64 = plan.iter().map(|it| it.objects).sum();
        let bytes: u64 = plan.iter().map(|it| it.bytes).sum();
        let text = match objects {
            0 => format!("{moves} directories to rename, and nothing to copy"),
            _ => format!(
                "{moves} directories to move, by copying {objects} objects of {:.1} MB in all",
                bytes as f64 / 1e6
            ),
        };
        out.print(
            &text,
            &json!({"moves": moves, "objects": objects, "bytes": bytes}),
        )
        .map(drop)
    }

    /// The plan as it is after the quiet time, with each change as an obstacle.
    async fn watch(&self, sidecar: &Sidecar, plan: Vec<Table>) -> Result<Vec<Table>, Failure> {
        note(&format!(
            "watching for writers for {}",
            span(self.quiet_for)
        ));
        tokio::time::sleep(self.quiet_for).await;
        let before = HashMap::<_, _>::from_iter(plan.iter().map(|it| (&it.id, it)));
        let mut now = sidecar
            .tables(json!({"step": "plan", "measure": false}))
            .await?;
        for table in &mut now {
            match before
                .get(&table.id)
                .filter(|it| (&it.name, &it.state) == (&table.name, &table.state))
            {
                Some(then) => (table.objects, table.bytes) = (then.objects, then.bytes),
                None => {
                    _ = table
                        .obstacle
                        .get_or_insert("it has just changed: stop its writers".into())
                }
            }
        }
        Ok(now)
    }
}
