//! Logs, traces and metrics. [`metrics`] and [`trace`] are what the other layers record into.

mod export;
mod export_http;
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
use crate::values;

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
        default_value = "info",
        value_parser = logs::parse_filter
    )]
    log: String,

    /// How to write the log [possible values: text, json]
    #[arg(
        long,
        env = "LEASEGATE_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        value_parser = values::choice::<logs::Format>
    )]
    log_format: logs::Format,

    /// Send traces to this OTLP collector, such as http://127.0.0.1:4317 [default: OTEL_EXPORTER_OTLP_ENDPOINT, or none]
    #[arg(long, env = "LEASEGATE_OTLP", value_name = "URL", value_parser = export::parse_collector)]
    otlp: Option<Url>,

    /// How to speak to the collector: grpc or http/protobuf [default: grpc; without --otlp, OTEL_EXPORTER_OTLP_PROTOCOL]
    #[arg(long, env = "LEASEGATE_OTLP_PROTOCOL", value_name = "NAME", value_parser = values::choice::<export::Protocol>)]
    otlp_protocol: Option<export::Protocol>,

    /// Where a browser finds Jaeger, for the status page's links
    #[arg(long, env = "LEASEGATE_JAEGER_UI", value_name = "URL", value_parser = values::url)]
    pub jaeger_ui: Option<Url>,
}

/// The process's telemetry, once it has started. Dropping it writes out the log.
pub struct Telemetry {
    log: LogQueue,
    provider: Option<SdkTracerProvider>,
}

impl TelemetryArgs {
    /// Installs the global subscriber. Call it once, inside the runtime.
    pub fn start(&self) -> Result<Telemetry, String> {
        let log = LogQueue::start().map_err(|error| format!("cannot start the log: {error}"))?;
        let logs = logs::layer(&self.log, self.log_format, log.clone())?;
        let (provider, warning) = match export::provider(self.otlp.as_ref(), self.otlp_protocol) {
            Ok(export) => export,
            Err(cause) if self.otlp.is_some() => return Err(format!("--otlp: {cause}")),
            // Platforms set these variables for every container, and that must not stop the leases.
            Err(cause) => {
                let why =
                    format!("sending no traces: the OTEL_* variables cannot be used: {cause}");
                (None, Some(why))
            }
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
        if let Some(warning) = warning {
            tracing::warn!("{warning}");
        }
        Ok(Telemetry { log, provider })
    }
}

impl Telemetry {
    /// Measures the store from now on. Its calls are traced if they go through the result.
    pub fn watch(&self, store: SharedStore, on_etcd: bool) -> SharedStore {
        store::watch(store, on_etcd)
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
