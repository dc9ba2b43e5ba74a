//! The way to the collector, from `--otlp` and the standard `OTEL_*` variables.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry_otlp::WithTonicConfig;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use url::Url;

use super::metrics::METRICS;

const DEFAULT_TIMEOUT_MS: u64 = 10_000;

/// Like `--endpoint`, it takes `host:port` for plain gRPC.
pub fn parse_collector(text: &str) -> Result<Url, String> {
    match text.contains("://") {
        true => super::parse_url(text),
        false => super::parse_url(&format!("http://{text}")),
    }
}

/// `None` if no collector is named. Spans go out from a thread of their own, through a bounded
/// queue that drops what does not fit, so no call ever waits for the collector.
pub fn provider(flag: Option<&Url>) -> Result<Option<SdkTracerProvider>, String> {
    let is = |name, value: &str| variable(name).is_some_and(|set| set.eq_ignore_ascii_case(value));
    if is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none") {
        return Ok(None);
    }
    let url = match (flag, setting("ENDPOINT")) {
        (Some(url), _) => url.clone(),
        (None, None) => return Ok(None),
        (None, Some(endpoint)) => match setting("PROTOCOL") {
            Some(other) if other != "grpc" => {
                return Err(format!("the protocol is {other}, and only grpc is spoken"));
            }
            _ => parse_collector(&endpoint)?,
        },
    };
    let otlp = opentelemetry_otlp::SpanExporter::builder()
        .with_tonic()
        .with_channel(channel(&url)?);
    let exporter = Counted {
        otlp: otlp.build().map_err(|error| error.to_string())?,
        failing: AtomicBool::new(false),
    };
    let provider = SdkTracerProvider::builder().with_resource(resource());
    Ok(Some(provider.with_batch_exporter(exporter).build()))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn channel(url: &Url) -> Result<Channel, String> {
    let timeout = setting("TIMEOUT").and_then(|millis| millis.parse().ok());
    let timeout = Duration::from_millis(timeout.unwrap_or(DEFAULT_TIMEOUT_MS));
    let mut endpoint = Endpoint::from_shared(url.to_string()).map_err(|error| error.to_string())?;
    if url.scheme() == "https" {
        endpoint = endpoint
            .tls_config(tls()?)
            .map_err(|error| format!("cannot set up TLS: {error:?}"))?;
    }
    Ok(endpoint
        .connect_timeout(timeout)
        .timeout(timeout)
        .connect_lazy())
}

fn tls() -> Result<ClientTlsConfig, String> {
    let file = |name| {
        let read =
            |path| std::fs::read(&path).map_err(|error| format!("cannot read {path}: {error}"));
        setting(name).map(read).transpose()
    };
    let tls = match file("CERTIFICATE")? {
        Some(ca) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(ca)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    match (file("CLIENT_CERTIFICATE")?, file("CLIENT_KEY")?) {
        (Some(certificate), Some(key)) => Ok(tls.identity(Identity::from_pem(certificate, key))),
        (None, None) => Ok(tls),
        _ => Err(
            "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY go together"
                .into(),
        ),
    }
}

/// What the variables say, over our defaults.
fn resource() -> Resource {
    let host = rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned();
    let instance = format!("{host}:{}", std::process::id());
    let detected = Resource::builder().build();
    let given = (detected.iter())
        .filter(|(key, value)| {
            key.as_str() != "service.name" || !value.as_str().starts_with("unknown_service")
        })
        .map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
    Resource::builder_empty()
        .with_service_name("leasegate")
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .with_attribute(KeyValue::new("service.instance.id", instance))
        .with_attributes(given)
        .build()
}

/// Counts what is sent and lost, and logs only when that changes.
#[derive(Debug)]
struct Counted {
    otlp: opentelemetry_otlp::SpanExporter,
    failing: AtomicBool,
}

impl SpanExporter for Counted {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let spans = batch.len() as u64;
        let sent = self.otlp.export(batch).await;
        let outcome = if sent.is_ok() { "sent" } else { "failed" };
        METRICS
            .spans
            .get_or_create(&[("outcome", outcome)])
            .inc_by(spans);
        match (&sent, self.failing.swap(sent.is_err(), Ordering::Relaxed)) {
            (Err(error), false) => {
                tracing::warn!(%error, "the collector takes no traces; dropping them until it does")
            }
            (Ok(()), true) => tracing::info!("the collector takes traces again"),
            _ => {}
        }
        sent
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.otlp.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}
