//! The release that knows only store format 1, as a real process beside today's build.

mod interface;
mod objects;
mod paused;
mod sdk;
mod sharing;
mod together;

use std::path::PathBuf;

use leasegate_tests::etcd::Etcd;
use leasegate_tests::fixture::Fixture;
use leasegate_tests::paimon_clients::{output, pypaimon, tools};
use leasegate_tests::sidecar::Sidecar;
use tempfile::TempDir;

fn released() -> PathBuf {
    let path = tools().join("released/leasegate");
    assert!(path.exists(), "{path:?} is missing: run `make released`");
    path
}

/// A sidecar of each build on a store that the released one made, with the database `d`.
struct Pair {
    old: Sidecar,
    new: Sidecar,
    etcd: Etcd,
    _warehouse: TempDir,
}

impl Pair {
    async fn start() -> Self {
        let (etcd, warehouse) = (Etcd::start(1).await, tempfile::tempdir().unwrap());
        let builder = Sidecar::builder().etcd(etcd.endpoints());
        let builder = builder.warehouse(warehouse.path());
        let old = builder.clone().binary(released()).start().await;
        let new = builder.start().await;
        old.api().create_database("d").await;
        Self {
            old,
            new,
            etcd,
            _warehouse: warehouse,
        }
    }
}

#[tokio::test]
async fn a_paimon_client_finds_every_row_of_the_fixtures_before_and_after_the_upgrade() {
    for fixture in [Fixture::embedded().await, Fixture::on_etcd().await] {
        let read_and_add = |key: &str| {
            let mut rows = pypaimon("2.1.0", "tests/fixtures/format-1/rows.py");
            rows.args([&fixture.sidecar.http(), key]);
            output(rows)
        };
        read_and_add("100").await;
        fixture.sidecar.upgrade().await;
        read_and_add("101").await;
    }
}
