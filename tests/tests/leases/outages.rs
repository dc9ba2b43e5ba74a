//! Sidecars and etcd members that die or freeze (G6, G8).

use std::time::Instant;

use futures::StreamExt;
use futures::future::{Either, select};
use leasegate_client::Change;
use leasegate_tests::cli::{assert_says, cli};
use leasegate_tests::deployment::Deployment;
use leasegate_tests::process::{PATIENCE, eventually, until};
use leasegate_tests::sdk::{ask, assert_lost, guard_of, take};
use leasegate_tests::wire::{acquire_request, unary};
use tokio::time::{sleep, timeout};
use tonic::Code;

use crate::support::{SECOND, SLACK, brief, queue, waiters};

#[tokio::test]
async fn a_holder_and_a_waiter_outlive_a_killed_sidecar_and_a_frozen_one() {
    let deployment = Deployment::on_etcd(3, 3).await;
    let (ttl, witness) = (8 * SECOND, deployment.sidecar(2).client());
    let guard = guard_of(&deployment.client(), ask("r", "a").ttl(ttl)).await;
    let waiter = queue(&deployment.client(), "r", "b").await;
    // Its only sidecar dies, so nobody is left to take its place back.
    let _stranded = queue(&deployment.sidecar(0).client(), "r", "stranded").await;

    deployment.sidecar(0).kill();
    deployment.sidecar(1).freeze();
    sleep(ttl + SECOND).await;
    guard.check().unwrap();
    assert!(witness.check("r", guard.token()).await.unwrap().held);
    until("the dead waiter to go", async || {
        waiters(&witness, "r").await == ["b"]
    })
    .await;

    guard.release().await.unwrap();
    waiter.await.unwrap().unwrap().check().unwrap();
}

#[tokio::test]
async fn a_guard_outlives_a_restart_on_the_embedded_store() {
    let deployment = Deployment::embedded().await;
    let (client, ttl) = (deployment.client(), 8 * SECOND);
    let guard = client.acquire(ask("r", "a").ttl(ttl)).await.unwrap();
    take(&client, ask("dead", "a").ttl(ttl)).await;
    deployment.sidecar(0).restart().await;

    // Once the lease that nobody renews has gone, the other has been renewed.
    take(&client, ask("dead", "b")).await;
    guard.check().unwrap();
    assert!(client.check("r", guard.token()).await.unwrap().held);
}

#[tokio::test]
async fn elections_do_not_keep_a_dead_holder_alive() {
    let deployment = Deployment::on_etcd(3, 3).await;
    let (etcd, ttl) = (deployment.etcd(), 4 * SECOND);
    let sent = Instant::now();
    take(&deployment.client(), ask("r", "dead").ttl(ttl)).await;

    // More often than the TTL, so a count that restarted at each would never run out.
    let elections = async {
        loop {
            let leader = etcd.leader().await;
            etcd.kill(leader);
            etcd.leader().await;
            etcd.restart(leader).await;
            sleep(SECOND).await;
        }
    };
    let waiter = deployment.sidecar(1).client();
    let granted = timeout(ttl + 3 * SLACK, take(&waiter, ask("r", "b")));
    tokio::select! {
        granted = granted => assert!(granted.is_ok(), "the dead holder is still there"),
        () = elections => {}
    }
    assert!(sent.elapsed() >= ttl);
}

#[tokio::test]
async fn after_all_of_etcd_was_down_there_is_one_holder_and_the_lost_stay_lost() {
    let deployment = Deployment::on_etcd(3, 3).await;
    let old = guard_of(&deployment.client(), brief("old", SECOND)).await;
    deployment.etcd().kill_all();
    let racers = [1, 2].map(|index| {
        let client = deployment.sidecar(index).client();
        tokio::spawn(async move { client.acquire(ask("r", "racer").wait(PATIENCE)).await })
    });
    old.lost().await;
    sleep(SECOND / 2).await;
    assert!(racers.iter().all(|racer| !racer.is_finished()));
    deployment.etcd().restart_all().await;

    let [one, two] = racers;
    let (Either::Left((winner, loser)) | Either::Right((winner, loser))) = select(one, two).await;
    let (winner, client) = (winner.unwrap().unwrap(), deployment.client());
    until("the loser to queue", async || {
        waiters(&client, "r").await.len() == 1
    })
    .await;
    assert!(!loser.is_finished() && winner.is_held() && !old.is_held());
    assert_lost(&client, "r", old.token()).await;
    winner.release().await.unwrap();
    loser.await.unwrap().unwrap().check().unwrap();
}

#[tokio::test]
async fn with_etcd_unreachable_nothing_is_granted_and_the_error_says_why() {
    let deployment = Deployment::on_etcd(1, 1).await;
    let (etcd, sidecar) = (deployment.etcd(), deployment.sidecar(0));
    etcd.kill_all();
    sidecar.says("not ready").await;

    let request = acquire_request("r", "a", PATIENCE);
    let mut service = unary(sidecar).await;
    let (status, command, run) = tokio::join!(
        service.acquire(request),
        cli(sidecar, "acquire r --timeout 0s"),
        cli(sidecar, "run r --timeout 0s -- echo started")
    );
    let status = status.unwrap_err();
    assert_eq!(status.code(), Code::Unavailable);
    assert_says(status.message(), &["etcd", &etcd.address(0).to_string()]);
    assert_says(&command.exits(3).stderr, &["etcd"]);
    assert_eq!(run.exits(75).stdout, "");

    etcd.restart_all().await;
    let client = sidecar.client();
    assert!(
        !eventually("etcd", async || client.check("r", 0).await.ok())
            .await
            .held
    );
}

#[tokio::test]
async fn waiters_keep_their_places_through_an_election() {
    let deployment = Deployment::on_etcd(3, 3).await;
    let (etcd, client) = (deployment.etcd(), deployment.client());
    let holder = take(&client, ask("r", "holder")).await;
    let names: Vec<_> = (0..9).map(|index| format!("w{index}")).collect();
    let mut calls = Vec::new();
    for (index, name) in names.iter().enumerate() {
        calls.push(queue(&deployment.sidecar(index).client(), "r", name).await);
    }
    let mut changes = deployment.sidecar(0).client().watch("r").await.unwrap();

    // Freezing is the slower failure: nobody is told that the leader has gone.
    etcd.freeze(etcd.leader().await);
    // A lease that outlasts every place shows that expiry has been at work since.
    take(&client, ask("timer", "a").ttl(4 * SECOND)).await;
    take(&client, ask("timer", "b")).await;

    assert_eq!(waiters(&client, "r").await, names);
    client.release("r", holder).await.unwrap();
    while let Some(change) = changes.next().await {
        match change.unwrap() {
            Change::Left(_, waiter) => panic!("{} lost its place", waiter.holder),
            Change::Granted(lease) => return assert_eq!(lease.holder, "w0"),
            _ => {}
        }
    }
}
