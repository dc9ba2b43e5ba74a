//! A stuck table, and a rolling upgrade.

use leasegate_client::Client;
use leasegate_tests::etcd::Etcd;
use leasegate_tests::process::{PATIENCE, eventually, until};
use leasegate_tests::rest::{LEASE, TURNS};
use leasegate_tests::sdk::{lasting, someone_queues};
use leasegate_tests::sidecar::Sidecar;

use crate::page::{Shell, commands};

#[tokio::test]
async fn a_stuck_table_is_found_by_its_name_and_freed() {
    let [look, revoke] = commands("A stuck table");
    let sidecar = Sidecar::embedded().await;
    let table = sidecar.first_table("orders", &[TURNS, (LEASE, "5s")]).await;
    let other = sidecar.api().create_table("other", &[TURNS]).await;
    assert!(other.lock("bystander").await.acquired() && table.lock("hung").await.acquired());
    let shell = Shell::default().with("LEASEGATE_ENDPOINT", sidecar.endpoint());
    let shell = shell.with("TABLE", "d.orders");

    let hung = async {
        let refused = async || !table.renew("hung").await.acquired();
        until("the holder to be told", refused).await;
    };
    let writer = until("the commit", async || {
        table.commit("patient").await.success()
    });
    let operator = async {
        let queued = async || Some(shell.run(look).await).filter(|it| it.contains("patient for"));
        let shown = eventually("the waiter", queued).await;
        let [header, row] = shown.lines().collect::<Vec<_>>()[..] else {
            panic!("{shown}");
        };
        let cell = |name| row[header.find(name).unwrap()..].split(' ').next().unwrap();
        assert_eq!(cell("HOLDER"), "hung");
        let shell = shell.clone().with("RESOURCE", cell("RESOURCE"));
        shell.with("TOKEN", cell("TOKEN")).run(revoke).await;
    };
    tokio::join!(hung, writer, operator);
    assert_eq!(table.committers().await, ["patient"]);
}

#[tokio::test]
async fn a_rolling_restart_loses_no_lease_and_no_waiter() {
    let [stop, await_ready] = commands("A rolling upgrade");
    let etcd = Etcd::start(1).await;
    let (first, second) = tokio::join!(Sidecar::on(&etcd), Sidecar::on(&etcd));
    let endpoints = format!("{},{}", first.endpoint(), second.endpoint());
    let client = Client::connect(&endpoints).await.unwrap();
    let holder = client.acquire(lasting("orders", 6)).await.unwrap();
    let waiting = client.clone();
    let waiter = tokio::spawn(async move {
        waiting
            .acquire(lasting("orders", 600).wait(5 * PATIENCE))
            .await
    });
    someone_queues(&client, "orders").await;

    for sidecar in [&first, &second] {
        let process = sidecar.process();
        let shell = Shell::default().with("PID", process.pid().to_string());
        shell.run(stop).await;
        assert!(process.exited().await.success());
        // The holder must renew while this one is away.
        let mut last = holder.remaining();
        let renewed = async || std::mem::replace(&mut last, holder.remaining()) < last;
        until("a renewal", renewed).await;
        sidecar.respawn();
        shell.with("SIDECAR", sidecar.http()).run(await_ready).await;
    }
    assert!(holder.is_held() && !waiter.is_finished());
    let token = holder.token();
    holder.release().await.unwrap();
    assert!(waiter.await.unwrap().unwrap().token() > token);
}
