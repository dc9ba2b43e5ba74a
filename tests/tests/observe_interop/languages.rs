//! A Python or Java program that uses OpenTelemetry sees its leases in its own trace.

use std::process::Command;

use leasegate_tests::paimon_clients::output;
use leasegate_tests::process::Port;
use leasegate_tests::sdks::{jars, java, python};

use crate::jaeger::Jaeger;
use crate::repository;

/// The program reports to the URL in its argument, and prints its trace's id.
async fn assert_one_trace(mut program: Command) {
    let port = Port::reserve();
    let collector = port.address().to_string();
    let jaeger = Jaeger::start_with(&[("COLLECTOR_OTLP_HTTP_HOST_PORT", &collector)]).await;
    let sidecar = jaeger.sidecar("a").start().await;
    program
        .arg(format!("http://{collector}/v1/traces"))
        .env("LEASEGATE_ENDPOINT", sidecar.endpoint());
    let id = output(program).await;
    let calls = [
        "LeaseService/Acquire",
        "LeaseService/Renew",
        "MetadataService/Create",
        "LeaseService/Release",
    ];
    let paths = calls.map(|call| format!("job > a: {call} > embedded txn"));
    jaeger
        .trace_with(id.trim(), &paths.each_ref().map(String::as_str))
        .await;
}

#[tokio::test]
async fn from_python() {
    let mut program = python();
    program.arg(repository("tests/sdks/traced.py"));
    assert_one_trace(program).await;
}

#[tokio::test]
async fn from_java() {
    assert_one_trace(java(
        &[jars("tracing")],
        repository("tests/sdks/Traced.java"),
    ))
    .await;
}
