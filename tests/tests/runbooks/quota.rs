//! Compaction, and an etcd that went without.

use etcd_client::GetOptions;
use leasegate_client::Error;
use leasegate_client::metadata::Path;
use leasegate_tests::assert_matches;
use leasegate_tests::etcd::Etcd;
use leasegate_tests::process::{PATIENCE, eventually, until};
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
    until("a compaction", is_compacted).await;
    asked.client.renew("held", held).await.unwrap();
    assert!(cycle(&unasked.client(), "a", 1).await[0] > last);
}
