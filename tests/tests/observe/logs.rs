use leasegate_client::Client;
use leasegate_tests::rest::HTTP;
use leasegate_tests::sidecar::Sidecar;
use serde_json::Value;

use crate::collector::hanging;
use crate::request;

const FORGER: &str = "h\"}\n2030-01-01T00:00:00Z ERROR forged \x1b[2J";

/// Gives the log at its most talkative, its line about a lost lease, and that lease's trace id.
async fn log_of_a_loss(format: &str) -> (String, String, String) {
    let (_collector, url) = hanging();
    let flags = ["--log=trace", "--log-format", format, "--otlp", &url];
    let sidecar = Sidecar::builder().args(flags).start().await;
    let config = HTTP.get(format!("{}/v1/config?key=hunter2", sidecar.http()));
    config.bearer_auth("hunter2").send().await.unwrap();
    let client = Client::builder(&sidecar.endpoint())
        .auth_token("hunter2")
        .lazy()
        .unwrap();
    let lease = client
        .grant(request("r", FORGER).request_id("hunter2"))
        .await
        .unwrap()
        .lease;
    client.revoke("r", lease.token).await.unwrap();
    let line = sidecar.process().wait_for_line("lease lost").await;
    let log = sidecar.log();
    assert!(!log.contains("hunter2") && !log.contains("h2::"), "{log}");
    (log, line, lease.traceparent[3..35].into())
}

#[tokio::test]
async fn a_text_line_has_its_trace_id_and_cannot_be_forged() {
    let (log, line, trace) = log_of_a_loss("text").await;
    assert!(line.ends_with(&format!(" trace_id={trace}")), "{line}");
    assert!(!log.contains("\n2030") && !log.contains('\x1b'), "{log}");
}

#[tokio::test]
async fn every_json_line_parses() {
    let (log, line, trace) = log_of_a_loss("json").await;
    for line in log
        .lines()
        .filter(|line| !line.starts_with("leasegate is serving"))
    {
        assert!(serde_json::from_str::<Value>(line).unwrap()["level"].is_string());
    }
    let line: Value = serde_json::from_str(&line).unwrap();
    assert_eq!(
        [&line["trace_id"], &line["holder"], &line["reason"]],
        [&trace, FORGER, "revoked"]
    );
}
