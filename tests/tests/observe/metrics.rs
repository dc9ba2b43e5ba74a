use leasegate_client::Acquire;
use leasegate_client::metadata::Path;
use leasegate_tests::deployment::Deployment;
use leasegate_tests::etcd::Etcd;
use leasegate_tests::iceberg;
use leasegate_tests::process::until;
use leasegate_tests::rest::{Answer, HTTP, LEASE, TURNS};
use leasegate_tests::sdk::{ask, guard_of, lease_of, token_of};
use leasegate_tests::sidecar::Sidecar;

use crate::{LONG, SHORT, get, metric, metric_becomes, metric_exceeds};

#[tokio::test]
async fn a_queue_shows_on_every_sidecar_and_a_wait_on_its_own() {
    let deployment = Deployment::on_etcd(1, 2).await;
    let (here, there) = (deployment.sidecar(0), deployment.sidecar(1));
    let guard = guard_of(&here.client(), ask("secret-table", "a")).await;
    let client = there.client();
    client
        .grant(ask("secret-table", "hasty").wait(SHORT * 10))
        .await
        .unwrap_err();
    let waiter =
        tokio::spawn(async move { client.grant(ask("secret-table", "b").wait(LONG)).await });
    for sidecar in [here, there] {
        metric_exceeds(sidecar, "longest_wait_seconds", 0.2).await;
        for series in ["leases", "waiters", "deepest_queue", "ready"] {
            metric_becomes(sidecar, series, 1).await;
        }
    }

    guard.release().await.unwrap();
    waiter.await.unwrap().unwrap();
    for sidecar in [here, there] {
        metric_becomes(sidecar, "waiters", 0).await;
        metric_becomes(sidecar, "hold_seconds_count", 1).await;
        metric_exceeds(sidecar, "hold_seconds_sum", 0.2).await;
        metric_becomes(
            sidecar,
            r#"lease_calls_total{call="Acquire",outcome="granted"}"#,
            1,
        )
        .await;
        for series in ["store_batch_size_count", "store_request_seconds_sum"] {
            metric_exceeds(sidecar, &format!(r#"{series}{{kind="write"}}"#), 0.0).await;
        }
        assert!(!get(sidecar, "/metrics").await.contains("secret"));
    }
    metric_becomes(there, r#"wait_seconds_count{outcome="timed_out"}"#, 1).await;
    metric_exceeds(there, r#"wait_seconds_sum{outcome="granted"}"#, 0.2).await;
    metric_becomes(here, r#"wait_seconds_count{outcome="granted"}"#, 0).await;
    metric_becomes(here, "mirror_lag_seconds_count", 1).await;
}

#[tokio::test]
async fn losses_are_counted_by_reason() {
    let sidecar = Sidecar::embedded().await;
    let client = sidecar.client();
    let token = async |resource| token_of(&client, ask(resource, "h")).await;
    client.revoke("a", token("a").await).await.unwrap();
    client.revoke_now("b", token("b").await).await.unwrap();
    client.release("c", token("c").await).await.unwrap();
    lease_of(&client, ask("d", "h").ttl(SHORT * 30)).await;
    for reason in ["expired", "revoked", "revoked_now"] {
        metric_becomes(
            &sidecar,
            &format!(r#"lease_losses_total{{reason="{reason}"}}"#),
            1,
        )
        .await;
    }
}

#[tokio::test]
async fn commits_lapsed_turns_and_metadata_calls_are_counted() {
    let sidecar = Sidecar::embedded().await;
    let table = sidecar.first_table("secret", &[TURNS, (LEASE, "2s")]).await;
    let stale = table.prepare("slow").await;
    assert!(table.commit("fast").await.success());
    assert!(!table.send(&stale).await.success());
    sidecar.api().get("/secret-route").await;
    let missing = Path::root().child("kind", "secret");
    sidecar.client().metadata().get(&missing).await.unwrap_err();
    for series in [
        "lapsed_turns_total",
        r#"paimon_commits_total{outcome="published"}"#,
        r#"paimon_commits_total{outcome="stale"}"#,
        r#"paimon_requests_total{method="other",route="other",status="501"}"#,
        r#"metadata_calls_total{call="Get",outcome="refused"}"#,
    ] {
        metric_becomes(&sidecar, series, 1).await;
    }
    assert!(!get(&sidecar, "/metrics").await.contains("secret"));
}

#[tokio::test]
async fn iceberg_commits_and_the_turns_that_they_waste_are_counted() {
    let (catalog, loaded) = iceberg::fake_catalog(&[iceberg::TURNS, (LEASE, "10s")]).await;
    let sidecar = Sidecar::builder()
        .args(["--iceberg-upstream", &catalog.url])
        .start()
        .await;
    let commit = async |id| {
        let url = format!("{}/iceberg{}", sidecar.http(), iceberg::table_path("t"));
        Answer::to(
            HTTP.post(url)
                .json(&iceberg::append(&loaded, "main", id, 1)),
        )
        .await
        .status
    };
    assert_eq!(
        [commit(1).await, commit(1).await, commit(2).await],
        [200, 200, 409]
    );
    let row = async || {
        let status: serde_json::Value = get(&sidecar, "/ui/status?filter=d.t")
            .await
            .parse()
            .unwrap();
        status["rows"][0]["label"] == "Iceberg table d.t"
    };
    until("the page to name the table", row).await;
    metric_becomes(&sidecar, "wasted_turn_seconds_total", 2).await;
    metric_becomes(&sidecar, "leases", 0).await;
    assert_eq!(commit(3).await, 409);
    let route =
        r#"method="POST",route="/iceberg/v1/{prefix}/namespaces/{namespace}/tables/{name}""#;
    for (series, count) in [
        ("lapsed_turns_total", 1),
        ("withheld_turns_total", 1),
        (r#"iceberg_commits_total{outcome="published"}"#, 1),
        (r#"iceberg_commits_total{outcome="replayed"}"#, 1),
        (r#"iceberg_commits_total{outcome="stale"}"#, 2),
        (r#"paimon_commits_total{outcome="stale"}"#, 0),
        (
            &format!(r#"iceberg_requests_total{{{route},status="4xx"}}"#),
            2,
        ),
    ] {
        metric_becomes(&sidecar, series, count).await;
    }
}

#[tokio::test]
async fn it_warns_near_the_quota_and_still_answers_without_etcd() {
    let etcd = Etcd::start_with(1, &["--quota-backend-bytes=1048576"]).await;
    let filler = vec![b'x'; 850 << 10];
    etcd.client(0)
        .await
        .put("filler", filler, None)
        .await
        .unwrap();
    let sidecar = Sidecar::builder()
        .etcd(etcd.endpoints())
        .args(["--etcd-quota=1048576"])
        .start()
        .await;
    sidecar.says("% of its quota").await;
    assert_eq!(
        metric(&sidecar, "store_quota_bytes").await,
        Some(1_048_576.0)
    );
    assert!(metric(&sidecar, "store_size_bytes").await > Some(850_000.0));

    etcd.kill(0);
    metric_becomes(&sidecar, "ready", 0).await;
    metric_exceeds(&sidecar, r#"store_errors_total{reason="unavailable"}"#, 0.0).await;
    let status: serde_json::Value =
        serde_json::from_str(&get(&sidecar, "/ui/status").await).unwrap();
    assert!(
        status["trouble"].as_str().unwrap().contains("store"),
        "{status}"
    );
}

#[tokio::test]
async fn every_holder_is_counted() {
    let sidecar = Sidecar::embedded().await;
    let (client, reader) = (sidecar.client(), ask("r", "reader").shared());
    for request in [reader.clone(), reader, Acquire::all(["s", "t"]).ttl(LONG)] {
        token_of(&client, request).await;
    }
    metric_becomes(&sidecar, "leases", 4).await;
    metric_becomes(&sidecar, "shared_leases", 2).await;
    let calls = r#"lease_calls_total{call="AcquireAll",outcome="granted"}"#;
    metric_becomes(&sidecar, calls, 1).await;
}
