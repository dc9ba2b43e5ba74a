//! TLS, users and passwords on the way to etcd.

use std::time::Duration;

use etcd_client::Permission;
use leasegate::store::{EtcdConfig, EtcdTls, StoreError, open_etcd};
use leasegate_tests::assert_matches;
use leasegate_tests::etcd::Etcd;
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
    let etcd = Etcd::start_with(1, &[&certificate, &key, &trusted, "--client-cert-auth"]).await;
    let open = async |trusted: String, identity| {
        let mut config = EtcdConfig::new([etcd.address(0).to_string()]);
        let ca = Some(trusted.into());
        config.tls = Some(EtcdTls { ca, identity });
        open_etcd(config).await
    };
    let identity = || Some(ca.issue("sidecar").pems());
    let good = open(ca.pem(), identity()).await.unwrap();
    write_eventually(&good, "k").await;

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
    let etcd = Etcd::start_with(1, &["--bcrypt-cost=4"]).await;
    let mut admin = etcd.client(0).await;
    for name in ["root", "sidecar"] {
        admin.role_add(name).await.unwrap();
        admin.user_add(name, "secret", None).await.unwrap();
        admin.user_grant_role(name, name).await.unwrap();
    }
    let rights = Permission::read_write("/leasegate/").with_prefix();
    admin
        .role_grant_permission("sidecar", rights)
        .await
        .unwrap();
    admin.auth_enable().await.unwrap();
    let open = async |password: Option<&str>| {
        let mut config = EtcdConfig::new(etcd.urls());
        config.user = password.map(|password| ("sidecar".into(), password.into()));
        open_etcd(config).await
    };
    for (password, cause) in [(None, "user name is empty"), (Some("wrong"), "password")] {
        let refusal = open(password).await.err().unwrap().to_string();
        assert!(
            refusal.contains(cause) && !refusal.contains("wrong"),
            "{refusal}"
        );
    }

    let store = open(Some("secret")).await.unwrap();
    let (first, _) = tokio::join!(write(&store, "w/a", ""), write(&store, "b", ""));
    let mut changes = store.watch(under("w/"), first);
    events_until(&mut changes, first).await;
    assert!(store.status().await.unwrap().size_bytes > 0);

    // Setting a password ends all of that user's tokens, as their expiry does.
    let root = etcd_client::ConnectOptions::new().with_user("root", "secret");
    let root = root.with_timeout(Duration::from_secs(30));
    let mut admin = etcd_client::Client::connect(etcd.urls(), Some(root))
        .await
        .unwrap();
    admin
        .user_change_password("sidecar", "secret")
        .await
        .unwrap();
    let last = write(&store, "w/a", "again").await;
    assert_eq!(events_until(&mut changes, last).await.len(), 1);
}
