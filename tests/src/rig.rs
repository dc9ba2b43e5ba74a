//! Sidecars in front of a catalog of any kind.

use leasegate_client::{Lease, Resource};
use tempfile::TempDir;

use crate::deployment::Deployment;
use crate::fake_catalog::FakeCatalog;
use crate::paimon_clients::rest_server;
use crate::process::{Process, until};
use crate::rest::{Api, TURNS, Table};
use crate::sidecar::{Builder, Sidecar};

/// Nothing lapses during a test, and a queued commit is answered at once.
pub const NO_WAIT: &[&str] = &["--commit-lease=10m", "--commit-wait=0s"];
/// Nothing lapses during a test, and a queued commit waits for its turn.
pub const PATIENT: &[&str] = &["--commit-lease=10m", "--commit-wait=100s"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    BuiltIn,
    /// A [`FakeCatalog`].
    Upstream,
    /// Paimon's own REST test server, which knows nothing of leases.
    Paimon,
}

pub struct Rig {
    pub deployment: Deployment,
    /// Used in [`Mode::Upstream`] alone.
    pub upstream: FakeCatalog,
    /// Starts a further sidecar like the others, once it is given a store.
    pub builder: Builder,
    /// Holds `warehouse` and nothing else.
    pub dir: TempDir,
    _paimon: Option<Process>,
}

impl Rig {
    /// The catalog, with no sidecar yet.
    pub async fn unstarted(mode: Mode, flags: &[&str]) -> Self {
        let (upstream, dir) = (
            FakeCatalog::with_tables().await,
            tempfile::tempdir().unwrap(),
        );
        let (warehouse, mut paimon) = (dir.path().join("warehouse"), None);
        let builder = Sidecar::builder().args(flags);
        let builder = match mode {
            Mode::BuiltIn => builder.warehouse(warehouse),
            Mode::Upstream => builder.args(["--upstream", &upstream.url]),
            Mode::Paimon => {
                let (server, url) = rest_server(&warehouse).await;
                paimon = Some(server);
                builder.args(["--upstream", &url])
            }
        };
        Self {
            deployment: Deployment::default(),
            upstream,
            builder,
            dir,
            _paimon: paimon,
        }
    }

    /// One sidecar on the embedded store, and an empty database `d`.
    pub async fn start(mode: Mode, flags: &[&str]) -> Self {
        let mut rig = Self::unstarted(mode, flags).await;
        rig.deployment = Deployment::embedded_with(rig.builder.clone()).await;
        rig.api(0).create_database("d").await;
        rig
    }

    /// As [`Rig::start`], with the table `d.t`, which has turns.
    pub async fn with_turns(mode: Mode, flags: &[&str]) -> (Self, Table) {
        let rig = Self::start(mode, flags).await;
        let table = rig.table_with_turns().await;
        (rig, table)
    }

    pub async fn on_etcd(mode: Mode, sidecars: usize, flags: &[&str]) -> Self {
        let mut rig = Self::unstarted(mode, flags).await;
        rig.deployment = Deployment::on_etcd_with(1, sidecars, rig.builder.clone()).await;
        // Paimon's server has a prefix of its own, and its tests' clients make their databases.
        if mode != Mode::Paimon {
            rig.api(0).create_database("d").await;
        }
        rig
    }

    pub async fn embedded() -> Self {
        Self::start(Mode::BuiltIn, &[]).await
    }

    pub async fn two_on_etcd() -> Self {
        Self::on_etcd(Mode::BuiltIn, 2, &[]).await
    }

    pub fn sidecar(&self, index: usize) -> &Sidecar {
        self.deployment.sidecar(index)
    }

    pub fn api(&self, index: usize) -> Api {
        Api(self.sidecar(index).http())
    }

    /// Creates `d.t`, with turns.
    pub async fn table_with_turns(&self) -> Table {
        self.api(0).create_table("t", &[TURNS]).await
    }

    /// Creates `d.t`, with this many snapshots.
    pub async fn table(&self, snapshots: usize) -> Table {
        let table = self.api(0).create_table("t", &[]).await;
        table.append("main", snapshots).await;
        table
    }

    async fn resource(&self) -> Option<Resource> {
        let page = self.deployment.client().list("", 10, None).await.unwrap();
        // The lease for work on a table's files is released after the reply.
        let mut resources = page.resources.into_iter();
        resources.rfind(|resource| !resource.name.starts_with("paimon-files/"))
    }

    /// The lease of the only table.
    pub async fn lease(&self) -> Option<Lease> {
        self.resource().await?.lease
    }

    pub async fn holder(&self) -> Option<String> {
        Some(self.lease().await?.holder)
    }

    pub async fn queue(&self) -> Vec<String> {
        let waiters = self
            .resource()
            .await
            .into_iter()
            .flat_map(|resource| resource.waiters);
        waiters.map(|waiter| waiter.holder).collect()
    }

    pub async fn wait_for_queue(&self, wanted: &[&str]) {
        until("the queue", async || self.queue().await == wanted).await;
    }
}
