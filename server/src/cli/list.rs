//! `leasegate list`.

use std::time::{Duration, SystemTime};

use leasegate_client::{Lease, Resource, Waiter};
use serde_json::{Value, json};

use super::exit::{Exit, Outcome};
use super::lease::lease_json;
use super::output::{Output, line, millis, note, span, table, timestamp};
use super::target::Target;

const PAGE: usize = 1000;

/// The waiters that a row names. `--json` has more.
const NAMED_WAITERS: usize = 3;

/// Show who holds each resource and who waits for it
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  leasegate list\n  leasegate list tables/ --json | jq -r 'select(.waiter_count > 0).resource'"
)]
pub struct List {
    /// Only resources whose names start with this
    prefix: Option<String>,
    #[command(flatten)]
    target: Target,
}

impl List {
    pub async fn run(self, out: Output) -> Outcome {
        let (client, prefix) = (self.target.client()?, self.prefix.unwrap_or_default());
        let (mut next, mut total) = (None, 0);
        loop {
            let page = client.list(&prefix, PAGE, next.as_deref()).await?;
            total += page.resources.len();
            let has_reader = print(out, &page.resources)?;
            next = page.next;
            if next.is_none() || !has_reader {
                break;
            }
        }
        if total == 0 && !out.json {
            note("no leases");
        }
        Ok(Exit::YES)
    }
}

fn print(out: Output, resources: &[Resource]) -> Result<bool, super::exit::Failure> {
    if out.json || resources.is_empty() {
        for resource in resources {
            if !out.print("", &resource_json(resource))? {
                return Ok(false);
            }
        }
        return Ok(true);
    }
    let now = SystemTime::now();
    let rows = Vec::from_iter(resources.iter().flat_map(|resource| rows(resource, now)));
    line(&table(
        [
            "RESOURCE", "LABEL", "HOLDER", "TOKEN", "AGE", "TTL", "WAITING",
        ],
        &rows,
    ))
}

/// One row, then one for each further holder, and one if a slot beside the holders is closed.
fn rows(resource: &Resource, now: SystemTime) -> Vec<[String; 7]> {
    let row = |label: Option<&String>, held: Option<(&Lease, Duration)>, waiting| {
        let cells = [
            Some(resource.name.clone()),
            label.filter(|label| !label.is_empty()).cloned(),
            held.map(|(lease, _)| holder(lease))
                .or(resource.closed.then(|| "(closed)".into())),
            held.map(|(lease, _)| lease.token.to_string()),
            held.map(|(_, held_for)| age(held_for)),
            held.map(|(lease, _)| span(lease.ttl)),
            waiting,
        ];
        cells.map(|cell| cell.unwrap_or_else(|| "-".into()))
    };
    let lease = resource.lease.as_ref();
    let labels = lease.map(|lease| &lease.label).into_iter();
    let label = labels
        .chain(resource.waiters.iter().map(|waiter| &waiter.label))
        .find(|label| !label.is_empty());
    let queue = (resource.waiter_count > 0).then(|| waiting(resource, now));
    let mut rows = vec![row(label, lease.map(|it| (it, resource.age)), queue)];
    for lease in resource.shared_leases.iter().skip(1) {
        let held_for = lease.granted_at.and_then(|at| now.duration_since(at).ok());
        let held = (lease, held_for.unwrap_or_default());
        rows.push(row(Some(&lease.label), Some(held), None));
    }
    rows.extend((resource.closed && lease.is_some()).then(|| row(None, None, None)));
    rows
}

fn holder(lease: &Lease) -> String {
    match (lease.shared, lease.limit) {
        (false, _) => lease.holder.clone(),
        (true, 0) => format!("{} (shared)", lease.holder),
        (true, limit) => format!("{} (shared, limit {limit})", lease.holder),
    }
}

fn waiting(resource: &Resource, now: SystemTime) -> String {
    let describe = |waiter: &Waiter| match waiter.queued_at {
        Some(since) => format!(
            "{}{} for {}",
            waiter.holder,
            if waiter.shared { " (shared)" } else { "" },
            age(now.duration_since(since).unwrap_or_default())
        ),
        None => waiter.holder.clone(),
    };
    let named: Vec<_> = resource
        .waiters
        .iter()
        .take(NAMED_WAITERS)
        .map(describe)
        .collect();
    match resource.waiter_count.saturating_sub(named.len()) {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

fn age(age: Duration) -> String {
    span(if age.as_secs() > 0 {
        Duration::from_secs(age.as_secs())
    } else {
        age
    })
}

/// A waiter for `--json`.
pub fn waiter_json(waiter: &Waiter) -> Value {
    json!({"holder": waiter.holder, "label": waiter.label, "queued_at": timestamp(waiter.queued_at), "shared": waiter.shared})
}

fn resource_json(resource: &Resource) -> Value {
    json!({
        "resource": resource.name,
        "lease": resource.lease.as_ref().map(lease_json),
        "age_ms": resource.lease.as_ref().map(|_| millis(resource.age)),
        "closed": resource.closed,
        "shared_count": resource.shared_count,
        "shared_leases": resource.shared_leases.iter().map(lease_json).collect::<Value>(),
        "waiter_count": resource.waiter_count,
        "waiters": resource.waiters.iter().map(waiter_json).collect::<Value>(),
    })
}
