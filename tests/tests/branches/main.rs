//! Branches, tags, rollback and pinned reads, with real Paimon clients, on files and on S3.

use std::process::Command;

use leasegate_tests::deployment::Deployment;
use leasegate_tests::paimon_clients::{java, output, pypaimon};
use leasegate_tests::rest::Api;
use leasegate_tests::s3::{BUCKET, S3};
use leasegate_tests::sidecar::{self, Builder, Sidecar};

const SCRIPT: &str = "tests/paimon/python/branches.py";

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

fn on_s3(s3: &S3, prefix: &str) -> Builder {
    let builder = Sidecar::builder().args(["--warehouse", &format!("s3://{BUCKET}/{prefix}")]);
    let env = s3.env().into_iter();
    env.fold(builder, |builder, (name, value)| builder.env(name, value))
}

#[tokio::test]
async fn branches_tags_fast_forward_and_rollback_give_the_right_rows_on_files() {
    let sidecar = Sidecar::embedded().await;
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
    let deployment = Deployment::on_etcd_with(1, 2, on_s3(&s3, "a/b")).await;
    for (index, parts) in [&["history", "leases", "drop"][..], &["chain", "fallback"]]
        .into_iter()
        .enumerate()
    {
        let mut command = script(deployment.sidecar(index), parts);
        command.envs(s3.env());
        passes(command).await;
    }

    let other = on_s3(&s3, "c").etcd(deployment.etcd().endpoints()).spawn();
    assert!(!other.process().exited().await.success());
    assert!(
        other.log().contains("s3://lake/a/b, not in s3://lake/c"),
        "{}",
        other.log()
    );
    let wrong = on_s3(&s3, "c")
        .env("AWS_SECRET_ACCESS_KEY", "wrong")
        .spawn();
    assert!(!wrong.process().exited().await.success());
    assert!(wrong.log().contains("403"), "{}", wrong.log());

    // With S3 away, a commit cannot be checked against the files: it is not made, and says so.
    let api = Api(deployment.sidecar(0).http());
    api.create_database("d").await;
    let table = api.create_table("t", &[]).await;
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
