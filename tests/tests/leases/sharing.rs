//! Shared and counted leases.

use std::cell::Cell;

use futures::future::join_all;
use leasegate_client::metadata::Refusal;
use leasegate_client::{Acquire, Error};
use leasegate_tests::asserts::assert_fields;
use leasegate_tests::cli::{assert_says, exits, ran};
use leasegate_tests::deployment::Deployment;
use leasegate_tests::on_both_stores;
use leasegate_tests::process::{PATIENCE, until};
use leasegate_tests::sdk::{ask, current, guard_of, is_held, path, token_of};
use leasegate_tests::sidecar::Sidecar;
use serde_json::json;

use crate::support::{SECOND, listed, queue, queue_with, run, waiters};

on_both_stores!(
    readers_go_in_by_runs_and_none_passes_a_writer,
    a_semaphore_is_filled_and_never_overfilled,
    a_reader_keeps_an_entity_from_being_written_even_by_itself,
);

async fn readers_go_in_by_runs_and_none_passes_a_writer(deployment: Deployment) {
    let [a, b, c] = deployment.clients();
    let reader = |name| ask("r", name).shared();
    let first = [
        guard_of(&a, reader("1")).await,
        guard_of(&b, reader("2")).await,
    ];
    let writer = queue(&c, "r", "writer").await;
    let late = a.grant(reader("late")).await.unwrap_err();
    assert_says(
        &late.to_string(),
        &["shared by \"1\"", "earlier request waits"],
    );
    let mut run = Vec::new();
    for (client, name) in [(&a, "3"), (&b, "4"), (&b, "5")] {
        run.push(queue_with(client, "r", name, reader(name)).await);
    }
    let last_writer = queue(&a, "r", "last").await;

    let mut tokens = Vec::from_iter(first.iter().map(|it| it.token()));
    let [one, two] = first;
    one.release().await.unwrap();
    assert!(!is_held(&c, "r", tokens[0]).await && is_held(&c, "r", tokens[1]).await);
    assert_eq!(current(&c, "r").await.holder, "2");
    assert_eq!(listed(&c, "r").await.unwrap().lease.unwrap().holder, "2");
    two.release().await.unwrap();
    let writer = writer.await.unwrap().unwrap();
    assert_eq!(waiters(&a, "r").await, ["3", "4", "5", "last"]);
    tokens.push(writer.token());
    writer.release().await.unwrap();

    let run = Vec::from_iter(
        join_all(run)
            .await
            .into_iter()
            .map(|it| it.unwrap().unwrap()),
    );
    let shown = listed(&a, "r").await.unwrap();
    assert_eq!((shown.shared_count, shown.waiter_count), (3, 1));
    assert!(run.iter().map(|it| it.lease()).eq(&shown.shared_leases));
    tokens.extend(run.iter().map(|it| it.token()));
    drop(run);
    tokens.push(last_writer.await.unwrap().unwrap().token());
    assert!(tokens.is_sorted_by(|a, b| a < b), "{tokens:?}");
}

async fn a_semaphore_is_filled_and_never_overfilled(deployment: Deployment) {
    let (clients, inside, most) = (deployment.clients::<3>(), Cell::new(0), Cell::new(0));
    let work = async |index: usize| {
        let mut tokens = Vec::new();
        for _ in 0..4 {
            let acquire = ask("r", "job").limit(3).wait(PATIENCE);
            let guard = guard_of(&clients[index % 3], acquire).await;
            inside.set(inside.get() + 1);
            most.set(most.get().max(inside.get()));
            until("three to hold at once", async || most.get() >= 3).await;
            tokio::time::sleep(SECOND / 100).await;
            inside.set(inside.get() - 1);
            tokens.push(guard.token());
            guard.release().await.unwrap();
        }
        tokens
    };
    let tokens = join_all((0..15).map(work)).await.concat();
    assert_eq!(
        (
            most.get(),
            std::collections::BTreeSet::from_iter(tokens).len()
        ),
        (3, 60)
    );
}

