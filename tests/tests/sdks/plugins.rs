//! Real Hudi and Paimon writers race on one table, with the lock and without.

use std::path::{Path, PathBuf};
use std::process::Command;

use leasegate_tests::paimon_clients::{output, root, tools};
use leasegate_tests::process::within;
use leasegate_tests::s3::{BUCKET, S3};
use leasegate_tests::sdk::{ask, guard_of};
use leasegate_tests::sdks::{jars, java};
use leasegate_tests::sidecar::Sidecar;

/// Compiles a program of `tests/sdks` into `dir`, and gives what runs it.
async fn compiled(
    name: &'static str,
    jars: &[PathBuf],
    dir: &Path,
) -> impl Fn() -> Command + use<> {
    let path = [jars, &[dir.into()]].concat();
    let mut javac = Command::new("javac");
    javac.args(["-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp"]);
    javac
        .arg(std::env::join_paths(&path).unwrap())
        .arg("-d")
        .arg(dir);
    javac.args([name, "Race"].map(|it| root().join(format!("tests/sdks/{it}.java"))));
    output(javac).await;
    move || java(&path, name)
}

/// The rows that were acknowledged, and those that the table has.
async fn race(command: Command) -> [Vec<i32>; 2] {
    let printed = output(command).await;
    let mut lists = printed
        .lines()
        .filter_map(|it| serde_json::from_str(it).ok());
    [(); 2].map(|()| lists.next().expect(&printed))
}

fn assert_only_the_control_loses([acknowledged, kept]: &[Vec<i32>; 2], control: &[Vec<i32>; 2]) {
    let [theirs, left] = control.each_ref().map(Vec::len);
    println!(
        "with the lock {} of {} rows; without it {left} of {theirs}",
        kept.len(),
        acknowledged.len()
    );
    assert_eq!(kept, acknowledged);
    assert!(left < theirs, "the race shows nothing: {control:?}");
}

#[tokio::test]
async fn hudi_writers_with_three_spellings_share_one_lease_and_lose_no_commit() {
    let (sidecar, dir) = (Sidecar::embedded().await, tempfile::tempdir().unwrap());
    let (client, base) = (sidecar.client(), dir.path().canonicalize().unwrap());
    let program = compiled("HudiWriters", &[jars("hudi")], &base).await;
    let writers = |provider: &str, table: &str| {
        let (mut command, base) = (program(), base.display());
        command.env("LEASEGATE_ENDPOINT", sidecar.endpoint());
        command.args([
            provider,
            &format!("{base}/{table}"),
            &format!("file://{base}/{table}/"),
            &format!("file:{base}//{table}"),
        ]);
        race(command)
    };

    let resource = format!("hudi:{}/locked", base.display());
    let rival = guard_of(&client, ask(&resource, "rival")).await;
    let make_way = async {
        let all_wait = async || {
            let page = client.list("", 9, None).await.unwrap();
            assert_eq!(page.resources.len(), 1, "{page:?}");
            (page.resources[0].waiter_count == 3).then_some(())
        };
        within(
            std::time::Duration::from_secs(300),
            "three waiters",
            all_wait,
        )
        .await;
        rival.release().await.unwrap();
    };
    let (locked, ()) = tokio::join!(writers("leasegate.HudiLockProvider", "locked"), make_way);
    assert!(locked[0].len() >= 4, "each round has a winner: {locked:?}");
    assert_eq!(client.list("", 9, None).await.unwrap().resources, []);
    let none = "org.apache.hudi.client.transaction.lock.NoopLockProvider";
    assert_only_the_control_loses(&locked, &writers(none, "control").await);
}

#[tokio::test]
async fn the_hudi_lock_follows_its_thread_and_not_its_instance() {
    let sidecar = Sidecar::embedded().await;
    let mut program = java(&[jars("hudi")], "-ea");
    program.arg(root().join("tests/sdks/HudiLocks.java"));
    program.env("LEASEGATE_ENDPOINT", sidecar.endpoint());
    assert_eq!(output(program).await, "passed\n");
}

#[tokio::test]
async fn paimon_writers_on_s3_lose_no_commit() {
    let (sidecar, s3) = tokio::join!(Sidecar::embedded(), S3::start());
    let dir = tempfile::tempdir().unwrap();
    let jars = ["paimon-java/client/*", "engines/s3/*"].map(|it| tools().join(it));
    let program = compiled("PaimonWriters", &jars, dir.path()).await;
    let writers = |warehouse: &str, lock: &[&str]| {
        let mut command = program();
        command
            .envs(s3.env())
            .env("LEASEGATE_ENDPOINT", sidecar.endpoint());
        command.args(
            s3.paimon_options()
                .iter()
                .map(|(key, value)| format!("{key}={value}")),
        );
        command
            .arg(format!("warehouse=s3://{BUCKET}/{warehouse}"))
            .args(lock);
        race(command)
    };
    let locked = writers("locked", &["lock.enabled=true", "lock.type=leasegate"]).await;
    assert_eq!(locked[0].len(), 16);
    assert_only_the_control_loses(&locked, &writers("control", &[]).await);
}
