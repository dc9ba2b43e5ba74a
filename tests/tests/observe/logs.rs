use std::process::Stdio;

use futures::future::try_join_all;
use leasegate_client::Client;
use leasegate_tests::process::{PATIENCE, Port};
use leasegate_tests::rest::{HTTP, text_of};
use leasegate_tests::sdk::{ask, lease_of};
use leasegate_tests::sidecar::{self, Sidecar};
use serde_json::Value;

use crate::collector::hanging;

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
    let lease = lease_of(&client, ask("r", FORGER).request_id("hunter2")).await;
    client.revoke("r", lease.token).await.unwrap();
    let line = sidecar.says("lease lost").await;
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
    // The sidecar may have been in the middle of the last line.
    for line in log[..log.rfind('\n').unwrap()]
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

#[tokio::test]
async fn a_log_that_nobody_reads_holds_up_no_call() {
    let (dir, ports) = (
        tempfile::tempdir().unwrap(),
        [Port::reserve(), Port::reserve()],
    );
    let [grpc, http] = ports.each_ref().map(|port| port.address().to_string());
    let mut serve = tokio::process::Command::from(sidecar::command());
    serve.args(["serve", "--listen", &grpc, "--http", &http]);
    serve.current_dir(&dir).kill_on_drop(true);
    let _unread = serve
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();

    let client = Client::builder(&grpc).timeout(PATIENCE).lazy().unwrap();
    let name = "r".repeat(1000);
    // Each revoke is logged: together, more than the pipe and the queue hold.
    for _ in 0..50 {
        try_join_all((0..100).map(|_| client.revoke(&name, 1)))
            .await
            .unwrap();
    }
    client.grant(ask("r", "h")).await.unwrap();
    let metrics = text_of(HTTP.get(format!("http://{http}/metrics"))).await;
    let dropped = |line: &str| {
        line.strip_prefix("leasegate_dropped_log_lines_total ")?
            .parse()
            .ok()
    };
    assert!(metrics.lines().find_map(dropped) > Some(0_u64), "{metrics}");
}
