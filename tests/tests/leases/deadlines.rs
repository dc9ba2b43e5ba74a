//! A caller's deadline.

use std::time::Duration;

use futures::future::join_all;
use leasegate_client::Error;
use leasegate_proto::to_wire;
use leasegate_tests::assert_matches;
use leasegate_tests::etcd::Etcd;
use leasegate_tests::process::{PATIENCE, until};
use leasegate_tests::proxy::Proxy;
use leasegate_tests::sdk::{ask, impatient, is_held, token_of};
use leasegate_tests::sidecar::Sidecar;
use leasegate_tests::wire::acquire_request;
use prost::Message;

use crate::support::waiters;

#[tokio::test]
async fn a_wait_ends_at_its_deadline_though_its_caller_does_not_hang_up() {
    let sidecar = Sidecar::embedded().await;
    let client = sidecar.client();
    let token = token_of(&client, ask("r", "holder")).await;
    let mut request = acquire_request("r", "late", PATIENCE);
    request.wait = Some(to_wire(10 * PATIENCE));
    let frame = [
        &[0, 0, 0, 0, request.encoded_len() as u8],
        &*request.encode_to_vec(),
    ]
    .concat();
    // A gRPC library would keep the deadline itself.
    let http = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .http2_prior_knowledge();
    let call = http.timeout(PATIENCE).build().unwrap();
    let call = call
        .post(sidecar.url() + "/leasegate.v1.LeaseService/Acquire")
        .body(frame);
    let call = call
        .header("content-type", "application/grpc")
        .header("grpc-timeout", "500m");
    assert_eq!(call.send().await.unwrap().headers()["grpc-status"], "4");

    until("its place to go", async || {
        waiters(&client, "r").await.is_empty()
    })
    .await;
    client.release("r", token).await.unwrap();
    assert!(!is_held(&client, "r", 0).await);
}

/// Tries for one resource go to etcd one at a time, and here each takes 400 ms.
#[tokio::test]
async fn a_sidecar_that_is_too_busy_refuses_before_the_sdk_gives_up() {
    let etcd = Etcd::start(1).await;
    let link = Proxy::to(etcd.address(0)).await;
    let sidecar = Sidecar::builder().etcd(link.url()).start().await;
    let client = impatient(&sidecar.endpoint());
    token_of(&client, ask("warm", "h")).await;
    link.delay(Duration::from_millis(200));
    let tries = (0..40).map(|index| client.grant(ask("r", &format!("h{index}"))));
    let outcomes = join_all(tries).await;
    assert_matches!(&outcomes[39], Err(Error::Unavailable(why)) if why.contains("its turn"));
}
