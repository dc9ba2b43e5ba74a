//! Sidecars with their store, so that one test body runs on both stores.

use futures::future::join_all;
use leasegate_client::Client;

use crate::etcd::Etcd;
use crate::sidecar::{Builder, Sidecar};

/// One sidecar on the embedded store, or several on etcd.
#[derive(Default)]
pub struct Deployment {
    pub sidecars: Vec<Sidecar>,
    pub etcd: Option<Etcd>,
}

impl Deployment {
    pub async fn embedded() -> Self {
        Self::embedded_with(Sidecar::builder()).await
    }

    pub async fn embedded_with(builder: Builder) -> Self {
        Self {
            sidecars: vec![builder.start().await],
            etcd: None,
        }
    }

    pub async fn on_etcd(members: usize, sidecars: usize) -> Self {
        Self::on_etcd_with(members, sidecars, Sidecar::builder()).await
    }

    pub async fn on_etcd_with(members: usize, sidecars: usize, builder: Builder) -> Self {
        let etcd = Etcd::start(members).await;
        // Each lists another member first, as sidecars in different zones would.
        let start = |index| {
            let mut urls = etcd.urls();
            urls.rotate_left(index % members);
            builder.clone().etcd(urls.join(",")).start()
        };
        let sidecars = join_all((0..sidecars).map(start)).await;
        Self {
            sidecars,
            etcd: Some(etcd),
        }
    }

    /// The index wraps around, so a test can name three sidecars where there is one.
    pub fn sidecar(&self, index: usize) -> &Sidecar {
        &self.sidecars[index % self.sidecars.len()]
    }

    /// A new client of each of the first `N` sidecars.
    pub fn clients<const N: usize>(&self) -> [Client; N] {
        std::array::from_fn(|index| self.sidecar(index).client())
    }

    pub fn etcd(&self) -> &Etcd {
        self.etcd.as_ref().expect("a deployment on etcd")
    }

    /// The value for `--endpoint`: every sidecar, in order.
    pub fn endpoints(&self) -> String {
        let each: Vec<_> = self.sidecars.iter().map(Sidecar::endpoint).collect();
        each.join(",")
    }

    /// A new client that starts at the first sidecar and fails over to the others.
    pub fn client(&self) -> Client {
        Client::builder(&self.endpoints()).lazy().expect("a client")
    }
}

/// Makes a module of each body, with two tests that each give it an argument of their own.
#[macro_export]
macro_rules! two_tests_each {
    (#[$test:meta] $one:ident: $first:expr, $other:ident: $second:expr; $($body:ident),+ $(,)?) => {$(
        mod $body {
            #[$test]
            async fn $one() {
                super::$body($first).await;
            }

            #[$test]
            async fn $other() {
                super::$body($second).await;
            }
        }
    )+};
}

/// Makes two tests of each `async fn body(deployment: Deployment)`: `body::embedded`, and
/// `body::etcd` with three sidecars on three members.
#[macro_export]
macro_rules! on_both_stores {
    ($($bodies:tt)+) => {$crate::two_tests_each!(
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        embedded: $crate::deployment::Deployment::embedded().await,
        etcd: $crate::deployment::Deployment::on_etcd(3, 3).await;
        $($bodies)+
    );};
}
