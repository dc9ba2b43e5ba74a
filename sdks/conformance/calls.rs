//! The calls, when nothing goes wrong.

use futures::future::join_all;
use leasegate_tests::deployment::Deployment;
use leasegate_tests::sdk::{ask, current, guard_of, is_held, lease_of, path};
use leasegate_tests::sidecar::Sidecar;

use crate::driver::{Sdk, all_free, queued};

pub async fn every_kind_of_lease(sdk: &Sdk) {
    let sidecar = Sidecar::embedded().await;
    let (client, mut it) = (sidecar.client(), sdk.connect(&sidecar.endpoint()).await);

    let rival = guard_of(&client, ask("r", "rival")).await;
    it.fails("acquire me r 9000 0 exclusive", "busy", "rival")
        .await;
    it.fails("acquire me r 9000 50 0", "busy", "rival").await;
    it.fails("acquire me q,r 9000 0 exclusive", "busy", "rival")
        .await;
    it.says(&format!("check r {}", rival.token()), "ok true")
        .await;
    it.says("check q 0", "ok false").await;
    it.send("acquire me q,r 600000 60000 exclusive").await;
    queued(&client, 1).await;
    let before = rival.token();
    rival.release().await.unwrap();
    let token = it.number().await;
    assert!(token > before);
    assert!(is_held(&client, "q", token).await && is_held(&client, "r", token).await);
    it.says("release", "ok").await;
    it.says("release", "ok").await;
    it.says("lost", "ok released").await;
    it.says("list ", "ok").await;

    lease_of(&client, ask("r", "rival").shared()).await;
    it.fails("acquire me r 600000 0 1", "busy", "limit").await;
    it.fails("acquire me r 600000 0 2", "ok", "").await;
    it.fails("acquire too r 600000 0 0", "busy", "limit").await;
    it.says("list r", "ok r:rival,me:").await;

    it.fails("acquire mé 表/%é 600000 0 exclusive", "ok", "")
        .await;
    it.says("abandon", "ok").await;
    it.says("lost", "ok cancelled").await;
    it.says("release", "ok").await;
    assert_eq!(current(&client, "表/%é").await.holder, "mé");

    it.fails("acquire me s 1 0 exclusive", "invalid", "ttl")
        .await;
    it.fails("acquire me s,t 9000 0 2", "invalid", "shared")
        .await;
    let long = format!("acquire me {} 9000 0 exclusive", "x".repeat(5 << 20));
    it.fails(&long, "invalid", "1024").await;
    it.fails("acquire me s 9000 0 exclusive", "ok", "").await;
    it.ends().await;
}

pub async fn a_watch_and_an_election(sdk: &Sdk) {
    let sidecar = Sidecar::embedded().await;
    let (client, mut it) = (sidecar.client(), sdk.connect(&sidecar.endpoint()).await);
    it.says("watch r", "ok").await;
    it.says("event", "ok synced ").await;
    it.says("leaders r", "ok").await;
    it.says("leader", "ok nobody").await;

    lease_of(&client, ask("r2", "bystander")).await;
    let first = guard_of(&client, ask("r", "first")).await;
    it.says("leader", "ok first").await;
    it.send("campaign me r").await;
    queued(&client, 1).await;
    first.release().await.unwrap();
    it.number().await;
    for event in ["granted r2", "granted r", "queued r", "ended r"] {
        it.says("event", &format!("ok {event}")).await;
    }
    if it.ask("leader").await != "ok me" {
        it.says("leader", "ok me").await;
    }

    sidecar.restart().await;
    let mut event = it.ask("event").await;
    while event.starts_with("ok") {
        event = it.ask("event").await;
    }
    assert!(event.starts_with("unavailable"), "{event}");
    it.says("release", "ok").await;
    it.says("leader", "ok nobody").await;
    it.ends().await;
}

