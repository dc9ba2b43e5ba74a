//! Backup and restore.

use leasegate_client::metadata::Path;
use leasegate_client::{Client, Guard};
use leasegate_tests::cli::assert_says;
use leasegate_tests::etcd::{Etcd, asks_for_passwords};
use leasegate_tests::process::until;
use leasegate_tests::rest::Table;
use leasegate_tests::sdk::{impatient, lasting, token_of};
use leasegate_tests::sidecar::Sidecar;

use crate::page::{Shell, commands, cycle, refuses_to_start};

/// Longer than any lease in the backup, so that only `--longest-ttl` can have it waited out.
const LATE_TTL: u64 = 6;

fn entity() -> Path {
    "table:orders".parse().unwrap()
}

/// A commit of one row that can be taken in: its manifest lists exist, and its counts add up.
async fn add_row(table: &Table, user: &str) {
    let manifests = table.dir().await.join("manifest");
    std::fs::create_dir_all(&manifests).unwrap();
    let mut commit = table.prepare(user).await;
    let snapshot = &mut commit["snapshot"];
    snapshot["totalRecordCount"] = snapshot["id"].clone();
    for list in ["baseManifestList", "deltaManifestList"] {
        std::fs::write(manifests.join(snapshot[list].as_str().unwrap()), "").unwrap();
    }
    assert!(table.send(&commit).await.success());
}

/// What the backup holds: an entity, a table with one commit, and a lease.
async fn before_backup(sidecar: &Sidecar) -> (Table, Guard) {
    let client = sidecar.client();
    client
        .metadata()
        .create(&entity(), "backed up")
        .await
        .unwrap();
    let table = sidecar.first_table("t", &[]).await;
    add_row(&table, "backed up").await;
    (table, client.acquire(lasting("early", 3)).await.unwrap())
}

/// What it lacks: 100 grants, a change, a commit, an alter, and a holder that is still at work.
async fn after_backup(client: &Client, table: &Table) -> (Vec<i64>, Guard) {
    let mut tokens = cycle(client, "orders", 100).await;
    client.metadata().import(&entity(), "lost").await.unwrap();
    add_row(table, "later").await;
    table.set_option("altered", "later").await;
    let late = client.acquire(lasting("late", LATE_TTL)).await.unwrap();
    tokens.push(late.token());
    (tokens, late)
}

async fn check_restored(sidecar: &Sidecar, table: &Table, early: &Guard, tokens: &[i64]) {
    let client = sidecar.client();
    assert!(!client.check("early", early.token()).await.unwrap().held);
    for resource in ["orders", "early", "late"] {
        let new = token_of(&client, lasting(resource, 600)).await;
        assert!(
            tokens.iter().all(|old| *old < new),
            "{new} after {tokens:?}"
        );
    }
    for token in tokens {
        assert!(!client.check("orders", *token).await.unwrap().held);
    }
    assert_eq!(
        client.metadata().get(&entity()).await.unwrap().body,
        "backed up"
    );
    add_row(table, "restored").await;
    assert_eq!(table.committers().await, ["backed up", "later", "restored"]);
    let loaded = table.api.get(&table.path).await.ok();
    assert_eq!(loaded["schema"]["options"]["altered"], "later");
}

