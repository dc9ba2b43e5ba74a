//! Watches that are read late, or never.

use futures::future::join_all;

use super::*;

async fn hold(leases: &Leases, resource: String, label: &str) -> Held {
    let request = v1::AcquireRequest {
        resource,
        label: label.into(),
        ttl: Some(to_wire(LONG)),
        ..request("h", Duration::ZERO)
    };
    granted(leases.acquire(request, OnTimeout::Leave).await)
}

#[tokio::test(start_paused = true)]
async fn a_watch_begins_with_the_leases_of_one_moment_however_late_it_is_read() {
    let [leases, _] = sidecars();
    let name = |index: usize| format!("r{index:03}");
    let held = join_all((0..200).map(|index| hold(&leases, name(index), ""))).await;
    settle().await;
    let mut events = watch(&leases, "r").await;
    let mut seen = vec![events.next().await.unwrap().unwrap()];
    // One that has been listed, and one that has not.
    for index in [1, 150] {
        assert!(
            leases
                .release(&name(index), held[index].token, None)
                .await
                .unwrap()
        );
        hold(&leases, name(index), "").await;
    }
    hold(&leases, name(500), "").await;
    settle().await;
    seen.extend(
        events
            .take(205)
            .map(Result::unwrap)
            .collect::<Vec<_>>()
            .await,
    );

    let (first, changes) = seen.split_at_mut(200);
    first.sort_by(|a, b| a.resource.cmp(&b.resource));
    for (index, event) in first.iter().enumerate() {
        let token = event.lease.as_ref().unwrap().token;
        assert_eq!(
            (event.change(), &event.resource, token),
            (Change::Held, &name(index), held[index].token)
        );
    }
    let changes = Vec::from_iter(changes.iter().map(|it| (it.change(), it.resource.as_str())));
    let expected = [
        (Change::Synced, ""),
        (Change::Ended, "r001"),
        (Change::Granted, "r001"),
        (Change::Ended, "r150"),
        (Change::Granted, "r150"),
        (Change::Granted, "r500"),
    ];
    assert_eq!(changes, expected);
}

#[tokio::test(start_paused = true)]
async fn slow_watchers_share_a_bounded_backlog_and_a_quick_one_keeps_its_own() {
    const EACH: usize = 2400;
    let leases = Leases::start_with(in_memory(), Clock::tokio(), Duration::ZERO);
    let prefixes = Vec::from_iter((0..10).map(|it| format!("{it}{}", "x".repeat(1000))));
    let mut slow = join_all(prefixes.iter().map(|it| watch(&leases, it))).await;
    let quick = watch(&leases, "").await.take(1 + 10 * EACH);
    let quick = tokio::spawn(quick.all(async |event| event.is_ok()));
    let label = "l".repeat(1000);
    for round in 0..EACH / 20 {
        let names = prefixes
            .iter()
            .flat_map(|it| (0..20).map(move |n| format!("{it}{round}-{n}")));
        join_all(names.map(|name| hold(&leases, name, &label))).await;
        settle().await;
    }
    assert!(quick.await.unwrap());
    let ended = slow[0].next().await.unwrap();
    assert!(ended.unwrap_err().message.contains("slow readers"));
}
