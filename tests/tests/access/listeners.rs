//! Where a sidecar agrees to listen, and callers that stall or crowd it.

use std::process::Command;

use leasegate_tests::cli::said_by;
use leasegate_tests::process::{PATIENCE, Port, Process, eventually, until};
use leasegate_tests::rest::{Answer, HTTP};
use leasegate_tests::sidecar::{self, Sidecar};
use leasegate_tests::tls::Authority;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::support::{Guarded, denied, lasting, token_file};
use crate::tls::{mutual, serving};

/// The data directory is a file, and the store is opened before any socket: whatever the verdict,
/// nothing here ever listens.
#[tokio::test]
async fn beyond_loopback_a_sidecar_needs_credentials_or_to_be_told() {
    let ca = Authority::generate();
    let (identity, ca_file) = (ca.issue("server"), ca.file());
    let tokens = ca.write("tokens", &token_file(&[]));
    let tls = ["--tls-cert", &identity.0, "--tls-key", &identity.1];
    let mutual = [&tls[..], &["--tls-client-ca", &ca_file]].concat();
    for address in [["--listen", "127.0.0.1:0,0.0.0.0:0"], ["--http", "[::]:0"]] {
        for (flags, admitted) in [
            (&[][..], false),
            (&tls, false),
            (&mutual, true),
            (&["--auth-file", &tokens], true),
            (&["--allow-anonymous"], true),
        ] {
            let mut serve = sidecar::command();
            serve
                .args(["serve", "--data-dir", &tokens])
                .args(address)
                .args(flags);
            let (status, said) = said_by(serve).await;
            let expected = match admitted {
                true => (3, "cannot open the data directory"),
                false => (2, "is beyond loopback"),
            };
            assert!(
                status == expected.0 && said.contains(expected.1),
                "{flags:?}: {said}"
            );
        }
    }
}

#[tokio::test]
async fn a_unix_socket_needs_a_token_and_no_certificate() {
    let ca = Authority::generate();
    let builder = mutual(&ca).listen(format!("unix:{}/socket", ca.dir().display()));
    let guarded = Guarded::start_from(builder, &[]).await;
    denied(guarded.sidecar.client().check("a", 0).await, "bearer token");
    guarded.client("admin").check("a", 0).await.unwrap();
}

#[tokio::test]
async fn a_caller_that_stalls_before_its_first_request_is_dropped() {
    let ca = Authority::generate();
    let tls = serving(&ca.issue("server"));
    let (plain, tls) = tokio::join!(Sidecar::embedded(), tls.start());
    let client = plain.client();
    let mut watch = client.watch("").await.unwrap();
    let stall = async |(address, start): (_, &[u8])| {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(start).await.unwrap();
        let closed = timeout(PATIENCE, stream.read_to_end(&mut Vec::new()))
            .await
            .is_ok();
        assert!(closed, "still open after {start:?}");
    };
    let starts: [(_, &[u8]); 7] = [
        (plain.address(), b""),
        (plain.address(), b"PRI * HTTP/2.0\r\n"),
        (plain.http_address(), b""),
        (plain.http_address(), b"PRI * HTTP/2.0\r\n"),
        (plain.http_address(), b"GET /healthz HTTP/1.1\r\nHost: a"),
        (tls.address(), b""),
        (tls.http_address(), b"\x16\x03\x01\x02\x00"),
    ];
    futures::future::join_all(starts.map(stall)).await;

    // A stream that was as silent for as long is left alone.
    client.grant(lasting("a")).await.unwrap();
    for _ in 0..2 {
        futures::StreamExt::next(&mut watch).await.unwrap().unwrap();
    }
}

/// With few, the system refuses first. With more, the sidecar keeps some for itself.
#[tokio::test]
async fn a_sidecar_outlives_running_out_of_file_descriptors() {
    for (limit, cause) in [(32, "Too many open files"), (128, "too many are open")] {
        let (dir, grpc, http) = (
            tempfile::tempdir().unwrap(),
            Port::reserve(),
            Port::reserve(),
        );
        let (grpc, http) = (grpc.address().to_string(), http.address().to_string());
        let mut serve = Command::new("sh");
        serve.args(["-c", &format!("ulimit -n {limit} && exec \"$@\""), "sh"]);
        serve.arg(sidecar::binary()).current_dir(&dir).env_clear();
        serve.args(["serve", "--listen", &grpc, "--http", &http]);
        let process = Process::spawn("a cramped sidecar", serve);
        process.wait_for_line("leasegate is serving").await;
        let client = leasegate_client::Client::connect(&grpc).await.unwrap();

        let mut crowd = Vec::new();
        for address in [&grpc, &http].into_iter().cycle().take(limit + 10) {
            crowd.push(TcpStream::connect(address).await.unwrap());
        }
        process.wait_for_line(cause).await;
        client.grant(lasting("a")).await.unwrap();

        drop(crowd);
        let probe = || Answer::to(HTTP.get(format!("http://{http}/readyz")));
        until("HTTP", async || probe().await.status == 200).await;
        eventually("gRPC", async || {
            leasegate_client::Client::connect(&grpc).await.ok()
        })
        .await;
    }
}
