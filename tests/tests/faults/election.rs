//! What the death of etcd's leader costs.

use std::time::{Duration, Instant};

use futures::future::join_all;
use leasegate_client::{Acquire, Client};
use leasegate_tests::deployment::Deployment;
use leasegate_tests::process::eventually;
use leasegate_tests::sidecar::Sidecar;

use crate::setting;

const TTL: Duration = Duration::from_secs(10);

/// Prints the time until grants resume, and does not judge it. `LEASEGATE_FAULT_KILLS` repeats it.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn leases_with_a_ttl_of_10_s_all_survive_the_leaders_death() {
    let deployment = Deployment::on_etcd(3, 3).await;
    let etcd = deployment.etcd();
    let clients: Vec<_> = deployment.sidecars.iter().map(Sidecar::client).collect();
    let mut guards = Vec::new();
    // Spread over a whole round of renewals, so that the kill catches them at every stage.
    for (index, client) in clients.iter().cycle().take(150).enumerate() {
        let acquire = Acquire::new(format!("held-{index}")).ttl(TTL);
        guards.push(client.acquire(acquire).await.unwrap());
        tokio::time::sleep(TTL / 3 / 150).await;
    }

    let mut pauses = Vec::new();
    for _ in 0..setting("LEASEGATE_FAULT_KILLS").unwrap_or(1).max(1) {
        let leader = etcd.leader().await;
        etcd.kill(leader);
        let killed = Instant::now();
        join_all(clients.iter().map(next_grant)).await;
        pauses.push(killed.elapsed());
        tokio::time::sleep_until((killed + TTL + TTL / 10).into()).await;
        for guard in &guards {
            guard.check().unwrap();
            let stored = clients[0].check(&guard.lease().resource, guard.token());
            assert!(stored.await.unwrap().held);
        }
        etcd.restart(leader).await;
    }
    pauses.sort();
    println!("from the kill until every sidecar had granted again: {pauses:.2?}");
}

async fn next_grant(client: &Client) {
    let fresh = || Acquire::new(client.fresh_id()).ttl(TTL);
    eventually("a grant", async || client.grant(fresh()).await.ok()).await;
}
