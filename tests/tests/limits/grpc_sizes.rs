//! The gRPC port's limits, where they cost the most memory.

use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use leasegate_client::metadata::{List, Path};
use leasegate_client::{Acquire, Error};
use leasegate_proto::v1::session_request::Call;
use leasegate_proto::v1::session_response::Reply;
use leasegate_proto::{to_wire, v1};
use leasegate_tests::assert_matches;
use leasegate_tests::process::{PATIENCE, eventually};
use leasegate_tests::sdk::{guard_of, lasting, lease_of};
use leasegate_tests::wire::{Raw, channel, open_session, unary};
use tonic::{Code, Request, Status};

use crate::capped::{Capped, MIB};

pub fn longest(start: impl ToString) -> String {
    format!("{:/<1024}", start.to_string())
}

async fn refusal(sidecar: &Capped, method: &str, message: Bytes) -> Status {
    let mut grpc = tonic::client::Grpc::new(channel(sidecar).await);
    grpc.ready().await.unwrap();
    let path = format!("/leasegate.v1.{method}").parse().unwrap();
    let answer = grpc.unary(Request::new(message), path, Raw).await;
    answer.unwrap_err()
}

#[tokio::test]
async fn paths_of_millions_of_segments_are_refused_by_name() {
    let sidecar = Capped::start().await;
    // An empty segment is 2 bytes long, and 48 once it is decoded.
    for size in [2 * MIB, 16 * MIB, 64 * MIB] {
        let path = Bytes::from(b"\x0a\x00".repeat(size / 2));
        let creates = (0..3).map(|_| refusal(&sidecar, "MetadataService/Create", path.clone()));
        for status in join_all(creates).await {
            assert!(
                status.code() == Code::InvalidArgument && status.message().contains("of 32"),
                "{size}: {status}"
            );
        }
    }
    sidecar.assert_serves().await;
}

#[tokio::test]
async fn an_enormous_lease_call_is_refused_and_spares_the_clients_other_leases() {
    let sidecar = Capped::start().await;
    let status = refusal(&sidecar, "LeaseService/Acquire", vec![0; 64 * MIB].into()).await;
    assert!(status.message().contains("limit"), "{status}");

    let client = sidecar.client();
    let held = guard_of(&client, Acquire::new("held").ttl(PATIENCE)).await;
    let error = client
        .acquire(Acquire::new("x".repeat(64 * MIB)))
        .await
        .unwrap_err();
    assert_matches!(&error, Error::Invalid(cause) if cause.contains("resource"));
    client.renew("held", held.token()).await.unwrap();
    sidecar.assert_serves().await;
}

#[tokio::test]
async fn the_longest_queue_of_the_largest_waiters_fits_and_clears() {
    let sidecar = Capped::start().await;
    let (client, resource) = (sidecar.client(), "r".repeat(1024));
    lease_of(&client, lasting(&resource, 86_400)).await;
    let request = v1::AcquireRequest {
        resource: resource.clone(),
        holder: longest("holder"),
        label: longest("label"),
        ttl: Some(to_wire(PATIENCE)),
        wait: Some(to_wire(PATIENCE * 10)),
        ..Default::default()
    };
    let call = move |id: u64| {
        Call::Acquire(v1::AcquireRequest {
            request_id: longest(id),
            ..request.clone()
        })
    };
    let mut service = unary(&sidecar).await;
    let mut session = open_session(&mut service, 10_001, call).await;
    // A slow machine may shed some of this load before the queue is full.
    let Some(Reply::Failure(refusal)) = session.message().await.unwrap().unwrap().reply else {
        panic!("an answer")
    };
    assert!(
        matches!(
            &*refusal.reason,
            "LIMIT_REACHED" | "OVERLOADED" | "UNAVAILABLE"
        ),
        "{refusal:?}"
    );
    drop(session);
    eventually("the queue to clear", async || {
        // A list reads the whole queue, so it is not asked for often.
        tokio::time::sleep(Duration::from_secs(1)).await;
        let listed = client.list("r", 1, None).await.ok()?.resources.remove(0);
        assert!(listed.lease.is_some());
        (listed.waiter_count == 0).then_some(())
    })
    .await;
    sidecar.assert_serves().await;
}

#[tokio::test]
async fn the_largest_entities_can_be_written_at_once_and_listed() {
    let sidecar = Capped::start().await;
    let (metadata, body) = (sidecar.client().metadata(), Bytes::from(vec![7; MIB]));
    let paths: Vec<_> = (0..24)
        .map(|index| Path::root().child("t", longest(index)))
        .collect();
    for created in join_all(paths.iter().map(|path| metadata.create(path, body.clone()))).await {
        created.unwrap();
    }
    let page = metadata
        .list(&List::new(&Path::root()).kind("t"))
        .await
        .unwrap();
    assert!(page.next.is_some() && page.entities.iter().all(|entity| entity.body == body));
    sidecar.assert_serves().await;
}

#[tokio::test]
async fn a_page_stops_at_its_count_or_its_bytes_and_the_next_goes_on() {
    let sidecar = Capped::start().await;
    let client = sidecar.client();
    let small = (0..1001).map(|index| Acquire::new(format!("s{index}")));
    let large =
        (0..1001).map(|index| Acquire::new(longest(format!("l{index}"))).holder(longest("h")));
    for granted in join_all(
        small
            .chain(large)
            .map(|request| client.grant(request.ttl(PATIENCE * 10))),
    )
    .await
    {
        granted.unwrap();
    }
    for (prefix, first_page) in [("s", 1000..=1000), ("l", 600..=700)] {
        let page = async |next: Option<&str>| client.list(prefix, usize::MAX, next).await.unwrap();
        let first = page(None).await;
        let rest = page(first.next.as_deref()).await;
        assert!(
            first_page.contains(&first.resources.len()),
            "{}",
            first.resources.len()
        );
        assert_eq!(
            (first.resources.len() + rest.resources.len(), rest.next),
            (1001, None)
        );
    }
    sidecar.assert_serves().await;
}
