//! The etcd store on an etcd that is full, replaced, shared or of another format.

use futures::future::join_all;
use leasegate::store::{EtcdConfig, Op, OpenError, SharedStore, StoreError, Txn, open_etcd};
use leasegate_tests::etcd::Etcd;
use leasegate_tests::process::{eventually, until};

use crate::{bytes, next_item, read, try_write, under, write, write_eventually};

async fn refusal_naming(store: &SharedStore, cause: &str) {
    let refused = async || match try_write(store, "k", "").await {
        Ok(_) => panic!("a write was confirmed"),
        Err(StoreError::Unavailable(why)) if why.contains(cause) => Some(()),
        Err(_) => None,
    };
    eventually(cause, refused).await;
}

#[tokio::test]
async fn prefixes_keep_deployments_apart() {
    let etcd = Etcd::start(1).await;
    let mut config = EtcdConfig::new([etcd.endpoints()]);
    config.prefix = "/lease".into();
    let (other, usual) = (open_etcd(config).await.unwrap(), etcd.store().await);
    write(&other, "gate/k", "other").await;
    assert_eq!(read(&usual, "k").await, None);
    let all = etcd_client::GetOptions::new().with_all_keys();
    let stored = etcd.client(0).await.get("", Some(all)).await.unwrap();
    let keys = Vec::from_iter(stored.kvs().iter().map(|entry| entry.key_str().unwrap()));
    assert_eq!(
        keys,
        ["/lease/format", "/lease/gate/k", "/leasegate/format"]
    );
}

#[tokio::test]
async fn a_newer_format_stops_a_running_store_and_refuses_a_new_one() {
    let etcd = Etcd::start(1).await;
    let store = etcd.store().await;
    let mut changes = store.watch(under("w/"), 1);
    let mut direct = etcd.client(0).await;
    direct.put("/leasegate/format", "3", None).await.unwrap();
    assert!(matches!(next_item(&mut changes).await, Some(Err(_))));
    refusal_naming(&store, "format 3").await;
    let opened = open_etcd(EtcdConfig::new(etcd.urls())).await;
    assert!(matches!(opened, Err(OpenError::Format { .. })));
}

#[tokio::test]
async fn a_new_store_has_format_2_and_stops_if_that_falls() {
    let etcd = Etcd::start(1).await;
    let store = etcd.store().await;
    assert_eq!(store.format().await, Ok(2));
    let mut changes = store.watch(under("w/"), 1);
    let mut direct = etcd.client(0).await;
    direct.put("/leasegate/format", "1", None).await.unwrap();
    assert!(matches!(next_item(&mut changes).await, Some(Err(_))));
    refusal_naming(&store, "format fell from 2 to 1").await;
}

#[tokio::test]
async fn deleting_the_format_key_upgrades_nothing() {
    let etcd = Etcd::start(1).await;
    leasegate_tests::format_1::on_etcd(&etcd.endpoints()).await;
    let store = etcd.store().await;
    let mut direct = etcd.client(0).await;
    direct.delete("/leasegate/format", None).await.unwrap();
    assert_eq!(store.format().await, Ok(1));
    assert_eq!(read(&store, "format").await.as_deref(), Some("1"));
}

#[tokio::test]
async fn a_store_that_sees_revisions_fall_stops_for_good() {
    let etcd = Etcd::start(1).await;
    let store = etcd.store().await;
    for round in 0..20 {
        write(&store, "k", round).await;
    }
    etcd.kill(0);
    std::fs::remove_dir_all(etcd.data_dir(0)).unwrap();
    etcd.restart(0).await;
    refusal_naming(&store, "revision fell").await;
    until("the bar", async || store.stopped().unwrap().restart_is_safe).await;
    let fresh = open_etcd(EtcdConfig::new(etcd.urls())).await;
    assert!(fresh.err().unwrap().to_string().contains("admin restore"));
    let mut direct = etcd.client(0).await;
    for _ in 0..40 {
        direct.put("k", "", None).await.unwrap();
    }
    refusal_naming(&store, "revision fell").await;
}

