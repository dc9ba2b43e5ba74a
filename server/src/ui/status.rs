//! The page's data. Its size is bounded, however many leases there are. Times are in milliseconds
//! since the Unix epoch, and tokens are text, since JavaScript would round them.

use std::time::SystemTime;

use serde::Serialize;

use super::Visible;
use super::search::{Filter, search, title};
use crate::lease::{Ending, Glance, Hold, Leases, Record};
use crate::telemetry::trace;

/// Of the first waiters or shared holders, and again of those that the filter names.
pub(super) const SHOWN: usize = 20;
/// Of a waiter's or a past holder's name.
const SHORT_NAME: usize = 120;

#[derive(Default, Serialize)]
pub struct Status {
    pub trouble: Option<String>,
    pub jaeger: Option<String>,
    /// The value for `--endpoint`. Its host may stand for every address.
    pub endpoint: String,
    now: u64,
    /// These three count all that matches the filter, shown or not.
    resources: usize,
    held: usize,
    waiting: usize,
    rows: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    label: String,
    /// Whether the filter is its whole name.
    exact: bool,
    /// Of shared leases, the oldest.
    lease: Option<Lease>,
    shared_count: usize,
    limit: Option<u16>,
    /// Shared leases after the oldest.
    others: Vec<Lease>,
    closed: bool,
    waiter_count: usize,
    waiters: Vec<Waiter>,
    holds: Vec<Past>,
}

#[derive(Serialize)]
struct Party {
    holder: String,
    since: u64,
    trace: Option<String>,
}

#[derive(Serialize)]
struct Waiter {
    #[serde(flatten)]
    party: Party,
    /// From 1.
    place: usize,
    shared: bool,
}

#[derive(Serialize)]
struct Lease {
    #[serde(flatten)]
    party: Party,
    token: String,
    ttl: u64,
    expires_in: u64,
    /// Whether it only keeps the resource taken, and so is not renewed.
    resting: bool,
}

#[derive(Serialize)]
struct Past {
    #[serde(flatten)]
    party: Party,
    token: String,
    until: u64,
    ending: &'static str,
}

pub async fn gather(leases: &Leases, filter: &str, visible: Option<&Visible>) -> Status {
    let filter = Filter::new(filter, visible);
    let found = search(leases, &filter).await;
    let show = |name: &str| {
        leases.look_at(name, |glance, holds| {
            row(leases, &filter, name, glance, &holds)
        })
    };
    Status {
        resources: found.resources,
        held: found.held,
        waiting: found.waiting,
        rows: found.names().map(|name| show(&name)).collect(),
        now: millis(SystemTime::now()),
        ..Status::default()
    }
}

fn row(
    leases: &Leases,
    filter: &Filter<'_>,
    name: &str,
    glance: Option<Glance<'_>>,
    holds: &[&Hold],
) -> Row {
    let title = title(glance, holds);
    let mut held =
        Vec::from_iter(glance.iter().flat_map(|glance| {
            (glance.leases().take(SHOWN)).chain(filter.leases(glance).take(SHOWN))
        }));
    held.sort_by_key(|(it, _)| it.token);
    held.dedup_by_key(|(it, _)| it.token);
    let mut held = held.into_iter().map(|(held, expires)| Lease {
        party: party(&held.record),
        token: held.token.to_string(),
        ttl: held.record.ttl().as_millis() as u64,
        expires_in: expires.since(leases.clock().now()).as_millis() as u64,
        resting: held.record.resting,
    });
    // The first holder's name is shown whole.
    let first = held.next().map(|mut lease| {
        lease.party.holder = title.holder;
        lease
    });
    let waiters = glance.iter().flat_map(|glance| {
        let named = filter.waiters(glance).into_iter();
        let first = glance.waiters().take(SHOWN).enumerate();
        first.chain(named.filter(|(ahead, _)| *ahead >= SHOWN))
    });
    Row {
        name: name.into(),
        exact: filter.is_exactly(name, &title.label),
        label: title.label,
        lease: first,
        shared_count: glance.map_or(0, |glance| glance.shared_count()),
        limit: glance.and_then(|glance| glance.limit()),
        others: held.collect(),
        closed: glance.is_some_and(|glance| glance.closed().is_some()),
        waiter_count: glance.map_or(0, |glance| glance.waiter_count()),
        waiters: waiters
            .map(|(ahead, record)| Waiter {
                party: party(&record),
                place: ahead + 1,
                shared: record.shared,
            })
            .collect(),
        holds: (holds.iter())
            .map(|hold| Past {
                party: party(&hold.record()),
                token: hold.token.to_string(),
                until: millis(hold.ended),
                ending: match hold.ending {
                    Ending::Released => "released",
                    Ending::Expired => "expired",
                    Ending::Revoked => "revoked",
                    Ending::Ended => "ended",
                },
            })
            .collect(),
    }
}

/// Keeps both ends, since the names of a job's pods differ only in their last characters.
fn shortened(name: &str) -> String {
    if name.len() <= SHORT_NAME {
        return name.into();
    }
    let start = name.floor_char_boundary(SHORT_NAME / 2);
    let end = name.ceil_char_boundary(name.len() - SHORT_NAME / 2);
    format!("{}…{}", &name[..start], &name[end..])
}

/// The request id stays out: whoever knows it can adopt the lease.
fn party(record: &Record) -> Party {
    let sampled = trace::parse(&record.traceparent).filter(|ids| ids.is_sampled());
    Party {
        holder: shortened(&record.holder),
        since: record.since_ms,
        trace: sampled.map(|ids| ids.trace_id().to_string()),
    }
}

fn millis(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_millis() as u64
}
