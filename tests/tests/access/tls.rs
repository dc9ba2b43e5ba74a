//! TLS on the listeners, to the upstream and to etcd.

use leasegate_client::Client;
use leasegate_tests::cli::{assert_says, said_by};
use leasegate_tests::etcd::Etcd;
use leasegate_tests::process::until;
use leasegate_tests::rest::{Answer, HTTP, text_of};
use leasegate_tests::sidecar::{self, Builder, Sidecar};
use leasegate_tests::tls::{Authority, Identity};

use crate::support::{Guarded, denied, lasting, secret};

pub fn serving(identity: &Identity) -> Builder {
    Sidecar::builder().args(["--tls-cert", &identity.0, "--tls-key", &identity.1])
}

pub fn mutual(ca: &Authority) -> Builder {
    serving(&ca.issue("server")).args(["--tls-client-ca", &ca.file()])
}

fn grpc(
    sidecar: &Sidecar,
    ca: &Authority,
    identity: Option<&Identity>,
) -> leasegate_client::Builder {
    let builder = Client::builder(&sidecar.endpoint()).ca(ca.pem());
    let builder = builder.timeout(std::time::Duration::ZERO);
    match identity.map(Identity::pems) {
        Some((certificate, key)) => builder.identity(certificate, key),
        None => builder,
    }
}

/// The status, or 0 for no answer.
async fn https(sidecar: &Sidecar, ca: &Authority, identity: Option<&Identity>, path: &str) -> u16 {
    let mut statuses = Vec::new();
    for client in [
        reqwest::Client::builder(),
        reqwest::Client::builder().http1_only(),
    ] {
        let root = reqwest::Certificate::from_pem(ca.pem().as_bytes()).unwrap();
        let mut client = client.no_proxy().tls_certs_only([root]);
        if let Some((certificate, key)) = identity.map(Identity::pems) {
            client =
                client.identity(reqwest::Identity::from_pem(&[certificate, key].concat()).unwrap());
        }
        let url = format!("https://{}{path}", sidecar.http_address());
        statuses.push(Answer::to(client.build().unwrap().get(url)).await.status);
    }
    assert_eq!(statuses[0], statuses[1], "HTTP/2 and HTTP/1 differ");
    statuses[0]
}

#[tokio::test]
async fn with_tls_neither_listener_speaks_plain_text() {
    let ca = Authority::generate();
    let sidecar = serving(&ca.issue("server")).start().await;
    grpc(&sidecar, &ca, None).connect().await.unwrap();
    assert_eq!(https(&sidecar, &ca, None, "/v1/config").await, 200);
    assert!(Client::connect(&sidecar.endpoint()).await.is_err());
    assert_eq!(sidecar.api().get("/databases").await.status, 0);
}

#[tokio::test]
async fn mutual_tls_admits_only_certificates_of_its_authority_and_probes() {
    let (ca, stranger) = (Authority::generate(), Authority::generate());
    let sidecar = mutual(&ca).start().await;
    let (good, foreign) = (ca.issue("on-call"), stranger.issue("on-call"));
    let connect = |identity| grpc(&sidecar, &ca, identity).connect();
    denied(connect(None).await, "client certificate");
    assert!(connect(Some(&foreign)).await.is_err());
    for path in ["/v1/config", "/metrics", "/ui/status"] {
        assert_eq!(https(&sidecar, &ca, Some(&good), path).await, 200);
        assert_eq!(https(&sidecar, &ca, None, path).await, 401);
        assert_eq!(https(&sidecar, &ca, Some(&foreign), path).await, 0);
    }
    assert_eq!(https(&sidecar, &ca, None, "/readyz").await, 200);

    let client = grpc(&sidecar, &ca, Some(&good)).lazy().unwrap();
    let token = client.grant(lasting("a")).await.unwrap().lease.token;
    let mut revoke = sidecar.command(["revoke", "a", "--token", &token.to_string()]);
    revoke.args([
        "--ca",
        &ca.file(),
        "--client-cert",
        &good.0,
        "--client-key",
        &good.1,
    ]);
    assert_eq!(said_by(revoke).await.0, 0);
    let logged = sidecar.says("outcome=\"revoked\"").await;
    assert_says(&logged, &["certificate=\"on-call, serial "]);
}

#[tokio::test]
async fn with_tokens_and_mutual_tls_a_caller_needs_both() {
    let ca = Authority::generate();
    let guarded = Guarded::start_from(mutual(&ca), &[]).await;
    let (sidecar, good) = (&guarded.sidecar, ca.issue("client"));
    denied(
        grpc(sidecar, &ca, Some(&good)).connect().await,
        "bearer token",
    );
    let with_token = |identity| {
        grpc(sidecar, &ca, identity)
            .auth_token(secret("admin"))
            .connect()
    };
    denied(with_token(None).await, "client certificate");
    with_token(Some(&good)).await.unwrap();
}

#[tokio::test]
async fn a_renewed_certificate_is_served_without_a_restart() {
    let (old, new) = (Authority::generate(), Authority::generate());
    let (served, next) = (old.issue("server"), new.issue("server"));
    let sidecar = serving(&served).start().await;
    let connected = grpc(&sidecar, &old, None).connect().await.unwrap();

    std::fs::copy(&next.0, &served.0).unwrap();
    let said = sidecar.says("the old ones stay").await;
    assert!(said.contains("is not the key of"), "{said}");
    assert_eq!(https(&sidecar, &old, None, "/healthz").await, 200);
    std::fs::copy(&next.1, &served.1).unwrap();
    sidecar.says("reloaded the certificates").await;
    assert_eq!(https(&sidecar, &new, None, "/healthz").await, 200);
    connected.check("a", 0).await.unwrap();
}

