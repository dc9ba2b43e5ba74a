//! The process: its sockets, health, reflection, data directory and drain.

use leasegate_tests::cli::{assert_says, exits, ran};
use leasegate_tests::deployment::Deployment;
use leasegate_tests::on_both_stores;
use leasegate_tests::process::{Port, until};
use leasegate_tests::rest::{Answer, HTTP};
use leasegate_tests::sdk::{ask, take};
use leasegate_tests::sidecar::{Sidecar, command};
use leasegate_tests::wire::channel;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::support::queue;

on_both_stores!(sigterm_ends_it_cleanly_and_leaves_leases_held);

async fn sigterm_ends_it_cleanly_and_leaves_leases_held(deployment: Deployment) {
    let (sidecar, client) = (deployment.sidecar(0), deployment.client());
    let guard = client.acquire(ask("r", "a")).await.unwrap();
    // Neither a waiting call nor an open stream may keep it from ending.
    let waiter = queue(&client, "r", "b").await;
    let _watch = client.watch("").await.unwrap();
    let mut health = HealthClient::new(channel(sidecar).await);
    let _health_watch = health.watch(HealthCheckRequest::default()).await.unwrap();
    assert_eq!(sidecar.terminate().await.code(), Some(0));
    assert!(
        !sidecar.log().contains("still busy"),
        "the drain was held up"
    );

    if deployment.etcd.is_none() {
        sidecar.restart().await;
    }
    assert!(client.check("r", guard.token()).await.unwrap().held);
    guard.release().await.unwrap();
    waiter.await.unwrap().unwrap().check().unwrap();
}

#[tokio::test]
async fn it_serves_on_a_unix_socket_and_takes_over_one_that_a_crash_left() {
    let dir = tempfile::tempdir().unwrap();
    let socket = format!("unix:{}/leasegate.sock", dir.path().display());
    let sidecar = Sidecar::builder().listen(&socket).start().await;
    let token = take(&sidecar.client(), ask("r", "a")).await;

    let second = Sidecar::builder().listen(&socket);
    second.refuses("leasegate.sock").await;
    sidecar.restart().await;
    exits(&sidecar, 0, &format!("renew r --token {token}")).await;
}

#[tokio::test]
async fn a_data_directory_or_a_port_in_use_is_refused_by_name() {
    let sidecar = Sidecar::embedded().await;
    let (free, http) = (Port::reserve(), Port::reserve());
    for (listen, data_dir, cause) in [
        (
            free.address(),
            sidecar.data_dir(),
            sidecar.data_dir().display().to_string(),
        ),
        (
            sidecar.address(),
            sidecar.dir().join("other"),
            sidecar.endpoint(),
        ),
    ] {
        let mut serve = command();
        serve
            .args([
                "serve",
                "--listen",
                &listen.to_string(),
                "--http",
                &http.address().to_string(),
                "--data-dir",
            ])
            .arg(data_dir);
        let refused = ran(serve).await;
        assert_ne!(refused.status, 0);
        assert_says(&refused.stderr, &[&cause, "in use"]);
    }
}

#[tokio::test]
async fn health_follows_the_store() {
    let deployment = Deployment::on_etcd(1, 1).await;
    let (etcd, sidecar) = (deployment.etcd(), deployment.sidecar(0));
    let mut health = HealthClient::new(channel(sidecar).await);
    let get = |path| Answer::to(HTTP.get(format!("{}{path}", sidecar.http())));
    let mut becomes = async |wanted: ServingStatus, ready: u16| {
        for service in ["", "leasegate.v1.LeaseService"] {
            until(wanted.as_str_name(), async || {
                let answer = health
                    .check(HealthCheckRequest {
                        service: service.into(),
                    })
                    .await;
                answer.unwrap().get_ref().status() == wanted
            })
            .await;
        }
        until("/readyz", async || get("/readyz").await.status == ready).await;
        // A restart would not bring etcd back, so the process stays alive.
        assert_eq!(get("/healthz").await.status, 200);
    };

    becomes(ServingStatus::Serving, 200).await;
    etcd.kill_all();
    becomes(ServingStatus::NotServing, 503).await;
    etcd.restart_all().await;
    becomes(ServingStatus::Serving, 200).await;
}

#[tokio::test]
async fn both_versions_of_reflection_list_the_services() {
    let sidecar = Sidecar::embedded().await;
    macro_rules! services {
        ($version:ident) => {{
            use tonic_reflection::pb::$version::*;
            let message_request = Some(server_reflection_request::MessageRequest::ListServices(
                String::new(),
            ));
            let request = futures::stream::iter([ServerReflectionRequest {
                message_request,
                host: String::new(),
            }]);
            let mut client =
                server_reflection_client::ServerReflectionClient::new(channel(&sidecar).await);
            let mut replies = client
                .server_reflection_info(request)
                .await
                .unwrap()
                .into_inner();
            format!(
                "{:?}",
                replies.message().await.unwrap().unwrap().message_response
            )
        }};
    }
    for listed in [services!(v1), services!(v1alpha)] {
        assert_says(
            &listed,
            &["leasegate.v1.LeaseService", "grpc.health.v1.Health"],
        );
    }
}
