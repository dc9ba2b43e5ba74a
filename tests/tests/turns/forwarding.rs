//! What a sidecar sends to its upstream, and what it makes of the answers.

use std::time::Duration;

use bytes::Bytes;
use http::Method;
use leasegate_tests::paimon_clients::TOKEN;
use leasegate_tests::process::{Port, until};
use leasegate_tests::sidecar::Sidecar;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_stream::wrappers::ReceiverStream;

use crate::rest::{Answer, HTTP, LEASE, Table};
use crate::rig::{Mode, NO_WAIT, PATIENT, Rig};
use leasegate_tests::fake_catalog::Reply;

#[tokio::test]
async fn other_calls_and_their_answers_pass_unchanged() {
    let rig = Rig::start(Mode::Upstream, NO_WAIT).await;
    let path = "/a+b%2B%2Fc/t%24files/new-call?x=w%2Bh%252F1&y";
    let request = rig
        .api(0)
        .request(Method::PUT, path)
        .header("x-own", "1")
        .header("x-own", "2");
    let request = request
        .header("connection", "x-hop")
        .header("x-hop", "1")
        .body(&b"\x00\xff"[..]);
    let response = request.send().await.unwrap();
    assert_eq!(
        (
            response.status().as_u16(),
            &response.headers()["x-upstream"]
        ),
        (307, &"kept".parse().unwrap())
    );
    assert_eq!(response.bytes().await.unwrap(), &b"\xff not JSON"[..]);

    let seen = rig.upstream.state().calls.pop().unwrap();
    assert_eq!(
        (seen.method.as_str(), seen.uri, &*seen.bytes),
        ("PUT", format!("/v1/p{path}"), &b"\x00\xff"[..])
    );
    assert_eq!(seen.headers["authorization"], format!("Bearer {TOKEN}"));
    assert_eq!(seen.headers["content-length"], "2");
    assert_eq!(seen.headers.get_all("x-own").iter().count(), 2);
    assert!(!seen.headers.contains_key("x-hop"));
}

#[tokio::test]
async fn bodies_stream_both_ways() {
    let rig = Rig::start(Mode::Upstream, NO_WAIT).await;
    let (sender, chunks) = tokio::sync::mpsc::channel::<std::io::Result<Bytes>>(1);
    let body = reqwest::Body::wrap_stream(ReceiverStream::new(chunks));
    sender.send(Ok("1".into())).await.unwrap();
    let mut echo = rig
        .api(0)
        .request(Method::POST, "/echo")
        .body(body)
        .send()
        .await
        .unwrap();
    assert_eq!(echo.chunk().await.unwrap().unwrap(), "1");
    sender.send(Ok("2".into())).await.unwrap();
    assert_eq!(echo.chunk().await.unwrap().unwrap(), "2");
}

#[tokio::test]
async fn a_streamed_body_is_cut_off_at_the_limit() {
    let rig = Rig::start(Mode::Upstream, NO_WAIT).await;
    let chunks = [vec![b' '; 16 << 20], vec![b' ']].map(Ok::<_, std::io::Error>);
    let body = reqwest::Body::wrap_stream(futures::stream::iter(chunks));
    Answer::to(rig.api(0).request(Method::POST, "/large").body(body))
        .await
        .fails(413, "16 MiB");
    assert!(
        rig.upstream
            .state()
            .calls
            .iter()
            .all(|seen| !seen.uri.ends_with("/large"))
    );
}

#[tokio::test]
async fn a_commit_reaches_the_upstream_byte_for_byte() {
    let (rig, table) = Rig::with_turns(Mode::Upstream, NO_WAIT).await;
    let mut commit = table.prepare("a").await;
    commit["fieldOfTomorrow"] = json!([1.5]);
    let body = format!("{commit:#}");
    let request = table.request(Method::POST, "/commit?x=1");
    assert!(Answer::to(request.body(body.clone())).await.success());
    let seen = rig.upstream.state().calls.pop().unwrap();
    assert_eq!(
        (&*seen.uri, seen.bytes),
        ("/v1/p/databases/d/tables/t/commit?x=1", body.into())
    );
}

#[tokio::test]
async fn no_lease_is_granted_or_ended_unless_the_upstream_vouches_for_the_caller_and_the_table() {
    let (rig, table) = Rig::with_turns(Mode::Upstream, NO_WAIT).await;
    let mut body = table.prepare("a").await;
    body["commitUser"] = json!("a");
    let as_stranger = async |call: &str| {
        let request = HTTP
            .post(format!("{}/v1/p{}{call}", table.api.0, table.path))
            .bearer_auth("wrong");
        Answer::to(request.json(&body))
            .await
            .fails(401, "as scripted");
    };
    as_stranger("/commit").await;
    as_stranger("/commit-lock").await;
    Table {
        id: "guessed".into(),
        ..table.clone()
    }
    .lock("a")
    .await
    .fails(404, "guessed");
    assert_eq!(rig.holder().await, None);

    assert!(table.lock("a").await.acquired());
    as_stranger("/commit-lock/renew").await;
    as_stranger("/commit-lock/release").await;
    assert_eq!(rig.holder().await.as_deref(), Some("a"));
}

