//! The move from the embedded store to etcd.

use leasegate::store::DEFAULT_PREFIX;
use leasegate_tests::etcd::Etcd;
use leasegate_tests::rest::Api;
use leasegate_tests::sdk::{is_missing, lasting, path, token_of};
use leasegate_tests::sidecar::Sidecar;

use crate::page::{Shell, commands, cycle, refuses_to_start};

fn shell(sidecar: &Sidecar, etcd: &Etcd) -> Shell {
    Shell::on(etcd).with("DATA_DIR", sidecar.data_dir())
}

#[tokio::test]
async fn a_move_keeps_all_metadata_and_tokens_go_on_rising() {
    let [move_store, serve] = commands("Moving to etcd");
    let (etcd, old) = tokio::join!(Etcd::start(1), Sidecar::embedded());
    let (shell, client) = (shell(&old, &etcd), old.client());
    let metadata = client.metadata().with_parents();
    let mut entities = Vec::new();
    for index in 0..60 {
        // The largest bodies, so that no two fit in one request to etcd.
        let body = vec![index; if index < 4 { 1 << 20 } else { 100 }];
        let at = path(&format!("catalog:lake/table:é{index}"));
        entities.push(metadata.create(&at, body).await.unwrap());
    }
    let (once, read) = (metadata.with_request_id("once"), entities.pop().unwrap());
    let altered = once.alter(&read, "second").await.unwrap();
    let table = old.first_table("t", &[]).await;
    assert!(table.commit("before").await.success());
    cycle(&client, "orders", 300).await;
    let holder = client.acquire(lasting("orders", 5)).await.unwrap();

    shell.refuses(move_store, "stop it first").await;
    old.terminate().await;
    shell.run(move_store).await;
    assert!(!holder.is_held());
    let new = shell.serve(serve).await;

    assert!(cycle(&new.client, "orders", 1).await[0] > holder.token());
    let metadata = new.client.metadata();
    for entity in entities.iter().chain([&altered]) {
        assert!(
            metadata.get(&entity.path).await.unwrap() == *entity,
            "{}",
            entity.path
        );
    }
    let history = metadata.history(&altered.path, None).await.unwrap();
    assert_eq!(history.entities.len(), 2);
    let repeated = metadata
        .with_request_id("once")
        .alter(&read, "second")
        .await;
    assert_eq!(repeated.unwrap(), altered);
    let table = table.through(Api(new.http.clone()));
    assert!(table.commit("after").await.success());
    assert_eq!(table.committers().await, ["before", "after"]);

    refuses_to_start(&old, "was moved to etcd").await;
    let again = shell.with("LEASEGATE_ETCD_PREFIX", "/leasegate/another/");
    again.refuses(move_store, "was moved to etcd").await;
}

#[tokio::test]
async fn an_interrupted_move_is_never_served_and_can_be_run_again() {
    let [move_store, serve] = commands("Moving to etcd");
    let (etcd, old) = tokio::join!(Etcd::start(1), Sidecar::embedded());
    let (shell, client) = (shell(&old, &etcd), old.client());
    let metadata = client.metadata();
    let doomed = metadata.create(&path("t:doomed"), "").await.unwrap();
    let token = token_of(&client, lasting("long", 3600)).await;
    old.terminate().await;
    let interrupted = shell.spawn(move_store);
    interrupted.wait_for_line("waiting 1h").await;
    interrupted.kill();
    let early = Sidecar::builder().etcd(etcd.endpoints());
    early.refuses("admin move").await;

    old.restart().await;
    assert!(client.release("long", token).await.unwrap());
    metadata.drop(&doomed).await.unwrap();
    let last = cycle(&client, "long", 50).await[49];
    old.terminate().await;
    shell.run(move_store).await;
    let new = shell.serve(serve).await;
    assert!(cycle(&new.client, "long", 1).await[0] > last);
    assert!(is_missing(new.client.metadata().get(&doomed.path).await));
}

#[tokio::test]
async fn a_move_overwrites_nothing_and_invents_no_source() {
    let [move_store, _] = commands("Moving to etcd");
    let (etcd, old) = tokio::join!(Etcd::start(1), Sidecar::embedded());
    let resident = Sidecar::on(&etcd).await;
    let metadata = resident.client().metadata();
    metadata.create(&path("t:resident"), "").await.unwrap();
    old.terminate().await;
    let shell = shell(&old, &etcd);
    shell.refuses(move_store, "already holds").await;
    let mistyped = shell.with("DATA_DIR", old.dir().join("dta"));
    mistyped
        .refuses(move_store, "not a Leasegate data directory")
        .await;
    metadata.get(&path("t:resident")).await.unwrap();
    old.restart().await;
}

#[tokio::test]
async fn a_move_keeps_what_a_sidecar_wrote_before_it_saw_the_mark() {
    let [move_store, _] = commands("Moving to etcd");
    let (etcd, old) = tokio::join!(Etcd::start(1), Sidecar::embedded());
    let resident = Sidecar::on(&etcd).await;
    resident.terminate().await;
    old.terminate().await;
    let moving = shell(&old, &etcd).spawn(move_store);
    moving.wait_for_line("stopping any sidecar").await;
    moving.freeze();
    let (mut client, late) = (etcd.client(0).await, format!("{DEFAULT_PREFIX}late"));
    client.put(&*late, "", None).await.unwrap();
    moving.thaw();

    assert_eq!(moving.exited().await.code(), Some(1));
    assert!(moving.log().contains("already holds"), "{}", moving.log());
    assert_eq!(client.get(late, None).await.unwrap().count(), 1);
    tokio::join!(resident.restart(), old.restart());
}
