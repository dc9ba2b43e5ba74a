//! Who a commit's writer is, and whether it tries again after a 409. No I/O happens here.

use std::time::Duration;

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

/// These clients repeat a table's commit by themselves, with the same snapshot id.
fn keeps_its_id(headers: &HeaderMap, commit: &Commit) -> bool {
    let is_new_python = pyiceberg(headers).is_some_and(|version| version >= (0, 12));
    (is_java(headers) || is_new_python) && !commit.is_transaction
}

/// The name under which the writer takes its turn.
pub fn name(headers: &HeaderMap, commit: &Commit) -> String {
    let clip = |text: &'_ str| text[..text.floor_char_boundary(LONGEST_PART)].to_owned();
    let name = match text(headers, CLIENT_HEADER) {
        // Its next try is a new commit, which only the client's id can tie to this one.
        Some(client) if !keeps_its_id(headers, commit) => format!("client {}", clip(client)),
        _ => format!("snapshot {}", commit.id()),
    };
    let first = commit.added().next();
    match JOB_KEYS.iter().find_map(|key| first?.says(key)) {
        Some(job) => format!("{}, {name}", clip(job)),
        None => name,
    }
}

/// Whether the name is that of this one commit, and not of its client.
pub fn is_own(name: &str, commit: &Commit) -> bool {
    name.ends_with(&format!("snapshot {}", commit.id()))
}

/// `after_refusal` is what [`Recent::retry`](super::recent::Recent::retry) says of the commit.
pub fn retry(
    headers: &HeaderMap,
    commit: &Commit,
    after_refusal: Option<(bool, Duration)>,
    turn: Duration,
) -> Retry {
    // Nothing conflicts with an append, while any other operation may fail its own checks.
    let appends = commit
        .added()
        .all(|it| it.says("operation") == Some("append"));
    let later_attempt = if appends { Retry::Proven } else { Retry::Seen };
    let is_counted = is_java(headers) && commit.added().any(is_a_later_attempt);
    match after_refusal {
        Some((true, _)) => later_attempt,
        Some((false, pause)) if pause < turn => Retry::Seen,
        _ if commit.is_transaction && !headers.contains_key(CLIENT_HEADER) => Retry::Never,
        _ if commit.is_transaction => Retry::Doubtful,
        _ if is_counted => later_attempt,
        _ if appends && keeps_its_id(headers, commit) => Retry::Likely,
        _ => Retry::Doubtful,
    }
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
