//! Clients that stop half-way, or never read. Others must be served meanwhile.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use leasegate_client::Acquire;
use leasegate_proto::v1::lease_service_client::LeaseServiceClient;
use leasegate_proto::v1::session_request::Call;
use leasegate_proto::v1::session_response::Reply;
use leasegate_proto::{to_wire, v1};
use leasegate_tests::process::{PATIENCE, eventually};
use leasegate_tests::sdk::{ask, guard_of};
use leasegate_tests::wire::{acquire_request, open_session};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tonic::Code;

use crate::capped::{Capped, MIB, TABLE};
use crate::grpc_sizes::longest;

/// Waits until a count has stood still for a second, and gives it.
async fn settled(count: &AtomicU64) -> u64 {
    eventually("the sidecar to stop reading", async || {
        let before = count.load(Ordering::Relaxed);
        sleep(Duration::from_secs(1)).await;
        (before > 0 && count.load(Ordering::Relaxed) == before).then_some(before)
    })
    .await
}

#[tokio::test]
async fn a_session_that_never_reads_is_held_back_and_blocks_nobody() {
    // Their answers would take 4 GiB.
    const CALLS: u64 = 1 << 20;
    let sidecar = Capped::start().await;
    let client = sidecar.client();
    let large = ask(&longest("r"), &longest("holder")).label(longest("label"));
    client.grant(large).await.unwrap();
    let turn = client.acquire(Acquire::new("turn")).await.unwrap();

    let taken = Arc::new(AtomicU64::new(0));
    let counter = taken.clone();
    let call = move |id: u64| {
        counter.store(id, Ordering::Relaxed);
        match id {
            0 => Call::Acquire(v1::AcquireRequest {
                wait: Some(to_wire(PATIENCE * 2)),
                ..acquire_request("turn", "deaf", Duration::from_secs(1))
            }),
            _ => Call::Check(v1::CheckRequest {
                resource: longest("r"),
                token: 0,
            }),
        }
    };
    let mut service = LeaseServiceClient::connect(sidecar.url()).await.unwrap();
    let mut session = open_session(&mut service, CALLS, call).await;
    let held_at = settled(&taken).await;
    assert!(held_at < CALLS / 4, "{held_at} calls were taken");

    // The deaf caller is first in the queue. Its grant lapses, and the next waiter is served.
    turn.release().await.unwrap();
    guard_of(&client, Acquire::new("turn").wait(PATIENCE))
        .await
        .release()
        .await
        .unwrap();
    sidecar.assert_serves().await;

    // Once it reads, calls that it had not yet sent are taken and answered.
    let mut answered = 0;
    while answered < 1000 {
        let message = timeout(PATIENCE, session.message()).await.unwrap();
        let message = message.unwrap().expect("the session ended");
        match message.reply.unwrap() {
            // The flood may be shed, when the store's queue is full or has waited too long.
            Reply::Failure(failure) => assert!(
                failure.reason == "OVERLOADED" || failure.message.contains("for its turn"),
                "{failure:?}"
            ),
            _ => answered += u64::from(message.id > held_at),
        }
    }
}

#[tokio::test]
async fn a_watch_that_never_reads_is_ended_with_the_reason_and_has_no_gap_before_that() {
    const LEASES: usize = 24_000;
    let sidecar = Capped::start().await;
    let endpoint = tonic::transport::Endpoint::new(sidecar.url())
        .unwrap()
        .initial_stream_window_size(65_535);
    let mut service = LeaseServiceClient::new(endpoint.connect().await.unwrap());
    let mut deaf = service
        .watch(v1::WatchRequest {
            prefix: "w".into(),
            ..Default::default()
        })
        .await
        .unwrap()
        .into_inner();

    let client = sidecar.client();
    let grant = |index| client.grant(Acquire::new(format!("w{index:0200}")).ttl(PATIENCE * 10));
    let grants = futures::stream::iter(0..LEASES)
        .map(grant)
        .buffer_unordered(512);
    let mut tokens: Vec<_> = grants
        .map(|granted| granted.unwrap().lease.token)
        .collect()
        .await;
    tokens.sort_unstable();
    sidecar.assert_serves().await;

    let mut seen = Vec::new();
    let status = loop {
        match timeout(PATIENCE, deaf.message())
            .await
            .expect("the watch was never ended")
        {
            Ok(event) => seen.extend(
                event
                    .expect("the watch ended with no error")
                    .lease
                    .map(|lease| lease.token),
            ),
            Err(status) => break status,
        }
    };
    assert!(
        status.code() == Code::ResourceExhausted && status.message().contains("behind"),
        "{status}"
    );
    assert!(seen.len() < LEASES && tokens.starts_with(&seen));
}