#[tokio::test]
async fn endpoints_of_two_clusters_are_not_taken_for_one() {
    let (first, second) = tokio::join!(Etcd::start(1), Etcd::start(1));
    let ahead = second.store().await;
    for round in 0..20 {
        write(&ahead, "k", round).await;
    }
    second.kill(0);
    let config = EtcdConfig::new([first.url(0), second.url(0)]);
    let store = open_etcd(config).await.unwrap();
    write_eventually(&store, "k").await;
    first.kill(0);
    second.restart(0).await;
    refusal_naming(&store, "cluster id").await;
    assert!(!store.stopped().unwrap().restart_is_safe);
    write_eventually(&ahead, "k").await;
}

#[tokio::test]
async fn a_full_quota_refuses_batches_too_and_only_what_was_not_written() {
    let etcd = Etcd::start_with(1, &["--quota-backend-bytes=1000000"]).await;
    let (store, value) = (etcd.store().await, "x".repeat(20_000));
    let (mut round, mut refused) = (0, Vec::new());
    until("the quota to fill", async || {
        round += 1;
        let keys = Vec::from_iter((0..4).map(|index| format!("k/{round}/{index}")));
        let outcomes = join_all(keys.iter().map(|key| try_write(&store, key, &value))).await;
        for (key, outcome) in keys.into_iter().zip(outcomes) {
            match outcome {
                Err(StoreError::Full(_)) => refused.push(bytes(key)),
                Err(error) => assert!(error.to_string().contains("quota"), "{error}"),
                Ok(_) => {}
            }
        }
        assert!(round < 200, "the quota was not kept");
        refused.len() > 8
    })
    .await;
    let stored = store.range(under("k/"), 1000, None).await.unwrap().entries;
    assert!(stored.iter().all(|entry| !refused.contains(&entry.key)));
    assert!(store.status().await.unwrap().alarms[0].contains("NOSPACE"));

    let mut direct = etcd.client(0).await;
    let prefix = etcd_client::DeleteOptions::new().with_prefix();
    let deleted = direct.delete("/leasegate/k/", Some(prefix)).await.unwrap();
    let physical = etcd_client::CompactionOptions::new().with_physical();
    let revision = deleted.header().unwrap().revision();
    direct.compact(revision, Some(physical)).await.unwrap();
    direct.defragment().await.unwrap();
    let mut disarm = std::process::Command::new("etcdctl");
    disarm.args(["--endpoints", &etcd.url(0), "alarm", "disarm"]);
    assert!(disarm.output().unwrap().status.success());
    write_eventually(&store, "again").await;
}

#[tokio::test]
async fn reads_bypass_raft_however_they_are_batched() {
    let etcd = Etcd::start(1).await;
    let store = etcd.store().await;
    let mut direct = etcd.client(0).await;
    write(&store, "k", "").await;
    let before = direct.status().await.unwrap().raft_index();
    for _ in 0..10 {
        let check = || Txn::when([leasegate::store::Compare::absent(bytes("k"))]);
        let checks = (0..50).map(|_| store.txn(check().otherwise([Op::Get(bytes("k"))])));
        assert!(join_all(checks).await.iter().all(Result::is_ok));
    }
    // A new cluster writes a few entries of its own.
    assert!(direct.status().await.unwrap().raft_index() < before + 5);
}

#[tokio::test]
async fn batches_adapt_to_an_etcd_with_lower_limits() {
    let etcd = Etcd::start_with(1, &["--max-txn-ops=16", "--max-request-bytes=100000"]).await;
    let store = etcd.store().await;
    let small = join_all((0..100).map(|key| write(&store, key, "")));
    let (_, large) = tokio::join!(small, try_write(&store, "k", "x".repeat(900_000)));
    assert!(matches!(large, Err(StoreError::Rejected(_))), "{large:?}");
}
