//! Sidecars in front of either catalog, with an empty database `d`.

use leasegate_client::{Lease, Resource};
use leasegate_tests::deployment::Deployment;
use leasegate_tests::process::eventually;
use leasegate_tests::sidecar::{Builder, Sidecar};
use tempfile::TempDir;

use crate::rest::{Api, TURNS, Table};
use crate::upstream::Upstream;

/// Nothing lapses during a test, and a queued commit is answered at once.
pub const NO_WAIT: &[&str] = &["--commit-lease=10m", "--commit-wait=0s"];
/// Nothing lapses during a test, and a queued commit waits for its turn.
pub const PATIENT: &[&str] = &["--commit-lease=10m", "--commit-wait=100s"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    BuiltIn,
    Upstream,
}

pub struct Rig {
    pub deployment: Deployment,
    /// Unused by the built-in catalog.
    pub upstream: Upstream,
    /// Starts a further sidecar like the others, once it is given a store.
    pub builder: Builder,
    _warehouse: TempDir,
}

impl Rig {
    /// One sidecar on the embedded store.
    pub async fn start(mode: Mode, flags: &[&str]) -> Self {
        Self::with(mode, flags, Deployment::embedded_with).await
    }

    pub async fn on_etcd(mode: Mode, sidecars: usize, flags: &[&str]) -> Self {
        Self::with(mode, flags, |builder| {
            Deployment::on_etcd_with(1, sidecars, builder)
        })
        .await
    }

    async fn with(
        mode: Mode,
        flags: &[&str],
        deploy: impl AsyncFnOnce(Builder) -> Deployment,
    ) -> Self {
        let (upstream, warehouse) = (Upstream::start().await, tempfile::tempdir().unwrap());
        let builder = Sidecar::builder().args(flags).args(match mode {
            Mode::BuiltIn => ["--warehouse", warehouse.path().to_str().unwrap()],
            Mode::Upstream => ["--upstream", &upstream.url],
        });
        let deployment = deploy(builder.clone()).await;
        let rig = Self {
            deployment,
            upstream,
            builder,
            _warehouse: warehouse,
        };
        rig.api(0).create_database("d").await;
        rig
    }

    pub fn sidecar(&self, index: usize) -> &Sidecar {
        self.deployment.sidecar(index)
    }

    pub fn api(&self, index: usize) -> Api {
        Api(self.sidecar(index).http())
    }

    /// Creates `d.t`, with turns.
    pub async fn table(&self) -> Table {
        self.api(0).create_table("t", &[TURNS]).await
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
        eventually("the queue", async || {
            (self.queue().await == wanted).then_some(())
        })
        .await;
    }
}