#[tokio::test]
async fn after_a_restore_of_etcd_new_tokens_outrank_all_earlier_ones() {
    let [backup, _] = commands("Backup");
    let [ask_etcd, ask_sidecar, put_in_place, restore, _] = commands("Restore");
    let (etcd, dir) = (Etcd::start(3).await, tempfile::tempdir().unwrap());
    let builder = Sidecar::builder().etcd(etcd.endpoints());
    let sidecar = builder
        .warehouse(dir.path().join("warehouse"))
        .start()
        .await;
    let shell = Shell::on(&etcd)
        .with("BACKUP", dir.path().join("backup"))
        .with("SIDECAR", sidecar.http())
        .with("CLUSTER", etcd.initial_cluster())
        .with("LONGEST_TTL", format!("{LATE_TTL}s"));

    let (table, early) = before_backup(&sidecar).await;
    // A snapshot is of one member, which may lag until it has served a read.
    etcd.client(0).await.get("any", None).await.unwrap();
    shell.run(backup).await;
    let (tokens, late) = after_backup(&sidecar.client(), &table).await;
    let seen = async || shell.run(ask_sidecar).await.parse::<i64>().unwrap() >= late.token();
    until("the metric to pass the last token", seen).await;

    sidecar.terminate().await;
    let shell = shell.clone().with("ABOVE", shell.run(ask_etcd).await);
    etcd.kill_all();
    for member in 0..etcd.size() {
        let shell = (shell.clone().with("MEMBER", format!("m{member}")))
            .with("MEMBER_DIR", etcd.data_dir(member))
            .with("PEER_URL", etcd.peer_url(member));
        shell.run(put_in_place).await;
    }
    etcd.restart_all().await;
    let fallen: i64 = shell.run(ask_etcd).await.parse().unwrap();
    assert!(fallen < tokens[0], "the backup alone would repeat tokens");
    shell.run(restore).await;
    assert!(!late.is_held() && !early.is_held());

    sidecar.restart().await;
    check_restored(&sidecar, &table, &early, &tokens).await;
}

#[tokio::test]
async fn after_a_restore_of_the_embedded_store_new_tokens_outrank_all_earlier_ones() {
    let [_, backup] = commands("Backup");
    let [.., restore] = commands::<5>("Restore");
    let sidecar = Sidecar::builder()
        .args(["--drop-retention=0s"])
        .start()
        .await;
    let shell = (Shell::default().with("DATA_DIR", sidecar.data_dir()))
        .with("BACKUP", sidecar.dir().join("backup"))
        .with("LONGEST_TTL", format!("{LATE_TTL}s"));

    let (table, early) = before_backup(&sidecar).await;
    let dropped = table.api.create_table("dropped", &[]).await;
    let dropped_dir = dropped.dir().await;
    sidecar.terminate().await;
    shell.run(backup).await;
    sidecar.restart().await;
    let (tokens, late) = after_backup(&sidecar.client(), &table).await;
    table.api.delete(&dropped.path).await.ok();
    let deleted = async || !dropped_dir.exists();
    until("the dropped table's files to go", deleted).await;

    let ask = r#"leasegate admin status --data-dir "$DATA_DIR" | sed -n 's/^revision //p'"#;
    shell.refuses(ask, "stop it first").await;
    sidecar.terminate().await;
    let shell = shell.clone().with("ABOVE", shell.run(ask).await);
    shell.run(restore).await;
    assert!(!late.is_held() && !early.is_held());

    sidecar.restart().await;
    check_restored(&sidecar, &table, &early, &tokens).await;
    table.api.delete(&dropped.path).await.ok();
}