#[tokio::test]
async fn no_spelling_of_a_commit_slips_past_a_lease() {
    let (rig, table) = Rig::with_turns(Mode::Upstream, NO_WAIT).await;
    assert!(table.lock("holder").await.acquired());
    let body = table.prepare("rival").await.to_string();
    rig.upstream.state().calls.clear();
    for (method, tail) in [
        ("POST", "t/commit/"),
        ("POST", "t//commit"),
        ("POST", "t/Commit"),
        ("POST", "t/%63ommit"),
        ("POST", "t/commit;a=b"),
        ("POST", "t%2Fcommit"),
        ("POST", "t/./commit"),
        ("POST", "t/x/%2e%2e/commit"),
        ("POST", "t\\commit"),
        ("POST", "../commit"),
        ("PUT", "t/commit"),
        ("GET", "t/commit"),
    ] {
        // By hand, since an HTTP client would tidy the path.
        let mut stream = tokio::net::TcpStream::connect(rig.sidecar(0).http_address())
            .await
            .unwrap();
        let request = format!(
            "{method} /v1/p/databases/d/tables/{tail} HTTP/1.1\r\nhost: 127.0.0.1\r\nconnection: close\r\n\
             authorization: Bearer {TOKEN}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut status = [0; 12];
        stream.read_exact(&mut status).await.unwrap();
        assert_eq!(
            String::from_utf8_lossy(&status),
            "HTTP/1.1 400",
            "{method} {tail}"
        );
    }
    assert_eq!(rig.upstream.state().calls.len(), 0);
}

#[tokio::test]
async fn the_lease_is_renewed_while_the_upstream_works_on_a_commit() {
    let (rig, table) = Rig::with_turns(Mode::Upstream, NO_WAIT).await;
    table.set_option(LEASE, "9s").await;
    let (coming, gate) = rig.upstream.hold_next_commit();
    let rival = async {
        coming.await.unwrap();
        let lease = rig.lease().await.unwrap();
        tokio::time::sleep(Duration::from_secs(10)).await;
        assert!(!table.commit("b").await.success());
        assert_eq!(
            (rig.lease().await, rig.upstream.commits_seen()),
            (Some(lease), 1)
        );
        drop(gate);
    };
    assert!(tokio::join!(table.commit("a"), rival).0.success());
    assert_eq!(rig.holder().await, None);
}

#[tokio::test]
async fn a_commit_in_doubt_is_500_and_its_lease_is_left_to_expire() {
    let (rig, table) = Rig::with_turns(Mode::Upstream, NO_WAIT).await;
    let commit = table.prepare("a").await;
    for fault in [
        Reply::Text(503, "a gateway timed out".into()),
        Reply::Text(500, r#"{"code":500}"#.into()),
        Reply::Text(400, r#"{"code":503}"#.into()),
        Reply::Text(307, "".into()),
        Reply::Text(200, "{}".into()),
    ] {
        rig.upstream.state().next_commit = Some(fault);
        table.send(&commit).await.fails(500, "outcome unknown");
        assert_eq!(table.release("a").await.ok()["released"], true);
    }
    assert!(table.send(&commit).await.success());
    assert_eq!(
        (table.history().await.len(), rig.upstream.commits_seen()),
        (1, 6)
    );
}

#[tokio::test]
async fn a_commit_that_landed_frees_its_table_whatever_becomes_of_the_answer() {
    let (rig, table) = Rig::with_turns(Mode::Upstream, PATIENT).await;
    rig.upstream.state().next_commit = Some(Reply::Lost);
    assert!(table.commit("lost").await.success());
    assert_eq!(rig.holder().await, None);

    for repeats in [true, false] {
        rig.upstream.state().next_commit = Some(Reply::Silent);
        let (commit, before) = (table.prepare("silent").await, table.history().await.len());
        let others = async {
            until("it to land", async || table.history().await.len() > before).await;
            if repeats {
                assert!(table.send(&commit).await.success());
            }
            until("a free table", async || rig.holder().await.is_none()).await;
            assert!(table.commit("next").await.success());
        };
        tokio::select! {
            answer = table.send(&commit) => panic!("{answer:?}"),
            () = others => {}
        }
    }
    assert_eq!(
        table.committers().await,
        ["lost", "silent", "next", "silent", "next"]
    );
}

#[tokio::test]
async fn the_sidecar_is_a_well_behaved_proxy() {
    let (rig, table) = Rig::with_turns(Mode::Upstream, NO_WAIT).await;
    let headers = |name, value: &str| Reply::Headed(429, name, value.into());
    let place = format!("{}/v1/p/moved?a=b", rig.upstream.url);
    for (sent, passed) in [
        (&*place, "/v1/p/moved?a=b"),
        ("https://sso.example/x", "https://sso.example/x"),
    ] {
        rig.upstream.state().next = Some(headers("location", sent));
        let request = table
            .request(Method::GET, "")
            .header("proxy-connection", "keep-alive");
        let answer = request
            .header("forwarded", "for=192.0.2.1")
            .send()
            .await
            .unwrap();
        assert_eq!(answer.headers()["location"], passed);
    }
    let seen = rig.upstream.take_calls().pop().unwrap().headers;
    let own = format!(
        "for=127.0.0.1;host=\"{}\";proto=http",
        rig.sidecar(0).http_address()
    );
    assert_eq!(
        Vec::from_iter(seen.get_all("forwarded")),
        ["for=192.0.2.1", &own]
    );
    assert!(!seen.contains_key("proxy-connection"));

    rig.upstream.state().next_commit = Some(headers("retry-after", "7"));
    let commit = table
        .request(Method::POST, "/commit")
        .json(&table.prepare("a").await);
    let answer = commit.send().await.unwrap();
    assert_eq!(
        (
            answer.status().as_u16(),
            answer.headers()["retry-after"].as_bytes()
        ),
        (429, &b"7"[..])
    );
}

#[tokio::test]
async fn a_read_is_sent_again_if_the_upstream_closes_its_connection_and_a_write_is_not() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let flag = format!("--upstream=http://{}", listener.local_addr().unwrap());
    let sidecar = Sidecar::builder().args([flag]).start().await;
    // Each connection answers one request, and is closed when the next one comes.
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut request = [0; 4096];
            let _ = stream.read(&mut request).await;
            let _ = stream
                .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}")
                .await;
            tokio::spawn(async move { stream.read(&mut request).await });
        }
    });
    for _ in 0..5 {
        sidecar.api().get("/databases").await.ok();
    }
    until("a write to meet a closed connection", async || {
        sidecar.api().delete("/databases/d").await.status == 500
    })
    .await;
}

