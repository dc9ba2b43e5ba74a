//! Branches, tags, rollback and pinned reads, with real Paimon clients, on files and on S3.

mod buckets;

use std::process::Command;

use leasegate_tests::deployment::Deployment;
use leasegate_tests::paimon_clients::{java, output, pypaimon};
use leasegate_tests::s3::S3;
use leasegate_tests::sidecar::{self, Sidecar};

const SCRIPT: &str = "tests/paimon/python/branches.py";
const PURGE_AT_ONCE: &str = "--drop-retention=0s";

fn script(sidecar: &Sidecar, parts: &[&str]) -> Command {
    let mut command = pypaimon("2.1.0", SCRIPT);
    command
        .arg(sidecar.http())
        .arg(sidecar::binary())
        .args(parts);
    command
}

async fn passes(command: Command) {
    assert_eq!(output(command).await.lines().last(), Some("ok"));
}

#[tokio::test]
async fn branches_tags_fast_forward_and_rollback_give_the_right_rows_on_files() {
    let sidecar = Sidecar::builder().args([PURGE_AT_ONCE]).start().await;
    passes(script(
        &sidecar,
        &["history", "leases", "evolution", "drop"],
    ))
    .await;
}

#[tokio::test]
async fn pins_see_exactly_what_was_published() {
    let sidecar = Sidecar::embedded().await;
    passes(script(&sidecar, &["chain", "fallback"])).await;
}

#[tokio::test]
async fn all_of_it_holds_on_s3_and_a_sidecar_with_another_prefix_does_not_start() {
    let s3 = S3::start().await;
    let deployment = Deployment::on_etcd_with(1, 2, s3.sidecar("a/b").args([PURGE_AT_ONCE])).await;
    for (index, parts) in [&["history", "leases", "drop"][..], &["chain", "fallback"]]
        .into_iter()
        .enumerate()
    {
        let mut command = script(deployment.sidecar(index), parts);
        command.envs(s3.env());
        passes(command).await;
    }

    let other = s3.sidecar("c").etcd(deployment.etcd().endpoints());
    other.refuses("s3://lake/a/b, not in s3://lake/c").await;
    let wrong = s3.sidecar("c").env("AWS_SECRET_ACCESS_KEY", "wrong");
    wrong.refuses("403").await;

    // With S3 away, a commit cannot be checked against the files: it is not made, and says so.
    let table = deployment.sidecar(0).first_table("t", &[]).await;
    assert!(table.commit("first").await.success());
    let commit = table.prepare("second").await;
    s3.process.kill();
    table.send(&commit).await.fails(503, "s3://lake/a/b");
}

#[tokio::test]
async fn java_branches_rolls_back_expires_and_reads_a_chain_table() {
    let sidecar = Sidecar::embedded().await;
    passes(script(&sidecar, &["chain", "fallback"])).await;
    let mut command = java("client", "Branches.java");
    command.arg(sidecar.http());
    passes(command).await;
}
