//! A released sidecar that was paused across the upgrade serves until it next reads the format.

use std::path::{Path, PathBuf};

use leasegate_client::Error;
use leasegate_tests::rest::{Api, Table};
use leasegate_tests::sdk::lasting;
use serde_json::json;

use crate::Pair;

const FOREIGN: &str = "a snapshot that is being written by path";

/// A table of one commit, behind whose head lies a file that the catalog did not write.
async fn table_with_foreign_file(api: &Api, name: &str) -> (Table, PathBuf) {
    let table = api.create_table(name, &[]).await;
    assert!(table.commit("first").await.success());
    let file = table.dir().await.join("snapshot/snapshot-2");
    std::fs::write(&file, FOREIGN).unwrap();
    (table, file)
}

fn is_intact(file: &Path) -> bool {
    std::fs::read_to_string(file).is_ok_and(|text| text == FOREIGN)
}

async fn wake_after_the_upgrade(notices: bool) {
    let pair = Pair::start().await;
    let (api, old, new) = (pair.old.api(), pair.old.client(), pair.new.client());
    let (control, overwritten) = table_with_foreign_file(&api, "control").await;
    assert!(control.commit("second").await.success());
    assert!(!is_intact(&overwritten), "on format 1 it destroys the file");

    let (table, file) = table_with_foreign_file(&api, "t").await;
    let commit = table.prepare("second").await;
    let stale = old.grant(lasting("moved", 600)).await.unwrap().lease.token;
    pair.old.freeze();
    pair.new.upgrade().await;
    assert!(new.release("moved", stale).await.unwrap());
    let moved = new.grant(lasting("moved", 600)).await.unwrap().lease;
    let fresh = new.grant(lasting("fresh", 600)).await.unwrap().lease;
    let unseen = pair.new.api().create_table("unseen", &[]).await;
    if !notices {
        // The worst case: its read of the format was answered before the pause, and is never repeated.
        pair.new.terminate().await;
        let mut direct = pair.etcd.client(0).await;
        direct.put("/leasegate/format", "1", None).await.unwrap();
    }

    let rollback = json!({"instant": {"type": "snapshot", "snapshotId": 1}});
    let thaw = async {
        tokio::task::yield_now().await;
        pair.old.thaw();
    };
    let (committed, rolled_back, dropped, took_moved, took_fresh, renewed, ()) = tokio::join!(
        table.send(&commit),
        table.post("/rollback", &rollback),
        api.delete(&table.path),
        old.grant(lasting("moved", 600)),
        old.grant(lasting("fresh", 600)),
        old.renew("moved", stale),
        thaw,
    );
    for answer in [committed, rolled_back, dropped] {
        assert!(matches!(answer.status, 500 | 503), "{answer:?}");
    }
    assert!(took_moved.is_err() && took_fresh.is_err() && renewed.is_err());

    if notices {
        pair.old.says("stopped serving").await;
    } else {
        assert!(matches!(took_fresh, Err(Error::Busy { .. })));
        // It has never seen this table, and "not found" by id would let it purge the directory.
        let by_id = api.get(&format!("/tables/id/{}", unseen.id)).await;
        assert_eq!(by_id.status, 500, "{by_id:?}");
        let mut direct = pair.etcd.client(0).await;
        direct.put("/leasegate/format", "2", None).await.unwrap();
    }
    assert!(is_intact(&file));
    std::fs::remove_file(file).unwrap();
    pair.new.restart().await;
    let table = table.through(pair.new.api());
    assert_eq!(table.committers().await, ["first"]);
    for lease in [moved, fresh] {
        assert!(new.check(&lease.resource, lease.token).await.unwrap().held);
    }
}

#[tokio::test]
async fn it_grants_nothing_wrongly_and_deletes_nothing_before_it_stops() {
    wake_after_the_upgrade(true).await;
}

#[tokio::test]
async fn nor_would_it_if_it_never_read_the_format_again() {
    wake_after_the_upgrade(false).await;
}
