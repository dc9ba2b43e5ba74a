//! The etcd store while members die, freeze and fall silent.

use futures::future::join_all;
use leasegate::store::{EtcdConfig, Event, SharedStore, StoreError, open_etcd};
use leasegate_tests::assert_matches;
use leasegate_tests::etcd::Etcd;
use leasegate_tests::process::eventually;
use leasegate_tests::proxy::Proxy;

use crate::{assert_compacted, events_until, read, try_write, under, write, write_eventually};

async fn store_at(urls: impl IntoIterator<Item = String>) -> SharedStore {
    open_etcd(EtcdConfig::new(urls)).await.unwrap()
}

/// A store that knows every member, and is sure to be using `member` now.
async fn store_using(etcd: &Etcd, member: usize) -> (SharedStore, Vec<Proxy>) {
    let proxies = join_all((0..etcd.size()).map(|m| Proxy::to(etcd.address(m)))).await;
    proxies.iter().for_each(Proxy::cut);
    proxies[member].heal();
    let store = store_at(proxies.iter().map(Proxy::url)).await;
    write_eventually(&store, "ready").await;
    proxies.iter().for_each(Proxy::heal);
    (store, proxies)
}

/// After the fault, calls work again, all of them, and a watch has missed nothing.
async fn rides_out(etcd: &Etcd, member: usize, fault: impl FnOnce(&Proxy)) {
    let (store, proxies) = store_using(etcd, member).await;
    let first = write_eventually(&store, "w/first").await;
    let mut changes = store.watch(under("w/"), first);
    events_until(&mut changes, first).await;

    fault(&proxies[member]);
    write_eventually(&store, "w/resumed").await;
    for key in 0..30 {
        write(&store, format!("w/{key}"), "").await;
    }
    let last = write(&store, "w/last", "").await;
    let seen = events_until(&mut changes, last).await;
    assert!(seen.iter().map(Event::revision).eq(first + 1..=last));
}

#[tokio::test]
async fn a_dead_leader_is_left() {
    let etcd = Etcd::start(3).await;
    let leader = etcd.leader().await;
    rides_out(&etcd, leader, |_| etcd.kill(leader)).await;
}

#[tokio::test]
async fn a_frozen_leader_is_outlived_from_a_follower() {
    let etcd = Etcd::start(3).await;
    let leader = etcd.leader().await;
    rides_out(&etcd, (leader + 1) % 3, |_| etcd.freeze(leader)).await;
}

#[tokio::test]
async fn a_leader_that_is_cut_off_from_its_peers_is_left() {
    let etcd = Etcd::start_behind_proxies(3).await;
    let leader = etcd.leader().await;
    rides_out(&etcd, leader, |_| etcd.isolate(leader)).await;
    assert_ne!(etcd.leader().await, leader);
    let own_copy = etcd_client::GetOptions::new().with_serializable();
    let mut isolated = etcd.client(leader).await;
    let stale = isolated.get("/leasegate/w/last", Some(own_copy)).await;
    assert_eq!(stale.unwrap().count(), 0, "the partition leaks");
}

#[tokio::test]
async fn a_frozen_or_silent_member_is_left() {
    let etcd = Etcd::start(3).await;
    let follower = (etcd.leader().await + 1) % 3;
    rides_out(&etcd, follower, Proxy::drop_silently).await;
    rides_out(&etcd, follower, |_| etcd.freeze(follower)).await;
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_is_unknown_and_applied_once() {
    let etcd = Etcd::start(1).await;
    let (store, proxies) = store_using(&etcd, 0).await;
    let mut direct = etcd.client(0).await;
    proxies[0].lose_replies();
    let (outcome, ()) = tokio::join!(try_write(&store, "k", "v"), async {
        let landed = async || {
            direct
                .get("/leasegate/k", None)
                .await
                .ok()?
                .take_kvs()
                .pop()
        };
        eventually("the write", landed).await;
        proxies[0].cut();
        proxies[0].heal();
    });
    assert_matches!(outcome, Err(StoreError::Unknown(_)));
    write_eventually(&store, "later").await;
    let stored = direct.get("/leasegate/k", None).await.unwrap();
    assert_eq!(stored.kvs()[0].version(), 1);
}

#[tokio::test]
async fn the_store_opens_while_etcd_is_down_says_why_and_starts_when_it_does() {
    let etcd = Etcd::start(1).await;
    etcd.kill(0);
    let store = store_at([etcd.address(0).to_string()]).await;
    let error = try_write(&store, "k", "").await.unwrap_err();
    let explains = |why: &str| why.contains(&etcd.url(0)) && why.contains("cannot connect");
    assert_matches!(&error, StoreError::Unavailable(why) if explains(why));
    etcd.restart(0).await;
    write_eventually(&store, "other").await;
    assert_eq!(read(&store, "k").await, None);
}

#[tokio::test]
async fn a_member_without_a_quorum_answers_nothing_not_even_a_bare_compare() {
    let etcd = Etcd::start(3).await;
    let store = store_at([etcd.url(0)]).await;
    write_eventually(&store, "ready").await;
    etcd.kill(1);
    etcd.kill(2);
    let absent = leasegate::store::Compare::absent("k".into());
    let check = store.txn(leasegate::store::Txn::when([absent])).await;
    assert_matches!(check, Err(StoreError::Unavailable(_)));
}

#[tokio::test]
async fn a_watch_that_was_away_during_a_compaction_is_told() {
    let etcd = Etcd::start(1).await;
    let (store, proxies) = store_using(&etcd, 0).await;
    let first = write(&store, "w/k", "").await;
    let mut changes = store.watch(under("w/"), first);
    events_until(&mut changes, first).await;
    proxies[0].cut();
    let other = etcd.store().await;
    other
        .compact(write(&other, "w/k", "missed").await)
        .await
        .unwrap();
    proxies[0].heal();
    assert_compacted(&mut changes).await;
}
