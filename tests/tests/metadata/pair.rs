//! Two sidecars in this process, on one store, each behind a real gRPC port.

use std::fmt::Debug;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use leasegate::access::{self, GuardedMetadata};
use leasegate::lease::{LeaseServer, Leases};
use leasegate::metadata::{self as inner, Collector, Service};
use leasegate::store::{self, SharedStore, Txn};
use leasegate_client::metadata::{Entity, Error, Metadata, Refusal};
use leasegate_client::{Acquire, Client, Guard};
use leasegate_tests::etcd::Etcd;
use leasegate_tests::process::PATIENCE;
use leasegate_tests::sdk::{guard_of, path};
use tokio::sync::oneshot;
use tonic::transport::{Server, server::TcpIncoming};

use crate::gate::{self, Fault, Gate};
use crate::stored::{self, Keys};

/// Makes two tests of each `async fn body(pair: Pair)`.
macro_rules! on_both_stores {
    ($($bodies:tt)+) => {leasegate_tests::two_tests_each!(
        #[tokio::test]
        embedded: crate::pair::Pair::embedded().await,
        etcd: crate::pair::Pair::on_etcd().await;
        $($bodies)+
    );};
}
pub(crate) use on_both_stores;

pub struct Pair {
    /// Through the first sidecar, whose store is `gate`.
    pub a: Metadata,
    /// Through the second sidecar, as is `leases`.
    pub b: Metadata,
    pub leases: Client,
    pub gate: Gate,
    /// The first sidecar's own tree.
    pub inner: inner::Metadata,
    pub store: SharedStore,
    addresses: [SocketAddr; 2],
    _place: Box<dyn Send>,
}

impl Pair {
    pub async fn embedded() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let store = store::open_embedded(dir.path()).unwrap();
        Self::start([store.clone(), store], Box::new(dir))
    }

    pub async fn on_etcd() -> Self {
        let etcd = Etcd::start(1).await;
        Self::start([etcd.store().await, etcd.store().await], Box::new(etcd))
    }

    fn start([first, store]: [SharedStore; 2], place: Box<dyn Send>) -> Self {
        let (gate, first) = Gate::before(first);
        let inner = inner::Metadata::new(first);
        let addresses = [inner.clone(), inner::Metadata::new(store.clone())].map(serve);
        let [a, leases] = addresses.map(|address| connect(&[address], PATIENCE));
        Self {
            a: a.metadata(),
            b: leases.metadata(),
            leases,
            gate,
            inner,
            store,
            addresses,
            _place: place,
        }
    }

    /// A new client of these sidecars, which tries again for `timeout`.
    pub fn connect(&self, sidecars: &[usize], timeout: Duration) -> Client {
        let addresses: Vec<_> = sidecars.iter().map(|i| self.addresses[*i]).collect();
        connect(&addresses, timeout)
    }

    pub fn url(&self, sidecar: usize) -> String {
        format!("http://{}", self.addresses[sidecar])
    }

    /// Creates an empty entity and its ancestors, through the second sidecar.
    pub async fn add(&self, text: &str) -> Entity {
        self.b.with_parents().create(&path(text), "").await.unwrap()
    }

    /// Takes the entity's lease, which must be free.
    pub async fn hold(&self, entity: &Entity) -> Guard {
        guard_of(&self.leases, Acquire::new(&entity.lease_resource)).await
    }

    /// Runs `late` until the first sidecar is about to commit it, then all of `first`, then the rest.
    pub async fn race<A, B>(
        &self,
        late: impl Future<Output = A>,
        first: impl Future<Output = B>,
    ) -> (A, B) {
        let ((arrive, arrived), (go, wait)) = (oneshot::channel(), oneshot::channel());
        self.gate.on_next_write(Fault::Stop(arrive, wait));
        let overtake = async {
            let arrived = tokio::time::timeout(PATIENCE, arrived).await;
            arrived.expect("the late write never came").unwrap();
            let outcome = first.await;
            go.send(()).unwrap();
            outcome
        };
        tokio::join!(late, overtake)
    }

    /// The first sidecar's writes since `gate.take_seen()`.
    pub fn writes(&self) -> Vec<Txn> {
        self.gate
            .take_seen()
            .into_iter()
            .filter(gate::writes)
            .collect()
    }

    pub async fn waiters(&self) -> usize {
        let page = self.leases.list("", 100, None).await.unwrap();
        page.resources.iter().map(|each| each.waiter_count).sum()
    }

    pub async fn keys(&self) -> Keys {
        stored::keys(&self.store).await
    }

    pub async fn collect(&self) {
        collect(&self.store).await;
    }

    /// Checks the stored tree, and that once the garbage is collected no other key is left.
    pub async fn assert_stored(&self, expected: &[&str]) {
        assert_eq!(stored::take_live(&mut self.keys().await), expected);
        self.collect().await;
        let mut keys = self.keys().await;
        assert_eq!(stored::take_live(&mut keys), expected);
        assert_eq!(keys, Keys::new(), "left behind");
    }
}

pub fn serve(metadata: inner::Metadata) -> SocketAddr {
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = incoming.local_addr().unwrap();
    let (leases, policy) = (
        Leases::start_shared(metadata.store().clone()),
        Default::default(),
    );
    let open = Arc::new(access::Gate::new(
        policy,
        leases.clone(),
        metadata.clone(),
        false,
    ));
    let admit = move |request: http::Request<tonic::body::Body>| {
        let mut request = request.map(axum::body::Body::new);
        assert!(open.grpc(&Arc::default(), &mut request).is_none());
        request.map(tonic::body::Body::new)
    };
    let server = Server::builder()
        .layer(tower::util::MapRequestLayer::new(admit))
        .add_service(LeaseServer::new(leases))
        .add_service(Service::new(metadata).into_server(GuardedMetadata));
    tokio::spawn(server.serve_with_incoming(incoming.with_nodelay(Some(true))));
    address
}

pub fn connect(addresses: &[SocketAddr], timeout: Duration) -> Client {
    let endpoints: Vec<_> = addresses.iter().map(ToString::to_string).collect();
    let builder = Client::builder(&endpoints.join(","));
    builder.timeout(timeout).lazy().unwrap()
}

/// Collects as if the retention had passed.
pub async fn collect(store: &SharedStore) {
    let hour = Duration::from_secs(3600);
    let later = Arc::new(move || std::time::SystemTime::now() + 2 * hour);
    let metadata = inner::Metadata::new(store.clone()).with_wall_clock(later);
    let collector = Collector::new(metadata, Leases::start(store.clone()).client(), hour);
    collector.collect().await.unwrap();
}

#[track_caller]
pub fn refusal<T: Debug>(outcome: Result<T, Error>) -> Refusal {
    match outcome {
        Err(Error::Refused(refusal, _)) => refusal,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

#[track_caller]
pub fn fails_saying<T: Debug>(outcome: Result<T, Error>, cause: &str) -> Error {
    let error = outcome.unwrap_err();
    assert!(error.to_string().contains(cause), "{error}");
    error
}
