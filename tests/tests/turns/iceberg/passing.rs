//! What passes through a real sidecar, what it changes, and what it refuses.

use leasegate_tests::fake_catalog::{FakeCatalog, Reply, ok};
use leasegate_tests::iceberg::fake_catalog;
use leasegate_tests::iceberg::programs::uri_of;
use leasegate_tests::process::Port;
use leasegate_tests::rest::{HTTP, LEASE};
use leasegate_tests::sidecar::Sidecar;

use super::*;

async fn before(upstream: &str) -> (Sidecar, String) {
    let sidecar = Sidecar::builder()
        .args(["--iceberg-upstream", upstream])
        .start()
        .await;
    let uri = uri_of(&sidecar);
    (sidecar, uri)
}

#[tokio::test]
async fn the_settings_send_no_client_round_the_sidecar_and_give_each_an_id() {
    let settings = json!({"uri": "http://127.0.0.1:1", "prefix": "p"});
    let config = json!({"defaults": settings, "overrides": settings, "endpoints": ["e"]});
    let catalog = FakeCatalog::bare(move |_| ok(config.clone())).await;
    let (_sidecar, uri) = before(&format!("{}/api/", catalog.url)).await;
    let mut ids = Vec::new();
    for _ in 0..2 {
        let mut config = Answer::to(HTTP.get(format!("{uri}/v1/config?warehouse=a%2Fb")))
            .await
            .ok();
        ids.extend(
            config["defaults"]
                .as_object_mut()
                .unwrap()
                .remove("header.X-Leasegate-Client"),
        );
        assert_eq!(
            config,
            json!({"defaults": {"prefix": "p"}, "overrides": {"prefix": "p"}, "endpoints": ["e"]})
        );
    }
    assert_ne!(ids[0], ids[1]);
    assert_eq!(catalog.take_paths()[0], "/api/v1/config?warehouse=a%2Fb");

    catalog.state().next = Some(Reply::Headed(
        307,
        "location",
        "http://127.0.0.1:1/v1/config".into(),
    ));
    fails(
        Answer::to(HTTP.get(format!("{uri}/v1/config"))).await,
        503,
        "its final address",
    );
    catalog.state().next = Some(Reply::Headed(
        307,
        "location",
        format!("{}/api/v1/x", catalog.url),
    ));
    let moved = HTTP
        .get(format!("{uri}/v1/namespaces"))
        .send()
        .await
        .unwrap();
    assert_eq!(moved.headers()["location"], "/iceberg/v1/x");
}

#[tokio::test]
async fn credentials_and_bodies_pass_unchanged_both_ways() {
    let (catalog, loaded) = fake_catalog(&[TURNS]).await;
    let (sidecar, uri) = before(&catalog.url).await;
    let commit = format!(" {:#}\n", append(&loaded, "main", 1, 1));
    let vended =
        r#"{ "storage-credentials": [{"config": {"s3.session-token": "vended-5ecret"}}] }"#;
    for (method, path, body, answer) in [
        (
            "POST",
            "/v1/oauth/tokens",
            "client_secret=5ecret",
            Some(vended),
        ),
        (
            "GET",
            "/v1/p/namespaces/a%1Fb/tables/t?snapshots=refs",
            "",
            Some(vended),
        ),
        (
            "GET",
            "/v1/namespaces/d/tables/t/credentials",
            "",
            Some(vended),
        ),
        ("PUT", "/v2/something/new", "not JSON", Some(vended)),
        ("POST", "/v1/namespaces/d/tables/t", &commit, None),
    ] {
        catalog.state().next = answer.map(|it| Reply::Text(200, it.into()));
        let request = HTTP.request(method.parse().unwrap(), format!("{uri}{path}"));
        let request = request
            .bearer_auth("5ecret")
            .header("x-iceberg-access-delegation", "vended-credentials");
        let response = request.body(body.to_owned()).send().await.unwrap();
        assert_eq!(
            (
                response.status().as_u16(),
                &response.headers()["x-upstream"]
            ),
            (200, &"kept".parse().unwrap())
        );
        let text = response.text().await.unwrap();
        assert!(answer.is_none_or(|it| it == text), "{text}");
        let mut calls = catalog.take_calls();
        assert!(
            calls
                .iter()
                .all(|it| it.headers["authorization"] == "Bearer 5ecret")
        );
        let call = calls.pop().unwrap();
        assert_eq!((&*call.uri, &call.bytes[..]), (path, body.as_bytes()));
        assert_eq!(
            call.headers["x-iceberg-access-delegation"],
            "vended-credentials"
        );
        assert!(
            calls
                .iter()
                .all(|it| !it.headers.contains_key("x-iceberg-access-delegation"))
        );
    }
    assert!(!sidecar.log().contains("5ecret"));
}

