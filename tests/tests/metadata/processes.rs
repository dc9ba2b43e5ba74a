//! Real sidecar processes, with races that are left to chance and faults that are real.

use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use leasegate::store::{self, SharedStore};
use leasegate_client::metadata::{Metadata, Refusal::*};
use leasegate_client::{Acquire, Client};
use leasegate_tests::cli::assert_says;
use leasegate_tests::deployment::Deployment;
use leasegate_tests::process::{PATIENCE, Process, eventually};
use leasegate_tests::proxy::Proxy;
use leasegate_tests::rest::{HTTP, text_of};
use leasegate_tests::sdk::{guard_of, path, token_of};
use leasegate_tests::sidecar::Sidecar;

use crate::pair::refusal;
use crate::stored;

/// Makes two tests of each body: one sidecar on the embedded store, and two on etcd.
macro_rules! on_both_stores {
    ($($bodies:tt)+) => {leasegate_tests::two_tests_each!(
        #[tokio::test]
        embedded: leasegate_tests::deployment::Deployment::embedded().await,
        etcd: leasegate_tests::deployment::Deployment::on_etcd(1, 2).await;
        $($bodies)+
    );};
}
pub(crate) use on_both_stores;

on_both_stores!(
    a_thousand_races_leave_no_orphan_and_one_rename,
    a_holder_frozen_past_its_ttl_cannot_write,
    a_write_whose_reply_was_lost_is_applied_once,
    alters_that_share_a_call_each_get_their_own_answer,
);

/// Kills the sidecars, and opens their store.
pub async fn stop_and_open(deployment: &Deployment) -> SharedStore {
    deployment.sidecars.iter().for_each(Sidecar::kill);
    match &deployment.etcd {
        Some(etcd) => etcd.store().await,
        None => store::open_embedded(deployment.sidecar(0).data_dir()).unwrap(),
    }
}

fn trees(deployment: &Deployment) -> [Metadata; 2] {
    let patient = |index| {
        Client::builder(&deployment.sidecar(index).endpoint()).timeout(Duration::from_secs(60))
    };
    [0, 1].map(|index| patient(index).lazy().unwrap().metadata())
}

async fn a_thousand_races_leave_no_orphan_and_one_rename(deployment: Deployment) {
    let [a, b] = &trees(&deployment);
    let race = async |round: usize| {
        let create = async |text: String| a.create(&path(&text), "").await.unwrap();
        let database = create(format!("db:{round}")).await;
        let (table, to) = (database.path.child("t", "x"), path(&format!("to:{round}")));
        let mut expected = match tokio::join!(a.drop(&database), b.create(&table, "")) {
            (Ok(()), created) => {
                assert_eq!(refusal(created), NotFound);
                vec![]
            }
            (dropped, created) => {
                assert_eq!((refusal(dropped), created.unwrap().version), (NotEmpty, 1));
                vec![format!("db:{round} v1"), format!("{table} v1")]
            }
        };
        let (x, y) = (
            create(format!("x:{round}")).await,
            create(format!("y:{round}")).await,
        );
        let (lost, loser) = match tokio::join!(a.rename(&x, &to), b.rename(&y, &to)) {
            (Ok(_), lost) => (lost, &y),
            (lost, won) => won.map(|_| (lost, &x)).unwrap(),
        };
        assert_eq!(refusal(lost), AlreadyExists);
        expected.extend([format!("{} v1", loser.path), format!("{to} v2")]);
        expected
    };
    let rounds = stream::iter(0..1000).map(race);
    let mut expected = rounds.buffer_unordered(16).concat().await;

    let store = stop_and_open(&deployment).await;
    crate::pair::collect(&store).await;
    let mut keys = stored::keys(&store).await;
    let mut live = stored::take_live(&mut keys);
    live.sort();
    expected.sort();
    assert_eq!((live, keys), (expected, stored::Keys::new()));
}

