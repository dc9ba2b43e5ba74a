//! What the tests of this program share.

use std::time::Duration;

use leasegate_client::{Acquire, Client, Error, Guard, Resource};
use leasegate_tests::process::{PATIENCE, Process, eventually};
use leasegate_tests::sdk::ask;
use leasegate_tests::sidecar::Sidecar;
use tokio::task::JoinHandle;

pub const SECOND: Duration = Duration::from_secs(1);

/// What "about one TTL" may overrun by on a loaded machine.
pub const SLACK: Duration = Duration::from_secs(5);

/// A request for `r` that waits its turn, and whose lease must be renewed.
pub fn brief(holder: &str, ttl: Duration) -> Acquire {
    ask("r", holder).ttl(ttl).wait(PATIENCE)
}

pub async fn listed(client: &Client, resource: &str) -> Option<Resource> {
    let page = client.list(resource, 1000, None).await.unwrap();
    page.resources
        .into_iter()
        .find(|each| each.name == resource)
}

pub async fn waiters(client: &Client, resource: &str) -> Vec<String> {
    let waiters = listed(client, resource)
        .await
        .into_iter()
        .flat_map(|each| each.waiters);
    waiters.map(|waiter| waiter.holder).collect()
}

pub async fn until_queued(client: &Client, resource: &str, holder: &str) {
    let queued = async || {
        waiters(client, resource)
            .await
            .into_iter()
            .find(|name| name == holder)
    };
    eventually(&format!("{holder} to queue"), queued).await;
}

/// Starts to wait for a resource, and returns once it is in the queue.
pub async fn queue(
    client: &Client,
    resource: &str,
    holder: &str,
) -> JoinHandle<Result<Guard, Error>> {
    queue_with(client, resource, holder, ask(resource, holder)).await
}

pub async fn queue_with(
    client: &Client,
    resource: &str,
    holder: &str,
    acquire: Acquire,
) -> JoinHandle<Result<Guard, Error>> {
    let (waiter, acquire) = (client.clone(), acquire.holder(holder).wait(PATIENCE));
    let task = tokio::spawn(async move { waiter.acquire(acquire).await });
    until_queued(client, resource, holder).await;
    task
}

/// `leasegate run`, with a shell script as its command.
pub fn run(sidecar: &Sidecar, flags: &str, script: &str) -> std::process::Command {
    let mut command = sidecar.command(["run"]);
    command
        .args(flags.split(' '))
        .args(["--", "sh", "-c", script]);
    command
}

/// A process that holds a lease and renews it, and its token.
pub async fn holding_process(sidecar: &Sidecar, resource: &str, ttl: &str) -> (Process, i64) {
    let flags = format!("{resource} --holder doomed --ttl {ttl} --wait 1m");
    let script = "echo token $LEASEGATE_TOKEN; exec sleep 100";
    let command = run(sidecar, &flags, script);
    let process = Process::spawn("the holder", command);
    let line = process.wait_for_line("token ").await;
    (process, line["token ".len()..].parse().unwrap())
}
