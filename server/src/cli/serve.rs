//! `leasegate serve`: from flags to a running sidecar.

use std::io::Write;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio_util::task::AbortOnDropHandle;
use tonic::service::Routes;

use super::signals::Signals;
use super::store::StoreFlags;
use crate::lease::Leases;
use crate::metadata::{self, Collector, Metadata};
use crate::paimon::PaimonArgs;
use crate::sidecar::{Listener, Sidecar, bind_tcp};
use crate::telemetry::{TelemetryArgs, requests};
use crate::ui;

const EXAMPLES: &str = "\
Examples:
  leasegate serve
  leasegate serve --etcd etcd-0:2379,etcd-1:2379,etcd-2:2379
  leasegate serve --upstream http://127.0.0.1:8080 --turns
  leasegate serve --listen unix:/run/leasegate.sock";

/// Run a sidecar
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Serve {
    /// Where to serve gRPC: host:port or unix:PATH, or several with commas
    #[arg(
        long,
        env = "LEASEGATE_LISTEN",
        value_name = "ADDRESS",
        value_delimiter = ',',
        default_value = "127.0.0.1:7420"
    )]
    listen: Vec<String>,
    /// Where to serve HTTP
    #[arg(
        long,
        env = "LEASEGATE_HTTP",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:7421"
    )]
    http: String,
    /// How long dropped entities, replaced versions and request ids are kept
    #[arg(long, env = "LEASEGATE_METADATA_RETENTION", value_name = "DURATION", default_value = "24h", value_parser = retention)]
    metadata_retention: Duration,
    #[command(flatten)]
    store: StoreFlags,
    #[command(flatten)]
    paimon: PaimonArgs,
    #[command(flatten)]
    telemetry: TelemetryArgs,
}

impl Serve {
    pub async fn run(self) -> Result<(), String> {
        let telemetry = self.telemetry.start()?;
        let mut signals = Signals::interrupts().map_err(|failure| failure.message)?;
        allow_many_connections();

        let store = telemetry.watch(self.store.open().await?, self.store.data_dir().is_none());
        let mut grpc_listeners = Vec::new();
        for address in &self.listen {
            grpc_listeners.push(Listener::bind(address).await?);
        }
        let http_listener = bind_tcp(&self.http).await?;
        let banner = format!(
            "leasegate is serving gRPC on {} and HTTP on {}",
            grpc_listeners
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(","),
            http_listener
                .local_addr()
                .map_err(|error| error.to_string())?,
        );

        let leases = match self.store.data_dir() {
            Some(_) => Leases::start(store.clone()),
            None => Leases::start_shared(store.clone()),
        };
        let metadata = Metadata::new(store.clone());
        let collector = Collector::new(metadata.clone(), leases.client(), self.metadata_retention);
        let _collector = AbortOnDropHandle::new(tokio::spawn(collector.run()));
        let http = self
            .paimon
            .open(&leases, &metadata, self.store.data_dir())
            .await?;
        let http =
            requests::paimon(http).merge(ui::router(leases.clone(), self.telemetry.jaeger_ui));
        let sidecar = Sidecar {
            leases,
            grpc: requests::metadata(Routes::new(metadata::Service::new(metadata).into_server())),
            http,
            grpc_listeners,
            http_listener,
        };
        // A closed stdout is no reason not to serve.
        let announce = || _ = writeln!(std::io::stdout(), "{banner}");
        let served = sidecar
            .serve(announce, async { _ = signals.next().await })
            .await;
        telemetry.flush().await;
        served
    }
}

/// A repeated write is applied once only while its request id is kept.
fn retention(text: &str) -> Result<Duration, String> {
    match super::target::duration(text)? {
        retention if retention >= Duration::from_secs(60) => Ok(retention),
        _ => Err("it must be at least 1m, to outlast clients' retries".into()),
    }
}

/// The usual soft limit of 1,024 open files is fewer than one resource's waiters.
fn allow_many_connections() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    );
}
