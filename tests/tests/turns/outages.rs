//! Calls that are sent once, as pypaimon sends a POST, while etcd is away.

use http::Method;
use leasegate_tests::tripwire::Tripwire;

use crate::rig::{Mode, Rig};
use crate::scenarios::first_commit_lands;

in_both_modes!(calls_outlast_a_restart_of_etcd);

const WAITING: &[&str] = &["--outage-wait=45s", "--log=leasegate=debug"];

async fn calls_outlast_a_restart_of_etcd(mode: Mode) {
    let rig = Rig::on_etcd(mode, 1, WAITING).await;
    let (api, with_turns) = (rig.api(0), rig.table_with_turns().await);
    let plain = api.create_table("plain", &[]).await;
    let commits = (with_turns.prepare("a").await, plain.prepare("a").await);
    rig.deployment.etcd().kill_all();
    let restart = async {
        let process = rig.sidecar(0).process();
        process.wait_for_line("a call waits for the store").await;
        rig.deployment.etcd().restart_all().await;
    };
    let (in_turn, alone, created, head, ()) = tokio::join!(
        with_turns.send(&commits.0),
        plain.send(&commits.1),
        api.try_create_table("d", "new", &[]),
        plain.try_head(),
        restart
    );
    assert!(in_turn.success() && alone.success());
    created.ok();
    head.unwrap();
    for table in [with_turns, plain] {
        assert_eq!(table.committers().await, ["a"]);
    }
}

#[tokio::test]
async fn a_commit_whose_reply_from_etcd_was_lost_succeeds_once_etcd_is_back() {
    let rig = Rig::on_etcd(Mode::BuiltIn, 1, WAITING).await;
    let wire = Tripwire::to(rig.deployment.etcd().address(0)).await;
    let deaf = rig.builder.clone().etcd(wire.url()).start().await;
    let plain = rig.api(0).create_table("plain", &[]).await;
    for table in [rig.table_with_turns().await, plain] {
        let commit = table.prepare("a").await;
        wire.arm(commit["snapshot"]["uuid"].as_str().unwrap());
        let break_off = async {
            first_commit_lands(&table).await;
            wire.reset();
        };
        let through_deaf = table.through(deaf.api());
        let (answer, ()) = tokio::join!(through_deaf.send(&commit), break_off);
        assert!(answer.success());
        assert_eq!(table.committers().await, ["a"]);
    }
}

#[tokio::test]
async fn a_longer_outage_is_a_503_that_leaves_the_client_its_own_waits() {
    let rig = Rig::on_etcd(Mode::BuiltIn, 1, &["--outage-wait=1s"]).await;
    let table = rig.table_with_turns().await;
    rig.deployment.etcd().kill_all();
    let path = format!("{}/snapshot", table.path);
    let answer = table.api.request(Method::GET, &path).send().await.unwrap();
    assert_eq!(answer.status(), 503);
    assert_eq!(answer.headers().get("retry-after"), None);
}