async fn a_holder_frozen_past_its_ttl_cannot_write(deployment: Deployment) {
    let [_, tree] = trees(&deployment);
    let entity = tree.create(&path("t:x"), "first").await.unwrap();
    let (resource, client) = (&entity.lease_resource, deployment.sidecar(1).client());
    let acquire = |ttl| Acquire::new(resource).ttl(Duration::from_secs(ttl));
    let stale = token_of(&client, acquire(1).wait(PATIENCE))
        .await
        .to_string();

    // It has its token, and is stopped before it can write. Opening a pipe waits for a writer.
    let body = deployment.sidecar(0).dir().join("body");
    let pipe = rustix::fs::FileType::Fifo;
    rustix::fs::mknodat(rustix::fs::CWD, &body, pipe, 0o600.into(), 0).unwrap();
    let mut command = deployment
        .sidecar(0)
        .command(["meta", "import", "t:x", "--token", &stale]);
    command.args(["--id", &entity.id, "--body-file"]).arg(&body);
    let holder = Process::spawn("the holder", command);
    holder.freeze();

    let successor = guard_of(&client, acquire(60).wait(Duration::from_secs(60))).await;
    let written = tree
        .with_token(successor.token())
        .alter(&entity, "successor")
        .await;
    successor.release().await.unwrap();
    holder.thaw();
    tokio::fs::write(&body, "stale").await.unwrap();

    assert_eq!(holder.exited().await.code(), Some(1));
    assert_says(&holder.log(), &["does not hold the lease"]);
    assert_eq!(tree.get(&entity.path).await, written);
}

async fn a_write_whose_reply_was_lost_is_applied_once(deployment: Deployment) {
    let proxy = Proxy::to(deployment.sidecar(0).address()).await;
    let endpoints = format!("{},{}", proxy.address(), deployment.sidecar(1).endpoint());
    let lossy = Client::connect(&endpoints).await.unwrap().metadata();
    let [_, direct] = trees(&deployment);
    let t = lossy.create(&path("t:x"), "first").await.unwrap().path;

    proxy.lose_replies();
    let cut_once_applied = async {
        let applied = async || {
            direct
                .get(&t)
                .await
                .ok()
                .filter(|entity| entity.version > 1)
        };
        eventually("the write to land", applied).await;
        proxy.cut();
    };
    let (answer, ()) = tokio::join!(lossy.import(&t, "second"), cut_once_applied);
    assert_eq!(answer.unwrap().version, 2);
    let mut keys = stored::keys(&stop_and_open(&deployment).await).await;
    assert_eq!(stored::take_live(&mut keys), ["t:x v2 second"]);
}

#[tokio::test]
async fn the_example_counts_all_nine_writers() {
    let deployment = Deployment::embedded().await;
    let counter = crate::example::run(deployment.client()).await.unwrap();
    assert_eq!((&counter.body[..], counter.version), (&b"9"[..], 10));
}

async fn alters_that_share_a_call_each_get_their_own_answer(deployment: Deployment) {
    let [tree, _] = &trees(&deployment);
    let create = async |n: usize| tree.create(&path(&format!("t:{n}")), "").await.unwrap();
    let read = join_all((0..100).map(create)).await;
    tree.alter(&read[3], "first").await.unwrap();
    tree.drop(&read[70]).await.unwrap();
    let altered = join_all(read.iter().map(|it| tree.alter(it, it.id.clone()))).await;
    for (n, (read, altered)) in read.iter().zip(altered).enumerate() {
        match n {
            3 => assert_eq!(refusal(altered), Conflict),
            70 => assert_eq!(refusal(altered), NotFound),
            _ => {
                let stored = tree.get(&read.path).await.unwrap();
                assert_eq!((stored.version, &stored.body[..]), (2, read.id.as_bytes()));
                assert_eq!(altered.unwrap(), stored);
            }
        }
    }
    let metrics = text_of(HTTP.get(format!("{}/metrics", deployment.sidecar(0).http()))).await;
    let counts = [
        r#"call="AlterEach",outcome="ok"} 2"#,
        r#"call="Alter",outcome="ok"} 99"#,
    ];
    assert_says(&metrics, &counts);
}
