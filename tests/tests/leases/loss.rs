//! A holder learns of its loss first (G3), and loss is final (G4).

use std::time::Instant;

use leasegate_client::Ended;
use leasegate_tests::cli::{cli, exits};
use leasegate_tests::deployment::Deployment;
use leasegate_tests::on_both_stores;
use leasegate_tests::process::until;
use leasegate_tests::proxy::Proxy;
use leasegate_tests::sdk::{ask, assert_lost, connect, guard_of, is_held, take};
use tokio::time::sleep;

use crate::support::{SECOND, SLACK, brief, holding_process, listed};

on_both_stores!(
    a_holder_whose_traffic_is_dropped_reports_loss_before_a_rival_is_granted,
    late_renewals_revive_nothing_and_the_same_client_can_hold_again,
    a_revoked_holder_stops_before_its_successor_starts,
    a_killed_holder_is_listed_and_can_be_revoked_and_otherwise_expires,
);

async fn a_holder_whose_traffic_is_dropped_reports_loss_before_a_rival_is_granted(
    deployment: Deployment,
) {
    let proxy = Proxy::to(deployment.sidecar(0).address()).await;
    let guard = guard_of(&connect(&proxy.url()), brief("a", SECOND)).await;
    proxy.drop_silently();

    let token = take(&deployment.sidecar(1).client(), ask("r", "b")).await;
    assert!(!guard.is_held());
    assert_eq!(guard.lost().await, Ended::Expired);
    assert!(token > guard.token());
}

async fn late_renewals_revive_nothing_and_the_same_client_can_hold_again(deployment: Deployment) {
    let ttl = SECOND * 3 / 2;
    let proxy = Proxy::to(deployment.sidecar(0).address()).await;
    let (client, witness) = (connect(&proxy.url()), deployment.sidecar(1).client());
    let old = guard_of(&client, brief("a", ttl)).await;
    proxy.stall();
    until("the expiry", async || {
        !is_held(&witness, "r", old.token()).await
    })
    .await;

    // The renewals that were held back arrive now.
    proxy.heal();
    assert_lost(&client, "r", old.token()).await;
    for sidecar in &deployment.sidecars {
        assert!(!is_held(&sidecar.client(), "r", old.token()).await);
    }
    assert!(!old.is_held());

    let new = guard_of(&client, brief("a", 4 * ttl)).await;
    drop(old);
    sleep(5 * ttl).await;
    new.check().unwrap();
    assert!(is_held(&witness, "r", new.token()).await);
}

async fn a_revoked_holder_stops_before_its_successor_starts(deployment: Deployment) {
    let [holder, operator] = deployment.clients();
    // The holder is cut off, so only its own deadline can stop it.
    let proxy = Proxy::to(deployment.sidecar(0).address()).await;
    let guard = guard_of(&connect(&proxy.url()), ask("r", "a").ttl(4 * SECOND)).await;
    proxy.drop_silently();
    assert_eq!(operator.revoke("r", guard.token() + 1).await, Ok(None));
    assert_eq!(
        operator.revoke("r", guard.token()).await,
        Ok(Some(4 * SECOND))
    );
    assert!(!is_held(&holder, "r", guard.token()).await);

    let successor = take(&deployment.sidecar(2).client(), ask("r", "b")).await;
    assert!(!guard.is_held());

    assert_eq!(operator.revoke_now("r", successor).await, Ok(true));
    holder
        .grant(ask("r", "c"))
        .await
        .expect("the resource to be free at once");
}

async fn a_killed_holder_is_listed_and_can_be_revoked_and_otherwise_expires(
    deployment: Deployment,
) {
    let (sidecar, client) = (deployment.sidecar(0), deployment.sidecar(1).client());
    let (holder, token) = holding_process(sidecar, "long", "10m").await;
    holder.kill();
    let lease = listed(&client, "long").await.unwrap().lease.unwrap();
    assert_eq!((lease.holder.as_str(), lease.token), ("doomed", token));
    exits(
        deployment.sidecar(2),
        0,
        &format!("revoke long --token {token}"),
    )
    .await;
    let closed = listed(&client, "long").await.unwrap();
    assert!(closed.closed && closed.lease.is_none(), "{closed:?}");

    // No caller stays long enough to see the lease age, and none waits.
    let (holder, _) = holding_process(sidecar, "short", "2s").await;
    holder.kill();
    let killed = Instant::now();
    for attempt in 0.. {
        match cli(deployment.sidecar(attempt), "acquire short")
            .await
            .status
        {
            0 => break,
            status => assert_eq!(status, 1),
        }
        assert!(
            killed.elapsed() < 2 * SECOND + SLACK,
            "the dead holder is still there"
        );
        sleep(SECOND).await;
    }
}