#[tokio::test]
async fn watches_past_the_limit_are_refused_until_one_is_closed() {
    let sidecar = Capped::start().await;
    let service = LeaseServiceClient::connect(sidecar.url()).await.unwrap();
    let watch = async || service.clone().watch(v1::WatchRequest::default()).await;
    let mut open: Vec<_> = join_all((0..1024).map(|_| watch()))
        .await
        .into_iter()
        .map(Result::unwrap)
        .collect();
    let status = watch().await.unwrap_err();
    assert!(status.message().contains("1024 watches"), "{status}");
    sidecar.assert_serves().await;
    open.pop();
    eventually("room for a watch", async || watch().await.ok()).await;
}

#[tokio::test]
async fn stalled_uploads_do_not_keep_a_small_commit_out() {
    let sidecar = Capped::start().await;
    let mut stalled = Vec::new();
    // The large ones fill the memory for bodies, and each smaller size takes what those leave.
    let sizes = std::iter::repeat_n(16 * MIB - 1, 16).chain((0..24).rev().map(|bits| 1 << bits));
    let spaces = vec![b' '; 16 * MIB];
    for size in sizes {
        let mut socket = TcpStream::connect(sidecar.http_address()).await.unwrap();
        let head = format!(
            "POST {TABLE}/commit HTTP/1.1\r\nhost: x\r\ncontent-length: {}\r\n\r\n",
            16 * MIB
        );
        socket.write_all(head.as_bytes()).await.unwrap();
        // One that is refused may be cut off.
        _ = socket.write_all(&spaces[..size]).await;
        stalled.push(socket);
    }
    sidecar.assert_serves().await;
}

#[tokio::test]
async fn an_http_client_that_never_reads_is_held_back() {
    // Their answers would take 2 GiB.
    const REQUESTS: usize = 4000;
    let sidecar = Capped::start().await;
    sidecar
        .accepts(
            TABLE,
            json!({"changes": [{"action": "updateComment", "comment": "x".repeat(MIB / 2)}]}),
        )
        .await;
    let mut socket = TcpStream::connect(sidecar.http_address()).await.unwrap();
    let request = format!(
        "GET {TABLE} HTTP/1.1\r\nhost: x\r\nx-padding: {}\r\n\r\n",
        "x".repeat(8000)
    );
    let written = AtomicU64::new(0);
    let write = async {
        for _ in 0..REQUESTS {
            socket.write_all(request.as_bytes()).await.unwrap();
            written.fetch_add(1, Ordering::Relaxed);
        }
    };
    tokio::select! {
        () = write => panic!("every request was taken"),
        _ = settled(&written) => sidecar.assert_serves().await,
    }
}

#[tokio::test]
async fn connections_that_stall_before_their_first_request_are_closed() {
    let sidecar = Capped::start().await;
    let preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    let openings = ["", "GET /healthz HTTP/1.1\r\nhost:", &preface[..9], preface];
    let stall = async |address, opening: &str| {
        let mut socket = TcpStream::connect(address).await.unwrap();
        socket.write_all(opening.as_bytes()).await.unwrap();
        let closed = timeout(PATIENCE, socket.read_to_end(&mut Vec::new()))
            .await
            .is_ok();
        (!closed).then(|| format!("{address} after {opening:?}"))
    };
    let ports = [sidecar.address(), sidecar.http_address()];
    let stalls = ports
        .into_iter()
        .flat_map(|address| openings.map(|opening| stall(address, opening)));
    let (left_open, ()) = tokio::join!(join_all(stalls), sidecar.assert_serves());
    assert_eq!(
        left_open.into_iter().flatten().collect::<Vec<_>>(),
        [""; 0],
        "gRPC is {}",
        ports[0]
    );
}

#[tokio::test]
async fn stalled_clients_do_not_keep_a_sidecar_from_stopping() {
    let sidecar = Capped::start().await;
    let mut upload = TcpStream::connect(sidecar.http_address()).await.unwrap();
    let head = format!("POST {TABLE}/commit HTTP/1.1\r\nhost: x\r\ncontent-length: 9\r\n\r\n{{");
    upload.write_all(head.as_bytes()).await.unwrap();
    let _silent = TcpStream::connect(sidecar.address()).await.unwrap();
    let mut service = LeaseServiceClient::connect(sidecar.url()).await.unwrap();
    let _idle = service.session(futures::stream::pending()).await.unwrap();
    sidecar.assert_serves().await;
    assert!(sidecar.terminate().await.success());
}
