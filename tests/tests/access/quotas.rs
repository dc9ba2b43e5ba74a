//! What one token may take.

use futures::future::join_all;
use leasegate::metadata::{Collector, Metadata};
use leasegate_client::{Acquire, Error};
use leasegate_tests::assert_matches;
use leasegate_tests::cli::assert_says;
use leasegate_tests::etcd::Etcd;
use leasegate_tests::process::{PATIENCE, eventually, until};
use leasegate_tests::rest::HTTP;
use leasegate_tests::sdk::{path, token_of};
use leasegate_tests::sidecar::Sidecar;
use serde_json::json;

use crate::support::{Guarded, lasting, secret};

async fn two_on(etcd: &Etcd, rights: &str) -> [Guarded; 2] {
    let tokens = [("etl", rights)];
    let start = || Guarded::start_from(Sidecar::builder().etcd(etcd.endpoints()), &tokens);
    tokio::join!(start(), start()).into()
}

async fn metric(guarded: &Guarded, name: &str, quota: &str) -> Option<u64> {
    let request = HTTP
        .get(guarded.sidecar.http() + "/metrics")
        .bearer_auth(secret("etl"));
    let text = request.send().await.unwrap().text().await.unwrap();
    let series = format!("leasegate_quota_{name}{{token=\"etl\",quota=\"{quota}\"}} ");
    text.lines()
        .find_map(|line| line.strip_prefix(&series)?.parse().ok())
}

#[track_caller]
fn over_quota<T>(outcome: Result<T, impl std::fmt::Display>, quota: &str) {
    assert_says(
        &outcome.err().expect("a refusal").to_string(),
        &["etl", "quota", quota],
    );
}

#[tokio::test]
async fn leases_are_counted_over_all_sidecars_and_their_holders_are_never_refused() {
    let etcd = Etcd::start(1).await;
    let [a, b] = two_on(&etcd, "lease *\nquota leases=5").await;
    let (client, ask) = (a.client("etl"), |index| {
        lasting(&format!("r{index}")).request_id("id")
    });
    let burst = join_all((0..20).map(|index| client.grant(ask(index)))).await;
    let held = Vec::from_iter(burst.iter().flatten().map(|grant| &grant.lease));
    assert_eq!(held.len(), 5);
    assert_matches!(
        burst.iter().find(|it| it.is_err()),
        Some(Err(Error::Invalid(_)))
    );
    for (name, value) in [("limit", 5), ("used", 5), ("refusals_total", 15)] {
        assert_eq!(metric(&a, name, "leases").await, Some(value), "{name}");
    }

    b.sidecar.restart().await;
    let other = b.client("etl");
    until("the count", async || {
        metric(&b, "used", "leases").await == Some(5)
    })
    .await;
    over_quota(other.grant(ask(99)).await, "leases=5");
    token_of(&b.client("admin"), ask(99)).await;
    let repeat = lasting(&held[0].resource).request_id("id");
    assert_eq!(token_of(&other, repeat).await, held[0].token);
    other.renew(&held[0].resource, held[0].token).await.unwrap();
    assert!(
        other
            .release(&held[0].resource, held[0].token)
            .await
            .unwrap()
    );
    for _ in 0..50 {
        let token = token_of(&other, lasting("again")).await;
        other.release("again", token).await.unwrap();
    }
}

#[tokio::test]
async fn waiters_and_watches_have_quotas_of_their_own() {
    let guarded = Guarded::start(&[("etl", "lease *\nquota leases=1, waiters=1, watches=1")]).await;
    let (client, admin) = (guarded.client("etl"), guarded.client("admin"));
    let token = token_of(&admin, lasting("r")).await;
    let waiting = client.clone();
    let waiter = tokio::spawn(async move { token_of(&waiting, lasting("r").wait(PATIENCE)).await });
    guarded.someone_queues("r").await;
    over_quota(client.grant(lasting("r").wait(PATIENCE)).await, "waiters=1");
    admin.release("r", token).await.unwrap();
    assert!(waiter.await.unwrap() > token);
    until("the count", async || {
        metric(&guarded, "used", "waiters").await == Some(0)
    })
    .await;
    over_quota(client.grant(lasting("free")).await, "leases=1");

    let first = client.watch("").await.unwrap();
    over_quota(client.watch("").await, "watches=1");
    drop(first);
    eventually("room for a watch", async || client.watch("").await.ok()).await;
}

#[tokio::test]
async fn the_repeat_of_a_granted_request_is_no_waiter() {
    let guarded = Guarded::start(&[("etl", "lease *\nquota waiters=1")]).await;
    let (client, admin) = (guarded.client("etl"), guarded.client("admin"));
    let ask = |resource| lasting(resource).request_id("id").wait(PATIENCE);
    let (own, other) = (
        token_of(&client, ask("own")).await,
        token_of(&admin, lasting("r")).await,
    );
    let waiting = client.clone();
    let first = tokio::spawn(async move { token_of(&waiting, ask("r")).await });
    guarded.someone_queues("r").await;
    assert_eq!(token_of(&client, ask("own")).await, own);
    admin.release("r", other).await.unwrap();
    first.await.unwrap();
}

