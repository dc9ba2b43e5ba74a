//! The publisher and the examples, against real sidecars.

use std::time::{Duration, Instant};

use leasegate_client::Acquire;
use leasegate_client::publisher::{Publisher, State};
use leasegate_tests::assert_matches;
use leasegate_tests::deployment::Deployment;
use leasegate_tests::process::{eventually, until};
use leasegate_tests::proxy::Proxy;
use leasegate_tests::sdk::impatient;
use leasegate_tests::sidecar::Sidecar;

#[allow(dead_code)]
#[path = "../../../client/examples/commit_loop.rs"]
mod commit_loop_example;
#[allow(dead_code)]
#[path = "../../../client/examples/publisher.rs"]
mod publisher_example;

#[tokio::test]
async fn the_commit_loop_example_commits_every_row_once() {
    let (sidecar, table) = (Sidecar::embedded().await, tempfile::tempdir().unwrap());
    let rows = commit_loop_example::run(sidecar.client(), table.path())
        .await
        .unwrap();
    let count = |writer| rows.lines().filter(|row| *row == writer).count();
    assert_eq!(["a", "b", "c", "d", "slow"].map(count), [5, 5, 5, 5, 1]);
    assert_eq!(
        table.path().read_dir().unwrap().count(),
        22,
        "a draft was left behind"
    );
}

#[tokio::test]
async fn the_publisher_example_hands_over_once() {
    let sidecar = Sidecar::embedded().await;
    let tokens = publisher_example::run(sidecar.client()).await.unwrap();
    let (old, new) = (tokens[0], tokens[5]);
    assert!(
        old < new && tokens == [old, old, old, new, new, new],
        "{tokens:?}"
    );
}

#[tokio::test]
async fn after_a_timed_out_claim_the_latch_counts_from_the_second_rivals_first_refusal() {
    const TTL: Duration = Duration::from_secs(3);
    let deployment = Deployment::on_etcd(1, 2).await;
    let proxy = Proxy::to(deployment.sidecar(0).address()).await;
    let ours = impatient(&proxy.url());
    let publisher = Publisher::start(ours, Acquire::new("r").holder("service").ttl(TTL));
    let token = publisher.held().await.unwrap();

    let theirs = deployment.sidecar(1).client();
    let rival = |name| theirs.acquire(Acquire::new("r").holder(name).ttl(TTL * 10).wait(TTL * 20));
    let refused_by = async |name: &str| {
        eventually("a refusal", async || {
            publisher.rival().filter(|rival| rival.holder == name)
        })
        .await;
        Instant::now()
    };

    // A is in the queue before the lease is taken away, so the publisher cannot get it back first.
    let (a, ()) = tokio::join!(rival("a"), async {
        let waiters = async || theirs.list("r", 1, None).await.unwrap().resources[0].waiter_count;
        until("A to queue", async || waiters().await == 1).await;
        assert!(theirs.revoke_now("r", token).await.unwrap());
    });
    let after_a_refused = refused_by("a").await;
    proxy.stall();
    a.unwrap().release().await.unwrap();
    until("the claim to time out", async || {
        publisher.state() == State::Quarantined
    })
    .await;

    let b = rival("b").await.unwrap();
    let before_b_refused = Instant::now();
    proxy.heal();
    refused_by("b").await;
    tokio::time::sleep_until((after_a_refused + TTL * 2).into()).await;
    assert_eq!(
        publisher.state(),
        State::Reacquiring,
        "it counted from A's refusal"
    );

    let state = publisher.held().await.unwrap_err();
    assert_matches!(&state, State::Latched(rival) if rival.holder == "b" && rival.token == b.token());
    assert!(before_b_refused.elapsed() >= TTL * 2);
}
