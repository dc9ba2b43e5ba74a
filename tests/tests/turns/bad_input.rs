//! Malformed requests get Paimon's error body, and leave no lease or snapshot behind.

use bytes::Bytes;
use http::Method;
use leasegate_tests::sidecar;
use reqwest::Body;
use serde_json::json;

use crate::rest::{Answer, LEASE, TURNS, Table};
use crate::rig::{Mode, NO_WAIT, Rig};

in_both_modes!(
    malformed_requests_name_their_fault,
    oversized_bodies_are_refused_with_or_without_a_length,
    a_commit_user_may_be_any_text,
);

async fn malformed_requests_name_their_fault(mode: Mode) {
    let (rig, table) = Rig::with_turns(mode, NO_WAIT).await;
    let deep = format!(r#"{{"tableId":{}"#, "[".repeat(100_000));
    for call in [
        "/commit",
        "/commit-lock",
        "/commit-lock/renew",
        "/commit-lock/release",
    ] {
        for body in [
            &b""[..],
            b"{",
            b"null",
            b"[\"x\",\"y\"]",
            b"{}",
            b"{\"\xff\":1}",
            deep.as_bytes(),
        ] {
            let request = table.request(Method::POST, call).body(body.to_vec());
            Answer::to(request).await.fails(400, "request body");
        }
    }
    table
        .post("/commit-lock", &json!({"commitUser": "a"}))
        .await
        .fails(400, "tableId");
    for user in [String::new(), "é".repeat(256)] {
        table.lock(&user).await.fails(400, "commitUser");
    }
    let too_long = table.commit(&"é".repeat(256)).await;
    too_long.fails(400, "commitUser");
    for (id, cause) in [
        (json!(0), "start at 1"),
        (json!(i64::MIN), "start at 1"),
        (json!("1"), "snapshot"),
        (json!(u64::MAX), "snapshot"),
    ] {
        let mut commit = table.prepare("a").await;
        commit["snapshot"]["id"] = id;
        table.send(&commit).await.fails(400, cause);
    }
    for (name, status, cause) in [
        ("t%24snapshots", 400, "`$`"),
        ("%FF", 400, "UTF-8"),
        ("missing", 404, ""),
        ("..%2Ft", 404, ""),
    ] {
        let other = Table {
            path: format!("/databases/d/tables/{name}"),
            ..table.clone()
        };
        other.lock("a").await.fails(status, cause);
    }
    assert_eq!((rig.holder().await, table.history().await.len()), (None, 0));
}

async fn oversized_bodies_are_refused_with_or_without_a_length(mode: Mode) {
    let (_rig, table) = Rig::with_turns(mode, NO_WAIT).await;
    let mebibyte = Bytes::from(vec![b' '; 1 << 20]);
    let post = |path, body: Body| Answer::to(table.api.request(Method::POST, path).body(body));
    let commit = format!("{}/commit", table.path);
    for path in [&commit, "/databases"] {
        let body = vec![b' '; (16 << 20) + 1];
        post(path, body.into()).await.fails(413, "16 MiB");
    }
    let chunks =
        futures::stream::iter((0..17).map(move |_| Ok::<_, std::io::Error>(mebibyte.clone())));
    let streamed = post(&commit, Body::wrap_stream(chunks)).await;
    streamed.fails(413, "16 MiB");

    let mut largest = table.prepare("a").await.to_string().into_bytes();
    largest.resize(16 << 20, b' ');
    assert!(post(&commit, largest.into()).await.success());
}

async fn a_commit_user_may_be_any_text(mode: Mode) {
    let (_rig, table) = Rig::with_turns(mode, NO_WAIT).await;
    for user in ["../a/b\n\0%s", &"𝄞".repeat(255)] {
        assert_eq!(table.lock(user).await.ok()["commitUser"], user);
        assert!(
            !table
                .renew(&user[..user.floor_char_boundary(4)])
                .await
                .acquired()
        );
        assert!(table.commit(user).await.success());
    }
}

#[tokio::test]
async fn a_bad_lease_option_is_named() {
    let options = [TURNS, (LEASE, "soon")];
    let built_in = Rig::start(Mode::BuiltIn, NO_WAIT).await;
    built_in
        .api(0)
        .try_create_table("d", "t", &options)
        .await
        .fails(400, LEASE);

    // An upstream stores any option.
    let beside = Rig::start(Mode::Upstream, NO_WAIT).await;
    beside
        .api(0)
        .create_table("t", &options)
        .await
        .commit("a")
        .await
        .fails(400, LEASE);
}

#[tokio::test]
async fn what_the_built_in_catalog_does_not_serve_is_501() {
    let rig = Rig::start(Mode::BuiltIn, NO_WAIT).await;
    for path in [
        "/databases/d/tables/t/token",
        "/databases/d%20e/models",
        "/unheard-of",
    ] {
        let error = rig.api(0).get(path).await.fails(501, "does not serve");
        assert!(
            !error["message"].as_str().unwrap().contains('%'),
            "Java would take it for a format"
        );
    }
}

#[test]
fn bad_flags_are_usage_errors() {
    for (flags, cause) in [
        (&["--upstream=localhost"][..], "http://"),
        (
            &["--upstream=http://user:secret@127.0.0.1:1"],
            "credentials",
        ),
        (
            &["--upstream=http://127.0.0.1:1", "--warehouse=w"],
            "cannot be used with",
        ),
        (&["--commit-lease=1ms"], "between 100ms and 1h"),
        (&["--commit-wait=1h"], "2m"),
        (&["--commit-max-hold=0s"], "100ms"),
    ] {
        let output = sidecar::command()
            .arg("serve")
            .args(flags)
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{said}");
        assert!(said.contains(cause), "{said}");
    }
}
