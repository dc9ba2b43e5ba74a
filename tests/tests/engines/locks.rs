//! The Java SDK's jar inside an engine, beside that engine's own Netty and protobuf.

use leasegate_tests::process::within;
use leasegate_tests::sdk::{ask, guard_of};
use leasegate_tests::sidecar::Sidecar;

use crate::engine::{Engine, PATIENCE};

pub async fn lock_plug_in(engine: Engine) {
    // A Unix socket needs the jar's native library too.
    let (files, sockets) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let endpoint = format!("unix:{}/sidecar", sockets.path().display());
    let sidecar = Sidecar::builder().listen(&endpoint).start().await;
    let warehouse = files.path().canonicalize().unwrap().display().to_string();
    let table = format!("paimon-lock:{warehouse}/default.db/t");
    let settings = [
        ("warehouse", warehouse),
        ("lock.enabled", "true".into()),
        ("lock.type", "leasegate".into()),
        ("lock.leasegate.endpoint", endpoint),
    ];
    let session = engine.connect(&settings).await;
    session.run("CREATE TABLE t (id INT)").await;

    let client = sidecar.client();
    let rival = guard_of(&client, ask(&table, "rival")).await;
    let make_way = async {
        let waiter = async || {
            client.list(&table, 1, None).await.unwrap().resources[0]
                .waiters
                .pop()
        };
        within(PATIENCE, "the engine to queue", waiter).await;
        assert!(
            !files
                .path()
                .join("default.db/t/snapshot/snapshot-1")
                .exists()
        );
        rival.release().await.unwrap();
    };
    tokio::join!(session.run("INSERT INTO t VALUES (1)"), make_way);
    assert_eq!(session.run("SELECT * FROM t").await, ["1"]);
}
