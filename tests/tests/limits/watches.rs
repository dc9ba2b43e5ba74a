//! Many watches of many leases.

use futures::{StreamExt, stream};
use leasegate_proto::v1::{Change, WatchRequest};
use leasegate_tests::sdk::{ask, token_of};
use leasegate_tests::wire::unary;

use crate::capped::{Capped, MIB};

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_hundred_watches_that_are_not_read_cost_little_memory() {
    const LEASES: usize = 20_000;
    let sidecar = Capped::start().await;
    let client = sidecar.client();
    let take = async |index| token_of(&client, ask(&format!("tables/{index:0100}"), "h")).await;
    let tokens: Vec<_> = stream::iter(0..LEASES)
        .map(take)
        .buffered(512)
        .collect()
        .await;
    let before = sidecar.memory("VmRSS");

    let mut watches = Vec::new();
    for _ in 0..10 {
        let mut service = unary(&sidecar).await;
        for _ in 0..10 {
            let prefix = "tables/".into();
            watches.push(
                service
                    .watch(WatchRequest {
                        prefix,
                        ..Default::default()
                    })
                    .await
                    .unwrap(),
            );
        }
    }
    let mut read = client.watch("tables/").await.unwrap();
    let mut held = 0;
    while read.next().await.unwrap().unwrap() != leasegate_client::Change::Synced {
        held += 1;
    }
    assert_eq!(held, LEASES);
    client
        .renew(&format!("tables/{:0100}", 0), tokens[0])
        .await
        .unwrap();
    let grown = sidecar.memory("VmHWM").saturating_sub(before) / MIB;
    assert!(grown < 100, "it grew by {grown} MiB");
    let first = watches[0].get_mut().message().await.unwrap().unwrap();
    assert_eq!(first.change(), Change::Held);
}
