//! A collector in trouble must not become the leases' trouble.

use std::net::TcpListener;

use futures::future::join_all;
use leasegate_tests::fake_catalog::{FakeCatalog, Reply};
use leasegate_tests::process::eventually;
use leasegate_tests::rest::HTTP;
use leasegate_tests::sdk::{ask, guard_of, lease_of};
use leasegate_tests::sidecar::Sidecar;
use tokio::io::AsyncReadExt;

use crate::{metric, metric_until};

/// It accepts connections, and never answers.
pub fn hanging() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

#[tokio::test]
async fn no_call_and_no_exit_waits_for_a_collector_that_hangs() {
    let (_collector, url) = hanging();
    let sidecar = Sidecar::builder()
        .args(["--otlp", &url])
        .env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")
        .env("OTEL_BSP_MAX_QUEUE_SIZE", "16")
        .env("OTEL_BSP_SCHEDULE_DELAY", "10")
        .start()
        .await;
    let client = sidecar.client();
    let cycle = async |index: u32| {
        let guard = guard_of(
            &client,
            ask(&format!("r{}", index % 50), "h").wait(crate::LONG),
        )
        .await;
        assert!(!guard.lease().traceparent.is_empty());
        guard.release().await.unwrap();
    };
    join_all((0..200).map(cycle)).await;
    assert_eq!(
        metric(&sidecar, r#"spans_total{outcome="sent"}"#).await,
        Some(0.0)
    );
    assert!(sidecar.terminate().await.success());
}

#[tokio::test]
async fn the_standard_variables_name_a_collector_and_its_failure_is_told_once() {
    let (_collector, url) = hanging();
    let sidecar = Sidecar::builder()
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        .env("OTEL_EXPORTER_OTLP_TIMEOUT", "50")
        .env("OTEL_EXPORTER_OTLP_HEADERS", "api-key=collector-secret")
        .env("OTEL_BSP_SCHEDULE_DELAY", "10")
        .start()
        .await;
    for (resource, spans) in [("a", 2.0), ("b", 4.0)] {
        lease_of(&sidecar.client(), ask(resource, "h")).await;
        metric_until(&sidecar, r#"spans_total{outcome="failed"}"#, |failed| {
            failed >= spans
        })
        .await;
    }
    let warning = "the collector takes no traces";
    sidecar.says(warning).await;
    assert_eq!(sidecar.log().matches(warning).count(), 1);
    assert!(!sidecar.log().contains("collector-secret"));
}

#[tokio::test]
async fn variables_can_turn_tracing_off_but_cannot_stop_the_sidecar() {
    let (_collector, url) = hanging();
    for (name, value, warns) in [
        ("OTEL_SDK_DISABLED", "true", false),
        ("OTEL_TRACES_EXPORTER", "none", false),
        ("OTEL_TRACES_EXPORTER", "console", true),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json", true),
    ] {
        let builder = Sidecar::builder().env("OTEL_EXPORTER_OTLP_ENDPOINT", &url);
        let sidecar = builder.env(name, value).start().await;
        let grant = sidecar.client().grant(ask("r", "h")).await.unwrap();
        assert_eq!(grant.lease.traceparent, "", "{name}");
        let warning = "sending no traces";
        if warns {
            sidecar.says(warning).await;
        }
        assert_eq!(sidecar.log().contains(warning), warns, "{name}");
    }
}

#[tokio::test]
async fn bad_flags_are_refused() {
    for (flag, cause) in [
        ("--otlp=ftp://127.0.0.1:1", "http:// or https://"),
        ("--jaeger-ui=javascript:alert(1)", "http:// or https://"),
        ("--log=a=b=c", "--log"),
    ] {
        Sidecar::builder().args([flag]).refuses(cause).await;
    }
}

#[tokio::test]
async fn the_variables_choose_the_protocol_and_whether_there_is_tls() {
    const GRPC: &[u8] = b"PRI * HTTP/2";
    for (variables, first_bytes) in [
        (&[][..], GRPC),
        (
            &[("PROTOCOL", "GRPC"), ("TIMEOUT", "0"), ("INSECURE", "true")],
            GRPC,
        ),
        (&[("INSECURE", "false")], b"\x16\x03"),
        (&[("PROTOCOL", "http/protobuf")], b"POST /v1/traces "),
    ] {
        let collector = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = collector.local_addr().unwrap().to_string();
        let mut builder = Sidecar::builder().env("OTEL_BSP_SCHEDULE_DELAY", "10");
        for (name, value) in variables.iter().chain(&[("ENDPOINT", &*address)]) {
            builder = builder.env(format!("OTEL_EXPORTER_OTLP_{name}"), value);
        }
        let sidecar = builder.start().await;
        lease_of(&sidecar.client(), ask("r", "h")).await;
        let accepted = tokio::time::timeout(leasegate_tests::process::PATIENCE, collector.accept());
        let mut sent = vec![0; first_bytes.len()];
        accepted
            .await
            .unwrap()
            .unwrap()
            .0
            .read_exact(&mut sent)
            .await
            .unwrap();
        assert_eq!(sent, first_bytes, "{variables:?}");
    }
}

#[tokio::test]
async fn spans_go_over_http_with_their_callers_tracestate() {
    let collector = FakeCatalog::bare(|_| Reply::Text(200, "".into())).await;
    let sidecar = Sidecar::builder()
        .args(["--otlp", &collector.url, "--otlp-protocol=http/protobuf"])
        .env("OTEL_EXPORTER_OTLP_HEADERS", "api-key=k")
        .env("OTEL_EXPORTER_OTLP_TIMEOUT", "0")
        .env("OTEL_BSP_SCHEDULE_DELAY", "10")
        .start()
        .await;
    let parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let request = HTTP
        .get(sidecar.http() + "/v1/config")
        .header("traceparent", parent);
    request
        .header("tracestate", "vendor=a, other=b")
        .send()
        .await
        .unwrap();
    let posted = eventually("the span", async || collector.take_calls().pop()).await;
    assert!(String::from_utf8_lossy(&posted.bytes).contains("vendor=a,other=b"));
    assert_eq!(posted.headers["api-key"], "k");
    metric_until(&sidecar, r#"spans_total{outcome="sent"}"#, |sent| {
        sent > 0.0
    })
    .await;
    sidecar.says("headers travel without TLS").await;
}
