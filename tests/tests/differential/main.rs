//! Holds the rules for schemas against Paimon for Java. The programs are in `tests/paimon/differential`.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use leasegate_tests::etcd::Etcd;
use leasegate_tests::paimon_clients::{output, tools};
use leasegate_tests::sidecar::{self, Sidecar};

/// Compiles the programs into `dir`, and gives the command for one of them.
async fn program(name: &str, dir: &Path) -> Command {
    let jars = tools().join("paimon-java/client");
    assert!(
        jars.exists(),
        "Paimon's jars are missing: run `make paimon-jars`"
    );
    let path = std::env::join_paths([&jars.join("*"), dir]).unwrap();
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("paimon/differential");
    let mut javac = Command::new("javac");
    javac
        .args(["-proc:none", "-cp"])
        .arg(&path)
        .arg("-d")
        .arg(dir);
    javac.arg("-sourcepath").arg(&sources);
    javac.arg(sources.join(format!("{name}.java")));
    output(javac).await;
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp"]);
    java.arg(path).arg(name).current_dir(dir);
    java
}

#[tokio::test]
async fn no_accepted_change_breaks_a_table_and_no_working_one_is_refused() {
    // A thread for each of the program's two.
    let builder = Sidecar::builder().env("TOKIO_WORKER_THREADS", "2");
    let (sidecar, dir) = (builder.start().await, tempfile::tempdir().unwrap());
    let seed = std::env::var("LEASEGATE_DIFFERENTIAL_SEED").unwrap_or("11".into());
    println!("seed {seed}");
    let mut counts = BTreeMap::<String, u32>::new();
    // In parts, so that each ends well within the patience for one program on a busy machine.
    for groups in ["^option", "^(pair|column)", "^(cast|default)"] {
        let mut java = program("Differential", dir.path()).await;
        java.arg(sidecar.http()).arg(dir.path());
        java.args([&seed, groups]);
        for line in output(java).await.lines() {
            let (verdict, count) = line.split_once(' ').unwrap();
            *counts.entry(verdict.into()).or_default() += count.parse::<u32>().unwrap();
        }
    }
    println!("{counts:#?}");
    // A fault in the program could make both sides refuse, or break, everything.
    assert!(counts["BOTH_ACCEPT"] > 3000 && counts["BOTH_REFUSE"] > 3000);
    assert!(counts["BOTH_ACCEPT_AND_BREAK"] < 150);
}

#[tokio::test]
async fn java_reads_a_table_again_once_the_commands_have_mended_it() {
    let (etcd, dir) = (Etcd::start(1).await, tempfile::tempdir().unwrap());
    let builder = Sidecar::builder().etcd(etcd.endpoints());
    let builder = builder.warehouse(dir.path().join("warehouse"));
    let strict = builder.clone().start().await;
    // It stores what the first release did.
    let flags = ["--allow-format", "parquett", "--allow-index", "blom"];
    let lenient = builder.args(flags).start().await;
    let mut java = program("Stories", dir.path()).await;
    java.args(["mend", &strict.http(), &lenient.http()]);
    java.arg(sidecar::binary());
    assert_eq!(output(java).await, "ok\n");
}

#[tokio::test]
async fn java_reads_the_past_of_a_replaced_table() {
    let (sidecar, dir) = (Sidecar::embedded().await, tempfile::tempdir().unwrap());
    let mut java = program("Stories", dir.path()).await;
    java.args(["replace", &sidecar.http()]);
    assert_eq!(output(java).await, "ok\n");
}
