//! One queue of transactions, sorted into batches as room for them comes free.
//!
//! A transaction joins the first batch that has room and follows all that it conflicts with. So a
//! long line for one key delays nobody else, and nothing that waits is looked at twice.

use std::collections::{BTreeMap, BTreeSet};

use super::backlog::{Backlog, Entry};
use super::claims::{Claims, Number};
use super::shape::Cost;
use super::shares::Shares;
use crate::store::{Limits, StoreError};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Renewal,
    Normal,
    Upkeep,
    Read,
}

impl Kind {
    /// How many of one caller's may wait. There is room for 100,000 leases to renew at the same moment.
    pub fn capacity(self) -> usize {
        match self {
            Self::Renewal => 1 << 17,
            Self::Normal | Self::Upkeep | Self::Read => 1 << 16,
        }
    }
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
    backlog: Backlog<C>,
    planned: BTreeMap<Number, Planned<C>>,
    /// The planned batches that have not yet turned a transaction away.
    open: BTreeSet<Number>,
    in_flight: BTreeSet<Number>,
    last: Number,
    claims: Claims,
    pub shares: Shares,
    /// Whether more has come than one batch holds, since the lane was last empty.
    has_overflowed: bool,
}

impl<C> Lane<C> {
    pub fn new(kind: Kind, limits: Limits) -> Self {
        Self {
            kind,
            limits,
            backlog: Backlog::default(),
            planned: BTreeMap::new(),
            open: BTreeSet::new(),
            in_flight: BTreeSet::new(),
            last: 0,
            claims: Claims::default(),
            shares: Shares::default(),
            has_overflowed: false,
        }
    }

    pub fn push(&mut self, entry: Entry<C>) -> Result<(), (C, StoreError)> {
        if let Err(error) = (self.shares).add(entry.sender, entry.cost.bytes, self.kind.capacity())
        {
            return Err((entry.caller, error));
        }
        self.backlog.push(entry);
        Ok(())
    }

    /// Plans only until a batch is full, so that a caller who comes later can still be in the next.
    pub fn fill(&mut self, longest: usize) {
        while let Some(next) = self.backlog.peek() {
            let is_full = |(number, batch): (&Number, &Planned<C>)| {
                !self.open.contains(number)
                    || batch.entries.len() >= longest
                    || !batch.has_room(next.cost, self.kind, self.limits)
            };
            let closed = self.planned.len() - self.open.len();
            if self.planned.first_key_value().is_some_and(is_full) {
                self.has_overflowed = true;
                return;
            }
            self.backlog.pop().into_iter().for_each(|it| self.plan(it));
            if self.planned.len() - self.open.len() > closed {
                return;
            }
        }
    }

    fn plan(&mut self, entry: Entry<C>) {
        let cost = entry.cost;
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

    /// Whether the entry conflicts with a batch that has not ended, or with its sender's backlog.
    pub fn holds_up(&mut self, entry: &Entry<C>) -> bool {
        let done = self.done();
        (done < self.last && self.claims.conflicts(&entry.txn).any(|batch| batch > done))
            || self.backlog.holds_up(entry)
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
        self.discount(&batch.entries);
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
        let mut removed = self.backlog.remove(&leaves);
        for batch in self.planned.values_mut() {
            removed.extend(batch.entries.extract_if(.., |entry| leaves(entry)));
        }
        self.discount(&removed);
        removed
    }

    fn discount(&mut self, entries: &[Entry<C>]) {
        for entry in entries {
            self.shares.remove(entry.sender, entry.cost.bytes);
        }
        self.has_overflowed &= !self.shares.is_empty();
    }

    pub fn is_empty(&self) -> bool {
        self.planned.is_empty() && self.backlog.is_empty()
    }

    pub fn has_overflowed(&self) -> bool {
        self.has_overflowed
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
