//! The lease calls with grpcurl alone: no SDK and no proto files.

use std::process::Output;

use leasegate_tests::asserts::assert_fields;
use leasegate_tests::cli::assert_says;
use leasegate_tests::sidecar::Sidecar;
use serde_json::{Value, json};

async fn grpcurl(sidecar: &Sidecar, method: &str, request: &Value) -> Output {
    let mut command = tokio::process::Command::new("grpcurl");
    command.args([
        "-plaintext",
        "-emit-defaults",
        "-max-time",
        "60",
        "-d",
        &request.to_string(),
    ]);
    let output = command.args([&sidecar.endpoint(), method]).output().await;
    output.expect("grpcurl is missing: run `make interop-grpcurl`")
}

#[tokio::test]
async fn grpcurl_alone_acquires_renews_checks_and_releases() {
    let sidecar = Sidecar::embedded().await;
    let attempt = async |method: &str, request: &Value| {
        let method = format!("leasegate.v1.LeaseService/{method}");
        grpcurl(&sidecar, &method, request).await
    };
    let call = async |method: &str, request: &Value| {
        let output = attempt(method, request).await;
        assert!(output.status.success(), "{output:?}");
        serde_json::from_slice::<Value>(&output.stdout).unwrap()
    };

    let request = json!({"resource": "r", "holder": "alice", "ttl": "300s"});
    let granted = call("Acquire", &request).await;
    assert_fields(&granted, json!({"granted": true, "validFor": "300s"}));
    let busy = call("Acquire", &request).await;
    assert_fields(
        &busy,
        json!({"granted": false, "current": granted["lease"]}),
    );

    let lease = json!({"resource": "r", "token": granted["lease"]["token"]});
    for answer in [true, false] {
        assert_eq!(call("Renew", &lease).await["renewed"], answer);
        assert_eq!(call("Check", &lease).await["held"], answer);
        assert_eq!(call("Release", &lease).await["released"], answer);
    }

    let refused = attempt("Renew", &json!({"resource": "r"})).await;
    let refused = String::from_utf8_lossy(&refused.stderr);
    assert_says(&refused, &["InvalidArgument", "token"]);
    let health = grpcurl(&sidecar, "grpc.health.v1.Health/Check", &json!({})).await;
    assert!(health.status.success(), "{health:?}");
}
