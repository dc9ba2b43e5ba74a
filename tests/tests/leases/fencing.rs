//! A plain etcd client fences its own writes with a lease's token.

use std::sync::mpsc;

use etcd_client::{Client, Compare, CompareOp, Txn, TxnOp};
use futures::future::join_all;
use leasegate_tests::deployment::Deployment;
use leasegate_tests::process::{PATIENCE, eventually};
use leasegate_tests::sdk::{ask, connect, take};
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::support::SECOND;

/// The key is spelt out, since programs outside depend on it.
async fn write(
    etcd: &mut Client,
    resource: &str,
    token: i64,
    value: &str,
) -> Result<bool, etcd_client::Error> {
    let fence = Compare::mod_revision(
        format!("/leasegate/lease/{resource}/lease"),
        CompareOp::Equal,
        token,
    );
    let txn =
        Txn::new()
            .when([fence])
            .and_then([TxnOp::put(format!("data/{resource}"), value, None)]);
    Ok(etcd.txn(txn).await?.succeeded())
}

#[tokio::test]
async fn a_holder_that_was_paused_after_its_check_cannot_overwrite_its_successor() {
    let deployment = Deployment::on_etcd(3, 3).await;
    let (endpoint, url) = (deployment.sidecar(0).endpoint(), deployment.etcd().url(0));
    let ((checked, has_checked), (thaw, thawed)) = (oneshot::channel(), mpsc::channel());
    let paused = tokio::task::spawn_blocking(move || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        runtime.block_on(async {
            let (client, mut etcd) = (
                connect(&endpoint),
                Client::connect([url], None).await.unwrap(),
            );
            let guard = client.acquire(ask("r", "a").ttl(5 * SECOND)).await.unwrap();
            assert!(client.check("r", guard.token()).await.unwrap().held);
            checked.send(()).unwrap();
            // This blocks its runtime's only thread, and with that its renewals and its timers.
            thawed.recv().unwrap();
            (
                guard.is_held(),
                write(&mut etcd, "r", guard.token(), "a").await.unwrap(),
            )
        })
    });

    has_checked.await.unwrap();
    let token = take(&deployment.sidecar(1).client(), ask("r", "b")).await;
    let mut etcd = deployment.etcd().client(1).await;
    assert!(write(&mut etcd, "r", token, "b").await.unwrap());
    thaw.send(()).unwrap();
    assert_eq!(paused.await.unwrap(), (false, false));
    assert_eq!(
        etcd.get("data/r", None).await.unwrap().kvs()[0].value(),
        b"b"
    );
}

#[tokio::test]
async fn when_etcds_leader_freezes_each_holder_keeps_its_lease_or_is_told() {
    let deployment = Deployment::on_etcd(3, 3).await;
    let (etcd, ttl) = (deployment.etcd(), 3 * SECOND);
    let clients = deployment.clients::<3>();
    // The shorter leases cannot outlast an election, so both fates are met.
    let hold = |index: usize| {
        clients[index % 3].acquire(
            ask(&format!("r{index}"), "a")
                .ttl(ttl / [1, 4][index % 2])
                .wait(PATIENCE),
        )
    };
    let guards: Vec<_> = join_all((0..100).map(hold))
        .await
        .into_iter()
        .map(Result::unwrap)
        .collect();
    let leader = etcd.leader().await;
    let plain = etcd.client((leader + 1) % 3).await;

    let settle = async |index: usize| {
        let (guard, rival, mut plain) = (&guards[index], &clients[(index + 1) % 3], plain.clone());
        let resource = guard.lease().resource.as_str();
        let calm = async {
            sleep(3 * ttl).await;
            let check = eventually("an answer", async || {
                rival.check(resource, guard.token()).await.ok()
            })
            .await;
            if !check.held {
                assert!(
                    !guard.is_held(),
                    "{resource} is gone and its holder was not told"
                );
                std::future::pending().await
            }
        };
        tokio::select! {
            () = calm => false,
            token = take(rival, ask(resource, "b")) => {
                assert!(!guard.is_held(), "{resource} passed on and its holder was not told");
                assert!(token > guard.token());
                let stale = async || write(&mut plain, resource, guard.token(), "a").await.ok();
                assert!(!eventually("etcd", stale).await);
                true
            }
        }
    };
    let freeze = async {
        etcd.freeze(leader);
        sleep(2 * ttl).await;
        etcd.thaw(leader);
    };
    let ((), superseded) = tokio::join!(freeze, join_all((0..100).map(settle)));
    assert!(superseded.contains(&true));
}
