//! Decides which batch goes next. No I/O, and no clock.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::backlog::Entry;
use super::claims::{Claims, Number};
use super::lane::{Kind, Lane};
use super::pace::Pace;
use crate::store::{Limits, Priority, StoreError, Txn};

/// Other writes get a turn after this many batches of renewals, or nothing could be released.
const RENEWAL_STREAK: u32 = 4;
/// Reads that one batch cannot hold go in up to so many at once, such as those of a page of tables.
const READS_IN_FLIGHT: usize = 16;

pub trait Waiting {
    /// Whether it has stopped waiting for the answer.
    fn is_gone(&self) -> bool;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BatchId(Kind, Number);

pub struct Batch<C> {
    pub id: BatchId,
    pub txns: Arc<[Txn]>,
    pub callers: Vec<C>,
}

struct Flight {
    id: BatchId,
    txns: Arc<[Txn]>,
    bytes: usize,
    /// Made only if another lane wants to write meanwhile.
    claims: Option<Claims>,
}

pub struct Queue<C> {
    limits: Limits,
    lanes: [Lane<C>; 4],
    writing: Vec<Flight>,
    pace: Pace,
    renewal_streak: u32,
    /// Of the two lanes that follow the renewals, the one that went last.
    went_last: Kind,
}

impl<C: Waiting> Queue<C> {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            lanes: [Kind::Renewal, Kind::Normal, Kind::Upkeep, Kind::Read]
                .map(|kind| Lane::new(kind, limits)),
            writing: Vec::new(),
            pace: Pace::default(),
            renewal_streak: 0,
            went_last: Kind::Upkeep,
        }
    }

    pub fn push(&mut self, entry: Entry<C>) -> Result<(), (C, StoreError)> {
        let txn = &entry.txn;
        let follows = |kind| self.lanes[kind as usize].holds_up(&entry);
        // A read lines up with the writes only if it has to follow one.
        let writes = [Kind::Normal, Kind::Renewal, Kind::Upkeep];
        let kind = match txn.priority {
            _ if txn.is_read_only() && !writes.into_iter().any(follows) => Kind::Read,
            Priority::Upkeep => Kind::Upkeep,
            Priority::Renewal => Kind::Renewal,
            Priority::Normal => Kind::Normal,
        };
        let lane = &mut self.lanes[kind as usize];
        if kind == Kind::Normal {
            self.pace.note_sender(entry.sender, &lane.shares);
        }
        lane.push(entry)
    }

    /// The next batch to send now, if there is one. Report its end with [`Queue::finish`].
    pub fn pop(&mut self) -> Option<Batch<C>> {
        loop {
            let kind = self.next_lane()?;
            let (number, entries) = self.lanes[kind as usize].take()?;
            let id = BatchId(kind, number);
            let bytes = entries.iter().map(|entry| entry.cost.bytes).sum();
            if kind == Kind::Normal {
                self.pace.batch_left();
            }
            // A write that was given up must not land after a renewal that passed it.
            let wanted = entries.into_iter().filter(|entry| !entry.caller.is_gone());
            let (txns, callers): (Vec<_>, Vec<_>) = wanted.map(|e| (e.txn, e.caller)).unzip();
            if txns.is_empty() {
                self.finish(id);
                continue;
            }
            let txns = Arc::<[Txn]>::from(txns);
            if kind != Kind::Read {
                self.renewal_streak = match kind {
                    Kind::Renewal => self.renewal_streak.saturating_add(1),
                    _ => {
                        self.went_last = kind;
                        0
                    }
                };
                self.writing.push(Flight {
                    id,
                    txns: txns.clone(),
                    bytes,
                    claims: None,
                });
            }
            return Some(Batch { id, txns, callers });
        }
    }

    /// Notes how long a batch took, before its [`finish`](Self::finish). If a flood must now rest,
    /// it gives the time after which to call [`end_rest`](Self::end_rest).
    pub fn time(&mut self, id: BatchId, took: Duration) -> Option<Duration> {
        if id.0 == Kind::Read {
            self.pace.read_ended(took);
        }
        let flight = self.writing.iter().find(|flight| flight.id == id)?;
        self.pace.write_ended(flight.bytes, took)
    }

    pub fn end_rest(&mut self) {
        self.pace.end_rest();
    }

    pub fn finish(&mut self, id: BatchId) {
        self.writing.retain(|flight| flight.id != id);
        self.lanes[id.0 as usize].finish(id.1);
    }

    /// Takes out the transactions that have waited too long, or that nobody waits for.
    pub fn expire(&mut self, now: Instant) -> Vec<C> {
        let leaves = |entry: &Entry<C>| now >= entry.expires || entry.caller.is_gone();
        let removed = self.lanes.iter_mut().flat_map(|lane| lane.remove(leaves));
        removed.map(|entry| entry.caller).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.lanes.iter().all(Lane::is_empty)
    }

    fn next_lane(&mut self) -> Option<Kind> {
        let reads = &mut self.lanes[Kind::Read as usize];
        if reads.in_flight() < READS_IN_FLIGHT {
            reads.fill(usize::MAX);
            let may_go = reads.in_flight() < self.limits.in_flight || reads.has_overflowed();
            if may_go && reads.ready().is_some() {
                return Some(Kind::Read);
            }
        }
        if self.writing.len() >= self.limits.in_flight {
            return None;
        }
        let mut order = match self.went_last {
            Kind::Normal => [Kind::Renewal, Kind::Upkeep, Kind::Normal],
            _ => [Kind::Renewal, Kind::Normal, Kind::Upkeep],
        };
        order.rotate_left(usize::from(self.renewal_streak >= RENEWAL_STREAK));
        // If the lane whose turn it is must wait for another, that one may not start more.
        let kind = order.into_iter().find(|kind| {
            let lane = &mut self.lanes[*kind as usize];
            let longest = match kind {
                Kind::Normal => self.pace.longest_batch(&lane.shares, lane.in_flight()),
                _ => usize::MAX,
            };
            if longest == 0 {
                return false;
            }
            lane.fill(longest);
            lane.ready().is_some()
        })?;
        let entries = self.lanes[kind as usize].ready()?;
        let mut others = self.writing.iter_mut().filter(|other| other.id.0 != kind);
        (!others.any(|other| other.conflicts(entries))).then_some(kind)
    }
}

impl Flight {
    fn conflicts<C>(&mut self, entries: &[Entry<C>]) -> bool {
        let claims = self.claims.get_or_insert_with(|| {
            let mut claims = Claims::default();
            self.txns.iter().for_each(|txn| claims.add(txn, 1));
            claims
        });
        let mut batches = entries.iter().flat_map(|e| claims.conflicts(&e.txn));
        batches.any(|batch| batch > 0)
    }
}
