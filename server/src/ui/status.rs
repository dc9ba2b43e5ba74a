//! The page's data. Its size is bounded, however many leases there are. Times are in milliseconds
//! since the Unix epoch, and tokens are text, since JavaScript would round them.

use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;

use super::Visible;
use crate::lease::{Ending, Glance, Hold, Leases, Record};
use crate::telemetry::trace;

const ROWS: usize = 100;
const WAITERS_SHOWN: usize = 20;
/// Of a waiter's or a past holder's name.
const SHORT_NAME: usize = 120;

#[derive(Default, Serialize)]
pub struct Status {
    pub trouble: Option<String>,
    pub jaeger: Option<String>,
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
    lease: Option<Lease>,
    closed: bool,
    waiter_count: usize,
    waiters: Vec<Party>,
    holds: Vec<Past>,
}

#[derive(Serialize)]
struct Party {
    holder: String,
    since: u64,
    trace: Option<String>,
}

#[derive(Serialize)]
struct Lease {
    #[serde(flatten)]
    party: Party,
    token: String,
    ttl: u64,
    expires_in: u64,
}

#[derive(Serialize)]
struct Past {
    #[serde(flatten)]
    party: Party,
    token: String,
    until: u64,
    ending: &'static str,
}

/// The least come first: the longest waits, the oldest leases, the latest to be freed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Awaited(u64),
    Held(u64),
    Closed,
    Freed(std::cmp::Reverse<SystemTime>),
}

struct Selection<'a> {
    filter: String,
    visible: Option<&'a Visible>,
    best: BinaryHeap<(Rank, Arc<str>)>,
    matches: usize,
}

impl Selection<'_> {
    fn may_see(&self, name: &str, label: &str) -> bool {
        self.visible.is_none_or(|visible| visible.0(name, label))
    }

    /// Says whether the resource matches, by its name or by any of these records.
    fn offer(&mut self, name: &Arc<str>, rank: Rank, records: &[Record]) -> bool {
        let has = |text: &str| self.filter.is_empty() || text.to_lowercase().contains(&self.filter);
        let mut seen = records
            .iter()
            .filter(|record| self.may_see(name, &record.label));
        if !seen.any(|record| has(name) || has(&record.holder) || has(&record.label)) {
            return false;
        }
        self.matches += 1;
        self.best.push((rank, name.clone()));
        if self.best.len() > ROWS {
            self.best.pop();
        }
        true
    }
}

pub async fn gather(leases: &Leases, filter: &str, visible: Option<&Visible>) -> Status {
    let mut selection = Selection {
        filter: filter.to_lowercase(),
        visible,
        best: BinaryHeap::new(),
        matches: 0,
    };
    let mut status = Status::default();
    let survey = leases.survey(|glance| {
        let records = records(glance);
        let rank = match (glance.waiters().next(), records.first()) {
            (Some(first), _) => Rank::Awaited(first.since_ms),
            (None, Some(lease)) if glance.is_held() => Rank::Held(lease.since_ms),
            _ => Rank::Closed,
        };
        if selection.offer(glance.name, rank, &records) {
            status.held += usize::from(glance.is_held());
            status.waiting += glance.waiter_count();
        }
    });
    survey.await;
    for name in leases.lately_held() {
        if let Some(last) = leases.look_at(&name, |_, holds| holds.last().copied().cloned()) {
            selection.offer(
                &name,
                Rank::Freed(std::cmp::Reverse(last.ended)),
                &[last.record()],
            );
        }
    }

    let mut shown = std::collections::BTreeSet::new();
    for (_, name) in std::mem::take(&mut selection.best).into_sorted_vec() {
        // One that was freed during the survey is offered twice.
        if shown.insert(name.clone()) {
            let may_see = |record: &Record| selection.may_see(&name, &record.label);
            let row = leases.look_at(&name, |glance, holds| {
                row(leases, &name, glance, &holds, may_see)
            });
            status.rows.push(row);
        } else {
            selection.matches -= 1;
        }
    }
    status.resources = selection.matches;
    status.now = millis(SystemTime::now());
    status
}

/// The lease or the revoked one, then the first waiters.
fn records(glance: Glance<'_>) -> Vec<Record> {
    let lease = glance
        .held()
        .map(|held| held.record)
        .or_else(|| glance.closed());
    lease
        .into_iter()
        .chain(glance.waiters().take(WAITERS_SHOWN))
        .collect()
}

fn row(
    leases: &Leases,
    name: &str,
    glance: Option<Glance<'_>>,
    holds: &[&Hold],
    may_see: impl Fn(&Record) -> bool,
) -> Row {
    let mut past: Vec<_> = holds.iter().map(|hold| (hold.record(), *hold)).collect();
    past.retain(|(record, _)| may_see(record));
    let present = glance.map(records).unwrap_or_default();
    let latest_first = present
        .iter()
        .chain(past.iter().rev().map(|(record, _)| record));
    let labelled = latest_first
        .filter(|record| may_see(record))
        .find(|record| !record.label.is_empty());
    let lease = glance
        .and_then(|glance| glance.held().zip(glance.expires()))
        .filter(|(held, _)| may_see(&held.record));
    let waiters = glance
        .iter()
        .flat_map(|glance| glance.waiters().take(WAITERS_SHOWN));
    Row {
        name: name.into(),
        label: labelled
            .map(|record| record.label.clone())
            .unwrap_or_default(),
        lease: lease.map(|(held, expires)| Lease {
            party: Party {
                holder: held.record.holder.clone(),
                ..party(&held.record)
            },
            token: held.token.to_string(),
            ttl: held.record.ttl().as_millis() as u64,
            expires_in: expires.since(leases.clock().now()).as_millis() as u64,
        }),
        closed: glance.is_some_and(|glance| glance.closed().is_some()),
        waiter_count: glance.map_or(0, |glance| glance.waiter_count()),
        waiters: waiters
            .filter(&may_see)
            .map(|record| party(&record))
            .collect(),
        holds: (past.iter())
            .map(|(record, hold)| Past {
                party: party(record),
                token: hold.token.to_string(),
                until: millis(hold.ended),
                ending: match hold.ending {
                    Ending::Released => "released",
                    Ending::Expired => "expired",
                    Ending::Revoked => "revoked",
                },
            })
            .collect(),
    }
}

/// The request id stays out: whoever knows it can adopt the lease.
fn party(record: &Record) -> Party {
    let sampled = trace::parse(&record.traceparent).filter(|ids| ids.is_sampled());
    Party {
        holder: record.holder[..record.holder.floor_char_boundary(SHORT_NAME)].into(),
        since: record.since_ms,
        trace: sampled.map(|ids| ids.trace_id().to_string()),
    }
}

fn millis(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_millis() as u64
}
