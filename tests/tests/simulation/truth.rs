//! What the store really held and when, worked out from its log.

use std::collections::BTreeMap;

use bytes::Bytes;
use leasegate::lease::Record;
use leasegate::lease::keys::{self, Part, PresenceId};
use leasegate::store::{Event, KeyValue};

use crate::history::{Commit, Stamp, Tag, tags};

/// The life of a lease, a place in a queue, a closure after a revoke, or a marker.
#[derive(Debug, Clone)]
pub struct Span {
    pub resource: String,
    pub part: Part,
    /// For a lease its token, and otherwise the revision that began it.
    pub revision: i64,
    pub record: Record,
    pub from: Stamp,
    /// Its latest write or beat.
    pub touched: Stamp,
    /// The sidecar that made that write.
    pub sidecar: usize,
    pub until: Stamp,
}

impl Span {
    pub fn is_lease(&self) -> bool {
        matches!(self.part, Part::Lease(_)) && !self.record.is_marker()
    }

    /// Whether a lease went unrenewed for its whole TTL, by a clock that may be 1% fast.
    pub fn has_expired(&self) -> bool {
        u128::from(self.until.ms - self.touched.ms) >= self.record.ttl().as_millis() * 99 / 100
    }

    /// For [`may_coexist`](leasegate_tests::asserts::may_coexist).
    pub fn sharing(&self) -> Option<u32> {
        self.record.shared.then_some(self.record.limit)
    }

    pub fn overlaps(&self, from: Stamp, until: Stamp) -> bool {
        self.from < until && from < self.until
    }
}

/// A tagged write that reached the store.
#[derive(Debug, Clone)]
pub struct Landed<'a> {
    pub tag: Tag,
    pub commit: &'a Commit,
    /// The lease resource of the entity whose body it wrote, if it wrote one.
    pub resource: Option<String>,
}

#[derive(Debug, Default)]
pub struct Truth<'a> {
    /// In the order in which they began.
    pub spans: Vec<Span>,
    pub landed: Vec<Landed<'a>>,
    /// Each beat of a presence.
    pub presences: Vec<(PresenceId, Stamp)>,
    /// The keys at the end.
    pub keys: BTreeMap<Bytes, Bytes>,
}

impl<'a> Truth<'a> {
    pub fn of(commits: &'a [Commit]) -> Self {
        let mut truth = Self::default();
        for commit in commits {
            for event in &commit.events {
                let (key, put) = match event {
                    Event::Put(entry) => (&entry.key, Some(entry)),
                    Event::Delete { key, .. } => (key, None),
                };
                let before = match put {
                    Some(entry) => truth.keys.insert(key.clone(), entry.value.clone()),
                    None => truth.keys.remove(key),
                };
                if let Some((resource, part)) = keys::parse(key) {
                    truth.lease_key(&resource, part, put, commit);
                } else if let Some(id) = keys::parse_presence(key) {
                    truth.presences.push((id, commit.at));
                } else if let Some(entry) =
                    put.filter(|entry| Some(&entry.value) != before.as_ref())
                {
                    truth.metadata_key(entry, commit);
                }
            }
        }
        truth
    }

    fn lease_key(&mut self, resource: &str, part: Part, put: Option<&KeyValue>, commit: &Commit) {
        let (at, sidecar) = (commit.at, commit.sidecar);
        let subject = match part {
            Part::Beat(slot) => Part::Lease(slot),
            other => other,
        };
        let is_open = |span: &&mut Span| {
            span.until == Stamp::NEVER && span.part == subject && span.resource == resource
        };
        match (self.spans.iter_mut().rfind(is_open), put, part) {
            (Some(span), Some(entry), Part::Waiter(_)) => {
                return (span.touched, span.sidecar, span.record) =
                    (at, sidecar, Record::read(&entry.value));
            }
            (Some(span), Some(_), Part::Beat(_) | Part::Closed(_)) => return span.touched = at,
            (_, _, Part::Beat(_)) => return,
            (Some(span), ..) => span.until = at,
            (None, ..) => {}
        }
        self.spans.extend(put.map(|entry| Span {
            resource: resource.into(),
            part,
            revision: match part {
                Part::Lease(slot) => slot.token(entry.mod_revision),
                _ => entry.mod_revision,
            },
            record: Record::read(&entry.value),
            from: at,
            touched: at,
            sidecar,
            until: Stamp::NEVER,
        }));
    }

    /// A write's own tag is the last in the body or the name that it wrote.
    fn metadata_key(&mut self, entry: &KeyValue, commit: &'a Commit) {
        let key = String::from_utf8_lossy(&entry.key);
        let (mut found, resource) = match key.split('/').collect::<Vec<_>>()[..] {
            ["meta", "entity", id, "b", _] => (tags(&entry.value), Some(format!("entity/{id}"))),
            ["meta", "under", _, "c", ..] => (tags(&entry.key), None),
            _ => return,
        };
        let landed = found.pop().map(|tag| Landed {
            tag,
            commit,
            resource,
        });
        self.landed.extend(landed);
    }

    pub fn leases(&self) -> impl Iterator<Item = &Span> {
        self.spans.iter().filter(|span| span.is_lease())
    }

    pub fn leases_of(&self, resource: &str) -> impl Iterator<Item = &Span> {
        self.leases().filter(move |span| span.resource == resource)
    }

    pub fn lease(&self, resource: &str, token: i64) -> Option<&Span> {
        self.leases_of(resource).find(|span| span.revision == token)
    }

    /// The leases and the closed slots that a resource had just after this moment.
    pub fn occupants(&self, resource: &str, at: Stamp) -> impl Iterator<Item = &Span> {
        let occupies = |it: &&Span| it.is_lease() || matches!(it.part, Part::Closed(_));
        let then = move |it: &&Span| it.resource == resource && it.from <= at && at < it.until;
        self.spans.iter().filter(occupies).filter(then)
    }

    pub fn landings(&self, tag: &str) -> impl Iterator<Item = &Landed<'a>> {
        self.landed.iter().filter(move |landed| landed.tag == tag)
    }
}
