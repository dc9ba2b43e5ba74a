//! `leasegate bench`.

pub mod load;
pub mod workers;

use std::time::Duration;

use futures::future::try_join_all;
use leasegate_client::{Acquire, Client};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::exit::{Exit, Failure, Outcome};
use super::output::{Output, escape, millis, note, span};
use super::signals::Signals;
use super::target::Target;
use crate::values::duration;
use load::{Load, Tally};
use workers::{Cycle, Probe};

/// What each client does, over and over.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Work {
    /// Acquire and release a resource of its own
    Cycle,
    /// Queue for the one resource that all share, and release it
    Handoff,
    /// Renew a lease of its own
    Renew,
    /// Check a lease of its own
    Check,
}

impl Work {
    fn unit(self) -> &'static str {
        match self {
            Self::Cycle | Self::Handoff => "cycles",
            Self::Renew => "renewals",
            Self::Check => "checks",
        }
    }
}

/// Measure how many leases your sidecars and their store can serve
#[derive(clap::Args)]
#[command(after_help = "\
It loads the store as hard as it can, with resources named bench/..., and every write adds to etcd's history.

Examples:
  leasegate bench
  leasegate bench --work handoff --clients 64 --duration 10s --json")]
pub struct Bench {
    /// What each client does
    #[arg(long, env = "LEASEGATE_WORK", value_enum, ignore_case = true, default_value_t = Work::Cycle)]
    work: Work,
    /// How many clients work at once. They are spread over the endpoints
    #[arg(long, env = "LEASEGATE_CLIENTS", default_value_t = 256, value_parser = crate::values::number(1..=10_000_u32))]
    clients: u32,
    /// How long to count
    #[arg(long, env = "LEASEGATE_DURATION", default_value = "3s", value_parser = duration)]
    duration: Duration,
    /// How long to work before counting
    #[arg(long, env = "LEASEGATE_WARM_UP", default_value = "500ms", value_parser = duration)]
    warm_up: Duration,
    #[command(flatten)]
    target: Target,
}

impl Bench {
    pub(super) async fn run(self, out: Output) -> Outcome {
        if self.duration.is_zero() {
            return Err(Failure::usage("--duration must be more than zero"));
        }
        let clients = self.connect().await?;
        let mut signals = Signals::interrupts()?;
        // Two benchmarks at once must not meet on a resource.
        let prefix = format!("bench/{:08x}", fastrand::u32(..));
        let requests = (0..self.clients)
            .zip(clients.iter().cycle())
            .map(|(index, client)| {
                let acquire = match self.work {
                    Work::Handoff => Acquire::new(&prefix).wait(Duration::from_secs(60)),
                    _ => Acquire::new(format!("{prefix}/{index}")),
                };
                (client.clone(), acquire)
            });
        let mut guards = Vec::new();
        let load = if matches!(self.work, Work::Cycle | Work::Handoff) {
            Load::start(
                requests.map(|(client, acquire)| Cycle { client, acquire }),
                self.warm_up,
                self.duration,
            )
        } else {
            guards =
                try_join_all(requests.map(async |(client, acquire)| client.acquire(acquire).await))
                    .await?;
            let probes = guards
                .iter()
                .zip(clients.iter().cycle())
                .map(|(guard, client)| Probe {
                    client: client.clone(),
                    resource: guard.lease().resource.clone(),
                    token: guard.token(),
                    renew: self.work == Work::Renew,
                });
            Load::start(probes, self.warm_up, self.duration)
        };

        let unit = self.work.unit();
        note(&format!(
            "{} clients, for {}",
            self.clients,
            span(self.duration)
        ));
        loop {
            tokio::select! {
                biased;
                () = load.counted() => break,
                _ = signals.next() => load.stop(),
                () = sleep(Duration::from_secs(1)) => {
                    let tally = load.tally();
                    note(&format!("{:.1?}: {:.0} {unit} a second, {} failed", tally.elapsed, tally.rate(), tally.failed));
                }
            }
        }
        let tally = load.finish().await;
        drop(guards);
        for client in &clients {
            let _ = timeout(Duration::from_secs(2), client.flush()).await;
        }
        self.print(out, &tally)?;
        Ok(if tally.failed == 0 {
            Exit::YES
        } else {
            Exit::UNAVAILABLE
        })
    }

    /// A client for each endpoint, since one client would use only the first.
    async fn connect(&self) -> Result<Vec<Client>, Failure> {
        let mut clients = Vec::new();
        for endpoint in self.target.endpoint.split(',') {
            let mut target = self.target.clone();
            target.endpoint = endpoint.into();
            let client = target.client()?;
            client.check("bench/", 0).await?;
            clients.push(client);
        }
        Ok(clients)
    }

    fn print(&self, out: Output, tally: &Tally) -> Result<bool, Failure> {
        let (unit, rate, confirmed) = (self.work.unit(), tally.rate(), tally.confirmed());
        let [p50, p90, p99, max] = [0.5, 0.9, 0.99, 1.0].map(|quantile| tally.millis_at(quantile));
        let mut text = format!(
            "{rate:.0} {unit} a second: {confirmed} confirmed, {} failed\n\
             latency: p50 {p50:.2} ms, p90 {p90:.2} ms, p99 {p99:.2} ms, max {max:.2} ms",
            tally.failed
        );
        if let Some(cause) = &tally.first_failure {
            text += &format!("\nfirst failure: {}", escape(cause));
        }
        let json = json!({
            format!("{unit}_per_second"): rate,
            "clients": self.clients,
            "duration_ms": millis(tally.elapsed),
            "confirmed": confirmed,
            "failed": tally.failed,
            "first_failure": tally.first_failure,
            "latency_ms": {"p50": p50, "p90": p90, "p99": p99, "max": max},
        });
        out.print(&text, &json)
    }
}
