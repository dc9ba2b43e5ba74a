//! All that happened in a run, as the checkers get it.

use bytes::Bytes;
use leasegate::store::Event;
use leasegate_client::Ended;
use leasegate_client::transport::{Call, Reply};

use crate::plan::Millis;

/// When something happened. No two events share a `step`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    pub step: u64,
    pub ms: Millis,
}

impl Stamp {
    /// After all that happens in this millisecond.
    pub fn end_of(ms: Millis) -> Self {
        Self { ms, ..Self::NEVER }
    }

    pub const NEVER: Self = Self {
        step: u64::MAX,
        ms: Millis::MAX,
    };
}

/// Names one write. It stands in angle brackets in what is written, so the store shows when it lands.
pub type Tag = String;

/// The tags in a key or a value, in order.
pub fn tags(bytes: &[u8]) -> Vec<Tag> {
    let text = String::from_utf8_lossy(bytes);
    let tag = |rest: &str| Some(format!("<#{}>", rest.split_once('>')?.0));
    text.split("<#").skip(1).filter_map(tag).collect()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// Any answer that says that nothing was changed.
    Refused,
    Unknown,
}

#[derive(Debug, Clone)]
pub enum Request {
    Lease(Call),
    /// A metadata write, with its token.
    Write(Tag, i64),
    /// A Paimon commit, with its writer.
    Commit(Tag, String),
    /// This Paimon writer takes or renews its commit lease.
    Lock(String),
    /// This Paimon writer gives it up.
    Unlock(String),
    /// An Iceberg commit, by its manifest list.
    Append(String),
    Other,
}

impl Request {
    /// The request id and the resources of an Acquire or an AcquireAll.
    pub fn acquires(&self) -> Option<(&String, &[String])> {
        match self {
            Self::Lease(Call::Acquire(it)) => {
                Some((&it.request_id, std::slice::from_ref(&it.resource)))
            }
            Self::Lease(Call::AcquireAll(it)) => Some((&it.request_id, &it.resources)),
            _ => None,
        }
    }
}

#[derive(Debug, Clone)]
#[allow(clippy::large_enum_variant)]
pub enum Answer {
    Lease(Reply),
    Outcome(Outcome),
    /// A Paimon commit's `success: false`, which says that the snapshot is not published.
    NotPublished,
    /// A commit lease, with its `leaseMillis`.
    Locked(Millis),
    /// To an Iceberg commit, with whether the catalog would have taken a copy of it at that moment.
    Status {
        status: u16,
        could_land: bool,
    },
    /// The body that a read of the editors' entity gave.
    Log(Bytes),
}

/// One request, as its sidecar saw it.
#[derive(Debug, Clone)]
pub struct Exchange {
    pub sidecar: usize,
    pub request: Request,
    pub arrived: Stamp,
    /// `None` if the call was cancelled or the sidecar died.
    pub answer: Option<(Stamp, Answer)>,
    /// When the sidecar stopped working on it, with or without an answer.
    pub ended: Stamp,
}

/// One revision of the store.
#[derive(Debug, Clone)]
pub struct Commit {
    pub at: Stamp,
    pub sidecar: usize,
    pub sent: Stamp,
    pub transactions: usize,
    /// Whether the sidecar had already been told that the outcome was unknown.
    pub late: bool,
    pub events: Vec<Event>,
}

/// The life of one guard, on one of its resources.
#[derive(Debug, Clone)]
pub struct Hold {
    pub client: usize,
    pub resource: String,
    pub token: i64,
    pub asked: Stamp,
    pub got: Stamp,
    /// What `is_held` said: when it was handed out, at each later grant, and when it was let go.
    pub looks: Vec<(Stamp, bool)>,
    /// `None` if its holder crashed.
    pub ended: Option<(Stamp, Ended)>,
}

/// A piece of work that a publisher let through.
#[derive(Debug, Clone)]
pub struct Publication {
    pub life: Tag,
    pub began: Stamp,
    pub outcome: Outcome,
}

/// A request to change the snapshots of a branch.
#[derive(Debug, Clone)]
pub struct Revision {
    pub branch: &'static str,
    pub change: Change,
    pub asked: Stamp,
    pub answered: Stamp,
    pub outcome: Outcome,
}

