//! Leader election through the SDK.

use futures::{Stream, StreamExt};
use leasegate_client::{Error, Lease};
use leasegate_tests::deployment::Deployment;
use leasegate_tests::process::PATIENCE;
use leasegate_tests::sdk::{ask, take};
use tokio::time::timeout;

use crate::support::until_queued;

async fn next_leader(
    leaders: &mut (impl Stream<Item = Result<Option<Lease>, Error>> + Unpin),
) -> String {
    let mut named = std::pin::pin!(leaders.filter_map(async |it| it.ok()?));
    timeout(PATIENCE, named.next())
        .await
        .unwrap()
        .unwrap()
        .holder
}

#[tokio::test]
async fn candidates_lead_in_turn_and_onlookers_follow_through_a_sidecars_death() {
    let deployment = Deployment::on_etcd(1, 2).await;
    let client = deployment.client();
    take(&client, ask("boss of something else", "stranger")).await;
    let [first, second] = ["first", "second"].map(|it| client.election(ask("boss", it)));
    let mut leaders = second.leaders();
    assert_eq!(leaders.next().await, Some(Ok(None)));

    let term = first.campaign().await.unwrap();
    assert_eq!(next_leader(&mut leaders).await, "first");
    let campaign = tokio::spawn(async move { second.campaign().await });
    until_queued(&client, "boss", "second").await;
    deployment.sidecar(0).kill();
    let token = term.token();
    first.resign(term).await.unwrap();
    let term = campaign.await.unwrap().unwrap();
    assert!(term.token() > token);
    assert_eq!(next_leader(&mut leaders).await, "second");
    term.release().await.unwrap();
    assert_eq!(leaders.next().await, Some(Ok(None)));
}
