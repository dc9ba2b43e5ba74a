//! Waiters are served in order, and the dead are cleared (G6).

use std::time::{Duration, Instant};

use futures::future::join_all;
use leasegate_client::Error;
use leasegate_tests::assert_matches;
use leasegate_tests::deployment::Deployment;
use leasegate_tests::on_both_stores;
use leasegate_tests::process::{PATIENCE, Process, until};
use leasegate_tests::sdk::{ask, take};
use leasegate_tests::sidecar::Sidecar;
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};

use crate::support::{SECOND, SLACK, queue, run, until_queued, waiters};

on_both_stores!(
    waiters_are_served_in_arrival_order,
    a_dead_holders_300_ms_lease_passes_on_soon_after_and_never_before,
    a_frozen_or_dead_waiter_neither_blocks_the_queue_nor_holds_beside_its_successor,
    cancelled_acquires_leave_nothing_behind,
);

async fn waiters_are_served_in_arrival_order(deployment: Deployment) {
    let client = deployment.client();
    let mut holder = client.acquire(ask("r", "first")).await.unwrap();
    let names = ["z", "m", "a", "y", "b", "n"];
    let mut waiting = Vec::new();
    for (index, name) in names.into_iter().enumerate() {
        waiting.push(queue(&deployment.sidecar(index).client(), "r", name).await);
    }
    let late = client.grant(ask("r", "impatient").wait(SECOND / 10)).await;
    assert_matches!(
        late,
        Err(Error::Busy {
            current: Some(_),
            ..
        })
    );
    assert_eq!(waiters(&client, "r").await, names);

    for waiter in waiting {
        holder.release().await.unwrap();
        let barging = client.grant(ask("r", "barger")).await;
        assert_matches!(barging, Err(Error::Busy { .. }));
        // Had another waiter been served, it would hold on, and this one's wait would run out.
        holder = waiter.await.unwrap().unwrap();
    }
}

async fn a_dead_holders_300_ms_lease_passes_on_soon_after_and_never_before(deployment: Deployment) {
    let ttl = Duration::from_millis(300);
    let [holder, waiter] = deployment.clients();
    let mut delays = Vec::new();
    for round in 0..8 {
        let resource = format!("r{round}");
        let sent = Instant::now();
        take(&holder, ask(&resource, "dead").ttl(ttl)).await;
        take(&waiter, ask(&resource, "waiter")).await;
        delays.push(sent.elapsed());
    }
    // Load can only add to a delay, so the shortest speaks for both bounds.
    assert!(
        (ttl..2 * ttl).contains(delays.iter().min().unwrap()),
        "{delays:?}"
    );
}

async fn a_frozen_or_dead_waiter_neither_blocks_the_queue_nor_holds_beside_its_successor(
    deployment: Deployment,
) {
    let client = deployment.client();
    let first = take(&client, ask("r", "a")).await;
    let wait = async |name: &str| {
        let flags = format!("r --holder {name} --ttl 2s --wait 1m");
        let command = run(deployment.sidecar(1), &flags, "echo started");
        let process = Process::spawn(name, command);
        until_queued(&client, "r", name).await;
        process
    };
    let (dead, frozen) = (wait("dead").await, wait("frozen").await);
    let successor = queue(&deployment.sidecar(2).client(), "r", "c").await;
    dead.kill();
    frozen.freeze();

    client.release("r", first).await.unwrap();
    let guard = timeout(4 * SECOND + SLACK, successor)
        .await
        .unwrap()
        .unwrap()
        .unwrap();
    frozen.thaw();
    until_queued(&client, "r", "frozen").await;
    assert!(!frozen.log().contains("started"), "{}", frozen.log());
    guard.release().await.unwrap();
    frozen.wait_for_line("started").await;
}

async fn cancelled_acquires_leave_nothing_behind(deployment: Deployment) {
    let ttl = SECOND / 2;
    let clients: Vec<_> = deployment.sidecars.iter().map(Sidecar::client).collect();
    for client in &clients {
        client.check("r", 0).await.unwrap();
    }
    let tasks = || Handle::current().metrics().num_alive_tasks();
    let idle_tasks = tasks();

    let cancel_often = async |seed: u64| {
        let (client, mut random) = (
            &clients[seed as usize % clients.len()],
            fastrand::Rng::with_seed(seed),
        );
        let mut outcomes = [0; 2];
        for _ in 0..100 {
            let acquire = ask(&format!("r{}", random.u32(..200)), "fickle")
                .ttl(ttl)
                .wait(PATIENCE);
            // From before the request is sent to after its answer, however fast the machine is.
            let moment = Duration::from_micros(1 << random.u32(8..19));
            outcomes[usize::from(timeout(moment, client.acquire(acquire)).await.is_ok())] += 1;
        }
        outcomes
    };
    let outcomes = join_all((0..100).map(cancel_often)).await;
    for side in 0..2 {
        assert!(
            outcomes.iter().any(|counts| counts[side] > 0),
            "{outcomes:?}"
        );
    }

    let (client, stopped) = (&clients[0], Instant::now());
    until("an empty list", async || {
        client.list("", 1, None).await.unwrap().resources.is_empty()
    })
    .await;
    // A place whose withdrawal overtook it has to lapse first.
    assert!(stopped.elapsed() < ttl + 2 * SECOND + SLACK);
    until("the tasks to end", async || tasks() <= idle_tasks).await;
    // Tokens are revisions of the store, so neighbours show that nothing else wrote.
    let before = take(client, ask("before", "probe")).await;
    sleep(ttl).await;
    assert_eq!(take(client, ask("after", "probe")).await, before + 1);
}

#[tokio::test]
async fn a_dead_sidecars_waiters_go_and_a_live_ones_keep_their_places_unwritten() {
    let deployment = Deployment::on_etcd(1, 2).await;
    let [doomed, client] = deployment.clients();
    take(&client, ask("r", "holder")).await;
    let _calls = [
        queue(&doomed, "r", "doomed").await,
        queue(&client, "r", "live").await,
    ];
    deployment.sidecar(0).kill();
    until("its waiter to go", async || {
        waiters(&client, "r").await == ["live"]
    })
    .await;
    let prefix = etcd_client::GetOptions::new().with_prefix();
    let places = deployment
        .etcd()
        .client(0)
        .await
        .get("/leasegate/lease/r/w/", Some(prefix))
        .await;
    assert_eq!(places.unwrap().kvs()[0].version(), 1);
}