#[derive(Debug, Clone)]
pub enum Change {
    /// A snapshot's id and uuid.
    Commit(i64, String),
    /// The ids that a rollback or a drop is to discard.
    Discard(std::ops::RangeInclusive<i64>),
}

/// What the service showed after the run.
#[derive(Debug, Clone, Default)]
pub struct Finale {
    /// The tags in the editors' entity.
    pub log: Vec<Tag>,
    /// Each snapshot's id and tag, newest first.
    pub snapshots: Vec<(i64, Tag)>,
    /// The snapshots of the revisers' branches, newest first.
    pub branches: Vec<Vec<serde_json::Value>>,
}

#[derive(Debug, Clone, Default)]
pub struct History {
    pub exchanges: Vec<Exchange>,
    pub commits: Vec<Commit>,
    pub holds: Vec<Hold>,
    pub publications: Vec<Publication>,
    pub revisions: Vec<Revision>,
    /// Each commit that was sent to the upstream in its writer's turn.
    pub forwarded: Vec<(Stamp, String)>,
    /// Each Iceberg commit that landed, by its manifest list.
    pub appended: Vec<(Stamp, String)>,
    /// What the SDK, or a Paimon writer's own search, concluded of each write.
    pub told: Vec<(Stamp, Tag, Outcome)>,
    /// The clients that finished a whole round that began after the faults, and when.
    pub recovered: Vec<(Stamp, usize)>,
    /// Each watch that was ended by a compaction.
    pub compacted_watches: u64,
    pub finale: Finale,
    /// When the run ended.
    pub end: Millis,
}

impl History {
    /// One line for each event, in order. Times of day are left out: they are real.
    pub fn trace(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (id, exchange) in self.exchanges.iter().enumerate() {
            let Exchange {
                sidecar, request, ..
            } = exchange;
            lines.push((
                exchange.arrived,
                format!("sidecar {sidecar} gets #{id} {request:?}"),
            ));
            if let Some((at, answer)) = &exchange.answer {
                let answer = undated(answer.clone());
                lines.push((*at, format!("sidecar {sidecar} answers #{id} {answer:?}")));
            }
        }
        for commit in &self.commits {
            let event = |event: &Event| match event {
                Event::Put(entry) => format!("put {}", entry.key.escape_ascii()),
                Event::Delete { key, .. } => format!("delete {}", key.escape_ascii()),
            };
            let events: Vec<_> = commit.events.iter().map(event).collect();
            let (revision, sidecar) = (commit.events[0].revision(), commit.sidecar);
            let line = format!(
                "revision {revision} by sidecar {sidecar}: {}",
                events.join(", ")
            );
            lines.push((commit.at, line));
        }
        for hold in &self.holds {
            let guard = format!(
                "client {}, {} token {}",
                hold.client, hold.resource, hold.token
            );
            let looks = hold.looks.iter();
            lines.extend(looks.map(|(at, held)| (*at, format!("{guard}: held is {held}"))));
            lines.extend(hold.ended.map(|(at, why)| (at, format!("{guard}: {why}"))));
        }
        let appended = self.appended.iter();
        lines.extend(appended.map(|(at, list)| (*at, format!("{list} lands"))));
        let told = self.told.iter();
        lines.extend(told.map(|(at, tag, outcome)| (*at, format!("{tag} is {outcome:?}"))));
        let recovered = self.recovered.iter();
        lines.extend(recovered.map(|(at, client)| (*at, format!("client {client} has recovered"))));
        lines.sort();
        let line = |(at, line): (Stamp, String)| format!("{:>6} {line}", at.ms);
        lines.into_iter().map(line).collect()
    }
}

fn undated(mut answer: Answer) -> Answer {
    let leases = match &mut answer {
        Answer::Lease(Reply::Acquire(it)) => {
            Vec::from_iter(it.lease.iter_mut().chain(&mut it.current))
        }
        Answer::Lease(Reply::AcquireAll(it)) => {
            Vec::from_iter(it.leases.iter_mut().chain(&mut it.current))
        }
        Answer::Lease(Reply::Check(it)) => Vec::from_iter(&mut it.current),
        _ => Vec::new(),
    };
    for lease in leases {
        lease.granted_at = None;
    }
    answer
}
