//! `leasegate serve`: from flags to a running sidecar.

use std::io::Write;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio_util::task::AbortOnDropHandle;
use tonic::service::Routes;

use super::access::AccessFlags;
use super::exit::Failure;
use super::iceberg_args::IcebergArgs;
use super::paimon_args::PaimonArgs;
use super::signals::Signals;
use super::store::StoreFlags;
use super::turn_args::TurnArgs;
use crate::access::{Gate, GuardedMetadata};
use crate::admin::keep_compacting;
use crate::lease::Leases;
use crate::metadata::{self, Collector, Metadata};
use crate::sidecar::{Address, Listener, Sidecar};
use crate::telemetry::TelemetryArgs;
use crate::values::{self, duration_in};
use crate::{paimon, ui};

/// A repeated write is applied once only while its request id is kept.
const SHORTEST_RETENTION: Duration = Duration::from_secs(60);

const EXAMPLES: &str = "\
Examples:
  leasegate serve
  leasegate serve --etcd etcd-0:2379,etcd-1:2379,etcd-2:2379
  leasegate serve --upstream http://127.0.0.1:8080 --turns
  leasegate serve --iceberg-upstream http://127.0.0.1:8181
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
        value_parser = values::addresses,
        default_value = "127.0.0.1:7420"
    )]
    listen: Vec<String>,
    /// Where to serve HTTP
    #[arg(
        long,
        env = "LEASEGATE_HTTP",
        value_name = "ADDRESS",
        value_parser = values::addresses,
        default_value = "127.0.0.1:7421"
    )]
    http: String,
    /// How long dropped entities, replaced versions and request ids are kept
    #[arg(long, env = "LEASEGATE_METADATA_RETENTION", value_name = "DURATION", default_value = "24h", value_parser = duration_in(SHORTEST_RETENTION..=Duration::MAX, "it must be at least 1m, to outlast clients' retries"))]
    metadata_retention: Duration,
    #[command(flatten)]
    store: StoreFlags,
    /// Compact etcd, for all its users, keeping this much history. For one that does not do so itself
    #[arg(long, env = "LEASEGATE_ETCD_COMPACT", value_name = "DURATION", requires = "etcd", help_heading = "Store", value_parser = duration_in(Duration::from_secs(1)..=Duration::MAX, "it must be at least 1s"))]
    etcd_compact: Option<Duration>,
    /// etcd's --quota-backend-bytes, such as 8GiB, where etcd shows it neither in its status nor in its /metrics
    #[arg(long, env = "LEASEGATE_ETCD_QUOTA", value_name = "SIZE", default_value_t = 2 << 30, help_heading = "Store", value_parser = values::size)]
    etcd_quota: u64,
    #[command(flatten)]
    access: AccessFlags,
    #[command(flatten)]
    turns: TurnArgs,
    #[command(flatten)]
    paimon: PaimonArgs,
    #[command(flatten)]
    iceberg: IcebergArgs,
    #[command(flatten)]
    telemetry: TelemetryArgs,
}

impl Serve {
    pub async fn run(self) -> Result<(), Failure> {
        let telemetry = self.telemetry.start().map_err(Failure::usage)?;
        let mut signals = Signals::interrupts()?;
        allow_many_connections();

        let resolve = async |address| Address::resolve(address).await.map_err(Failure::usage);
        let (mut grpc_addresses, http_address) = (Vec::new(), resolve(&self.http).await?);
        for address in &self.listen {
            grpc_addresses.push(resolve(address).await?);
        }
        let policy = (self.access).policy(grpc_addresses.iter().chain([&http_address]));
        let policy = policy.map_err(Failure::usage)?;

        let store = self
            .store
            .open(self.etcd_quota)
            .await
            .map_err(Failure::unavailable)?;
        let store = telemetry.watch(store, self.store.data_dir().is_none());
        let _compactor = (self.etcd_compact)
            .map(|keep| AbortOnDropHandle::new(tokio::spawn(keep_compacting(store.clone(), keep))));
        let mut grpc_listeners = Vec::new();
        for address in &grpc_addresses {
            grpc_listeners.push(address.bind().await.map_err(Failure::unavailable)?);
        }
        let http_listener = http_address.bind().await.map_err(Failure::unavailable)?;
        let banner = format!(
            "leasegate is serving gRPC on {} and HTTP on {http_listener}",
            grpc_listeners
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(","),
        );

        let metadata = Metadata::new(store.clone());
        let (leases, metadata) = match self.store.data_dir() {
            Some(_) => (Leases::start(store), metadata),
            None => (Leases::start_shared(store), metadata.keeping_room()),
        };
        let collector = Collector::new(metadata.clone(), leases.client(), self.metadata_retention);
        let _collector = AbortOnDropHandle::new(tokio::spawn(collector.run()));
        let http = tokio::select! {
            opened = self.paimon.open(&leases, &metadata, &self.turns, self.store.data_dir()) => {
                opened.map_err(Failure::unavailable)?
            }
            _ = signals.next() => {
                telemetry.flush().await;
                return Ok(());
            }
        };
        // The page's reader is most likely on another machine.
        let reachable = (grpc_addresses.iter().zip(&grpc_listeners))
            .min_by_key(|(address, _)| address.is_local());
        let endpoint = match (reachable.map(|(_, listener)| listener), &policy.tls) {
            (Some(listener @ Listener::Tcp(_)), Some(_)) => format!("https://{listener}"),
            (listener, _) => listener.map(ToString::to_string).unwrap_or_default(),
        };
        let page = ui::router(leases.clone(), self.telemetry.jaeger_ui, endpoint);
        let http = self
            .iceberg
            .beside(paimon::observed(http), &leases, &self.turns);
        let http = http.map_err(Failure::unavailable)?.merge(page);
        let upstream = self.paimon.upstream.is_some();
        let gate = Gate::new(policy, leases.clone(), metadata.clone(), upstream);
        let metadata = metadata::Service::new(metadata).into_server(GuardedMetadata);
        let sidecar = Sidecar {
            leases,
            grpc: metadata::observed(Routes::new(metadata)),
            http,
            gate,
            grpc_listeners,
            http_listener,
        };
        // A closed stdout is no reason not to serve.
        let announce = || _ = writeln!(std::io::stdout(), "{banner}");
        let served = sidecar
            .serve(announce, async { _ = signals.next().await })
            .await;
        telemetry.flush().await;
        served.map_err(Failure::unavailable)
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
