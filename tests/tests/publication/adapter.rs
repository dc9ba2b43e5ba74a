//! The SDK's commit lease and pins, against Leasegate's own Paimon adapter.

use std::time::Duration;

use futures::future::join_all;
use leasegate_client::commit::{self, LeaseSource, Outcome};
use leasegate_client::paimon::{Catalog, CommitLease, Error, Layout, Table, TableName};
use leasegate_tests::assert_matches;
use leasegate_tests::deployment::Deployment;
use leasegate_tests::process::eventually;
use leasegate_tests::sidecar::Sidecar;
use serde_json::{Value, json};

use crate::append::{ALWAYS, Append, ON_RETRY, options, snapshot};
use crate::commit_lease_faults::take_and_release;
use crate::pin_command;
use crate::pin_faults::{chain_options, reads};

/// Two sidecars on etcd with the built-in catalog, or in front of another catalog.
struct Adapter {
    front: Deployment,
    catalogs: [Catalog; 2],
    _upstream: Option<Sidecar>,
    warehouse: tempfile::TempDir,
}

impl Adapter {
    async fn start(in_front: bool) -> Self {
        let warehouse = tempfile::tempdir().unwrap();
        let mut builder =
            Sidecar::builder().args(["--warehouse", warehouse.path().to_str().unwrap()]);
        let mut upstream = None;
        if in_front {
            builder = Sidecar::builder()
                .args(["--upstream", &upstream.insert(builder.start().await).http()]);
        }
        let front = Deployment::on_etcd_with(1, 2, builder).await;
        let connect = async |index| Catalog::connect(front.sidecar(index).http()).await.unwrap();
        let catalogs = [connect(0).await, connect(1).await];
        let adapter = Self {
            front,
            catalogs,
            _upstream: upstream,
            warehouse,
        };
        adapter.post("", json!({"name": "d"})).await;
        adapter
    }

    async fn post(&self, path: &str, body: Value) {
        let api = self.front.sidecar(0).api();
        api.post(&format!("/databases{path}"), &body).await.ok();
    }

    async fn create(&self, name: &str, options: Value) -> Table {
        let column = |id, name| json!({"id": id, "name": name, "type": "STRING NOT NULL"});
        let schema = json!({
            "fields": [column(0, "dt"), column(1, "k"), column(2, "v")],
            "partitionKeys": ["dt"], "primaryKeys": ["dt", "k"], "options": options,
        });
        let body = json!({"identifier": {"database": "d", "object": name}, "schema": schema});
        self.post("/d/tables", body).await;
        let name = TableName::new("d", name).unwrap();
        self.catalogs[0].table(&name).await.unwrap()
    }

    /// Creates a table with these branches, and only then sets the options that name them.
    async fn create_branched(&self, name: &str, branches: &[&str], options: Value) -> TableName {
        let table = self
            .create(name, json!({"bucket": "1", "sequence.field": "v"}))
            .await;
        let path = format!("/d/tables/{name}");
        for branch in branches {
            self.post(&format!("{path}/branches"), json!({"branch": branch}))
                .await;
        }
        let set = |(key, value)| json!({"action": "setOption", "key": key, "value": value});
        let changes: Vec<_> = options.as_object().unwrap().iter().map(set).collect();
        self.post(&path, json!({"changes": changes})).await;
        table.name
    }

    /// Creates a table that falls back to its branch `old`.
    async fn create_pair(&self, name: &str) -> TableName {
        let options = json!({"scan.fallback-branch": "old"});
        self.create_branched(name, &["old"], options).await
    }

    async fn append(&self, name: &TableName) {
        let catalog = &self.catalogs[0];
        let table = catalog.table(name).await.unwrap();
        let mut append = Append::new(catalog, &table, "w");
        let committer = append.committer(&Default::default());
        committer.once(&mut append).await.unwrap();
    }

    fn lease(&self, sidecar: usize, table: &Table, user: &str) -> CommitLease {
        CommitLease::new(&self.catalogs[sidecar], table, user, &options(ALWAYS)).unwrap()
    }
}

