//! Several sidecars behind one address, one of which has lost etcd.

use futures::StreamExt;
use leasegate_client::{Change, Error};
use leasegate_proto::v1::CheckRequest;
use leasegate_proto::v1::lease_service_client::LeaseServiceClient;
use leasegate_tests::assert_matches;
use leasegate_tests::etcd::Etcd;
use leasegate_tests::process::{PATIENCE, eventually};
use leasegate_tests::proxy::Proxy;
use leasegate_tests::sdk::{ask, connect, guard_of, is_held, path};
use leasegate_tests::sidecar::Sidecar;
use tokio::time::timeout;

use crate::support::SECOND;

#[tokio::test]
async fn every_kind_of_caller_leaves_a_sidecar_that_has_lost_etcd() {
    let etcd = Etcd::start(1).await;
    let link = Proxy::to(etcd.address(0)).await;
    let (lost, well) = tokio::join!(
        Sidecar::builder().etcd(link.url()).start(),
        Sidecar::on(&etcd)
    );
    let service = Proxy::to(lost.address()).await;
    let [holder, editor, watcher] = [(); 3].map(|()| connect(&service.url()));
    let guard = guard_of(&holder, ask("r", "a").ttl(15 * SECOND)).await;
    let entity = editor.metadata().create(&path("t:x"), "").await.unwrap();
    let mut changes = watcher.watch("other").await.unwrap();
    let mut plain = LeaseServiceClient::connect(service.url()).await.unwrap();
    assert_matches!(changes.next().await, Some(Ok(Change::Synced)));

    link.drop_silently();
    service.send_new_connections_to(well.address());
    let first_deadline = tokio::time::sleep(guard.remaining() + SECOND);
    eventually("a read", async || {
        editor.metadata().get(&entity.path).await.ok()
    })
    .await;
    let ended = timeout(PATIENCE, changes.next()).await.unwrap();
    assert_matches!(ended, Some(Err(Error::Unavailable(why))) if why.contains("etcd"));
    let request = CheckRequest {
        resource: "r".into(),
        token: 0,
    };
    eventually("a plain call", async || {
        plain.check(request.clone()).await.ok()
    })
    .await;
    first_deadline.await;
    assert!(guard.is_held() && is_held(&well.client(), "r", guard.token()).await);

    for (probe, status) in [("/readyz", 503), ("/servingz", 200), ("/healthz", 200)] {
        assert_eq!(lost.status_of(probe).await, status, "{probe}");
    }
}