#[tokio::test]
async fn a_refusal_is_passed_back_and_ends_only_a_turn_that_the_commit_took() {
    let (rig, table) = Rig::with_turns(Mode::Upstream, NO_WAIT).await;
    let answer_next = |status, body: &'static str| {
        rig.upstream.state().next_commit = Some(Reply::Text(status, body.into()));
    };
    let forbid = || answer_next(403, r#"{"code":403,"message":"read only","own":1}"#);
    forbid();
    assert_eq!(table.commit("a").await.fails(403, "read only")["own"], 1);
    assert_eq!(rig.holder().await, None);

    assert!(table.lock("a").await.acquired());
    forbid();
    table.commit("a").await.fails(403, "read only");
    answer_next(200, r#"{"success":false}"#);
    assert!(!table.commit("a").await.success());
    assert_eq!(rig.holder().await.as_deref(), Some("a"));
}

#[tokio::test]
async fn an_upstream_that_is_down_is_503() {
    let nobody = Port::reserve();
    let sidecar = Sidecar::builder()
        .args([format!("--upstream=http://{}", nobody.address())])
        .start()
        .await;
    let table = Table {
        api: sidecar.api(),
        path: "/databases/d/tables/t".into(),
        id: "1".into(),
    };
    table
        .send(&table.prepare_on(&json!(null), "a"))
        .await
        .fails(503, "upstream");
    table.lock("a").await.fails(503, "upstream");
    table.api.delete(&table.path).await.fails(503, "upstream");
}

#[tokio::test]
async fn an_upstream_that_leads_back_to_the_sidecar_is_named() {
    let front = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let flag = format!("--upstream=http://{}", front.local_addr().unwrap());
    let sidecar = Sidecar::builder().args([flag]).start().await;
    let back = sidecar.http_address();
    tokio::spawn(async move {
        let (mut near, _) = front.accept().await?;
        tokio::io::copy_bidirectional(&mut near, &mut tokio::net::TcpStream::connect(back).await?)
            .await
    });
    sidecar
        .api()
        .get("/databases")
        .await
        .fails(508, "--upstream");
}
