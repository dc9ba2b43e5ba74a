//! Both builds serve format 1, until the upgrade stops the released one.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use leasegate_client::{Acquire, Client, Error};
use leasegate_tests::asserts::may_coexist;
use leasegate_tests::process::{PATIENCE, Process, until};
use leasegate_tests::rest::{HTTP, TURNS};
use leasegate_tests::sdk::{lasting, path};
use leasegate_tests::sidecar::{self, Sidecar};

use crate::{Pair, released};

#[tokio::test]
async fn each_build_goes_on_from_what_the_other_wrote() {
    let pair = Pair::start().await;
    for (name, first, second) in [("a", &pair.old, &pair.new), ("b", &pair.new, &pair.old)] {
        let holder = first.client().acquire(lasting(name, 600)).await.unwrap();
        let rival = second.client().grant(lasting(name, 600)).await;
        assert!(matches!(rival, Err(Error::Busy { .. })));
        second.client().renew(name, holder.token()).await.unwrap();

        let table = first.api().create_table(name, &[TURNS]).await;
        let other = table.through(second.api());
        assert!(table.lock("one").await.acquired() && !other.lock("two").await.acquired());
        assert!(other.commit("one").await.success());
        other.set_option("by", "second").await;
        assert!(table.commit("two").await.success());
        assert_eq!(other.committers().await, ["one", "two"]);
        let loaded = table.api.get(&table.path).await.ok();
        assert_eq!(loaded["schema"]["options"]["by"], "second");
    }
    assert_eq!(pair.etcd.store().await.format().await, Ok(1));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_upgrade_under_traffic_loses_no_lease_and_stops_the_released_sidecar() {
    let pair = Pair::start().await;
    let (old, new) = (pair.old.endpoint(), pair.new.endpoint());
    let clients = [format!("{old},{new}"), format!("{new},{old}")];
    let clients = clients.map(|endpoints| Client::builder(&endpoints).lazy().unwrap());
    let mut holders = Vec::new();
    for index in 0..20 {
        let acquire = lasting(&format!("held/{index}"), 6);
        holders.push(clients[index % 2].acquire(acquire).await.unwrap());
    }

    let (tokens, inside) = (RefCell::new(Vec::new()), RefCell::new(BTreeMap::new()));
    let done = Cell::new(false);
    let contend = async |index: usize| {
        while !done.get() {
            let acquire = match index {
                0..4 => Acquire::new("contended"),
                4..7 => Acquire::new("contended").limit(2),
                _ => Acquire::all(["other", "contended"]),
            };
            let acquire = acquire.ttl(Duration::from_secs(6)).wait(PATIENCE);
            let guard = match clients[index % 2].acquire(acquire).await {
                // Until the upgrade, and in doubt if the released sidecar was stopping.
                Err(Error::Invalid(_) | Error::Unknown(_)) if index >= 4 => {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                    continue;
                }
                granted => granted.unwrap(),
            };
            let (token, lease) = (guard.token(), guard.lease());
            inside
                .borrow_mut()
                .insert(token, lease.shared.then_some(lease.limit));
            assert!(may_coexist(inside.borrow().values().copied()), "{inside:?}");
            tokens.borrow_mut().push((token, lease.shared));
            tokio::time::sleep(Duration::from_millis(5)).await;
            assert!(guard.is_held());
            inside.borrow_mut().remove(&token);
            guard.release().await.unwrap();
        }
    };
    let more_turns = async || {
        let wanted = tokens.borrow().len() + 20;
        let reached = async || tokens.borrow().len() >= wanted;
        until("more turns", reached).await;
    };
    let operate = async {
        more_turns().await;
        pair.new.upgrade().await;
        let stopped = pair.old.says("stopped serving").await;
        assert!(stopped.contains("format 2, which needs a newer Leasegate"));
        // Only renewals through the new sidecar keep them past their deadlines.
        let longest = holders.iter().map(|it| it.remaining()).max().unwrap();
        tokio::time::sleep(longest).await;
        more_turns().await;
        done.set(true);
    };
    tokio::join!(join_all((0..8).map(contend)), operate);

    // Readers that go in together may hear of it in either order.
    assert!(
        tokens
            .borrow()
            .is_sorted_by(|a, b| a.0 < b.0 || (a.1 && b.1 && a.0 != b.0))
    );
    assert!(tokens.borrow().iter().any(|(_, shared)| *shared));
    for holder in &holders {
        let check = clients[1].check(&holder.lease().resource, holder.token());
        assert!(holder.is_held() && check.await.unwrap().held);
    }
    let ready = HTTP.get(pair.old.http() + "/readyz").send().await.unwrap();
    assert_eq!(ready.status(), 503);
    pair.old.respawn();
    pair.old.process().fails_saying("format 2").await;
}

#[tokio::test]
async fn the_released_restore_cannot_turn_format_2_into_1() {
    let pair = Pair::start().await;
    pair.new.upgrade().await;
    let restore = |binary, ttl| {
        let mut command = sidecar::command_of(binary);
        command.args(["admin", "restore", "--above=9", "--longest-ttl", ttl]);
        command.args(["--etcd", &pair.etcd.endpoints()]);
        Process::spawn("admin restore", command)
    };
    let (old, new) = (released(), sidecar::binary());
    restore(&old, "1s").fails_saying("newer").await;
    let unfinished = restore(&new, "1h");
    unfinished.wait_for_line("stopping any sidecar").await;
    restore(&old, "1s").fails_saying("newer").await;
}

#[tokio::test]
async fn the_release_opens_a_directory_again_until_it_is_upgraded() {
    let new = Sidecar::embedded().await;
    new.terminate().await;
    std::fs::remove_dir_all(new.data_dir()).unwrap();
    let start_old = || {
        let mut command = sidecar::command_of(&released());
        command.args(["serve", "--listen", &new.endpoint()]);
        command.args(["--http", &new.http_address().to_string()]);
        command.arg("--data-dir").arg(new.data_dir());
        Process::spawn("the released sidecar", command)
    };
    let api = new.api();

    let old = start_old();
    old.wait_for_line("is serving").await;
    api.create_database("d").await;
    old.kill();
    new.restart().await;
    let table = api.create_table("t", &[]).await;
    assert!(table.commit("new").await.success());
    new.terminate().await;
    let old = start_old();
    old.wait_for_line("is serving").await;
    assert!(table.commit("old").await.success());
    old.kill();

    new.upgrade().await;
    new.terminate().await;
    start_old().fails_saying("format 2").await;
    new.restart().await;
    assert_eq!(table.committers().await, ["new", "old"]);
}

#[tokio::test]
async fn alters_at_one_moment_reach_a_released_sidecar_one_by_one() {
    let sidecar = Sidecar::builder().binary(released()).start().await;
    let tree = sidecar.client().metadata();
    let create = async |text| tree.create(&path(text), "").await.unwrap();
    let (mut a, mut b) = (create("t:a").await, create("t:b").await);
    for version in 2..=3 {
        (a, b) = tokio::try_join!(tree.alter(&a, "a"), tree.alter(&b, "b")).unwrap();
        assert_eq!((a.version, b.version), (version, version));
    }
}
