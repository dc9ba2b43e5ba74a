//! Who a commit's writer is, and whether it tries again after a 409. No I/O happens here.

use http::HeaderMap;

use super::commit::{Commit, Snapshot};
use crate::turns::Retry;

/// Clients get a value for this with the catalog's settings, and send it with each call.
pub const CLIENT_HEADER: &str = "X-Leasegate-Client";

/// The keys of a snapshot's summary by which engines name a job, the best first.
const JOB_KEYS: [&str; 5] = [
    "app-name",
    "spark.app.id",
    "flink.job-id",
    "trino_query_id",
    "app-id",
];
const LONGEST_PART: usize = 200;

/// The name under which the writer takes its turn, and how far it can be trusted to use one.
pub fn identify(headers: &HeaderMap, commit: &Commit, was_refused: bool) -> (String, Retry) {
    let is_java = is_java(headers);
    let is_new_python = pyiceberg(headers).is_some_and(|version| version >= (0, 12));
    // These repeat a table's commit by themselves, with the same snapshot id.
    let keeps_its_id = (is_java || is_new_python) && !commit.is_transaction;
    // Any other's next try is a new commit, which only the client's id can tie to this one.
    let client = text(headers, CLIENT_HEADER).filter(|_| !keeps_its_id);

    let retry = if commit.is_transaction {
        client.map_or(Retry::Never, |_| Retry::Doubtful)
    } else if was_refused || (is_java && commit.added().any(is_a_later_attempt)) {
        Retry::Sure
    } else if keeps_its_id
        && commit
            .added()
            .all(|it| it.says("operation") == Some("append"))
    {
        // Nothing conflicts with an append, while any other operation may fail its own checks.
        Retry::Likely
    } else {
        Retry::Doubtful
    };
    let clip = |text: &'_ str| text[..text.floor_char_boundary(LONGEST_PART)].to_owned();
    let name = match client {
        Some(client) => format!("client {}", clip(client)),
        None => format!("snapshot {}", commit.id()),
    };
    let job = commit
        .added()
        .take(1)
        .find_map(|it| JOB_KEYS.iter().find_map(|key| it.says(key)));
    (
        job.map_or(name.clone(), |job| format!("{}, {name}", clip(job))),
        retry,
    )
}

pub fn is_iceberg_client(headers: &HeaderMap) -> bool {
    is_java(headers) || pyiceberg(headers).is_some()
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn is_java(headers: &HeaderMap) -> bool {
    text(headers, "x-client-version").is_some_and(|it| it.starts_with("Apache Iceberg"))
}

/// Its version.
fn pyiceberg(headers: &HeaderMap) -> Option<(u32, u32)> {
    let version = text(headers, "user-agent")?.strip_prefix("PyIceberg/")?;
    let mut numbers = version.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

/// Java names a manifest list `snap-ID-ATTEMPT-UUID.avro`, which any sidecar can read.
fn is_a_later_attempt(snapshot: &Snapshot) -> bool {
    let start = format!("snap-{}-", snapshot.snapshot_id);
    let attempt = snapshot
        .list_name()
        .and_then(|it| it.strip_prefix(&start)?.split('-').next());
    attempt.is_some_and(|it| it.parse::<u32>().is_ok_and(|number| number > 1))
}
