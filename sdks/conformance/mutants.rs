//! The suite must fail an SDK that counts its deadline from the reply.

use std::process::Command;

use leasegate_tests::paimon_clients::{output, root};
use tempfile::TempDir;

use crate::driver::Sdk;
use crate::loss;

/// A copy of the Python SDK with one change.
async fn mutant(file: &str, right: &str, wrong: &str) -> (TempDir, Sdk) {
    let dir = tempfile::tempdir().unwrap();
    let mut copy = Command::new("cp");
    copy.arg("-R")
        .arg(root().join("sdks/python/src/leasegate"))
        .arg(dir.path());
    output(copy).await;
    let file = dir.path().join("leasegate").join(file);
    let source = std::fs::read_to_string(&file).unwrap();
    assert!(source.contains(right));
    std::fs::write(file, source.replace(right, wrong)).unwrap();
    let sdk = Sdk::Mutant(dir.path().into());
    (dir, sdk)
}

#[tokio::test]
#[should_panic(expected = "outlasts the sidecar's")]
async fn one_that_counts_a_grant_from_the_reply_fails() {
    let (_dir, sdk) = mutant("_acquire.py", "sent = answer.sent +", "sent = now() +").await;
    loss::a_grant_counts_from_the_send(&sdk).await;
}

#[tokio::test]
#[should_panic(expected = "outlasts the sidecar's")]
async fn one_that_counts_a_renewal_from_the_reply_fails() {
    let (_dir, sdk) = mutant("_keeper.py", ".confirm(sent,", ".confirm(now(),").await;
    loss::a_renewal_counts_from_the_send(&sdk).await;
}
