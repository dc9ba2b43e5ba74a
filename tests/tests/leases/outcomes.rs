//! Done, refused and unknown are told apart, and calls can be repeated (G7).

use leasegate_client::Error;
use leasegate_tests::deployment::Deployment;
use leasegate_tests::etcd::Etcd;
use leasegate_tests::on_both_stores;
use leasegate_tests::process::{PATIENCE, eventually, until};
use leasegate_tests::proxy::Proxy;
use leasegate_tests::sdk::{ask, assert_lost, connect, impatient, take};
use leasegate_tests::sidecar::Sidecar;

use crate::support::{SECOND, queue, until_queued, waiters};

on_both_stores!(
    repeats_and_replays_change_nothing,
    a_lost_reply_is_unknown_and_a_repeat_finds_the_grant,
);

async fn repeats_and_replays_change_nothing(deployment: Deployment) {
    let [one, two, three] = deployment.clients();
    let request = ask("r", "a").request_id("first");
    let first = one.grant(request.clone()).await.unwrap().lease;
    assert_eq!(two.grant(request.ttl(SECOND)).await.unwrap().lease, first);
    for other in [
        ask("r", "a").request_id("other"),
        ask("r", "b").request_id("first"),
    ] {
        assert!(matches!(two.grant(other).await, Err(Error::Busy { .. })));
    }

    assert_eq!(one.release("r", first.token).await, Ok(true));
    let second = take(&one, ask("r", "a").request_id("second")).await;
    assert_eq!(two.release("r", first.token).await, Ok(false));
    assert_lost(&three, "r", first.token).await;
    assert!(one.check("r", second).await.unwrap().held);

    // A waiter that asks again, elsewhere, is still ahead of one that came in between.
    let request = ask("r", "early").request_id("place").wait(PATIENCE);
    let (client, copy) = (one.clone(), request.clone());
    let original = tokio::spawn(async move { client.grant(copy).await });
    until_queued(&one, "r", "early").await;
    let _late = queue(&three, "r", "late").await;
    let repeat = tokio::spawn(async move { two.grant(request).await });
    one.release("r", second).await.unwrap();
    let (original, repeat) = (
        original.await.unwrap().unwrap(),
        repeat.await.unwrap().unwrap(),
    );
    assert_eq!(original.lease, repeat.lease);
    until("one waiter", async || waiters(&one, "r").await == ["late"]).await;
}

async fn a_lost_reply_is_unknown_and_a_repeat_finds_the_grant(deployment: Deployment) {
    let proxy = Proxy::to(deployment.sidecar(0).address()).await;
    let witness = deployment.sidecar(1).client();
    let alone = impatient(&proxy.url());
    let with_spare = connect(&format!(
        "{},{}",
        proxy.url(),
        deployment.sidecar(2).endpoint()
    ));
    for client in [&alone, &with_spare] {
        client.check("r", 0).await.unwrap();
    }

    proxy.lose_replies();
    let request = ask("alone", "a").request_id("id");
    let cut_once_granted = async {
        let granted = async |resource| {
            eventually("the grant", async || {
                witness.check(resource, 0).await.unwrap().current
            })
            .await
        };
        let leases = (granted("alone").await, granted("spare").await);
        proxy.cut();
        leases
    };
    let (unknown, failed_over, leases) = tokio::join!(
        alone.grant(request.clone()),
        with_spare.grant(ask("spare", "a")),
        cut_once_granted
    );
    assert!(matches!(unknown, Err(Error::Unknown(_))), "{unknown:?}");
    assert_eq!(witness.grant(request).await.unwrap().lease, leases.0);
    assert_eq!(failed_over.unwrap().lease, leases.1);

    let unsent = alone.grant(ask("unsent", "a")).await;
    assert!(matches!(unsent, Err(Error::Unavailable(_))), "{unsent:?}");
    assert!(!witness.check("unsent", 0).await.unwrap().held);
}

#[tokio::test]
async fn a_lost_reply_from_etcd_is_unknown_and_never_a_refusal() {
    let etcd = Etcd::start(1).await;
    let proxy = Proxy::to(etcd.address(0)).await;
    let (sidecar, direct) = tokio::join!(
        Sidecar::builder().etcd(proxy.url()).start(),
        Sidecar::on(&etcd)
    );
    let (client, witness) = (impatient(&sidecar.endpoint()), direct.client());
    let held = take(&client, ask("held", "a")).await;

    proxy.lose_replies();
    let request = ask("new", "a").request_id("id");
    let (acquired, released) =
        tokio::join!(client.grant(request.clone()), client.release("held", held));
    // One of the two may have waited behind the other's write, and never been sent.
    let landed = [
        witness.check("new", 0).await.unwrap().held,
        !witness.check("held", held).await.unwrap().held,
    ];
    assert!(landed.contains(&true));
    for (answer, landed) in [acquired.map(drop), released.map(drop)]
        .into_iter()
        .zip(landed)
    {
        match answer {
            Err(Error::Unknown(_)) => {}
            Err(Error::Unavailable(_)) => {
                assert!(!landed, "a write that landed was called refused")
            }
            other => panic!("{other:?}"),
        }
    }
    witness.grant(request).await.expect("a repeat to settle it");
}
