//! Changes among etcd's members.

use std::process::Command;

use etcd_client::MemberAddOptions;
use leasegate_tests::cli::assert_says;
use leasegate_tests::etcd::Etcd;
use leasegate_tests::process::{Port, Process, eventually};
use leasegate_tests::sdk::{lasting, token_of};
use leasegate_tests::sidecar::Sidecar;

use crate::page::{Shell, commands, cycle};

#[tokio::test]
async fn a_member_that_lost_its_data_joins_again_and_no_lease_is_lost() {
    let [replace] = commands("A lost etcd member");
    let etcd = Etcd::start(3).await;
    let sidecar = Sidecar::on(&etcd).await;
    let client = sidecar.client();
    let held = token_of(&client, lasting("held", 600)).await;
    etcd.lose(2);
    let shell = Shell::on(&etcd).with("MEMBER", "m2");
    shell.with("PEER_URL", etcd.peer_url(2)).run(replace).await;
    for other in [0, 1] {
        etcd.wait_until_serving(other).await;
    }
    etcd.restart(2).await;

    // There is a quorum now only if the new member counts.
    etcd.kill(0);
    eventually("a renewal", async || client.renew("held", held).await.ok()).await;
    assert!(cycle(&client, "new", 1).await[0] > held);
}

#[tokio::test]
async fn a_learner_is_no_trouble() {
    let [status, reclaim] = commands("A full quota");
    let (etcd, dir) = (Etcd::start(1).await, tempfile::tempdir().unwrap());
    let ports = [Port::reserve(), Port::reserve()];
    let [own, peer] = ports
        .each_ref()
        .map(|it| format!("http://{}", it.address()));
    let learner = Some(MemberAddOptions::new().with_is_learner());
    etcd.client(0)
        .await
        .member_add([peer.clone()], learner)
        .await
        .unwrap();
    let mut command = Command::new("etcd");
    command
        .current_dir(&dir)
        .env("ETCD_UNSUPPORTED_ARCH", "arm64")
        .args([
            "--name=learner".into(),
            "--initial-cluster-state=existing".into(),
            format!(
                "--initial-cluster={},learner={peer}",
                etcd.initial_cluster()
            ),
            format!("--listen-client-urls={own}"),
            format!("--advertise-client-urls={own}"),
            format!("--listen-peer-urls={peer}"),
            format!("--initial-advertise-peer-urls={peer}"),
        ]);
    let _learner = Process::spawn("the learner", command);

    let shell = Shell::on(&etcd).with("ETCD", format!("{own},{}", etcd.endpoints()));
    let healthy = async || Some(shell.attempt(status).await).filter(|it| it.0 == 0);
    assert_says(
        &eventually("a healthy status", healthy).await.1,
        &["learner"],
    );
    shell.run(reclaim).await;
}
