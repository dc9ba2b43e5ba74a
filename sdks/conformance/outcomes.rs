//! G7 and G8: done, refused and unknown stay apart, nothing is left behind, and a sidecar may fail.

use std::time::{Duration, Instant};

use leasegate_tests::deployment::Deployment;
use leasegate_tests::process::until;
use leasegate_tests::proxy::Proxy;
use leasegate_tests::sdk::{ask, current, guard_of, is_held, path};
use leasegate_tests::sidecar::Sidecar;
use tokio::time::sleep;

use crate::driver::{Driver, SECOND, Sdk, all_free, queued, renewed};
use crate::loss::behind_a_proxy;

pub async fn a_late_reply_after_cancel(sdk: &Sdk) {
    let (sidecar, proxy, mut it) = behind_a_proxy(sdk).await;
    let client = sidecar.client();
    proxy.stall_replies();
    it.send("acquire me r 600000 0 exclusive").await;
    until("the grant", async || is_held(&client, "r", 0).await).await;
    it.fails("cancel", "cancelled", "").await;
    proxy.heal();
    all_free(&client).await;

    it.take(4500).await;
    proxy.stall_replies();
    renewed(&sidecar).await;
    it.says("stop", "ok").await;
    proxy.heal();
    // This answer comes after the renewal's.
    it.says("check r 0", "ok true").await;
    it.says("held", "ok false").await;
    it.says("renewal", "ok cancelled").await;
    it.says("release", "ok").await;
    assert!(!is_held(&client, "r", 0).await);
    it.ends().await;
}

pub async fn lost_replies_beside_another_sidecar(sdk: &Sdk) {
    let deployment = Deployment::on_etcd(1, 2).await;
    let client = deployment.client();
    let first = Proxy::to(deployment.sidecar(0).address()).await;
    let second = Proxy::to(deployment.sidecar(1).address()).await;
    let mut it = sdk
        .connect(&format!("{}, {}", first.url(), second.url()))
        .await;

    first.lose_replies();
    it.send("acquire me r 600000 0 exclusive").await;
    until("the grant", async || is_held(&client, "r", 0).await).await;
    let granted = current(&client, "r").await.token;
    first.cut();
    assert_eq!(it.number().await, granted);

    first.heal();
    second.lose_replies();
    it.send("release").await;
    all_free(&client).await;
    second.cut();
    assert_eq!(it.answer().await, "ok");

    second.heal();
    first.lose_replies();
    it.send("create t:x once").await;
    let exists = async || client.metadata().get(&path("t:x")).await.is_ok();
    until("the entity", exists).await;
    first.cut();
    assert_eq!(it.answer().await, "ok 1 once");
    it.ends().await;
}

pub async fn lost_replies_from_the_only_sidecar(sdk: &Sdk) {
    let sidecar = Sidecar::embedded().await;
    let (client, proxy) = (sidecar.client(), Proxy::to(sidecar.address()).await);
    let variables = [("ENDPOINT", &*proxy.url()), ("TIMEOUT", "300ms")];
    let mut it = sdk.start(&variables).connected().await;
    it.take(600_000).await;
    proxy.lose_replies();
    it.fails("release", "unknown", &proxy.address().to_string())
        .await;
    all_free(&client).await;

    proxy.cut();
    it.fails("check r 0", "unavailable", "").await;
    it.fails("acquire me r 9000 0 exclusive", "unavailable", "")
        .await;
    it.fails("create t:x never", "unavailable", "").await;

    proxy.heal();
    let mut it = it.connected().await;
    proxy.lose_replies();
    it.fails("acquire me r 600000 0 exclusive", "unknown", "")
        .await;
}

pub async fn cancel_at_random_moments(sdk: &Sdk) {
    let sidecar = Sidecar::embedded().await;
    let (client, mut it) = (sidecar.client(), sdk.connect(&sidecar.endpoint()).await);
    let (mut random, mut cancelled) = (fastrand::Rng::with_seed(1), 0);
    // The moments follow this machine's speed, so that about half of the calls are cancelled.
    let mut span = SECOND / 200;
    for round in 0..120 {
        let resources = [format!("{round}"), format!("{round},{round}b")];
        let rival = match random.bool() {
            true => Some(guard_of(&client, ask(&resources[0], "rival")).await),
            false => None,
        };
        let asked = &resources[random.usize(..2)];
        it.send(&format!("acquire me {asked} 600000 600000 exclusive"))
            .await;
        let (began, pause) = (Instant::now(), span.mul_f64(random.f64()));
        drop(rival);
        while began.elapsed() < pause {
            tokio::task::yield_now().await;
        }
        if it.ask("cancel").await.starts_with("cancelled") {
            cancelled += 1;
            span = (span * 5 / 4).min(SECOND / 5);
        } else {
            it.says("release", "ok").await;
            span = (span * 4 / 5).max(Duration::from_micros(50));
        }
    }
    assert!((10..110).contains(&cancelled), "{cancelled} were cancelled");
    all_free(&client).await;
    it.ends().await;
}

/// A holder of `r`, whose TTL is given, and a waiter for it. Both start at the first endpoint.
async fn holder_and_waiter(sdk: &Sdk, endpoints: &str, ttl: Duration) -> [Driver; 2] {
    let (mut holder, mut waiter) = tokio::join!(sdk.connect(endpoints), sdk.connect(endpoints));
    holder.take(ttl.as_millis() as u64).await;
    waiter.send("acquire next r 600000 600000 exclusive").await;
    [holder, waiter]
}

/// Checks that the lease outlives the deadline that it has now, and then passes to the waiter.
async fn carry_on([mut holder, mut waiter]: [Driver; 2], survivor: &Sidecar) {
    holder.send("remaining").await;
    sleep(Duration::from_millis(holder.number().await as u64) + SECOND).await;
    holder.says("held", "ok true").await;
    assert_eq!(holder.renewal_after(&["retrying"]).await, "renewed");
    assert_eq!(current(&survivor.client(), "r").await.holder, "me");
    holder.says("release", "ok").await;
    waiter.number().await;
}

pub async fn a_sidecar_killed(sdk: &Sdk) {
    let deployment = Deployment::on_etcd(1, 2).await;
    let drivers = holder_and_waiter(sdk, &deployment.endpoints(), 4 * SECOND).await;
    queued(&deployment.client(), 1).await;
    deployment.sidecar(0).kill();
    carry_on(drivers, deployment.sidecar(1)).await;
}

/// The TTL is shorter than it takes to give an attempt up, so another must be made beside it.
pub async fn a_sidecar_frozen_in_a_list(sdk: &Sdk) {
    let deployment = Deployment::on_etcd(1, 2).await;
    let drivers = holder_and_waiter(sdk, &deployment.endpoints(), 4 * SECOND).await;
    queued(&deployment.client(), 1).await;
    deployment.sidecar(0).freeze();
    carry_on(drivers, deployment.sidecar(1)).await;
}

pub async fn a_sidecar_frozen_behind_one_address(sdk: &Sdk) {
    let deployment = Deployment::on_etcd(1, 2).await;
    let service = Proxy::to(deployment.sidecar(0).address()).await;
    let drivers = holder_and_waiter(sdk, &service.url(), 10 * SECOND).await;
    queued(&deployment.client(), 1).await;
    service.send_new_connections_to(deployment.sidecar(1).address());
    deployment.sidecar(0).freeze();
    carry_on(drivers, deployment.sidecar(1)).await;
}
