//! The vocabulary of the store: etcd's, cut down to what Leasegate uses.

use bytes::Bytes;

/// A point in the store's history. It rises with every commit that changes something.
pub type Revision = i64;

/// A stored key, relative to the store's prefix.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyValue {
    pub key: Bytes,
    pub value: Bytes,
    pub create_revision: Revision,
    pub mod_revision: Revision,
}

/// The keys from `start` up to, but without, `end`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyRange {
    pub start: Bytes,
    pub end: Bytes,
}

impl KeyRange {
    /// Every key that starts with `prefix`. Keys are UTF-8, so none holds the byte 0xff.
    pub fn prefix(prefix: impl Into<Bytes>) -> Self {
        let start = prefix.into();
        let end = [&start[..], &[0xff]].concat().into();
        Self { start, end }
    }

    /// The part of this range that follows `key`.
    pub fn after(&self, key: &[u8]) -> Self {
        let start = Bytes::from([key, &[0]].concat()).max(self.start.clone());
        Self {
            start,
            end: self.end.clone(),
        }
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        &self.start[..] <= key && key < &self.end[..]
    }
}

/// A condition of a transaction. An absent key has revision 0.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Compare {
    /// The key was last written at this revision.
    ModRevision(Bytes, Revision),
    /// The key was created at this revision.
    CreateRevision(Bytes, Revision),
    /// No key lies in the range. etcd reads the whole range to decide.
    Empty(KeyRange),
}

impl Compare {
    pub fn absent(key: Bytes) -> Self {
        Self::CreateRevision(key, 0)
    }
}

/// A step of a transaction. It sees the steps before it; one branch may write a key only once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Op {
    Get(Bytes),
    /// Reads the first so many keys of the range, at least one, in key order.
    GetRange(KeyRange, usize),
    Put(Bytes, Bytes),
    Delete(Bytes),
    DeleteRange(KeyRange),
}

/// What one [`Op`] gave.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum OpResult {
    Got(Vec<KeyValue>),
    Put,
    /// The number of keys deleted.
    Deleted(u64),
}

/// Which transactions go first under load, and which are shed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Keeps a lease alive. It has a queue of its own, so other work cannot crowd it out.
    Renewal,
    #[default]
    Normal,
    /// Keeps a waiter's place, or expires what is dead. It has a queue of its own too, which takes turns with other work.
    Upkeep,
}

/// Runs `then` if every compare holds, else `otherwise`, atomically and linearizably.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Txn {
    pub compares: Vec<Compare>,
    pub then: Vec<Op>,
    pub otherwise: Vec<Op>,
    pub priority: Priority,
}

impl Txn {
    pub fn when(compares: impl Into<Vec<Compare>>) -> Self {
        Self {
            compares: compares.into(),
            ..Self::default()
        }
    }

    /// A transaction without conditions.
    pub fn of(ops: impl IntoIterator<Item = Op>) -> Self {
        Self::default().then(ops)
    }

    pub fn then(mut self, ops: impl IntoIterator<Item = Op>) -> Self {
        self.then.extend(ops);
        self
    }

    pub fn otherwise(mut self, ops: impl IntoIterator<Item = Op>) -> Self {
        self.otherwise.extend(ops);
        self
    }

    pub fn priority(mut self, priority: Priority) -> Self {
        self.priority = priority;
        self
    }
}

/// What a [`Txn`] gave.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TxnResult {
    /// Whether `then` ran.
    pub succeeded: bool,
    /// The store's revision afterwards: the mod revision of every key that was put.
    pub revision: Revision,
    /// One for each op of the branch that ran.
    pub results: Vec<OpResult>,
}

impl TxnResult {
    /// The first key that the op at `index` read, if it read any.
    pub fn got(&self, index: usize) -> Option<&KeyValue> {
        match self.results.get(index)? {
            OpResult::Got(found) => found.first(),
            _ => None,
        }
    }

    /// Whether the op at `index` deleted anything.
    pub fn deleted(&self, index: usize) -> bool {
        matches!(self.results.get(index), Some(OpResult::Deleted(1..)))
    }
}

/// Part of a range, in key order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Page {
    pub entries: Vec<KeyValue>,
    /// Whether the range goes on past the last entry.
    pub more: bool,
    /// The revision that was read. Pass it on to read the next page at the same moment.
    pub revision: Revision,
}

/// A change to one key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    Put(KeyValue),
    Delete { key: Bytes, revision: Revision },
}

impl Event {
    pub fn key(&self) -> &Bytes {
        match self {
            Self::Put(KeyValue { key, .. }) | Self::Delete { key, .. } => key,
        }
    }

    pub fn revision(&self) -> Revision {
        match self {
            Self::Put(entry) => entry.mod_revision,
            Self::Delete { revision, .. } => *revision,
        }
    }
}

/// Why the store gave no answer. After any but [`StoreError::Unknown`], nothing was written.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The store cannot be reached, or cannot serve now.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// A write was sent and not answered. It may have been applied, or may yet be.
    #[error("the store did not confirm the write, which may still take effect: {0}")]
    Unknown(String),
    /// A queue is full.
    #[error("the sidecar is overloaded: {0}")]
    Overloaded(String),
    /// The store is out of space.
    #[error("the store is full: {0}")]
    Full(String),
    /// The transaction itself is at fault, for example too large.
    #[error("the store rejected the request: {0}")]
    Rejected(String),
    /// The revision asked for is no longer kept.
    #[error("the store no longer keeps that revision")]
    Compacted,
}