#[tokio::test]
async fn stored_bytes_count_until_they_are_collected() {
    let etcd = Etcd::start(1).await;
    let [a, b] = two_on(&etcd, "write *\nquota metadata=100KiB").await;
    let [first, second] = [&a, &b].map(|it| it.client("etl").metadata());
    let (at, body) = (path("t:x"), vec![0; 29 << 10]);
    let repeatable = first.with_request_id("once");
    let created = repeatable.create(&at, body.clone()).await.unwrap();
    second.import(&at, body.clone()).await.unwrap();
    let last = second.import(&at, body.clone()).await.unwrap();
    until("the count", async || {
        metric(&a, "used", "metadata").await == Some(90 << 10)
    })
    .await;
    over_quota(first.alter(&last, body.clone()).await, "metadata=100.0 KiB");
    assert_eq!(repeatable.create(&at, body.clone()).await, Ok(created));
    assert_eq!(metric(&a, "refusals_total", "metadata").await, Some(1));

    let later = std::sync::Arc::new(|| std::time::SystemTime::now() + PATIENCE);
    let tree = Metadata::new(etcd.store().await).with_wall_clock(later);
    let collector = Collector::new(tree, a.client("admin"), Default::default());
    collector.collect().await.unwrap();
    until("the old versions to go", async || {
        metric(&a, "used", "metadata").await == Some(30 << 10)
    })
    .await;
    first
        .drop(&first.alter(&last, body).await.unwrap())
        .await
        .unwrap();
    collector.collect().await.unwrap();
    until("all to go", async || {
        metric(&b, "used", "metadata").await == Some(0)
    })
    .await;
}

#[tokio::test]
async fn format_1_keeps_no_charges_and_says_so() {
    let tokens = [("etl", "write *\nquota metadata=1KiB")];
    let guarded = Guarded::start_from(Sidecar::builder().format_1(), &tokens).await;
    let tree = guarded.client("etl").metadata();
    tree.create(&path("t:x"), vec![0; 2000]).await.unwrap();
    guarded.sidecar.says("no metadata quota is in force").await;
}

#[tokio::test]
async fn a_token_that_may_write_no_more_still_renews_releases_and_reads() {
    let guarded = Guarded::start(&[("etl", "write *\nquota writes=0/s")]).await;
    let id = guarded.create_table("d", "t").await;
    let builder = leasegate_client::Client::builder(&guarded.sidecar.endpoint());
    let client = builder
        .auth_token(secret("etl"))
        .timeout(Default::default())
        .lazy()
        .unwrap();
    let refused = client.grant(lasting("r")).await;
    assert_matches!(&refused, Err(Error::Unavailable(_)));
    over_quota(refused, "writes=0/s");
    over_quota(
        client.metadata().create(&path("t:x"), "").await,
        "writes=0/s",
    );
    let token = token_of(&guarded.client("admin"), lasting("r")).await;
    client.renew("r", token).await.unwrap();
    assert!(client.release("r", token).await.unwrap());

    let call = async |name, tail: &str| {
        let path = format!("/v1/p/databases/d/tables/t{tail}");
        let method = if tail.is_empty() { "GET" } else { "POST" };
        guarded
            .http(
                name,
                method,
                &path,
                json!({"tableId": id, "commitUser": "w"}),
            )
            .await
    };
    call("etl", "/commit-lock").await.fails(429, "writes=0/s");
    call("etl", "/commit").await.fails(429, "writes=0/s");
    call("etl", "").await.ok();
    assert!(call("admin", "/commit-lock").await.acquired());
    assert!(call("etl", "/commit-lock/renew").await.acquired());
    assert_eq!(
        call("etl", "/commit-lock/release").await.ok()["released"],
        true
    );
}

#[tokio::test]
async fn the_holder_of_a_dropped_entity_releases_through_a_sidecar_that_never_saw_it() {
    let etcd = Etcd::start(1).await;
    let [a, b] = two_on(&etcd, "write meta:lake:own").await;
    let admin = a.client("admin");
    for (lake, is_own) in [("lake:own", true), ("lake:other", false)] {
        let parent = admin.metadata().create(&path(lake), "").await.unwrap();
        let entity = admin
            .metadata()
            .create(&parent.path.child("t", "x"), "")
            .await
            .unwrap();
        let token = token_of(&admin, lasting(&entity.lease_resource)).await;
        admin.metadata().drop_cascade(&parent).await.unwrap();
        let released = b.client("etl").release(&entity.lease_resource, token).await;
        assert_eq!(released.ok(), is_own.then_some(true));
    }
}

#[tokio::test]
async fn each_shared_lease_and_each_of_several_counts() {
    let guarded = Guarded::start(&[("etl", "lease *\nquota leases=3")]).await;
    let (client, reader) = (guarded.client("etl"), lasting("r").shared());
    token_of(&client, reader.clone()).await;
    over_quota(
        client.grant(Acquire::all(["a", "b", "c"])).await,
        "leases=3",
    );
    token_of(&client, Acquire::all(["a", "b"]).ttl(PATIENCE)).await;
    over_quota(client.grant(reader).await, "leases=3");
}