#[tokio::test]
async fn a_bad_file_is_named_at_the_start() {
    let ca = Authority::generate();
    let (Identity(cert, key), other) = (ca.issue("a"), ca.issue("b"));
    let tls = |cert, key| ["--tls-cert", cert, "--tls-key", key];
    for (flags, cause) in [
        (&tls(&key, &key)[..], "a.key: it holds no certificate"),
        (&tls(&cert, &cert), "a.pem: it holds no unencrypted"),
        (&tls(&cert, &other.1), "b.key: it is not the key of"),
        (&["--auth-file", "missing"], "cannot read missing"),
        (&["--auth-file", &ca.write("empty", "")], "holds no token"),
        (&["--auth-file", &key], "line 1"),
        (
            &["--upstream", "http://127.0.0.1:1", "--upstream-ca", &cert],
            "needs https",
        ),
    ] {
        let sidecar = Sidecar::builder().args(flags).spawn();
        assert!(!sidecar.process().exited().await.success());
        let said = sidecar.log();
        assert!(said.contains(cause) && !said.contains("PRIVATE"), "{said}");
    }
}

#[tokio::test]
async fn the_upstream_is_reached_over_mutual_tls() {
    let (ca, stranger) = (Authority::generate(), Authority::generate());
    let (upstream, client) = (mutual(&ca).start().await, ca.issue("front"));
    let url = format!("https://{}", upstream.http_address());
    let front =
        |ca: &Authority| Sidecar::builder().args(["--upstream", &url, "--upstream-ca", &ca.file()]);
    let identity = ["--upstream-cert", &client.0, "--upstream-key", &client.1];

    let anonymous = front(&ca).start().await;
    anonymous
        .api()
        .get("/databases")
        .await
        .fails(401, "client certificate");
    let wary = front(&stranger).args(identity).start().await;
    wary.api().get("/databases").await.fails(503, "certificate");
    let good = front(&ca).args(identity).start().await;
    let api = good.api();
    api.create_database("d").await;
    assert!(api.create_table("t", &[]).await.commit("w").await.success());

    let mut pin = sidecar::command();
    pin.args(["pin", "d.t", "--catalog", &url, "--catalog-ca", &ca.file()]);
    pin.args(["--catalog-cert", &client.0, "--catalog-key", &client.1]);
    let (status, said) = said_by(pin).await;
    assert!(status == 0 && said.contains("scan.snapshot-id=1"), "{said}");
}

#[tokio::test]
async fn etcd_is_reached_over_mutual_tls_with_a_user_and_password() {
    let ca = Authority::generate();
    let (server, client) = (ca.issue("etcd"), ca.issue("sidecar"));
    let flags = [
        ("cert", &server.0),
        ("key", &server.1),
        ("trusted-ca", &ca.file()),
    ];
    let [certificate, key, trusted] = flags.map(|(name, path)| format!("--{name}-file={path}"));
    let flags = [
        &certificate,
        &key,
        &trusted,
        "--client-cert-auth",
        "--bcrypt-cost=4",
    ];
    let etcd = Etcd::start_with(1, &flags).await;
    let password = secret("etcd");
    for command in [
        "endpoint health",
        &format!("user add root:{password}"),
        "user grant-role root root",
        &format!("user add leasegate:{password}"),
        "role add leasegate",
        "role grant-permission leasegate --prefix readwrite /leasegate/",
        "user grant-role leasegate leasegate",
        "auth enable",
    ] {
        let succeeds = async || {
            let mut etcdctl = std::process::Command::new("etcdctl");
            etcdctl.args(["--endpoints", &etcd.url(0), "--cacert", &ca.file()]);
            etcdctl
                .args(["--cert", &client.0, "--key", &client.1])
                .args(command.split(' '));
            said_by(etcdctl).await.0 == 0
        };
        until(command, succeeds).await;
    }
    let ca_file = ca.file();
    let flags = [
        "--etcd-ca",
        &ca_file,
        "--etcd-cert",
        &client.0,
        "--etcd-key",
        &client.1,
        "--etcd-user",
        "leasegate",
    ];
    let builder = Sidecar::builder()
        .etcd(etcd.address(0).to_string())
        .args(flags);

    let wrong = builder
        .clone()
        .env("LEASEGATE_ETCD_PASSWORD", secret("wrong"))
        .spawn();
    assert!(!wrong.process().exited().await.success());
    assert!(wrong.log().contains("password") && !wrong.log().contains(&secret("wrong")));

    let file = ca.write("password", &format!("{password}\n"));
    let guarded = Guarded::start_from(builder.args(["--etcd-password-file", &file]), &[]).await;
    guarded.client("admin").grant(lasting("a")).await.unwrap();
    let mut status = sidecar::command();
    status
        .args([
            "admin",
            "status",
            "--etcd",
            &etcd.url(0),
            "--etcd-password-file",
            &file,
        ])
        .args(flags);
    let (_, said) = said_by(status).await;
    assert!(said.starts_with("revision "), "{said}");

    // Only a caller with a token learns where etcd is.
    etcd.kill(0);
    let readyz = || HTTP.get(guarded.sidecar.http() + "/readyz");
    let told = async || {
        text_of(readyz().bearer_auth(secret("admin")))
            .await
            .contains("etcd")
    };
    until("the cause", told).await;
    assert_eq!(text_of(readyz()).await, "not ready\n");
}
