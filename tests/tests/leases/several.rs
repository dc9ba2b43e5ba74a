//! Leases on several resources at once.

use std::cell::RefCell;
use std::collections::BTreeSet;

use futures::future::join_all;
use leasegate_client::{Acquire, Ended, Error};
use leasegate_tests::assert_matches;
use leasegate_tests::cli::{assert_says, exits, ran};
use leasegate_tests::deployment::Deployment;
use leasegate_tests::on_both_stores;
use leasegate_tests::process::{PATIENCE, until};
use leasegate_tests::sdk::{ask, guard_of, is_held, take};
use leasegate_tests::sidecar::Sidecar;

use crate::support::{SECOND, listed, queue, queue_with, run, waiters};

on_both_stores!(
    a_refusal_or_a_cancelled_wait_leaves_no_lease_and_no_place,
    requests_in_any_order_all_get_their_turn,
    one_guard_renews_them_all_and_is_lost_with_any,
);

fn all(resources: &[&str]) -> Acquire {
    Acquire::all(resources.iter().copied()).ttl(600 * SECOND)
}

async fn a_refusal_or_a_cancelled_wait_leaves_no_lease_and_no_place(deployment: Deployment) {
    let [a, b] = deployment.clients();
    let token = take(&a, ask("s", "rival")).await;
    for wait in [std::time::Duration::ZERO, SECOND / 5] {
        let busy = b.grant(all(&["r", "s"]).wait(wait)).await.unwrap_err();
        assert_says(&busy.to_string(), &["\"s\" is busy", "rival"]);
        assert_eq!(listed(&a, "r").await, None);
    }
    queue_with(&b, "r", "cancelled", all(&["r", "s"]))
        .await
        .abort();
    until("its places to go", async || listed(&a, "r").await.is_none()).await;

    let both = queue_with(&b, "r", "both", all(&["r", "s"])).await;
    let behind = queue(&a, "r", "behind").await;
    assert_eq!(waiters(&a, "r").await, ["both", "behind"]);
    a.release("s", token).await.unwrap();
    let both = both.await.unwrap().unwrap();
    assert!(is_held(&a, "r", both.token()).await && is_held(&a, "s", both.token()).await);
    both.release().await.unwrap();
    behind.await.unwrap().unwrap().abandon();
    assert!(!is_held(&a, "s", 0).await);
}

async fn requests_in_any_order_all_get_their_turn(deployment: Deployment) {
    let (clients, taken) = (deployment.clients::<3>(), RefCell::new(BTreeSet::new()));
    let work = async |seed: usize| {
        let (mut random, mut names) = (fastrand::Rng::with_seed(seed as u64), ["a", "b", "c", "d"]);
        for _ in 0..8 {
            random.shuffle(&mut names);
            let wanted = &names[..random.usize(1..=3)];
            let guard = guard_of(&clients[seed % 3], all(wanted).wait(PATIENCE)).await;
            assert!(wanted.iter().all(|it| taken.borrow_mut().insert(*it)));
            tokio::time::sleep(SECOND / 500).await;
            taken.borrow_mut().retain(|it| !wanted.contains(it));
            guard.release().await.unwrap();
        }
    };
    join_all((0..9).map(work)).await;
}

async fn one_guard_renews_them_all_and_is_lost_with_any(deployment: Deployment) {
    let [a, b] = deployment.clients();
    let guard = guard_of(&a, all(&["r", "s"]).ttl(3 * SECOND)).await;
    let rival = b.grant(ask("s", "rival").wait(4 * SECOND)).await;
    assert_matches!(rival, Err(Error::Busy { .. }));
    b.revoke("s", guard.token()).await.unwrap();
    assert_eq!(guard.lost().await, Ended::Refused);
    guard.release().await.unwrap();
    assert!(!is_held(&b, "r", 0).await);
}

#[tokio::test]
async fn the_most_and_longest_names_fit_and_a_repeat_adopts_all_or_none() {
    let deployment = Deployment::on_etcd(1, 2).await;
    let [a, b] = deployment.clients();
    let names = Vec::from_iter((10..43).map(|it| format!("{it}{}", "/".repeat(1022))));
    let request = |count| {
        Acquire::all(&names[..count])
            .request_id("id")
            .ttl(600 * SECOND)
    };
    assert_says(
        &a.grant(request(33)).await.unwrap_err().to_string(),
        &["33", "32"],
    );

    let rival = take(&a, ask(&names[31], "rival")).await;
    assert_matches!(a.grant(request(32)).await, Err(Error::Busy { resource, .. }) if resource == names[31]);
    let waiting = queue_with(&b, &names[0], "me", request(32)).await;
    a.release(&names[31], rival).await.unwrap();
    let guard = waiting.await.unwrap().unwrap();
    let repeat = a.grant(request(32).holder("me")).await.unwrap();
    assert!(
        repeat
            .leases()
            .map(|it| (&it.resource, it.token))
            .eq(names[..32].iter().map(|it| (it, guard.token())))
    );
    a.revoke_now(&names[5], guard.token()).await.unwrap();
    assert_matches!(
        a.grant(request(32).holder("me")).await,
        Err(Error::Busy { .. })
    );
    assert!(!is_held(&a, &names[5], 0).await);
}

#[tokio::test]
async fn run_holds_them_all_and_can_keep_them_all() {
    let sidecar = &Sidecar::embedded().await;
    let check = format!("{:?} check s", leasegate_tests::sidecar::binary());
    ran(run(sidecar, "r s", &check)).await.exits(0);
    ran(run(sidecar, "s r --hold-at-least 5m", "true"))
        .await
        .exits(0);
    for line in ["acquire r", "acquire t s"] {
        exits(sidecar, 1, line).await;
    }
    let granted = exits(sidecar, 0, "acquire t u --json").await.json();
    assert_eq!(granted["leases"][1]["resource"], "u");
}
