//! G3 and G4: a holder knows of its loss before anyone else is granted, and for good.

use std::time::{Duration, Instant};

use leasegate_tests::process::{Signal, until};
use leasegate_tests::proxy::Proxy;
use leasegate_tests::sdk::{ask, is_held, lease_of, take};
use leasegate_tests::sidecar::Sidecar;
use tokio::time::sleep;

use crate::driver::{Driver, SECOND, Sdk, renewed};

pub async fn behind_a_proxy(sdk: &Sdk) -> (Sidecar, Proxy, Driver) {
    let sidecar = Sidecar::embedded().await;
    let proxy = Proxy::to(sidecar.address()).await;
    let driver = sdk.connect(&proxy.url()).await;
    (sidecar, proxy, driver)
}

pub async fn a_silent_sidecar(sdk: &Sdk) {
    let (sidecar, proxy, mut it) = behind_a_proxy(sdk).await;
    it.take(3000).await;
    it.says("renewal", "ok renewed").await;
    proxy.drop_silently();
    take(&sidecar.client(), ask("r", "rival")).await;
    it.says("held", "ok false").await;
    it.says("renewal", "ok expired").await;

    proxy.cut();
    proxy.heal();
    it.says("check r 0", "ok true").await;
    it.says("held", "ok false").await;
    it.says("remaining", "ok 0").await;
    it.says("release", "ok").await;
    it.says("lost", "ok expired").await;
    assert!(is_held(&sidecar.client(), "r", 0).await);
    it.ends().await;
}

pub async fn a_process_frozen_past_its_ttl(sdk: &Sdk) {
    let sidecar = Sidecar::embedded().await;
    let mut it = sdk.connect(&sidecar.endpoint()).await;
    it.take(3000).await;
    it.signal(Signal::STOP);
    take(&sidecar.client(), ask("r", "rival")).await;
    // The question is there when it wakes, before any timer has run.
    it.send("held").await;
    it.signal(Signal::CONT);
    assert_eq!(it.answer().await, "ok false");
    it.fails("protect", "lost", "expired").await;
    it.ends().await;
}

pub async fn a_revoke(sdk: &Sdk) {
    let sidecar = Sidecar::embedded().await;
    let (client, mut it) = (sidecar.client(), sdk.connect(&sidecar.endpoint()).await);
    it.send("acquire me q,r 4500 0 exclusive").await;
    let token = it.number().await;
    it.send("protect").await;
    client.revoke("r", token).await.unwrap();
    let answer = it.answer().await;
    assert!(
        answer.starts_with("lost") && answer.contains("refused"),
        "{answer}"
    );
    it.says("lost", "ok refused").await;
    it.says("renewal", "ok refused").await;

    let theirs = lease_of(&client, ask("s", "rival")).await.token;
    it.says(&format!("revoke s {theirs}"), "ok true").await;
    it.says(&format!("revoke s {theirs}"), "ok false").await;
    it.fails("acquire me s 9000 0 exclusive", "busy", "revoke")
        .await;
    it.ends().await;
}

/// The sidecar began to count before `seen`, so the holder has no more left than the rest of the TTL.
async fn check_deadline(it: &mut Driver, ttl: Duration, seen: Instant) {
    let most = ttl.saturating_sub(seen.elapsed());
    it.send("remaining").await;
    let left = Duration::from_millis(it.number().await as u64);
    assert!(
        left <= most,
        "the holder believes in {left:?}, which outlasts the sidecar's {most:?}"
    );
}

pub async fn a_grant_counts_from_the_send(sdk: &Sdk) {
    let (sidecar, proxy, mut it) = behind_a_proxy(sdk).await;
    let client = sidecar.client();
    proxy.stall_replies();
    it.send("acquire me r 30000 0 exclusive").await;
    until("the grant", async || is_held(&client, "r", 0).await).await;
    let seen = Instant::now();
    // Longer than the margin of 2%.
    sleep(3 * SECOND / 2).await;
    proxy.lose_requests();
    it.number().await;
    check_deadline(&mut it, 30 * SECOND, seen).await;
}

pub async fn a_renewal_counts_from_the_send(sdk: &Sdk) {
    let (sidecar, proxy, mut it) = behind_a_proxy(sdk).await;
    it.take(4500).await;
    proxy.stall_replies();
    renewed(&sidecar).await;
    let seen = Instant::now();
    sleep(SECOND / 2).await;
    proxy.lose_requests();
    it.says("renewal", "ok renewed").await;
    check_deadline(&mut it, 9 * SECOND / 2, seen).await;
}
