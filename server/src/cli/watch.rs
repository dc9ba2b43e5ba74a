//! `leasegate watch`.

use std::time::{Duration, SystemTime};

use futures::StreamExt;
use leasegate_client::{Change, Lease, Waiter};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::exit::{Exit, Outcome};
use super::lease::lease_json;
use super::list::waiter_json;
use super::output::{Output, note, timestamp};
use super::target::Target;

/// Print the leases that are held, then every change, until interrupted
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  leasegate watch\n  leasegate watch tables/ --json")]
pub struct Watch {
    /// Only resources whose names start with this
    prefix: Option<String>,
    /// Print the events of every shared lease. Otherwise those of a resource count as one
    #[arg(long, env = "LEASEGATE_EACH_HOLDER")]
    each_holder: bool,
    #[command(flatten)]
    target: Target,
}

impl Watch {
    pub async fn run(self, out: Output) -> Outcome {
        let (client, prefix) = (self.target.client()?, self.prefix.unwrap_or_default());
        loop {
            let mut changes = match self.each_holder {
                true => client.watch_each_holder(&prefix).await?,
                false => client.watch(&prefix).await?,
            };
            let mut synced = false;
            while let Some(change) = changes.next().await {
                let event = match change {
                    Ok(change) => {
                        synced |= change == Change::Synced;
                        describe(&change)
                    }
                    // To start again would only fail again.
                    Err(error) if !synced => return Err(error.into()),
                    Err(error) => {
                        note(&error.to_string());
                        Some((
                            "reset",
                            "changes may have been missed; starting again".into(),
                            json!({}),
                        ))
                    }
                };
                let Some((name, text, mut json)) = event else {
                    continue;
                };
                let at = timestamp(Some(SystemTime::now())).unwrap_or_default();
                json["change"] = name.into();
                json["at"] = at.as_str().into();
                if !out.print(&format!("{at}  {name:7}  {text}"), &json)? {
                    return Ok(Exit::YES);
                }
            }
            sleep(Duration::from_millis(200)).await;
        }
    }
}

fn describe(change: &Change) -> Option<(&'static str, String, Value)> {
    let labelled = |resource: &str, label: &str| match label {
        "" => format!("{resource:?}"),
        _ => format!("{resource:?} ({label:?})"),
    };
    let of_lease = |name, lease: &Lease| {
        let text = format!(
            "{}  holder {:?}  token {}{}",
            labelled(&lease.resource, &lease.label),
            lease.holder,
            lease.token,
            if lease.shared { "  shared" } else { "" }
        );
        (
            name,
            text,
            json!({"resource": lease.resource, "lease": lease_json(lease)}),
        )
    };
    let of_waiter = |name, resource: &str, waiter: &Waiter| {
        let text = format!(
            "{}  waiter {:?}{}",
            labelled(resource, &waiter.label),
            waiter.holder,
            if waiter.shared { "  shared" } else { "" }
        );
        (
            name,
            text,
            json!({"resource": resource, "waiter": waiter_json(waiter)}),
        )
    };
    Some(match change {
        Change::Held(lease) => of_lease("held", lease),
        Change::Synced => ("synced", "changes follow".into(), json!({})),
        Change::Granted(lease) => of_lease("granted", lease),
        Change::Ended(lease) => of_lease("ended", lease),
        Change::Revoked(lease) => of_lease("revoked", lease),
        Change::Queued(resource, waiter) => of_waiter("queued", resource, waiter),
        Change::Left(resource, waiter) => of_waiter("left", resource, waiter),
        _ => return None,
    })
}
