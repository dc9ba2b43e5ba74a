//! The status page's data. tests/page has the page itself.

use leasegate::lease::Record;
use leasegate::lease::keys::LeaseKeys;
use leasegate::store::{Op, Txn};
use leasegate_tests::deployment::Deployment;
use leasegate_tests::etcd::Etcd;
use leasegate_tests::process::eventually;
use leasegate_tests::rest::{LEASE, TURNS};
use leasegate_tests::sdk::{ask, lease_of, token_of};
use leasegate_tests::sidecar::Sidecar;
use serde_json::Value;

use crate::{LONG, SHORT, get};

async fn status_when(sidecar: &Sidecar, filter: &str, wanted: impl Fn(&Value) -> bool) -> Value {
    let path = format!("/ui/status?filter={filter}");
    let look = async || {
        serde_json::from_str(&get(sidecar, &path).await)
            .ok()
            .filter(&wanted)
    };
    eventually("the status", look).await
}

#[tokio::test]
async fn every_sidecar_shows_how_each_hold_ended() {
    let deployment = Deployment::on_etcd(1, 2).await;
    let client = deployment.sidecar(0).client();
    let take = async |holder, ttl| token_of(&client, ask("r", holder).ttl(ttl).wait(LONG)).await;
    client.release("r", take("tidy", LONG).await).await.unwrap();
    client
        .revoke_now("r", take("hasty", LONG).await)
        .await
        .unwrap();
    take("dead", SHORT * 60).await;
    // Each sidecar times the lease itself, and all must see it run out before any ends it.
    for sidecar in &deployment.sidecars {
        status_when(sidecar, "", |status| {
            status.to_string().contains("\"dead\"")
        })
        .await;
    }
    deployment.sidecars.iter().for_each(Sidecar::freeze);
    tokio::time::sleep(SHORT * 60).await;
    deployment.sidecars.iter().for_each(Sidecar::thaw);
    client.revoke("r", take("stuck", LONG).await).await.unwrap();
    // Only the sidecar that deleted a lease knows why.
    for (sidecar, [released, revoked_now]) in deployment
        .sidecars
        .iter()
        .zip([["released", "revoked"], ["ended"; 2]])
    {
        let status = status_when(sidecar, "", |status| status["rows"][0]["closed"] == true).await;
        let holds = status["rows"][0]["holds"].as_array().unwrap().iter();
        let holds: Vec<_> = holds
            .map(|hold| [&hold["holder"], &hold["ending"]])
            .collect();
        assert_eq!(
            holds,
            [
                ["tidy", released],
                ["hasty", revoked_now],
                ["dead", "expired"],
                ["stuck", "revoked"]
            ]
        );
    }
}

#[tokio::test]
async fn among_100_000_leases_the_page_is_small_and_shows_the_awaited_one() {
    let etcd = Etcd::start(1).await;
    let (store, record) = (
        etcd.store().await,
        Record::default().held_by("h", "r").lasting(LONG),
    );
    let put = |index| {
        Op::Put(
            LeaseKeys::new(&format!("many/{index:05}")).lease(),
            record.to_bytes(),
        )
    };
    for start in (0..100_000).step_by(100) {
        store
            .txn(Txn::of((start..start + 100).map(put)))
            .await
            .unwrap();
    }
    let sidecar = Sidecar::on(&etcd).await;
    let client = sidecar.client();
    lease_of(&client, ask("zz", "last").request_id("adoptable")).await;
    let _waiter = tokio::spawn(async move { client.grant(ask("zz", "w").wait(LONG)).await });

    let status = status_when(&sidecar, "", |status| status["waiting"] == 1).await;
    assert_eq!(status["held"], 100_001);
    assert_eq!(status["rows"][0]["name"], "zz");
    assert!(status.to_string().len() < 32 << 10);
    assert!(!status.to_string().contains("adoptable"));
    status_when(&sidecar, "MANY/1999", |status| status["resources"] == 10).await;
    lease_of(&sidecar.client(), ask("many", "newest")).await;
    let found = status_when(&sidecar, "many", |status| status["resources"] == 100_001).await;
    assert_eq!(found["rows"][0]["name"], "many");
}

#[tokio::test]
async fn a_writer_that_polls_has_waited_since_its_first_call() {
    let sidecar = Sidecar::embedded().await;
    let table = sidecar.first_table("t", &[TURNS, (LEASE, "5m")]).await;
    assert!(table.lock("holder").await.acquired());
    let waited = async || {
        assert!(!table.lock("poller").await.acquired());
        let status: Value =
            serde_json::from_str(&get(&sidecar, "/ui/status?filter=d.t").await).unwrap();
        let waited = status["now"].as_i64()? - status["rows"][0]["waiters"][0]["since"].as_i64()?;
        // Longer than a place outlives its last call.
        (waited > 3000).then_some(())
    };
    eventually("a wait that spans calls", waited).await;
}

#[tokio::test]
async fn a_stored_traceparent_is_not_trusted() {
    let deployment = Deployment::on_etcd(1, 1).await;
    let record = Record {
        traceparent: "00-../../\"><script>-b7ad6b7169203331-01".into(),
        since_ms: u64::MAX,
        ..Record::default().held_by("h", "r").lasting(LONG)
    };
    let put = Txn::of([Op::Put(LeaseKeys::new("r").lease(), record.to_bytes())]);
    deployment.etcd().store().await.txn(put).await.unwrap();
    let status = status_when(deployment.sidecar(0), "", |status| status["held"] == 1).await;
    assert!(!status.to_string().contains("script"), "{status}");
}

#[tokio::test]
async fn a_lease_that_another_sidecar_expires_early_by_this_ones_count_is_not_called_released() {
    let deployment = Deployment::on_etcd(1, 2).await;
    let (other, viewed) = (deployment.sidecar(0), deployment.sidecar(1));
    lease_of(&other.client(), ask("r", "dead").ttl(SHORT * 80)).await;
    tokio::time::sleep(SHORT * 15).await;
    viewed.restart().await;
    let status = status_when(viewed, "", |status| {
        status["rows"][0]["holds"][0].is_object()
    })
    .await;
    assert_eq!(status["rows"][0]["holds"][0]["ending"], "ended");
}
