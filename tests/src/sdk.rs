//! Short forms of the SDK's calls, for where they must succeed.

use std::time::Duration;

use leasegate_client::metadata::{self, Entity, Path, Refusal};
use leasegate_client::{Acquire, Client, Error, Guard, Lease};

use crate::process::{PATIENCE, eventually};

pub fn connect(endpoints: &str) -> Client {
    Client::builder(endpoints).lazy().unwrap()
}

/// A client that tries each endpoint once.
pub fn impatient(endpoints: &str) -> Client {
    Client::builder(endpoints)
        .timeout(Duration::ZERO)
        .lazy()
        .unwrap()
}

pub fn lasting(resource: &str, seconds: u64) -> Acquire {
    Acquire::new(resource).ttl(Duration::from_secs(seconds))
}

/// A request whose lease outlasts the test, renewed or not.
pub fn ask(resource: &str, holder: &str) -> Acquire {
    lasting(resource, 600).holder(holder)
}

/// Takes a lease that its guard renews.
pub async fn guard_of(client: &Client, acquire: Acquire) -> Guard {
    client.acquire(acquire).await.unwrap()
}

/// Takes a lease that nothing renews.
pub async fn lease_of(client: &Client, acquire: Acquire) -> Lease {
    client.grant(acquire).await.unwrap().lease
}

pub async fn token_of(client: &Client, acquire: Acquire) -> i64 {
    lease_of(client, acquire).await.token
}

/// Waits for a lease that nothing renews, and gives its token.
pub async fn take(client: &Client, acquire: Acquire) -> i64 {
    token_of(client, acquire.wait(PATIENCE)).await
}

/// The lease that is on the resource now.
pub async fn current(client: &Client, resource: &str) -> Lease {
    client.check(resource, 0).await.unwrap().current.unwrap()
}

/// Whether this token holds the resource, or for 0 whether any does.
pub async fn is_held(client: &Client, resource: &str, token: i64) -> bool {
    client.check(resource, token).await.unwrap().held
}

/// Checks that a renewal is refused as lost.
pub async fn assert_lost(client: &Client, resource: &str, token: i64) {
    let renewed = client.renew(resource, token).await;
    assert!(matches!(renewed, Err(Error::Lost { .. })));
}

/// Waits until the first resource under `prefix` has a waiter.
pub async fn someone_queues(client: &Client, prefix: &str) {
    eventually("a waiter", async || {
        let mut page = client.list(prefix, 1, None).await.unwrap();
        page.resources[0].waiters.pop()
    })
    .await;
}

pub fn path(text: &str) -> Path {
    text.parse().unwrap()
}

/// Whether the read found no such entity.
pub fn is_missing(read: Result<Entity, metadata::Error>) -> bool {
    matches!(read, Err(metadata::Error::Refused(Refusal::NotFound, _)))
}
