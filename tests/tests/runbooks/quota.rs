//! Compaction, and an etcd that went without.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use etcd_client::GetOptions;
use leasegate::metadata::{self, Metadata};
use leasegate_client::Error;
use leasegate_client::metadata::Path;
use leasegate_tests::assert_matches;
use leasegate_tests::etcd::{Etcd, asks_for_passwords};
use leasegate_tests::process::{PATIENCE, eventually, until};
use leasegate_tests::rest::{Answer, HTTP};
use leasegate_tests::sdk::{impatient, lasting, token_of};
use leasegate_tests::sidecar::Sidecar;

use crate::page::{Shell, commands, cycle};

#[tokio::test]
async fn a_full_quota_grants_nothing_and_the_runbook_recovers_from_it() {
    let [status, reclaim] = commands("A full quota");
    let etcd = Etcd::start_with(3, &["--quota-backend-bytes=4000000"]).await;
    let (sidecar, shell) = (Sidecar::on(&etcd).await, Shell::on(&etcd));
    let (client, kept): (_, Path) = (sidecar.client(), "table:kept".parse().unwrap());
    client.metadata().create(&kept, "kept").await.unwrap();
    let holder = client.acquire(lasting("held", 6)).await.unwrap();
    shell.run(status).await;

    // History, as days of renewals would leave it.
    let mut plain = etcd.client(0).await;
    let fill = async || {
        plain
            .put("filler", vec![0; 100_000], None)
            .await
            .err()
            .filter(|error| error.to_string().contains("space exceeded"))
    };
    eventually("a full etcd", fill).await;

    tokio::time::timeout(PATIENCE, holder.lost()).await.unwrap();
    let hasty = impatient(&sidecar.endpoint());
    let refused = hasty.grant(lasting("new", 600)).await;
    assert_matches!(&refused, Err(Error::Unavailable(why)) if why.contains("space quota"));
    assert!(!client.check("new", 0).await.unwrap().held);
    let (exit, said, _) = shell.attempt(status).await;
    assert!(exit == 1 && said.contains("NOSPACE"), "{said}");

    let probe = |path| Answer::to(HTTP.get(etcd.url(0) + path));
    assert_eq!(probe("/health").await.status, 503);
    assert_eq!(probe("/health?exclude=NOSPACE").await.status, 200);

    shell.run(reclaim).await;
    shell.run(status).await;
    let next = client.acquire(lasting("held", 600).wait(PATIENCE)).await;
    assert!(next.unwrap().token() > holder.token());
    cycle(&client, "new", 20).await;
    assert_eq!(client.metadata().get(&kept).await.unwrap().body, "kept");
}

#[tokio::test]
async fn a_sidecar_compacts_only_when_asked_and_leases_outlive_it() {
    let [serve] = commands("Compaction");
    let etcd = Etcd::start(1).await;
    let unasked = Sidecar::on(&etcd).await;
    let held = token_of(&unasked.client(), lasting("held", 600)).await;
    let last = cycle(&unasked.client(), "a", 20).await[19];
    let is_compacted = async || {
        let old = Some(GetOptions::new().with_revision(last));
        let read = etcd.client(0).await.get("any", old).await;
        read.is_err_and(|error| error.to_string().contains("compacted"))
    };
    assert!(!is_compacted().await);

    let shell = Shell::on(&etcd);
    let asked = shell.with("KEEP", "1s").serve(serve).await;
    if asks_for_passwords() {
        asked
            .process
            .wait_for_line("--auto-compaction-retention")
            .await;
    } else {
        until("a compaction", is_compacted).await;
    }
    asked.client.renew("held", held).await.unwrap();
    assert!(cycle(&unasked.client(), "a", 1).await[0] > last);
}

const SMALL_QUOTA: &str = "--quota-backend-bytes=16777216";

#[tokio::test]
async fn an_etcd_that_metadata_has_filled_recovers_with_a_shorter_retention() {
    let [status, reclaim] = commands("A full quota");
    let etcd = Etcd::start_with(1, &[SMALL_QUOTA]).await;
    // As the earlier release could, some minutes ago.
    let earlier = Arc::new(|| SystemTime::now() - Duration::from_secs(300));
    let tree = Metadata::new(etcd.store().await).with_wall_clock(earlier);
    let path = metadata::Path::root().child("table", "busy");
    tree.ensure(&path).await.unwrap();
    until("a full etcd", async || {
        let mut txn = tree.begin();
        txn.alter(&tree.get(&path).await.unwrap(), vec![7; 200_000])
            .unwrap();
        tree.commit(txn).await.is_err()
    })
    .await;
    let shell = Shell::on(&etcd);
    assert_eq!(shell.attempt(status).await.0, 1);

    let sidecar = Sidecar::builder()
        .etcd(etcd.endpoints())
        .args(["--metadata-retention=1m"])
        .start()
        .await;
    sidecar.says("collected old metadata").await;
    shell.run(reclaim).await;
    let (client, path) = (sidecar.client(), "table:busy".parse().unwrap());
    cycle(&client, "new", 20).await;
    assert_eq!(
        client.metadata().get(&path).await.unwrap().body,
        vec![7; 200_000]
    );
    client
        .metadata()
        .import(&path, vec![8; 200_000])
        .await
        .unwrap();
}

#[tokio::test]
async fn metadata_is_refused_before_it_costs_a_lease() {
    for size in [10_000, 1 << 20] {
        let [status, _] = commands("A full quota");
        let etcd = Etcd::start_with(1, &[SMALL_QUOTA]).await;
        let (first, second) = tokio::join!(Sidecar::on(&etcd), Sidecar::on(&etcd));
        let holder = first.client().acquire(lasting("held", 600)).await.unwrap();
        let fill = async |writer: usize| {
            let tree = impatient(&[&first, &second][writer % 2].endpoint()).metadata();
            let path = format!("table:{writer}").parse().unwrap();
            for (body, pause) in [(size, 0), (size, 500), (size, 500), (10_000, 500)] {
                tokio::time::sleep(Duration::from_millis(pause)).await;
                let write = async || tree.import(&path, vec![7; body]).await.err();
                let refusal = loop {
                    if let Some(refusal) = write().await {
                        break refusal.to_string();
                    }
                };
                assert!(
                    refusal.contains("75% of its quota of 16.0 MiB"),
                    "{refusal}"
                );
            }
        };
        futures::future::join_all((0..8).map(fill)).await;

        let (exit, shown, said) = Shell::on(&etcd).attempt(status).await;
        assert!(exit == 0 && shown.contains("of 16.0 MiB"), "{shown}{said}");
        assert!(size > 10_000 || said.contains("refused at 75%"), "{said}");
        first.says("refusing metadata").await;
        first.client().renew("held", holder.token()).await.unwrap();
        cycle(&second.client(), "new", 20).await;
        let tree = first.client().metadata();
        let stored = tree
            .list(&leasegate_client::metadata::List::new(&Path::root()))
            .await;
        tree.drop(&stored.unwrap().entities[0]).await.unwrap();
    }
}
