//! List and Watch.

use futures::StreamExt;
use futures::future::join_all;
use leasegate_client::{Change, Watch};
use leasegate_tests::deployment::Deployment;
use leasegate_tests::on_both_stores;
use leasegate_tests::process::PATIENCE;
use leasegate_tests::sdk::{ask, take};
use tokio::time::timeout;

use crate::support::{SECOND, listed, queue};

on_both_stores!(
    pages_hold_every_resource_once,
    a_watch_gives_the_present_and_then_each_change
);

async fn pages_hold_every_resource_once(deployment: Deployment) {
    let client = deployment.client();
    // Names that are prefixes of each other, or hold what a key's layout might use.
    let odd = [
        "t/",
        "t//",
        "t/a",
        "t/a/lease",
        "t/a%2F",
        "t/a\0",
        "t/a\0b",
        "t/表",
        "t/\u{10ffff}",
    ]
    .map(String::from);
    let mut names: Vec<_> = (0..241)
        .map(|index| format!("t/{index}"))
        .chain(odd)
        .collect();
    join_all(
        names
            .iter()
            .map(|name| take(&client, ask(name, "a").label("note"))),
    )
    .await;
    for outside in ["t", "s/1", "u/1"] {
        take(&client, ask(outside, "a")).await;
    }
    let _waiting = [
        queue(&client, "t/a", "b").await,
        queue(&client, "t/a", "c").await,
    ];

    for size in [1, 7, 100, 250, 1000] {
        let (mut seen, mut next) = (Vec::new(), None);
        for turn in 0.. {
            let page = deployment.sidecar(turn % 3).client();
            let page = if size == 1 { &client } else { &page };
            let page = page.list("t/", size, next.as_deref()).await.unwrap();
            assert!(page.resources.len() <= size && turn <= names.len());
            seen.extend(
                page.resources
                    .into_iter()
                    .map(|each| (each.name, each.waiter_count)),
            );
            next = page.next;
            if next.is_none() {
                break;
            }
        }
        seen.sort();
        names.sort();
        let expected: Vec<_> = names
            .iter()
            .map(|name| (name.clone(), if name == "t/a" { 2 } else { 0 }))
            .collect();
        assert_eq!(seen, expected, "pages of {size}");
    }

    let resource = listed(&client, "t/a").await.unwrap();
    assert_eq!(
        resource.lease,
        client.check("t/a", 0).await.unwrap().current
    );
    assert_eq!(resource.lease.unwrap().label, "note");
    assert!(!resource.age.is_zero() && resource.waiters[0].queued_at.is_some());
}

async fn next(watch: &mut Watch) -> String {
    match timeout(PATIENCE, watch.next())
        .await
        .unwrap()
        .unwrap()
        .unwrap()
    {
        Change::Held(lease) => format!("held {}", lease.holder),
        Change::Granted(lease) => format!("granted {}", lease.holder),
        Change::Ended(lease) => format!("ended {}", lease.holder),
        Change::Revoked(lease) => format!("revoked {}", lease.holder),
        Change::Queued(_, waiter) => format!("queued {}", waiter.holder),
        Change::Left(_, waiter) => format!("left {}", waiter.holder),
        other => format!("{other:?}"),
    }
}

async fn a_watch_gives_the_present_and_then_each_change(deployment: Deployment) {
    let client = deployment.client();
    let watcher = deployment.sidecar(1).client();
    let watch = &mut watcher.watch("t/").await.unwrap();
    assert_eq!(next(watch).await, "Synced");
    let first = take(&client, ask("t/r", "a")).await;
    assert_eq!(next(watch).await, "granted a");

    // A watch shows its sidecar's mirror, which can lag but has now seen that grant.
    let watch = &mut watcher.watch("t/").await.unwrap();
    assert_eq!([next(watch).await, next(watch).await], ["held a", "Synced"]);

    take(&client, ask("elsewhere", "unseen")).await;
    client.renew("t/r", first).await.unwrap();
    let waiter = queue(&client, "t/r", "b").await;
    assert_eq!(next(watch).await, "queued b");
    client.release("t/r", first).await.unwrap();
    let mut hand_off = [next(watch).await, next(watch).await, next(watch).await];
    let position = |event| hand_off.iter().position(|each| each == event);
    assert!(position("ended a") < position("granted b"), "{hand_off:?}");
    hand_off.sort();
    assert_eq!(hand_off, ["ended a", "granted b", "left b"]);

    let guard = waiter.await.unwrap().unwrap();
    client.revoke("t/r", guard.token()).await.unwrap();
    assert_eq!(next(watch).await, "revoked b");
    take(&client, ask("t/brief", "c").ttl(SECOND)).await;
    assert_eq!(
        [next(watch).await, next(watch).await],
        ["granted c", "ended c"]
    );
}