#[tokio::test]
async fn no_sidecar_serves_a_store_whose_restore_is_unfinished() {
    let etcd = Etcd::start(1).await;
    let (forgotten, alone) = tokio::join!(Sidecar::on(&etcd), Sidecar::embedded());
    alone.terminate().await;
    let shell = Shell::on(&etcd).with("DATA_DIR", alone.data_dir());
    for (sidecar, store) in [
        (&forgotten, r#"--etcd "$ETCD""#),
        (&alone, r#"--data-dir "$DATA_DIR""#),
    ] {
        let restore =
            |ttl| format!("leasegate admin restore {store} --above 2000 --longest-ttl {ttl}");
        let interrupted = shell.spawn(&restore("1h"));
        interrupted.wait_for_line("waiting 1h").await;
        if std::ptr::eq(sidecar, &forgotten) {
            sidecar.says("stopped serving").await;
            let client = impatient(&sidecar.endpoint());
            let refused = client.grant(lasting("a", 1)).await.unwrap_err();
            assert!(refused.to_string().contains("admin restore"), "{refused}");
        }
        interrupted.kill();
        refuses_to_start(sidecar, "admin restore").await;

        shell.run(&restore("100ms")).await;
        sidecar.restart().await;
        assert!(cycle(&sidecar.client(), "a", 1).await[0] > 2000);
    }
}

#[tokio::test]
async fn a_raise_that_could_fill_etcd_is_refused_before_anything_changes() {
    let etcd = Etcd::start(1).await;
    let shell = Shell::on(&etcd);
    let restore = r#"leasegate admin restore --etcd "$ETCD" --above 50000000 --longest-ttl 1s"#;
    shell.refuses(restore, "--compact").await;
    if asks_for_passwords() {
        shell
            .refuses(&format!("{restore} --compact"), "root user")
            .await;
    }
    assert!(cycle(&Sidecar::on(&etcd).await.client(), "a", 1).await[0] < 100);
}

#[tokio::test]
async fn a_restore_that_a_later_one_has_overtaken_deletes_no_lease() {
    let etcd = Etcd::start(1).await;
    let shell = Shell::on(&etcd);
    let restore = r#"leasegate admin restore --etcd "$ETCD" --above 20 --longest-ttl 1s"#;
    let first = shell.spawn(restore);
    first.wait_for_line("stopping any sidecar").await;
    first.freeze();
    shell.run(restore).await;

    let sidecar = Sidecar::on(&etcd).await;
    let client = sidecar.client();
    let guard = client.acquire(lasting("a", 5)).await.unwrap();
    first.thaw();
    assert_eq!(first.exited().await.code(), Some(1));
    assert_says(&first.log(), &["taken this etcd over"]);
    assert!(client.check("a", guard.token()).await.unwrap().held);
}

#[tokio::test]
async fn a_lost_store_is_rebuilt_from_the_warehouse_and_its_tokens_still_rise() {
    let [prepare, adopt] = commands("A lost store");
    let (lost, empty) = tokio::join!(Etcd::start(1), Etcd::start(1));
    let warehouse = tempfile::tempdir().unwrap();
    let on = |etcd: &Etcd| {
        Sidecar::builder()
            .warehouse(warehouse.path())
            .etcd(etcd.endpoints())
    };
    let sidecar = on(&lost).start().await;
    let table = sidecar.first_table("staging", &[]).await;
    add_row(&table, "before").await;
    sidecar.api().rename("d", "staging", "orders").await.ok();
    let last = *cycle(&sidecar.client(), "orders", 100)
        .await
        .last()
        .unwrap();
    drop((sidecar, lost));

    let shell = Shell::on(&empty).with("ABOVE", last.to_string());
    shell.clone().with("LONGEST_TTL", "1s").run(prepare).await;
    let sidecar = on(&empty).start().await;
    sidecar
        .says("the warehouse has tables and the store has none")
        .await;
    shell.with("SIDECAR", sidecar.http()).run(adopt).await;
    let orders = sidecar.api().table("orders").await;
    assert_eq!(
        (orders.committers().await, orders.id),
        (vec!["before".into()], table.id)
    );
    assert!(token_of(&sidecar.client(), lasting("orders", 600)).await > last);
}

#[tokio::test]
async fn a_sidecar_that_sees_the_revision_fall_bars_the_store_before_it_asks_for_a_restart() {
    let ([backup, _], [.., restore, _]) = (commands("Backup"), commands::<5>("Restore"));
    let (etcd, dir) = (Etcd::start(1).await, tempfile::tempdir().unwrap());
    let (sidecar, snapshot) = (Sidecar::on(&etcd).await, dir.path().join("backup"));
    let shell = Shell::on(&etcd).with("BACKUP", &snapshot);
    shell.run(backup).await;
    let last = cycle(&sidecar.client(), "a", 20).await[19];
    assert_eq!(sidecar.status_of("/healthz").await, 200);

    etcd.restore(&snapshot).await;
    until("the liveness probe to fail", async || {
        sidecar.status_of("/healthz").await == 503
    })
    .await;
    assert_eq!(sidecar.status_of("/servingz").await, 503);
    refuses_to_start(&sidecar, "admin restore").await;

    let shell = shell.with("ABOVE", last.to_string());
    shell.with("LONGEST_TTL", "1s").run(restore).await;
    sidecar.restart().await;
    assert!(cycle(&sidecar.client(), "a", 1).await[0] > last);
}
