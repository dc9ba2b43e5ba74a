//! The way to the collector, from `--otlp` and the standard `OTEL_*` variables.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry_otlp::{WithExportConfig, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use tonic::transport::{Channel, Endpoint};
use url::Url;

use super::export_http::Poster;
use super::metrics::METRICS;
use crate::pems::Pems;
use crate::values;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// Stands for the timeout 0, which means none.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);
const TRACES_PATH: &str = "v1/traces";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Protocol {
    #[default]
    Grpc,
    #[value(name = "http/protobuf", alias = "http")]
    Http,
}

/// An address without a scheme gets TLS only if a variable asks for it.
pub fn parse_collector(text: &str) -> Result<Url, String> {
    let wants_tls = match setting("INSECURE").map(|it| values::switch(&it)) {
        Some(Ok(insecure)) => !insecure,
        _ => setting("CERTIFICATE")
            .or(setting("CLIENT_CERTIFICATE"))
            .is_some(),
    };
    match (text.contains("://"), wants_tls) {
        (true, _) => values::url(text),
        (false, true) => values::url(&format!("https://{}", text.trim())),
        (false, false) => values::url(&format!("http://{}", text.trim())),
    }
}

/// Gives no provider if no collector is named, and may give a warning for the log. Spans go out
/// from a thread of their own, through a bounded queue that drops what does not fit, so no call
/// ever waits for the collector.
pub fn provider(
    flag: Option<&Url>,
    protocol: Option<Protocol>,
) -> Result<(Option<SdkTracerProvider>, Option<String>), String> {
    let exporters = variable("OTEL_TRACES_EXPORTER").unwrap_or("otlp".into());
    let lists = |name: &str| {
        exporters
            .split(',')
            .any(|it| it.trim().eq_ignore_ascii_case(name))
    };
    let is_disabled =
        variable("OTEL_SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true"));
    if is_disabled || lists("none") {
        return Ok((None, None));
    }
    let (mut url, protocol) = match (flag, setting("ENDPOINT")) {
        (Some(url), _) => (url.clone(), protocol.unwrap_or_default()),
        (None, None) => return Ok((None, None)),
        (None, Some(_)) if !lists("otlp") => {
            return Err(format!(
                "the exporter is {exporters}, and only otlp is served"
            ));
        }
        (None, Some(endpoint)) => {
            let named = setting("PROTOCOL").filter(|_| protocol.is_none());
            let unknown = |cause| format!("the protocol is not served: {cause}");
            let named = named
                .map(|it| values::choice(&it))
                .transpose()
                .map_err(unknown)?;
            (
                parse_collector(&endpoint)?,
                protocol.or(named).unwrap_or_default(),
            )
        }
    };
    let timeout = match setting("TIMEOUT").and_then(|millis| millis.parse().ok()) {
        Some(0) => LONGEST_TIMEOUT,
        millis => millis.map_or(DEFAULT_TIMEOUT, Duration::from_millis),
    };
    let otlp = opentelemetry_otlp::SpanExporter::builder();
    let otlp = match protocol {
        Protocol::Grpc => (otlp.with_tonic().with_channel(channel(&url, timeout)?))
            .with_protocol(opentelemetry_otlp::Protocol::Grpc)
            .with_timeout(timeout)
            .build(),
        Protocol::Http => {
            // Only the variable for traces alone names the whole URL.
            let is_whole =
                flag.is_none() && variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").is_some();
            if !is_whole && !url.path().ends_with(TRACES_PATH) {
                url.set_path(&format!(
                    "{}/{TRACES_PATH}",
                    url.path().trim_end_matches('/')
                ));
            }
            let client = Poster::new(&url, timeout, &pems(&url)?)?;
            (otlp.with_http().with_http_client(client))
                .with_protocol(opentelemetry_otlp::Protocol::HttpBinary)
                .with_endpoint(url.as_str())
                .with_timeout(timeout)
                .build()
        }
    };
    let exporter = Counted {
        otlp: otlp.map_err(|error| error.to_string())?,
        failing: AtomicBool::new(false),
    };
    let warning = (url.scheme() == "http" && setting("HEADERS").is_some()).then(|| {
        "the collector's headers travel without TLS: for TLS, start its address with https://"
            .into()
    });
    let provider = SdkTracerProvider::builder().with_resource(resource());
    Ok((
        Some(provider.with_batch_exporter(exporter).build()),
        warning,
    ))
}

fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn channel(url: &Url, timeout: Duration) -> Result<Channel, String> {
    let mut endpoint = Endpoint::from_shared(url.to_string()).map_err(|error| error.to_string())?;
    if url.scheme() == "https" {
        endpoint = endpoint
            .tls_config(pems(url)?.for_grpc())
            .map_err(|error| format!("cannot set up TLS: {error:?}"))?;
    }
    Ok(endpoint
        .connect_timeout(timeout)
        .timeout(timeout)
        .connect_lazy())
}

/// The files that the variables name for TLS.
fn pems(url: &Url) -> Result<Pems, String> {
    let file = |name| {
        let read =
            |path| std::fs::read(&path).map_err(|error| format!("cannot read {path}: {error}"));
        setting(name)
            .filter(|_| url.scheme() == "https")
            .map(read)
            .transpose()
    };
    let (certificate, key) = (file("CLIENT_CERTIFICATE")?, file("CLIENT_KEY")?);
    if certificate.is_some() != key.is_some() {
        return Err(
            "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY go together"
                .into(),
        );
    }
    let (ca, identity) = (file("CERTIFICATE")?, certificate.zip(key));
    Ok(Pems { ca, identity })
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