async fn a_reader_keeps_an_entity_from_being_written_even_by_itself(deployment: Deployment) {
    let client = deployment.client();
    let metadata = client.metadata();
    let entity = metadata.create(&path("table:t"), "1").await.unwrap();
    let guard = guard_of(&client, ask(&entity.lease_resource, "backup").shared()).await;
    // One of these is the revision of the marker.
    for token in guard.token()..guard.token() + 10 {
        let refused = metadata.with_token(token).alter(&entity, "2").await;
        assert_eq!(refused.unwrap_err().refusal(), Some(Refusal::LeaseLost));
    }
    let refused = metadata.alter(&entity, "2").await;
    assert_eq!(refused.unwrap_err().refusal(), Some(Refusal::LeaseHeld));
    guard.release().await.unwrap();
    metadata.alter(&entity, "2").await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_crowd_of_readers_goes_in_together_and_no_token_passes_an_etcd_fence() {
    let deployment = Deployment::on_etcd(1, 1).await;
    let (client, mut etcd) = (deployment.client(), deployment.etcd().client(0).await);
    let reader = |_| token_of(&client, ask("r", "reader").shared().wait(PATIENCE));
    let tokens = std::collections::BTreeSet::from_iter(join_all((0..300).map(reader)).await);
    let marker = etcd.get("/leasegate/lease/r/lease", None).await.unwrap();
    let marker = &marker.kvs()[0];
    assert_eq!(tokens.len(), 300);
    assert!(marker.mod_revision() > *tokens.last().unwrap());
    assert!(marker.version() < 200, "{} grants", marker.version());
}

#[tokio::test]
async fn the_commands_share_count_and_list() {
    let sidecar = &Sidecar::embedded().await;
    let first = exits(sidecar, 0, "acquire r --holder a --ttl 5m --limit 2 --json").await;
    assert_fields(&first.json(), json!({"shared": true, "limit": 2}));
    let nested = format!(
        "{:?} run r --shared -- true; echo $?",
        leasegate_tests::sidecar::binary()
    );
    let nested = ran(run(sidecar, "r --shared", &nested)).await.exits(0);
    assert_eq!(nested.stdout, "75\n");
    assert_says(&nested.stderr, &["shared by \"a\"", "limit of 2"]);
    ran(run(
        sidecar,
        "r --shared --holder b --hold-at-least 5m",
        "true",
    ))
    .await
    .exits(0);
    let listed = exits(sidecar, 0, "list").await.stdout;
    assert_says(&listed, &["a (shared, limit 2)", "b (shared)"]);
    assert_fields(
        &exits(sidecar, 0, "list --json").await.json(),
        json!({"shared_count": 2}),
    );
    let revoke = format!("revoke r --token {}", first.json()["token"]);
    exits(sidecar, 0, &revoke).await;
    assert_says(
        &exits(sidecar, 0, "list").await.stdout,
        &["b (shared)", "(closed)"],
    );
    let refused = exits(sidecar, 1, "acquire r --shared --json").await.json();
    assert_says(
        refused["cause"].as_str().unwrap(),
        &["limit of 2", "revoked"],
    );

    for (line, cause) in [
        ("acquire r --limit 1001", "1 to 1000"),
        ("acquire r --limit -1", "1 to 1000"),
        ("acquire r --limit 0", "--shared"),
        ("acquire r s --shared", "are several resources"),
        ("acquire r s r", "\"r\" is named twice"),
    ] {
        assert_says(&exits(sidecar, 2, line).await.stderr, &[cause]);
    }
}

#[tokio::test]
async fn format_1_refuses_the_new_leases_and_names_the_remedy() {
    let etcd = leasegate_tests::etcd::Etcd::start(1).await;
    let sidecar = Sidecar::builder()
        .etcd(etcd.endpoints())
        .format_1()
        .start()
        .await;
    let (client, requests) = (
        sidecar.client(),
        [Acquire::new("r").limit(3), Acquire::all(["s", "t"])],
    );
    for request in requests.clone() {
        let refusal = client.grant(request).await;
        assert!(
            matches!(&refusal, Err(Error::Invalid(why)) if why.contains("admin upgrade")),
            "{refusal:?}"
        );
    }
    sidecar.upgrade().await;
    for request in requests {
        token_of(&client, request).await;
    }
}
