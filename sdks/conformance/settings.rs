//! The `LEASEGATE_*` variables, and the ways to connect that they name.

use std::process::Command;

use leasegate_tests::cli::{assert_says, ran};
use leasegate_tests::paimon_clients::output;
use leasegate_tests::sidecar::Sidecar;
use leasegate_tests::tls::Authority;

use crate::driver::Sdk;

const SECRET: &str = "a-secret-for-the-conformance-suite";

async fn openssl(ca: &Authority, line: &str) {
    let mut command = Command::new("openssl");
    command.args(line.split(' ')).current_dir(ca.dir());
    output(command).await;
}

pub async fn mutual_tls_and_a_token(sdk: &Sdk) {
    let ca = Authority::generate();
    let (server, client) = (ca.issue("server"), ca.issue("client"));
    let file = |name| ca.dir().join(name).display().to_string();
    // The forms in which cert-manager writes keys. The RSA certificate is its own authority.
    openssl(&ca, "ec -in client.key -out ec.key").await;
    openssl(&ca, "genrsa -traditional -out rsa.key 2048").await;
    let own = "req -x509 -key rsa.key -out rsa.pem -subj /CN=rsa -addext basicConstraints=CA:false";
    openssl(&ca, own).await;
    let trusted = ca.pem() + &std::fs::read_to_string(file("rsa.pem")).unwrap();
    let sidecar = Sidecar::builder()
        .args(["--tls-cert", &server.0, "--tls-key", &server.1])
        .args(["--tls-client-ca", &ca.write("trusted.pem", &trusted)])
        .tokens(format!(
            "token job {SECRET}\n  write lease:r lease:none meta:t:x\n"
        ))
        .start()
        .await;
    let token_file = ca.write("token", &format!("\u{feff}{SECRET}\r\n"));
    let (endpoint, ca_file) = (sidecar.endpoint(), ca.file());
    let start = |certificate: &str, key: &str, last: &[(&str, &str)]| {
        let tls = [
            ("CA", &*ca_file),
            ("CLIENT_CERT", certificate),
            ("CLIENT_KEY", key),
        ];
        sdk.start(&[&[("ENDPOINT", &*endpoint)], &tls[..], last].concat())
    };

    for (certificate, key, token) in [
        (&client.0, &client.1, ("AUTH_TOKEN", SECRET)),
        (&client.0, &file("ec.key"), ("AUTH_TOKEN_FILE", &token_file)),
        (&file("rsa.pem"), &file("rsa.key"), ("AUTH_TOKEN", SECRET)),
    ] {
        let mut it = start(certificate, key, &[token]);
        it.take(9000).await;
        it.says("release", "ok").await;
        it.fails("acquire me other 9000 0 exclusive", "denied", "other")
            .await;
        it.fails("get t:x", "not_found", "").await;
        it.fails("create t:y no", "denied", "").await;
        it.says("watch r", "ok").await;
    }
    let mut it = start(
        &client.0,
        &client.1,
        &[("AUTH_TOKEN", "not-the-secret-of-anyone")],
    );
    it.fails("acquire me r 9000 0 exclusive", "denied", "")
        .await;
    it.fails("watch r", "denied", "").await;

    let stranger = Authority::generate();
    let untrusting = [
        ("CA", &*stranger.file()),
        ("AUTH_TOKEN", SECRET),
        ("TIMEOUT", "0s"),
    ];
    let mut it = start(&client.0, &client.1, &untrusting);
    it.fails("acquire me r 9000 0 exclusive", "unavailable", "")
        .await;
}

pub async fn a_unix_socket(sdk: &Sdk) {
    let dir = tempfile::tempdir().unwrap();
    let address = format!("unix:{}/lease gate.sock", dir.path().display());
    let _sidecar = Sidecar::builder().listen(&address).start().await;
    let mut it = sdk.start(&[
        ("ENDPOINT", &format!(" \"{address}\"\r")),
        ("TIMEOUT", "1 Min 5s"),
    ]);
    it.take(9000).await;
    it.says("create t:x one", "ok 1 one").await;
    it.ends().await;
}

pub async fn a_wrong_variable_is_named(sdk: &Sdk) {
    for (name, value, cause) in [
        ("ENDPOINT", "127.0.0.1", "port is missing"),
        ("ENDPOINT", "ftp://127.0.0.1:1", "use host:port"),
        ("TIMEOUT", "5", "300ms, 10s or 5m"),
        ("CA", "/no/such/ca.pem", "/no/such/ca.pem"),
        ("AUTH_TOKEN_FILE", "/no/such/token", "/no/such/token"),
    ] {
        let ran = ran(sdk.command(&[(name, value)])).await;
        assert_ne!(ran.status, 0, "{name}={value}");
        assert_says(&ran.stderr, &[cause]);
    }
}
