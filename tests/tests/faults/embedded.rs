//! A sidecar on the embedded store, killed at random and out of space.

use std::process::Command;

use leasegate_client::metadata::Path;
use leasegate_tests::process::Process;
use leasegate_tests::sdk::{lasting, token_of};
use leasegate_tests::sidecar::{self, Sidecar};

use crate::traffic::{Routes, Traffic};
use crate::{check, pause, seeded};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nothing_acknowledged_is_lost_to_kill_9_at_random_moments() {
    let (mut rng, sidecar) = (seeded(), Sidecar::embedded().await);
    let (grpc, http) = (vec![sidecar.url()], vec![sidecar.http()]);
    let traffic = Traffic::start(vec![Routes { grpc, http }], &mut rng).await;
    for _ in 0..25 {
        pause(&mut rng, 50..500).await;
        traffic.recorder().fault("kill -9".into());
        if rng.u8(..3) == 0 {
            // And again, while it recovers.
            sidecar.respawn();
            pause(&mut rng, 0..60).await;
        }
        sidecar.restart().await;
    }
    check::all(&traffic.finish().await, "embedded");
}

/// A limit on file size stands in for the full disk, since mounting a small one needs root.
#[tokio::test]
async fn a_full_disk_refuses_writes_by_name_and_loses_nothing() {
    let sidecar = Sidecar::embedded().await;
    let client = sidecar.client();
    let token = token_of(&client, lasting("held", 600)).await;
    sidecar.kill();

    let mut limited = Command::new("bash");
    limited.current_dir(sidecar.dir());
    limited.args([
        "-c",
        r#"trap '' XFSZ; ulimit -f 4096; exec "$@""#,
        "limited",
    ]);
    limited
        .arg(sidecar::binary())
        .args(["serve", "--http", "127.0.0.1:0"]);
    limited
        .args(["--listen", &sidecar.endpoint(), "--data-dir"])
        .arg(sidecar.data_dir());
    let limited = Process::spawn("the sidecar on a small disk", limited);
    limited.wait_for_line("leasegate is serving").await;

    let (metadata, body) = (sidecar.client().metadata(), vec![7; 100_000]);
    let path = |index: usize| Path::root().child("blob", index.to_string());
    let mut stored = 0;
    let error = loop {
        match metadata.create(&path(stored), body.clone()).await {
            Ok(_) => stored += 1,
            Err(error) => break error,
        }
        assert!(stored < 100, "the disk never filled");
    };
    assert!(stored > 0 && !error.is_unknown(), "{error}");
    assert!(error.to_string().contains("no space"), "{error}");
    assert!(client.check("held", token).await.unwrap().held);

    limited.kill();
    sidecar.restart().await;
    for index in 0..stored {
        assert_eq!(metadata.get(&path(index)).await.unwrap().body, body);
    }
    metadata
        .create(&path(stored), body)
        .await
        .expect("the refused name is free");
    client.renew("held", token).await.unwrap();
}
