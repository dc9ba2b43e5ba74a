//! Iceberg's real clients, through sidecars on etcd, in front of Iceberg's own REST server.

mod balancer;
mod kit;
mod model;
mod spark;
mod writers;

use leasegate_tests::deployment::Deployment;
use leasegate_tests::iceberg::programs::Upstream;
use leasegate_tests::rest::{HTTP, text_of};
use leasegate_tests::sidecar::Builder;
use tokio_util::task::AbortOnDropHandle;

/// Two sidecars behind one address.
struct Pair {
    uri: String,
    deployment: Deployment,
    _balancer: AbortOnDropHandle<()>,
}

impl Pair {
    async fn before(upstream: &Upstream) -> Self {
        Self::of(upstream.sidecar()).await
    }

    async fn of(builder: Builder) -> Self {
        let deployment = Deployment::on_etcd_with(1, 2, builder).await;
        let (uri, balancer) = balancer::start([0, 1].map(|it| deployment.sidecar(it).http())).await;
        Self {
            uri: format!("{uri}/iceberg"),
            deployment,
            _balancer: balancer,
        }
    }

    /// A counter of each sidecar.
    async fn counts(&self, series: &str) -> [f64; 2] {
        let count = async |index| {
            let url = format!("{}/metrics", self.deployment.sidecar(index).http());
            let text = text_of(HTTP.get(url)).await;
            let mut values = text
                .lines()
                .filter_map(|it| it.strip_prefix(&format!("leasegate_{series} ")));
            values.next().expect(series).parse().unwrap()
        };
        [count(0).await, count(1).await]
    }
}