pub async fn entities(sdk: &Sdk) {
    let sidecar = Sidecar::embedded().await;
    let (client, mut it) = (sidecar.client(), sdk.connect(&sidecar.endpoint()).await);
    let (metadata, odd) = (client.metadata(), r"db:d/table:a\/b:c");
    it.fails("get db:d", "not_found", "db:d").await;
    it.fails("get db", "invalid", "KIND:NAME").await;
    it.says("create db:d one", "ok 1 one").await;
    it.fails("create db:d two", "already_exists", "").await;
    it.says(&format!("create {odd} one"), "ok 1 one").await;
    it.says("alter two 0", "ok 2 two").await;

    let theirs = metadata.get(&path(odd)).await.unwrap();
    metadata.alter(&theirs, "three").await.unwrap();
    it.fails("alter late 0", "conflict", "").await;
    it.says(&format!("get {odd}"), "ok 3 three").await;
    let guard = guard_of(&client, ask(&theirs.lease_resource, "rival")).await;
    let fenced = format!("alter four {}", guard.token());
    it.fails("alter four 0", "lease_held", "").await;
    it.says(&fenced, "ok 4 four").await;
    guard.release().await.unwrap();
    it.fails(&fenced, "lease_lost", "").await;
    it.fails(
        &format!("alter {} 0", "x".repeat(5 << 20)),
        "invalid",
        "1 MiB",
    )
    .await;

    it.says("rename db:d/table:t", "ok 5 four").await;
    it.says("get db:d", "ok 1 one").await;
    it.fails("drop", "not_empty", "").await;
    it.says("get db:d/table:t", "ok 5 four").await;
    it.says("drop", "ok").await;
    it.fails("get db:d/table:t", "not_found", "").await;
    it.ends().await;
}

pub async fn an_update_takes_the_lease_after_a_conflict(sdk: &Sdk) {
    let sidecar = Sidecar::embedded().await;
    let (client, mut it) = (sidecar.client(), sdk.connect(&sidecar.endpoint()).await);
    let metadata = client.metadata();
    let entity = metadata.create(&path("t:x"), "a").await.unwrap();
    let resource = &entity.lease_resource;

    it.says("update t:x", "change a").await;
    assert!(!is_held(&client, resource, 0).await);
    let entity = metadata.alter(&entity, "b").await.unwrap();
    it.says("a+", "change b").await;
    assert!(metadata.alter(&entity, "kept out").await.is_err());

    // Its write is fenced, and it queues again.
    let token = current(&client, resource).await.token;
    client.revoke_now(resource, token).await.unwrap();
    metadata.alter(&entity, "c").await.unwrap();
    it.says("b+", "change c").await;
    it.says("c+", "ok 4 c+").await;
    assert!(!is_held(&client, resource, 0).await);
    it.ends().await;
}

#[tokio::test]
async fn mixed_languages_are_served_in_the_order_of_one_queue() {
    let deployment = Deployment::on_etcd(1, 2).await;
    let client = deployment.client();
    let first = guard_of(&client, ask("r", "first")).await;
    let sdks = [Sdk::Java, Sdk::Python, Sdk::Rust, Sdk::Asyncio];
    let endpoints = [0, 1, 1].map(|index| deployment.sidecar(index).endpoint());
    let pairs = sdks.iter().cycle().zip(endpoints.iter().cycle()).take(8);
    let mut drivers = join_all(pairs.map(|(sdk, endpoint)| sdk.connect(endpoint))).await;
    for (index, it) in drivers.iter_mut().enumerate() {
        it.send(&format!("acquire w{index} r 600000 600000 exclusive"))
            .await;
        queued(&client, index + 1).await;
    }

    let mut last = first.token();
    first.release().await.unwrap();
    for (index, mut it) in drivers.into_iter().enumerate() {
        let token = it.number().await;
        assert!(std::mem::replace(&mut last, token) < token);
        let behind = Vec::from_iter((index + 1..8).map(|it| format!("w{it}")));
        it.says("list r", &format!("ok r:w{index}:{}", behind.join(",")))
            .await;
        it.says("release", "ok").await;
    }
    all_free(&client).await;
}
