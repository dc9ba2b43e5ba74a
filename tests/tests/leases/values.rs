//! Flags and variables, as people type them.

use leasegate_tests::cli::{assert_says, exits, ran};
use leasegate_tests::sdk::{ask, token_of};
use leasegate_tests::sidecar::{self, Sidecar};

#[tokio::test]
async fn a_sidecar_starts_on_the_values_that_an_environment_file_gives() {
    let home = tempfile::tempdir().unwrap();
    let mut builder = Sidecar::builder().env("HOME", home.path());
    for (name, value) in [
        ("LOG", "Warning"),
        ("LOG_FORMAT", "JSON\r"),
        ("TURNS", "1"),
        ("WAREHOUSE", "~/wh"),
        ("ETCD_QUOTA", "8GiB"),
        ("METADATA_RETENTION", "6M"),
        ("COMMIT_WAIT", "\"2 Seconds\""),
        ("JAEGER_UI", "127.0.0.1:9"),
        ("UPSTREAM", ""),
        ("TLS_KEY", " "),
        ("AUTH_FILE", ""),
        // The harness gives --data-dir, which overrules these.
        ("ETCD", "127.0.0.1:9"),
        ("ETCD_CA", "missing.pem"),
    ] {
        builder = builder.env(format!("LEASEGATE_{name}"), value);
    }
    let sidecar = builder.start().await;
    let table = sidecar.first_table("t", &[]).await;
    assert!(table.dir().await.starts_with(home.path().join("wh")));
    assert!(table.lock("writer").await.acquired());
    let token = token_of(&sidecar.client(), ask("r", "a")).await;
    sidecar.client().revoke("r", token).await.unwrap();
    sidecar.says(r#""target":"leasegate::audit""#).await;
    let notes = [
        "--metadata-retention 6M is read as months",
        "write 6m",
        "LEASEGATE_AUTH_FILE is empty",
    ];
    assert_says(&sidecar.log(), &notes);
}

#[tokio::test]
async fn a_value_that_cannot_be_read_as_meant_is_refused_by_name() {
    for (flag, cause) in [
        ("--log=wran", "write a level"),
        ("--etcd-quota=8,5GB", "8GiB"),
        ("--commit-wait=1M", "minutes are 1m"),
        ("--outage-wait=15", "write a duration"),
        ("--warehouse=~alice/wh", "no shell has expanded"),
        ("--auth-file=$SECRETS/tokens", "no shell has expanded"),
    ] {
        let sidecar = Sidecar::builder().args([flag]).spawn();
        assert_eq!(sidecar.process().exited().await.code(), Some(2), "{flag}");
        assert_says(&sidecar.log(), &[flag.split('=').next().unwrap(), cause]);
    }
}

#[tokio::test]
async fn a_flag_overrules_its_rivals_variable_but_two_of_a_kind_are_refused() {
    let sidecar = Sidecar::embedded().await;
    let waited = exits(&sidecar, 0, "acquire r --wait 5M").await;
    assert_says(&waited.stderr, &["--wait 5M is read as months", "write 5m"]);

    let mut create = sidecar.command(["meta", "create", "t:x", "--body=typed", "--auth-token=a"]);
    create.envs([
        ("LEASEGATE_BODY_FILE", "missing"),
        ("LEASEGATE_AUTH_TOKEN_FILE", "missing"),
    ]);
    create.env("LEASEGATE_TIMEOUT", "");
    ran(create).await.exits(0);
    assert_eq!(
        exits(&sidecar, 0, "meta get t:x --raw").await.stdout,
        "typed"
    );

    let mut both = sidecar::command();
    both.args(["admin", "status"]).envs([
        ("LEASEGATE_ETCD", "127.0.0.1:9"),
        ("LEASEGATE_DATA_DIR", "missing"),
    ]);
    assert_says(
        &ran(both).await.exits(2).stderr,
        &[
            "--etcd is set by LEASEGATE_ETCD",
            "--data-dir is set by LEASEGATE_DATA_DIR",
        ],
    );
}
