//! `leasegate run`: a command that lives no longer than its lease.

mod family;
mod group;
mod helper;
mod job;
mod schedule;
mod terminal;
mod watchdog;

use std::ffi::OsString;
use std::time::Duration;

use futures::future::join_all;
use futures::{FutureExt, StreamExt};
use leasegate_client::{Client, Error, Guard, Renewal};
use rustix::process::Signal;
use tokio::time::{sleep, timeout};

use super::exit::{Exit, Failure, Outcome};
use super::output::{note, span};
use super::request::Request;
use super::signals::{Signals, interrupt_own_group};
use super::target::Target;
use crate::lease::limits::MAX_TTL;
use crate::values::{duration, duration_in};
pub use helper::Helper;
use job::{End, Job};
use schedule::{Schedule, TICK, now};

const AFTER_HELP: &str = "\
The command gets LEASEGATE_TOKEN, LEASEGATE_RESOURCE and LEASEGATE_ENDPOINT. Several resources have one \
token, and LEASEGATE_RESOURCE is the first. If a lease cannot be renewed, all its \
processes get SIGTERM and then SIGKILL, before anyone else can be granted.

Exit status: the command's own; 75 if the lease was never granted; 76 if it was lost.

Examples:
  leasegate run nightly-compaction -- ./compact.sh
  leasegate run compactions --limit 3 --wait 1h -- ./compact.sh
  leasegate run tables/orders tables/payments --wait 1m -- ./publish-both.sh
  leasegate run tables/orders --ttl 30s --wait 10m -- sh -c 'publish --token $LEASEGATE_TOKEN'";

/// Run a command while holding a lease, and end it if the lease is lost
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Run {
    #[command(flatten)]
    request: Request,
    /// The time from SIGTERM to SIGKILL: at most a third of the TTL [default: a fifth]
    #[arg(long, env = "LEASEGATE_GRACE", value_parser = duration)]
    grace: Option<Duration>,
    /// How long processes that the command leaves running may go on, under the lease
    #[arg(long, env = "LEASEGATE_LINGER", value_name = "DURATION", default_value = "10s", value_parser = duration)]
    linger: Duration,
    /// Keep the resource until this long after the grant, so that a short job runs once a period
    #[arg(long, env = "LEASEGATE_HOLD_AT_LEAST", value_name = "DURATION", default_value = "0s", value_parser = duration_in(Duration::ZERO..=MAX_TTL, "it must be at most 24h"))]
    hold_at_least: Duration,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    target: Target,
}

impl Run {
    pub async fn run(self) -> Outcome {
        // Stdout is the command's, so a failure goes to stderr alone, even with --json.
        self.hold_and_run().await.or_else(|failure| {
            note(&failure.message);
            Ok(failure.exit)
        })
    }

    async fn hold_and_run(&self) -> Outcome {
        let ttl = self.request.ttl;
        let grace = self.grace.unwrap_or(ttl / 5);
        if grace > ttl / 3 {
            let limit = span(ttl / 3);
            return Err(Failure::usage(format!(
                "--grace must be at most a third of the TTL, {limit}: raise --ttl"
            )));
        }
        let client = self.target.client()?;
        let mut signals = Signals::interrupts()?;
        let guard = match self.request.send(&client, None, &mut signals).await? {
            Ok(grant) => client.guard(grant),
            Err(error @ (Error::Invalid(_) | Error::Denied(_))) => return Err(error.into()),
            Err(error) => {
                return Err(Failure {
                    exit: Exit::NOT_GRANTED,
                    ..error.into()
                });
            }
        };
        let granted = now();
        let end = self.supervise(&guard, grace, &mut signals).await;
        match end {
            Ok(End { clean: false, .. }) => {
                note(
                    "a process of the command's has outlived SIGKILL; the lease is left to expire",
                );
                guard.abandon();
            }
            // A command that never started, or was cut short, has not done the period's work.
            Ok(End {
                status: Some(status),
                ..
            }) if ![Exit::CANNOT_START, Exit::NOT_FOUND].contains(&status) => {
                let rest = (granted + self.hold_at_least).saturating_sub(now());
                release(&client, guard, rest).await;
            }
            _ => release(&client, guard, Duration::ZERO).await,
        }
        let end = end?;
        if end.overstayed {
            note(&format!(
                "ended what the command had left running, after {}; --linger gives it longer",
                span(self.linger)
            ));
        }
        if end.interrupted {
            interrupt_own_group();
        }
        Ok(end.status.unwrap_or(Exit::LOST))
    }

    async fn supervise(
        &self,
        guard: &Guard,
        grace: Duration,
        signals: &mut Signals,
    ) -> Result<End, Failure> {
        let names = self.request.names();
        // The clock is read first: a pause between the two readings then only brings the end forward.
        let schedule = || Schedule::before(now() + guard.remaining(), self.request.ttl, grace);
        let env = [
            ("LEASEGATE_TOKEN", guard.token().to_string()),
            ("LEASEGATE_RESOURCE", guard.lease().resource.clone()),
            ("LEASEGATE_ENDPOINT", self.target.endpoint.clone()),
        ];
        signals.add(&[
            Signal::CHILD,
            Signal::CONT,
            Signal::USR1,
            Signal::USR2,
            Signal::WINCH,
        ])?;
        if terminal::exists() {
            signals.add(&[Signal::TSTP])?;
        }
        let mut job =
            Job::start(&self.command, &env, schedule(), self.linger).map_err(|error| {
                Failure::new(
                    Exit::CANNOT_START,
                    "command",
                    format!("cannot start the command: {error}"),
                )
            })?;

        let mut renewals = guard.renewals();
        let mut trouble = None;
        loop {
            tokio::select! {
                biased;
                Some(renewal) = renewals.next() => match renewal {
                    Renewal::Renewed(_) => {
                        trouble = None;
                        job.extend(schedule());
                    }
                    Renewal::Retrying(error) => trouble = Some(error.to_string()),
                    Renewal::Ended(why) => {
                        trouble.get_or_insert(why.to_string());
                        job.end();
                    }
                    _ => {}
                },
                signal = signals.next() => job.forward(signal),
                () = sleep(TICK) => {}
            }
            if let Some(end) = job.poll() {
                // Said only now, since a full stderr would block, and the ending must not wait.
                if end.status.is_none() {
                    let why = trouble
                        .as_deref()
                        .unwrap_or("no renewal was confirmed in time");
                    note(&format!(
                        "lost the lease on {names}, and ended the command: {why}"
                    ));
                }
                return Ok(end);
            }
        }
    }
}

/// Frees the resource once `rest` has passed, without waiting for that.
async fn release(client: &Client, guard: Guard, rest: Duration) {
    // A lease that is lost has no time left, and an unreachable sidecar must not hold up the exit.
    let limit = guard.remaining();
    if rest.is_zero() {
        if let Ok(Err(error)) = timeout(limit, guard.release()).await {
            note(&format!("the lease is left to expire: {error}"));
        }
        return;
    }
    let leases = Vec::from_iter(guard.leases().cloned());
    guard.abandon();
    let rests = (leases.iter()).map(|it| client.release_after(&it.resource, it.token, rest));
    let kept = join_all(rests).map(Result::<Vec<_>, _>::from_iter);
    let why = match timeout(limit, kept).await {
        Ok(Ok(kept)) if !kept.contains(&false) => return,
        Ok(Ok(_)) => "the lease had ended, or the sidecar is too old for this".into(),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "no sidecar answered in time".into(),
    };
    note(&format!(
        "the resource may be free before --hold-at-least has passed: {why}"
    ));
}