fn leased(length: &str) -> Value {
    json!({"rest.commit.lock-enabled": "true", "leasegate.commit-lease": length})
}

async fn writers_with_leases_never_conflict(adapter: &Adapter) {
    let table = adapter.create("turns", leased("60s")).await;
    let write = async |index: usize| {
        let (catalog, user) = (&adapter.catalogs[index % 2], format!("w{index}"));
        let mut append = Append::new(catalog, &table, &user);
        let committer = append.committer(&options(ALWAYS)).retries(0);
        for _ in 0..3 {
            committer.run(&mut append).await.unwrap();
        }
    };
    join_all((0..4).map(write)).await;
    let last = adapter.catalogs[1].head(&table.name).await.unwrap();
    assert_eq!(last.unwrap().head.id, 12);
}

async fn a_slow_writer_wins_its_retry_by_renewing(adapter: &Adapter) {
    let table = adapter.create("slow", leased("9s")).await;
    let [near, far] = &adapter.catalogs;
    let slow = async {
        let mut append = Append::new(near, &table, "slow");
        append.work = Duration::from_secs(10);
        append.committer(&options(ON_RETRY)).run(&mut append).await
    };
    let fast = async {
        let mut append = Append::new(far, &table, "fast");
        let committer = append.committer(&options(ALWAYS));
        for _ in 0..600 {
            committer.run(&mut append).await.unwrap();
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::select! {
        done = slow => assert_eq!(done.unwrap().attempts, 2),
        () = fast => panic!("the slow writer starved"),
    }
}

async fn a_lease_excludes_others_until_it_is_released(adapter: &Adapter) {
    let table = adapter.create("held", leased("10m")).await;
    let guard = adapter
        .lease(0, &table, "a")
        .acquire(Duration::ZERO)
        .await
        .unwrap();
    let b = adapter.lease(1, &table, "b");
    assert_eq!(
        b.acquire(Duration::from_millis(250)).await.unwrap_err(),
        Error::Busy("d.held".into())
    );
    guard.release().await.unwrap();
    take_and_release(&b, Duration::from_secs(60)).await;
}

async fn a_revoked_lease_publishes_nothing(adapter: &Adapter) {
    let table = adapter.create("revoked", leased("3s")).await;
    let (catalog, operator) = (&adapter.catalogs[0], adapter.front.client());
    let mut append = Append::new(catalog, &table, "victim");
    append.work = Duration::from_secs(60);
    let committer = append.committer(&options(ALWAYS));
    let (ended, ()) = tokio::join!(committer.once(&mut append), async {
        let lease = eventually("the lease", async || {
            let resources = operator.list("", 100, None).await.unwrap().resources;
            resources
                .into_iter()
                .filter_map(|resource| resource.lease)
                .find(|lease| lease.holder == "victim")
        });
        let lease = lease.await;
        // A revoke that overtook the grant's reply would show as a refusal instead.
        tokio::time::sleep(Duration::from_millis(500)).await;
        operator.revoke(&lease.resource, lease.token).await.unwrap();
    });
    assert_eq!(
        (ended, append.cleaned),
        (Err(commit::Error::LeaseLost { attempts: 1 }), 1)
    );
    assert_eq!(catalog.head(&table.name).await, Ok(None));
}

async fn the_adapters_refusals_have_their_own_errors(adapter: &Adapter) {
    let mut table = adapter.create("plain", json!({})).await;
    table
        .options
        .insert("rest.commit.lock-enabled".into(), "true".into());
    let refused = adapter.lease(0, &table, "a").acquire(Duration::ZERO).await;
    assert_matches!(refused, Err(Error::BadRequest(_)));

    let mut table = adapter.create("replaced", leased("5s")).await;
    table.id = Some("an earlier table".into());
    let refused = adapter.lease(0, &table, "a").acquire(Duration::ZERO).await;
    assert_matches!(refused, Err(Error::NotFound(_)));
    let refused = adapter.catalogs[0]
        .commit(&table, None, &snapshot(1, "a"), &[])
        .await;
    assert_matches!(refused, Outcome::Failed(Error::NotFound(_)));
}

async fn commit_leases(in_front: bool) {
    let adapter = Adapter::start(in_front).await;
    tokio::join!(
        writers_with_leases_never_conflict(&adapter),
        a_slow_writer_wins_its_retry_by_renewing(&adapter),
        a_lease_excludes_others_until_it_is_released(&adapter),
        a_revoked_lease_publishes_nothing(&adapter),
        the_adapters_refusals_have_their_own_errors(&adapter),
    );
}

#[tokio::test]
async fn commit_leases_work_on_the_built_in_catalog() {
    commit_leases(false).await;
}

#[tokio::test]
async fn commit_leases_work_in_front_of_another_catalog() {
    commit_leases(true).await;
}

async fn a_pair_is_pinned_branch_by_branch(adapter: &Adapter) {
    let name = adapter.create_pair("pair").await;
    for branch in [&name, &name, &name.on_branch("old").unwrap()] {
        adapter.append(branch).await;
    }
    let view = adapter.catalogs[1].pin(&name).await.unwrap();
    assert_eq!(reads(&view), [Some(2), Some(1)]);
    let url = adapter.front.sidecar(1).http();
    let (status, json) = pin_command::pin(&url, "d.pair --snapshot=1 --json").await;
    assert_eq!(
        (status, reads(&serde_json::from_str(&json).unwrap())),
        (0, vec![Some(1), Some(1)])
    );
}

async fn a_chain_is_pinned_to_what_was_published(adapter: &Adapter) {
    let name = adapter
        .create_branched("chain", &["snapshot", "delta"], chain_options())
        .await;
    let delta = name.on_branch("delta").unwrap();
    adapter.append(&name).await;
    adapter.append(&delta).await;

    let catalog = &adapter.catalogs[1];
    let path = catalog.table(&name).await.unwrap().path.unwrap();
    let files =
        std::path::Path::new(path.trim_start_matches("file:")).join("branch/branch-delta/snapshot");
    assert!(
        files
            .canonicalize()
            .unwrap()
            .starts_with(adapter.warehouse.path().canonicalize().unwrap())
    );
    std::fs::write(
        files.join("snapshot-2"),
        snapshot(2, "never published").to_string(),
    )
    .unwrap();

    let view = catalog.pin(&name).await.unwrap();
    assert_matches!(view.layout(), Layout::Chain { .. });
    assert_eq!(reads(&view), [Some(1), None, Some(1)]);
    assert_matches!(
        view.single(),
        Err(Error::NotSingleBranch {
            option: "chain-table.enabled",
            ..
        })
    );
    assert_eq!(
        catalog
            .pin(&delta)
            .await
            .unwrap()
            .single()
            .unwrap()
            .snapshot_id(),
        Some(1)
    );
    assert_matches!(
        catalog.pin(&name.on_branch("none").unwrap()).await,
        Err(Error::NotFound(_))
    );
}

/// A writer commits to main and then to the fallback, so main is never behind or two ahead.
async fn pins_are_consistent_beside_a_writer(adapter: &Adapter) {
    let name = adapter.create_pair("busy").await;
    let write = async {
        for _ in 0..15 {
            adapter.append(&name).await;
            adapter.append(&name.on_branch("old").unwrap()).await;
        }
    };
    let read = async {
        loop {
            let heads = reads(&adapter.catalogs[1].pin(&name).await.unwrap());
            let [main, old] = [0, 1].map(|index| heads[index].unwrap_or(0));
            assert!(
                main == old || main == old + 1,
                "{heads:?} never held at once"
            );
            if old == 15 {
                break;
            }
        }
    };
    tokio::join!(write, read);
}

async fn pins(in_front: bool) {
    let adapter = Adapter::start(in_front).await;
    a_pair_is_pinned_branch_by_branch(&adapter).await;
    a_chain_is_pinned_to_what_was_published(&adapter).await;
    pins_are_consistent_beside_a_writer(&adapter).await;
}

#[tokio::test]
async fn pins_work_on_the_built_in_catalog() {
    pins(false).await;
}

#[tokio::test]
async fn pins_work_in_front_of_another_catalog() {
    pins(true).await;
}
