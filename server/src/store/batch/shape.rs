//! What a transaction touches and costs, and whether any store may take it.

use bytes::Bytes;

use crate::store::{Compare, KeyRange, Op, StoreError, Txn};

/// etcd's default limits. Every store keeps them, so that what works on one works on all.
const MAX_OPS: usize = 128;
const MAX_BYTES: usize = (3 << 19) - 4096;
/// Allowed for the framing of each key, and for etcd's key prefix.
const KEY_OVERHEAD: usize = 160;

#[derive(Clone, Copy)]
pub enum Span<'a> {
    Key(&'a Bytes),
    Range(&'a KeyRange),
}

impl Span<'_> {
    fn contains(self, key: &Bytes) -> bool {
        match self {
            Self::Key(own) => own == key,
            Self::Range(range) => range.contains(key),
        }
    }

    fn bytes(self) -> usize {
        match self {
            Self::Key(key) => key.len() + KEY_OVERHEAD,
            Self::Range(range) => range.start.len() + range.end.len() + 2 * KEY_OVERHEAD,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Touch<'a> {
    pub span: Span<'a>,
    pub writes: bool,
}

/// Everything that the transaction may read or write, whichever branch runs.
pub fn touches(txn: &Txn) -> impl Iterator<Item = Touch<'_>> {
    let compares = txn.compares.iter().map(|compare| Touch {
        span: match compare {
            Compare::ModRevision(key, _) | Compare::CreateRevision(key, _) => Span::Key(key),
            Compare::Empty(range) => Span::Range(range),
        },
        writes: false,
    });
    compares.chain(txn.ops().map(touch))
}

fn touch(op: &Op) -> Touch<'_> {
    let (span, writes) = match op {
        Op::Get(key) => (Span::Key(key), false),
        Op::GetRange(range, _) => (Span::Range(range), false),
        Op::Put(key, _) | Op::Delete(key) => (Span::Key(key), true),
        Op::DeleteRange(range) => (Span::Range(range), true),
    };
    Touch { span, writes }
}

impl Txn {
    fn ops(&self) -> impl Iterator<Item = &Op> {
        self.then.iter().chain(&self.otherwise)
    }

    /// Whether neither branch writes.
    pub fn is_read_only(&self) -> bool {
        !self.ops().any(|op| touch(op).writes)
    }

    /// Whether either branch needs space.
    pub fn has_put(&self) -> bool {
        self.ops().any(|op| matches!(op, Op::Put(..)))
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Cost {
    /// The longest of its three lists, which is what etcd counts.
    pub width: usize,
    /// All three together.
    pub steps: usize,
    pub bytes: usize,
}

/// Measures a transaction, or says why it is not valid.
pub fn measure(txn: &Txn) -> Result<Cost, StoreError> {
    let lists = [txn.compares.len(), txn.then.len(), txn.otherwise.len()];
    let values = txn.ops().map(|op| match op {
        Op::Put(_, value) => value.len(),
        _ => 0,
    });
    let keys = touches(txn).map(|touch| touch.span.bytes());
    let cost = Cost {
        width: lists.into_iter().fold(1, usize::max),
        steps: lists.into_iter().sum::<usize>().max(1),
        bytes: keys.chain(values).sum(),
    };
    let fault = if cost.width > MAX_OPS {
        format!("it has {} operations; the limit is {MAX_OPS}", cost.width)
    } else if cost.bytes > MAX_BYTES {
        format!("it takes {} bytes; the limit is {MAX_BYTES}", cost.bytes)
    } else if txn.ops().any(|op| matches!(op, Op::GetRange(_, 0))) {
        "a range read must ask for at least one key".into()
    } else if let Some(key) = written_twice(&txn.then).or_else(|| written_twice(&txn.otherwise)) {
        format!("it writes the key {key:?} twice")
    } else {
        return Ok(cost);
    };
    Err(StoreError::Rejected(fault))
}

/// As on etcd, deletes may overlap each other, but nothing may overlap a put.
fn written_twice(branch: &[Op]) -> Option<&Bytes> {
    branch.iter().find_map(|op| {
        let Op::Put(key, _) = op else { return None };
        let all = branch.iter().map(touch);
        let mut writers = all.filter(|other| other.writes && other.span.contains(key));
        writers.nth(1).map(|_| key)
    })
}
