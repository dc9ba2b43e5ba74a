//! The transactions of one lane that have no batch yet, in a line for each caller.
//!
//! The lines take turns, by the share of a batch that their transactions need. So what a caller
//! waits for depends on how many others there are, and not on how much they have sent.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use tokio::time::Instant;

use super::claims::{Claims, Number};
use super::shape::Cost;
use crate::store::Txn;

/// A batch is full by its length or by its bytes. One place in it is worth about this many.
pub const PLACE_BYTES: usize = 8 << 10;
/// Or in a crowd of callers, a large write would not come to its turn before its deadline.
const HEAVIEST: usize = 32 * PLACE_BYTES;

/// A waiting transaction. `C` leads back to its caller.
pub struct Entry<C> {
    pub txn: Txn,
    pub cost: Cost,
    /// If it has not been sent by then, it never is.
    pub expires: Instant,
    /// Whose share it takes.
    pub sender: u64,
    pub caller: C,
}

impl<C> Entry<C> {
    fn weight(&self) -> u64 {
        self.cost.bytes.clamp(PLACE_BYTES, HEAVIEST) as u64
    }
}

/// Never empty.
struct Line<C> {
    entries: VecDeque<Entry<C>>,
    /// How many have left it. Its entries are numbered from there on.
    left: Number,
    /// Made only once a read asks.
    claims: Option<Claims>,
}

pub struct Backlog<C> {
    lines: BTreeMap<u64, Line<C>>,
    /// Each line's sender, after the value of `served` at which its first entry is due.
    turns: BTreeSet<(u64, u64)>,
    /// The weight that each line would have had, if all were served at once and evenly.
    served: u64,
}

impl<C> Default for Backlog<C> {
    fn default() -> Self {
        Self {
            lines: BTreeMap::new(),
            turns: BTreeSet::new(),
            served: 0,
        }
    }
}

impl<C> Backlog<C> {
    pub fn push(&mut self, entry: Entry<C>) {
        let line = self.lines.entry(entry.sender).or_insert_with(|| {
            self.turns
                .insert((self.served + entry.weight(), entry.sender));
            Line {
                entries: VecDeque::new(),
                left: 0,
                claims: None,
            }
        });
        if let Some(claims) = &mut line.claims {
            claims.add(&entry.txn, line.left + line.entries.len() as Number + 1);
        }
        line.entries.push_back(entry);
    }

    /// The entry whose turn it is.
    pub fn peek(&self) -> Option<&Entry<C>> {
        self.lines.get(&self.turns.first()?.1)?.entries.front()
    }

    pub fn pop(&mut self) -> Option<Entry<C>> {
        let (due, sender) = self.turns.pop_first()?;
        let lines = self.lines.len() as u64;
        let line = self.lines.get_mut(&sender)?;
        let entry = line.entries.pop_front()?;
        line.left += 1;
        if let Some(claims) = &mut line.claims {
            claims.tidy(line.left);
        }
        match line.entries.front() {
            Some(next) => _ = self.turns.insert((due + next.weight(), sender)),
            None => _ = self.lines.remove(&sender),
        }
        // A newcomer must not find itself far behind lines that never had their even part.
        let next_due = self.turns.first().map_or(due, |(due, _)| *due);
        self.served = next_due.min(self.served + entry.weight().div_ceil(lines));
        Some(entry)
    }

    /// Whether the entry conflicts with one of its own sender's.
    pub fn holds_up(&mut self, entry: &Entry<C>) -> bool {
        let Some(line) = self.lines.get_mut(&entry.sender) else {
            return false;
        };
        let claims = line.claims.get_or_insert_with(|| {
            let mut claims = Claims::default();
            let numbered = line.entries.iter().zip(line.left + 1..);
            numbered.for_each(|(entry, number)| claims.add(&entry.txn, number));
            claims
        });
        claims.conflicts(&entry.txn).any(|it| it > line.left)
    }

    /// Takes out the entries that `leaves` picks.
    pub fn remove(&mut self, leaves: impl Fn(&Entry<C>) -> bool) -> Vec<Entry<C>> {
        let mut removed = Vec::new();
        for line in self.lines.values_mut() {
            if line.entries.iter().any(&leaves) {
                let mut entries = Vec::from(std::mem::take(&mut line.entries));
                removed.extend(entries.extract_if(.., |entry| leaves(entry)));
                (line.entries, line.claims) = (entries.into(), None);
            }
        }
        self.lines.retain(|_, line| !line.entries.is_empty());
        (self.turns).retain(|(_, sender)| self.lines.contains_key(sender));
        removed
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }
}
