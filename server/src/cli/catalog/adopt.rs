//! `leasegate catalog adopt`.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Name, Progress, Sidecar};
use crate::cli::catalog_args::CatalogArgs;
use crate::cli::exit::{Exit, Failure, Outcome};
use crate::cli::output::{Output, escape, note};

const STEPS_A_CALL: usize = 128;

/// Take in what the warehouse has and the store lacks: a filesystem catalog's tables, or a lost store's
#[derive(clap::Args)]
pub struct Adopt {
    /// Only this database or table; write a database with a dot in backticks [default: all]
    #[arg(value_name = "DATABASE[.TABLE]")]
    only: Option<Name>,
    /// Say what would be taken in, and change nothing
    #[arg(long, env = "LEASEGATE_ADOPT_DRY_RUN")]
    dry_run: bool,
    #[command(flatten)]
    catalog: CatalogArgs,
}

#[derive(Deserialize)]
struct Answer {
    taken: usize,
    /// In the first answer.
    warehouse: Option<String>,
    more: Vec<Value>,
    results: Vec<Report>,
}

#[derive(Deserialize, Serialize)]
struct Report {
    kind: String,
    name: String,
    path: Option<String>,
    outcome: String,
    detail: Option<String>,
}

impl Adopt {
    pub async fn run(self, out: Output) -> Outcome {
        let (sidecar, mut progress) = (Sidecar::connect(&self.catalog).await?, Progress::start());
        let outcomes = ["adopted", "dropped", "known", "skipped", "failed"];
        let mut counts = BTreeMap::from(outcomes.map(|it| (it.to_owned(), 0_u64)));
        let (mut steps, mut warehouse) = (VecDeque::new(), String::new());
        loop {
            let request = json!({
                "database": self.only.as_ref().map(|it| &it.database),
                "table": self.only.as_ref().map(|it| &it.table),
                "dryRun": self.dry_run,
                "steps": Vec::from_iter(steps.iter().take(STEPS_A_CALL)),
            });
            let answer: Answer = sidecar.call("adopt", Some(&request)).await?;
            steps.drain(..answer.taken.max(1).min(steps.len()));
            steps.extend(answer.more);
            warehouse = answer.warehouse.unwrap_or(warehouse);
            for report in answer.results {
                *counts.entry(report.outcome.clone()).or_default() += 1;
                if out.json || report.outcome != "known" || report.detail.is_some() {
                    out.print(&escape(&self.line(&report)), &json!(report))?;
                }
            }
            if steps.is_empty() {
                break;
            }
            let (done, left) = (counts.values().sum::<u64>(), steps.len());
            progress.show(format_args!("{done} done, and at least {left} to go"));
        }
        if counts.values().all(|count| *count == 0) {
            if let Some(only) = self.only {
                let why = format!("the warehouse {warehouse} has no {only}");
                return Err(Failure::new(Exit::NO, "not_found", why));
            }
            note(&format!(
                "the warehouse {warehouse} has no database; is the sidecar's --warehouse right?"
            ));
        }
        let [adopted, dropped, known, skipped, failed] = outcomes.map(|it| counts[it]);
        let start = if self.dry_run {
            "a dry run changes nothing; it would be: "
        } else {
            ""
        };
        let text = format!(
            "{start}{adopted} adopted, {dropped} still dropped, {known} known already, {skipped} skipped, {failed} failed"
        );
        let mut summary: Value = json!(counts);
        summary["dry_run"] = json!(self.dry_run);
        out.print(&text, &summary)?;
        Ok(Exit::answer(failed == 0))
    }

    fn line(
        &self,
        Report {
            kind,
            name,
            outcome,
            detail,
            ..
        }: &Report,
    ) -> String {
        let done = match (outcome.as_str(), self.dry_run) {
            ("adopted", true) => "would adopt",
            ("dropped", _) => "still dropped:",
            ("failed", _) => "cannot adopt",
            (other, _) => other,
        };
        let detail = detail
            .as_ref()
            .map_or(String::new(), |it| format!(": {it}"));
        format!("{done} {kind} {name}{detail}")
    }
}