#[tokio::test]
async fn a_table_whose_metadata_is_over_16_mib_takes_commits_and_repeats() {
    let (catalog, loaded) = fake_catalog(&[TURNS, ("long", &"x".repeat(17 << 20))]).await;
    let (_sidecar, uri) = before(&catalog.url).await;
    for _copy in 0..2 {
        let commit = HTTP
            .post(format!("{uri}{}", table_path("t")))
            .json(&append(&loaded, "main", 1, 1));
        assert_eq!(commit.send().await.unwrap().status(), 200);
    }
}

#[tokio::test]
async fn bad_input_is_refused_with_its_cause_and_not_sent_on() {
    let (catalog, loaded) = fake_catalog(&[]).await;
    let (_sidecar, uri) = before(&catalog.url).await;
    let commit = append(&loaded, "main", 1, 1);
    let set = |key: &str, value| json!({"updates": [{"action": "set-properties", "updates": {key: value}}]});
    let no_id = json!({"updates": [{"action": "add-snapshot", "snapshot": {}}]});
    for (path, body, cause) in [
        (
            "namespaces/d/tables/t",
            json!([commit]),
            "expected a JSON object",
        ),
        ("namespaces/d/tables/t", no_id, "snapshot-id"),
        (
            "namespaces/d/tables/t",
            set(TURNS.0, "yes"),
            "must be true or false",
        ),
        (
            "namespaces/d/tables/t",
            set(LEASE, "2 days"),
            "between 100ms and 1h",
        ),
        (
            "namespaces/d/tables",
            new_table("u", &[(LEASE, "soon")]),
            LEASE,
        ),
        (
            "transactions/commit",
            json!({"table-changes": [commit]}),
            "no identifier",
        ),
        (
            "namespaces/d/tables/t",
            set("leasegate.turn", "true"),
            "no table property",
        ),
        ("namespaces/d/tables/t/", commit.clone(), "must be spelt"),
        ("namespaces/d/TABLES/t", commit.clone(), "must be spelt"),
        (
            "transactions/commit;x",
            json!({"table-changes": [commit]}),
            "must be spelt",
        ),
    ] {
        fails(
            Answer::to(HTTP.post(format!("{uri}/v1/{path}")).json(&body)).await,
            400,
            cause,
        );
    }
    let large = HTTP
        .post(format!("{uri}{}", table_path("t")))
        .body(vec![b' '; 17 << 20]);
    fails(Answer::to(large).await, 413, "16 MiB");
    assert_eq!(catalog.take_paths(), [""; 0]);
}

#[tokio::test]
async fn a_client_that_finds_no_catalog_is_told_why() {
    let (closed, (_catalog, loaded)) = (Port::reserve(), fake_catalog(&[]).await);
    let (sidecar, uri) = before(&closed.address().to_string()).await;
    let commit = HTTP
        .post(format!("{uri}{}", table_path("t")))
        .json(&append(&loaded, "main", 1, 1));
    fails(Answer::to(commit).await, 500, "no answer from the upstream");
    fails(
        Answer::to(HTTP.get(format!("{uri}/v1/config"))).await,
        503,
        "no answer from the upstream",
    );

    let paimons = || HTTP.get(format!("{}/v1/config", sidecar.http()));
    fails(
        Answer::to(paimons().header(JAVA.0, JAVA.1)).await,
        400,
        "under /iceberg",
    );
    Answer::to(paimons()).await.ok();

    let plain = Sidecar::embedded().await;
    let config = HTTP.get(format!("{}/v1/config", uri_of(&plain)));
    fails(Answer::to(config).await, 501, "--iceberg-upstream");
}
