//! The switch from store format 1 to 2, and what the other commands do with the format.

use leasegate_tests::etcd::Etcd;
use leasegate_tests::format_1;
use leasegate_tests::sdk::lasting;
use leasegate_tests::sidecar::Sidecar;
use serde_json::{Value, json};

use crate::page::{Shell, commands, cycle};

const HEADING: &str = "Upgrading the store";
const ON_ETCD: &str = r#"--etcd "$ETCD""#;
const IN_DIRECTORY: &str = r#"--data-dir "$DATA_DIR""#;

async fn admin(shell: &Shell, args: &str) -> Value {
    let said = shell.run(&format!("leasegate admin {args} --json")).await;
    said.parse().unwrap()
}

async fn format_of(shell: &Shell, store: &str) -> Value {
    admin(shell, &format!("status {store}")).await["format"].take()
}

#[tokio::test]
async fn etcd_is_upgraded_under_running_sidecars_that_lose_nothing() {
    let [look, upgrade, _] = commands(HEADING);
    let etcd = Etcd::start(1).await;
    let builder = Sidecar::builder().format_1().etcd(etcd.endpoints());
    let sidecar = builder.args(["--warehouse=warehouse"]).start().await;
    let shell = Shell::on(&etcd);
    let (client, store) = (sidecar.client(), etcd.store().await);
    let holder = client.acquire(lasting("orders", 600)).await.unwrap();
    let table = sidecar.first_table("t", &[]).await;
    assert!(sidecar.log().contains("run `leasegate admin upgrade`"));
    assert_eq!(shell.run(look).await, "1");
    assert_eq!(store.format().await, Ok(1));

    let (upgrading, mut commits) = (shell.spawn(upgrade), 0);
    while upgrading.status().is_none() || commits == 0 {
        assert!(table.commit("writer").await.success());
        commits += 1;
    }
    assert!(upgrading.exited().await.success());
    assert!(upgrading.log().contains("from format 1 to 2"));
    assert_eq!(store.format().await, Ok(2));
    assert_eq!(shell.run(look).await, "2");
    assert!(table.commit("writer").await.success());
    assert_eq!(table.committers().await.len(), commits + 1);
    client.renew("orders", holder.token()).await.unwrap();
    sidecar.says("upgraded to format 2").await;

    sidecar.terminate().await;
    let status = format!("status {ON_ETCD}");
    let before = admin(&shell, &status).await["revision"].take();
    assert!(shell.run(upgrade).await.contains("nothing was changed"));
    assert_eq!(admin(&shell, &status).await["revision"], before);

    etcd.kill_all();
    assert_eq!(store.format().await, Ok(2), "it needs no round trip");
}

#[tokio::test]
async fn the_embedded_store_keeps_its_leases_across_the_upgrade() {
    let [.., upgrade] = commands::<3>(HEADING);
    let sidecar = Sidecar::builder().format_1().start().await;
    let shell = Shell::default().with("DATA_DIR", sidecar.data_dir());
    let client = sidecar.client();
    let holder = client.acquire(lasting("orders", 600)).await.unwrap();
    sidecar.says("admin upgrade").await;

    shell.refuses(upgrade, "stop it first").await;
    sidecar.terminate().await;
    assert_eq!(format_of(&shell, IN_DIRECTORY).await, 1);
    assert!(shell.run(upgrade).await.contains("from format 1 to 2"));
    let again = admin(&shell, &format!("upgrade {IN_DIRECTORY}")).await;
    assert_eq!(again, json!({"format": 2, "upgraded": false}));
    assert_eq!(format_of(&shell, IN_DIRECTORY).await, 2);

    sidecar.restart().await;
    client.renew("orders", holder.token()).await.unwrap();
    assert!(cycle(&client, "other", 1).await[0] > holder.token());
}

#[tokio::test]
async fn an_upgrade_invents_no_store_and_takes_over_no_unfinished_work() {
    let [_, on_etcd, in_directory] = commands(HEADING);
    let (etcd, dir) = (Etcd::start(1).await, tempfile::tempdir().unwrap());
    let shell = Shell::on(&etcd).with("DATA_DIR", dir.path().join("data"));
    shell.refuses(on_etcd, "no Leasegate store under").await;
    shell.refuses(in_directory, "not a Leasegate data").await;
    assert_eq!(format_of(&shell, ON_ETCD).await, Value::Null);
    assert_eq!(shell.attempt("leasegate admin upgrade").await.0, 2);

    format_1::on_etcd(&etcd.endpoints()).await;
    format_1::in_directory(&dir.path().join("data"));
    for (store, upgrade) in [(ON_ETCD, on_etcd), (IN_DIRECTORY, in_directory)] {
        let restore = format!("leasegate admin restore {store} --above 9 --longest-ttl 1h");
        let interrupted = shell.spawn(&restore);
        interrupted.wait_for_line("waiting 1h").await;
        interrupted.kill();
        shell.refuses(upgrade, "admin restore").await;
    }

    let mut direct = etcd.client(0).await;
    direct.put("/leasegate/format", "3", None).await.unwrap();
    shell.refuses(on_etcd, "needs a newer Leasegate").await;
    assert_eq!(format_of(&shell, ON_ETCD).await, 3);
}

#[tokio::test]
async fn a_move_and_an_interrupted_restore_keep_the_format() {
    let keeps = async |builder: leasegate_tests::sidecar::Builder, format: i64| {
        let (etcd, old) = tokio::join!(Etcd::start(1), builder.start());
        old.terminate().await;
        let shell = Shell::on(&etcd).with("DATA_DIR", old.data_dir());
        let restore = |store, ttl| format!("restore {store} --above 9 --longest-ttl {ttl}");
        let restored = admin(&shell, &restore(IN_DIRECTORY, "100ms")).await;
        assert_eq!(restored["format"], format);

        // An idle sidecar has made an empty store there, of format 2.
        drop(etcd.store().await);
        let moved = admin(&shell, &format!(r#"move --from "$DATA_DIR" {ON_ETCD}"#)).await;
        assert_eq!(moved["format"], format);

        let interrupted = shell.spawn(&format!("leasegate admin {}", restore(ON_ETCD, "1h")));
        interrupted.wait_for_line("stopping any sidecar").await;
        interrupted.kill();
        let restored = admin(&shell, &restore(ON_ETCD, "100ms")).await;
        assert_eq!(restored["format"], format);
        let store = etcd.store().await;
        assert_eq!(store.format().await, Ok(format));
    };
    tokio::join!(
        keeps(Sidecar::builder().format_1(), 1),
        keeps(Sidecar::builder(), 2)
    );
}
