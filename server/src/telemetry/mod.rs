//! Logs, traces and metrics. [`metrics`] and [`trace`] are what the other layers record into.

mod export;
mod log_queue;
mod logs;
pub mod metrics;
mod store;
pub mod trace;

use std::time::Duration;

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;
use url::Url;

use self::log_queue::LogQueue;
use crate::store::SharedStore;

/// A dead collector may delay the exit by this much.
const FLUSH_LIMIT: Duration = Duration::from_secs(1);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Observability")]
pub struct TelemetryArgs {
    /// What to log: a level such as debug, or a list such as warn,leasegate::store=debug
    #[arg(
        long,
        env = "LEASEGATE_LOG",
        value_name = "FILTER",
        default_value = "info"
    )]
    log: String,

    /// How to write the log
    #[arg(
        long,
        env = "LEASEGATE_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text"
    )]
    log_format: logs::Format,

    /// Send traces to this OTLP collector, such as http://127.0.0.1:4317 [default: OTEL_EXPORTER_OTLP_ENDPOINT, or none]
    #[arg(long, env = "LEASEGATE_OTLP", value_name = "GRPC_URL", value_parser = export::parse_collector)]
    otlp: Option<Url>,

    /// Where a browser finds Jaeger, for the status page's links
    #[arg(long, env = "LEASEGATE_JAEGER_UI", value_name = "URL", value_parser = parse_url)]
    pub jaeger_ui: Option<Url>,

    /// etcd's --quota-backend-bytes, which it does not report before version 3.6
    #[arg(long, env = "LEASEGATE_ETCD_QUOTA", value_name = "BYTES", default_value_t = 2 << 30,
        value_parser = clap::value_parser!(u64).range(1..))]
    etcd_quota: u64,
}

/// The process's telemetry, once it has started. Dropping it writes out the log.
pub struct Telemetry {
    log: LogQueue,
    provider: Option<SdkTracerProvider>,
    etcd_quota: u64,
}

impl TelemetryArgs {
    /// Installs the global subscriber. Call it once, inside the runtime.
    pub fn start(&self) -> Result<Telemetry, String> {
        let log = LogQueue::start().map_err(|error| format!("cannot start the log: {error}"))?;
        let logs = logs::layer(&self.log, self.log_format, log.clone())?;
        let (provider, unusable) = match export::provider(self.otlp.as_ref()) {
            Ok(provider) => (provider, None),
            Err(cause) if self.otlp.is_some() => return Err(format!("--otlp: {cause}")),
            // Platforms set these variables for every container, and that must not stop the leases.
            Err(cause) => (None, Some(cause)),
        };
        let traces = provider.as_ref().map(|provider| {
            tracing_opentelemetry::layer()
                .with_tracer(provider.tracer("leasegate"))
                .with_location(false)
                .with_threads(false)
                .with_target(false)
                .with_tracked_inactivity(false)
                .with_filter(filter_fn(|site| {
                    is_ours(site) && *site.level() <= Level::INFO
                }))
        });
        let subscriber = tracing_subscriber::registry().with(logs);
        let installed = match traces {
            Some(traces) => subscriber
                .with(traces)
                .try_init()
                .map(|()| trace::switch_on()),
            None => subscriber.try_init(),
        };
        installed.map_err(|error| format!("cannot start the log: {error}"))?;
        if let Some(cause) = unusable {
            tracing::warn!(
                cause,
                "sending no traces: the OTEL_* variables cannot be used"
            );
        }
        Ok(Telemetry {
            log,
            provider,
            etcd_quota: self.etcd_quota,
        })
    }
}

impl Telemetry {
    /// Measures the store from now on. Its calls are traced if they go through the result.
    pub fn watch(&self, store: SharedStore, on_etcd: bool) -> SharedStore {
        store::watch(store, on_etcd.then_some(self.etcd_quota))
    }

    /// Sends the spans that are still queued.
    pub async fn flush(mut self) {
        if let Some(provider) = self.provider.take() {
            let _ =
                tokio::task::spawn_blocking(move || provider.shutdown_with_timeout(FLUSH_LIMIT))
                    .await;
        }
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        self.log.drain();
    }
}

/// Whether a span or an event comes from the sidecar or its SDK.
fn is_ours(site: &Metadata<'_>) -> bool {
    site.target().starts_with("leasegate")
}

fn parse_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("expected a URL that starts with http:// or https://")?;
    if !url.username().is_empty()
        || url.password().is_some()
        || url.query().is_some()
        || url.fragment().is_some()
    {
        return Err("the URL must have no credentials, query or fragment".into());
    }
    Ok(url)
}
