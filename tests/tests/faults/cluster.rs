//! Three etcd members, three sidecars, an Iceberg catalog, and a proxy on every link.

use futures::future::join_all;
use leasegate_tests::etcd::{Etcd, login};
use leasegate_tests::format_1;
use leasegate_tests::iceberg::programs::Upstream;
use leasegate_tests::process::until;
use leasegate_tests::proxy::Proxy;
use leasegate_tests::sidecar::{self, Sidecar};
use tempfile::TempDir;

use crate::traffic::Routes;

pub const SIZE: usize = 3;

pub struct Cluster {
    pub sidecars: Vec<Sidecar>,
    pub etcd: Etcd,
    /// For each sidecar, its link to each member.
    pub to_etcd: Vec<Vec<Proxy>>,
    pub iceberg: Upstream,
    /// Each sidecar's link to it.
    pub to_iceberg: Vec<Proxy>,
    /// Clients live in two zones, so that some can be cut off while their rivals are not.
    pub zones: Vec<Zone>,
    _warehouse: TempDir,
}

/// A zone's links to each sidecar.
pub struct Zone {
    grpc: Vec<Proxy>,
    http: Vec<Proxy>,
}

impl Zone {
    pub fn links(&self) -> impl Iterator<Item = &Proxy> {
        self.grpc.iter().chain(&self.http)
    }
}

impl Cluster {
    /// The store has format 1, until [`upgrade`](Self::upgrade).
    pub async fn start() -> Self {
        let (etcd, iceberg) = tokio::join!(Etcd::start_behind_proxies(SIZE), Upstream::start(&[]));
        let to_iceberg = join_all((0..SIZE).map(|_| Proxy::to(iceberg.address))).await;
        format_1::on_etcd(&etcd.endpoints()).await;
        let warehouse = tempfile::tempdir().unwrap();
        let links = |_| join_all((0..SIZE).map(|member| Proxy::to(etcd.address(member))));
        let to_etcd = join_all((0..SIZE).map(links)).await;
        let sidecars = join_all(to_etcd.iter().zip(&to_iceberg).map(|(links, upstream)| {
            let sidecar = Sidecar::builder().etcd(urls(links).join(","));
            let sidecar = sidecar.args(["--iceberg-upstream", &upstream.url(), "--commit-wait=5s"]);
            sidecar.warehouse(warehouse.path()).start()
        }))
        .await;
        let zone = async |_| Zone {
            grpc: join_all(sidecars.iter().map(|s| Proxy::to(s.address()))).await,
            http: join_all(sidecars.iter().map(|s| Proxy::to(s.http_address()))).await,
        };
        Self {
            zones: join_all((0..2).map(zone)).await,
            sidecars,
            etcd,
            to_etcd,
            iceberg,
            to_iceberg,
            _warehouse: warehouse,
        }
    }

    /// Runs the command until it gets through whatever faults there are.
    pub async fn upgrade(&self) {
        until("the upgrade", async || {
            let mut upgrade = tokio::process::Command::from(sidecar::command());
            upgrade.args(["admin", "upgrade", "--etcd", &self.etcd.endpoints()]);
            upgrade
                .envs(login())
                .output()
                .await
                .unwrap()
                .status
                .success()
        })
        .await;
    }

    pub fn routes(&self) -> Vec<Routes> {
        let routes = |zone: &Zone| Routes {
            grpc: urls(&zone.grpc),
            http: urls(&zone.http),
        };
        self.zones.iter().map(routes).collect()
    }
}

fn urls(links: &[Proxy]) -> Vec<String> {
    links.iter().map(Proxy::url).collect()
}
