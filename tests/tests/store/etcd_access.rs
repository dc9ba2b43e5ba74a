//! TLS, users and passwords on the way to etcd.

use std::sync::Arc;

use futures::{FutureExt, StreamExt};
use leasegate::pems::Pems;
use leasegate::store::{EtcdConfig, StoreError, open_etcd};
use leasegate_client::Change;
use leasegate_tests::assert_matches;
use leasegate_tests::etcd::{Etcd, PASSWORD, USER};
use leasegate_tests::sdk::{ask, token_of};
use leasegate_tests::sidecar::Sidecar;
use leasegate_tests::tls::{Authority, Identity};

use crate::{events_until, try_write, under, write, write_eventually};

#[tokio::test]
async fn mutual_tls_admits_only_the_right_certificates() {
    let ca = Authority::generate();
    let Identity(certificate, key) = ca.issue("etcd");
    let files = [
        ("cert", certificate),
        ("key", key),
        ("trusted-ca", ca.file()),
    ];
    let [certificate, key, trusted] = files.map(|(name, path)| format!("--{name}-file={path}"));
    let etcd = Etcd::start_with(
        1,
        &[
            &certificate,
            &key,
            &trusted,
            "--client-cert-auth",
            "--quota-backend-bytes=3000000",
        ],
    )
    .await;
    let open = async |trusted: String, identity| {
        let mut config = EtcdConfig::new([etcd.address(0).to_string()]);
        let ca = Some(trusted.into());
        config.tls = Some(Pems { ca, identity });
        open_etcd(config).await
    };
    let identity = || Some(ca.issue("sidecar").pems());
    let good = open(ca.pem(), identity()).await.unwrap();
    write_eventually(&good, "k").await;
    assert_eq!(good.status().await.unwrap().quota_bytes, Some(3_000_000));

    let anonymous = open(ca.pem(), None).await.unwrap();
    let wary = open(Authority::generate().pem(), identity()).await.unwrap();
    let (anonymous, wary) = tokio::join!(try_write(&anonymous, "k", ""), try_write(&wary, "k", ""));
    assert_matches!(anonymous, Err(StoreError::Unavailable(_)));
    let wary = wary.unwrap_err().to_string();
    assert!(wary.contains("certificate"), "{wary}");
    let garbled = open(ca.pem(), Some((b"x".into(), b"y".into()))).await;
    assert!(garbled.err().unwrap().to_string().contains("TLS"));
}

#[tokio::test]
async fn a_user_confined_to_the_prefix_can_work_and_outlives_its_token() {
    let etcd = Etcd::start(1).await;
    etcd.turn_authentication_on().await;
    let open = async |password: Option<&'static str>| {
        let mut config = EtcdConfig::new(etcd.urls());
        config.user =
            password.map(|password| (USER.into(), Arc::new(move || Ok(password.into())) as _));
        open_etcd(config).await
    };
    for (password, cause) in [(None, "user name is empty"), (Some("wrong"), "password")] {
        let refusal = open(password).await.err().unwrap().to_string();
        assert!(
            refusal.contains(cause) && !refusal.contains("wrong"),
            "{refusal}"
        );
    }

    let store = open(Some(PASSWORD)).await.unwrap();
    let (first, _) = tokio::join!(write(&store, "w/a", ""), write(&store, "b", ""));
    let mut changes = store.watch(under("w/"), first);
    events_until(&mut changes, first).await;
    assert!(store.status().await.unwrap().size_bytes > 0);

    // Setting a password ends all of that user's tokens, as their expiry does.
    change_password(&etcd, PASSWORD).await;
    let last = write(&store, "w/a", "again").await;
    assert_eq!(events_until(&mut changes, last).await.len(), 1);
}

async fn change_password(etcd: &Etcd, password: &str) {
    let root = etcd_client::ConnectOptions::new().with_user("root", PASSWORD);
    let root = etcd_client::Client::connect(etcd.urls(), Some(root)).await;
    root.unwrap()
        .user_change_password(USER, password)
        .await
        .unwrap();
}

#[tokio::test]
async fn authentication_is_turned_on_and_a_password_rotated_under_a_running_sidecar() {
    let etcd = Etcd::start(1).await;
    let flags = ["--etcd-user", USER, "--etcd-password-file", "password"];
    let sidecar = Sidecar::builder()
        .etcd(etcd.endpoints())
        .args(flags)
        .unstarted();
    let file = sidecar.dir().join("password");
    std::fs::write(&file, PASSWORD).unwrap();
    sidecar.restart().await;
    let client = sidecar.client();
    let token = token_of(&client, ask("r", "a")).await;
    let mut changes = client.watch("").await.unwrap();

    etcd.turn_authentication_on().await;
    client.renew("r", token).await.unwrap();
    std::fs::write(&file, "rotated\n").unwrap();
    change_password(&etcd, "rotated").await;
    assert!(client.release("r", token).await.unwrap());
    while !matches!(changes.next().await.unwrap().unwrap(), Change::Ended(_)) {}
}

#[tokio::test]
async fn one_name_for_all_members_leads_past_a_frozen_one() {
    let etcd = Etcd::start(3).await;
    let frozen = (etcd.leader().await + 1) % 3;
    // By itself the name leads to the first of its addresses, each time.
    let mut config = EtcdConfig::new([etcd.url(frozen)]);
    let addresses = Vec::from_iter((0..3).map(|next| etcd.address((frozen + next) % 3)));
    config.resolver = Arc::new(move |_| std::future::ready(addresses.clone()).boxed());
    etcd.freeze(frozen);
    write_eventually(&open_etcd(config).await.unwrap(), "k").await;
}
