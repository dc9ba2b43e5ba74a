//! One queue of transactions, sorted into batches as they arrive.
//!
//! A transaction joins the first batch that has room and follows all that it conflicts with. So a
//! long line for one key delays nobody else, and nothing that waits is looked at twice.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use super::claims::{Claims, Number};
use super::shape::Cost;
use crate::store::{Limits, StoreError, Txn};

const MAX_QUEUED_BYTES: usize = 256 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Renewal,
    Normal,
    Upkeep,
    Read,
}

impl Kind {
    /// How many may wait. There is room for 100,000 leases to renew at the same moment.
    pub fn capacity(self) -> usize {
        match self {
            Self::Renewal => 1 << 17,
            Self::Normal | Self::Upkeep | Self::Read => 1 << 16,
        }
    }
}

/// A waiting transaction. `C` leads back to its caller.
pub struct Entry<C> {
    pub txn: Txn,
    pub cost: Cost,
    /// If it has not been sent by then, it never is.
    pub expires: Instant,
    pub caller: C,
}

struct Planned<C> {
    entries: Vec<Entry<C>>,
    /// It may be sent once this batch and all before it have ended.
    after: Number,
    widest: usize,
    steps: usize,
    bytes: usize,
}

impl<C> Planned<C> {
    fn has_room(&self, cost: Cost, kind: Kind, limits: Limits) -> bool {
        let ops = match kind {
            Kind::Read => self.steps + cost.steps,
            _ => self.entries.len() + 1 + self.widest.max(cost.width),
        };
        ops <= limits.batch_ops && self.bytes + cost.bytes <= limits.batch_bytes
    }
}

pub struct Lane<C> {
    kind: Kind,
    limits: Limits,
    planned: BTreeMap<Number, Planned<C>>,
    /// The planned batches that have not yet turned a transaction away.
    open: BTreeSet<Number>,
    in_flight: BTreeSet<Number>,
    last: Number,
    claims: Claims,
    queued: usize,
    queued_bytes: usize,
}

impl<C> Lane<C> {
    pub fn new(kind: Kind, limits: Limits) -> Self {
        Self {
            kind,
            limits,
            planned: BTreeMap::new(),
            open: BTreeSet::new(),
            in_flight: BTreeSet::new(),
            last: 0,
            claims: Claims::default(),
            queued: 0,
            queued_bytes: 0,
        }
    }

    pub fn push(&mut self, entry: Entry<C>) -> Result<(), (C, StoreError)> {
        let cost = entry.cost;
        if self.queued >= self.kind.capacity() || self.queued_bytes + cost.bytes > MAX_QUEUED_BYTES
        {
            let why = format!("{} requests are waiting for the store", self.queued);
            return Err((entry.caller, StoreError::Overloaded(why)));
        }
        let after = self.claims.conflicts(&entry.txn).max().unwrap_or(0);
        let number = self.place(cost, after);
        if self.kind != Kind::Read {
            self.claims.add(&entry.txn, number);
        }
        let batch = self.planned.entry(number).or_insert_with(|| Planned {
            entries: Vec::new(),
            after: 0,
            widest: 0,
            steps: 0,
            bytes: 0,
        });
        batch.after = batch.after.max(after);
        batch.widest = batch.widest.max(cost.width);
        batch.steps += cost.steps;
        batch.bytes += cost.bytes;
        batch.entries.push(entry);
        self.queued += 1;
        self.queued_bytes += cost.bytes;
        Ok(())
    }

    fn place(&mut self, cost: Cost, after: Number) -> Number {
        // A few tries only, or one huge transaction would close every batch of a long line.
        for _ in 0..2 {
            let Some(&number) = self.open.range(after + 1..).next() else {
                break;
            };
            if self.planned[&number].has_room(cost, self.kind, self.limits) {
                return number;
            }
            self.open.remove(&number);
        }
        self.last += 1;
        self.open.insert(self.last);
        self.last
    }

    /// Whether `txn` conflicts with anything here that has not ended.
    pub fn holds_up(&self, txn: &Txn) -> bool {
        let done = self.done();
        done < self.last && self.claims.conflicts(txn).any(|batch| batch > done)
    }

    /// The next batch, unless it has to wait for an earlier one.
    pub fn ready(&self) -> Option<&[Entry<C>]> {
        let (_, batch) = self.planned.first_key_value()?;
        (batch.after <= self.done()).then_some(&batch.entries)
    }

    /// Takes the next batch, which is in flight until [`Lane::finish`].
    pub fn take(&mut self) -> Option<(Number, Vec<Entry<C>>)> {
        let (number, batch) = self.planned.pop_first()?;
        self.open.remove(&number);
        self.in_flight.insert(number);
        self.queued -= batch.entries.len();
        self.queued_bytes -= batch.entries.iter().map(|e| e.cost.bytes).sum::<usize>();
        Some((number, batch.entries))
    }

    pub fn finish(&mut self, number: Number) {
        self.in_flight.remove(&number);
        match self.done() {
            done if done == self.last => self.claims.clear(),
            done => self.claims.tidy(done),
        }
    }

    /// Takes out the waiting transactions that `leaves` picks. Their batches stay, if only empty.
    pub fn remove(&mut self, leaves: impl Fn(&Entry<C>) -> bool) -> Vec<Entry<C>> {
        let mut removed = Vec::new();
        for batch in self.planned.values_mut() {
            removed.extend(batch.entries.extract_if(.., |entry| leaves(entry)));
        }
        self.queued -= removed.len();
        self.queued_bytes -= removed.iter().map(|e| e.cost.bytes).sum::<usize>();
        removed
    }

    pub fn is_empty(&self) -> bool {
        self.planned.is_empty()
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight.len()
    }

    /// This batch and all before it have ended.
    fn done(&self) -> Number {
        let oldest = self.in_flight.first().or(self.planned.keys().next());
        oldest.map_or(self.last, |number| number - 1)
    }
}
