//! Object stores by their other addresses and settings.

use std::process::Command;

use leasegate_tests::paimon_clients::tools;
use leasegate_tests::process::{Port, Process, until};
use leasegate_tests::proxy::Proxy;
use leasegate_tests::rest::{Answer, HTTP};
use leasegate_tests::s3::S3;
use leasegate_tests::sidecar::{Builder, Sidecar};
use leasegate_tests::tls::{Authority, Identity};

/// An account signature made with the test's own key, for the calls that object_store lacks.
const SAS: &str = "sv=2019-12-12&ss=b&srt=sco&sp=rwlc&se=2099-01-01T00:00:00Z&sig=GFt1QaztclCVaC%2B6E42PO66XRjsY1cC0p7qq1Bg%2FEW8%3D";

/// Commits to a table, reads its history from the files, and drops it.
async fn serves(builder: Builder, warehouse: &str) -> Sidecar {
    let builder = builder.warehouse(warehouse).args(["--drop-retention=0s"]);
    let sidecar = builder.start().await;
    let table = sidecar.first_table("t", &[]).await;
    table.append("writer", 3).await;
    assert_eq!(table.committers().await, ["writer"; 3]);
    let place = table.get("").await.ok()["path"].to_string();
    assert!(place.starts_with(&format!("\"{warehouse}/")), "{place}");
    table.api.delete(&table.path).await.ok();
    sidecar
}

#[tokio::test]
async fn s3a_works_with_a_profile_and_a_read_that_times_out_is_sent_again() {
    let (s3, dir) = (S3::start().await, tempfile::tempdir().unwrap());
    let link = Proxy::to(s3.endpoint()["http://".len()..].parse().unwrap()).await;
    let (keys, rest): (Vec<_>, _) = s3.env().into_iter().partition(|it| it.0.contains("_KEY"));
    let keys = keys
        .iter()
        .map(|(name, value)| format!("{} = {value}\r\n", name.to_lowercase()));
    let file = dir.path().join("credentials");
    std::fs::write(
        &file,
        format!(
            "[other]\naws_access_key_id=x\n[lake]\n{}",
            String::from_iter(keys)
        ),
    )
    .unwrap();
    let builder =
        (rest.into_iter()).fold(Sidecar::builder(), |builder, it| builder.env(it.0, it.1));
    let builder = (builder
        .env("AWS_PROFILE", "lake")
        .env("AWS_SHARED_CREDENTIALS_FILE", &file))
    .env("AWS_ENDPOINT_URL", link.url())
    .env("AWS_ENDPOINT_URL_S3", link.url())
    // If the profile were not read, this is where the keys would be looked for.
    .env("AWS_METADATA_ENDPOINT", link.url());
    let sidecar = serves(builder, "s3a://lake/w").await;

    let table = sidecar.api().create_table("slow", &[]).await;
    table.append("writer", 1).await;
    link.forget_open_connections();
    table.get("/tags").await.ok();
}

#[tokio::test]
async fn aws_ca_bundle_is_trusted() {
    let ca = Authority::generate();
    let Identity(certificate, key) = ca.issue("s3");
    // Any server with that certificate will do, since only the handshake is in question.
    let flags = ["--tls-cert", &certificate, "--tls-key", &key];
    let server = Sidecar::builder().args(flags).start().await;
    let builder = (Sidecar::builder().warehouse("s3://lake/w"))
        .env(
            "AWS_ENDPOINT_URL",
            format!("https://{}", server.http_address()),
        )
        .env("AWS_ACCESS_KEY_ID", "a")
        .env("AWS_SECRET_ACCESS_KEY", "b")
        .env("NO_PROXY", "127.0.0.1");
    builder.clone().refuses("error sending request").await;
    builder.env("AWS_CA_BUNDLE", ca.file()).refuses("404").await;
}

#[tokio::test]
async fn azure_works() {
    let (port, dir) = (Port::reserve(), tempfile::tempdir().unwrap());
    let key = "dGVzdC1rZXk=";
    let mut command = Command::new(tools().join("azurite/node_modules/.bin/azurite-blob"));
    command
        .current_dir(&dir)
        .env("AZURITE_ACCOUNTS", format!("lake:{key}"));
    command.args([
        "--inMemoryPersistence",
        "--disableTelemetry",
        "--skipApiVersionCheck",
    ]);
    command.args([
        "--blobHost=127.0.0.1",
        &format!("--blobPort={}", port.number()),
    ]);
    let azurite = Process::spawn("azurite", command);
    azurite.wait_for_line("successfully listens").await;
    let endpoint = format!("http://{}/lake", port.address());
    let create = format!("{endpoint}/tables?restype=container&{SAS}");
    assert_eq!(Answer::to(HTTP.put(create)).await.status, 201);

    let builder = (Sidecar::builder().env("AZURE_STORAGE_ACCOUNT_KEY", key))
        .env("AZURE_STORAGE_ENDPOINT", &endpoint)
        .env("AZURE_ALLOW_HTTP", "true")
        .env("NO_PROXY", "127.0.0.1");
    for scheme in ["abfs", "abfss"] {
        let warehouse = format!("{scheme}://tables@lake.dfs.core.windows.net/{scheme}");
        let _sidecar = serves(builder.clone(), &warehouse).await;
        let list = format!("{endpoint}/tables?restype=container&comp=list&prefix={scheme}/&{SAS}");
        until("the dropped table's files to go", async || {
            let listed = HTTP.get(&list).send().await.unwrap().text().await.unwrap();
            listed.contains("_leasegate-warehouse") && !listed.contains("snapshot-")
        })
        .await;
    }
}
