//! Turns batches into etcd's requests, and its responses into results.

use bytes::Bytes;
use etcd_client::{
    self as etcd, CompareOp::Equal, DeleteOptions, EventType, GetOptions, TxnOp, TxnOpResponse,
    TxnResponse,
};

use super::{FORMAT_KEY, Stamp};
use crate::store::{
    Compare, Event, FORMAT, KeyRange, KeyValue, Limits, Op, OpResult, Revision, Txn, TxnResult,
};

/// The form in which a batch travels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// Plain reads of all that it compares and of both branches, judged on this side. etcd would
    /// send nested transactions through raft, and answer bare compares from a stale member.
    Reads,
    Lone,
    Nested,
}

impl Form {
    pub fn of(batch: &[Txn]) -> Self {
        let steps = |txn: &Txn| txn.compares.len() + txn.then.len() + txn.otherwise.len();
        if batch.iter().all(Txn::is_read_only)
            && batch.iter().map(steps).sum::<usize>() <= Limits::ETCD.batch_ops
        {
            Self::Reads
        } else if batch.len() == 1 {
            Self::Lone
        } else {
            Self::Nested
        }
    }
}

/// Puts the prefix on keys, and takes it off.
#[derive(Clone)]
pub struct Wire {
    pub prefix: String,
}

impl Wire {
    pub fn key(&self, key: &[u8]) -> Vec<u8> {
        [self.prefix.as_bytes(), key].concat()
    }

    pub fn format_key(&self) -> Vec<u8> {
        self.key(FORMAT_KEY.as_bytes())
    }

    pub fn put_format(&self, format: i64) -> TxnOp {
        TxnOp::put(self.format_key(), Stamp::serving(format).to_string(), None)
    }

    pub fn range(&self, range: &KeyRange, limit: usize) -> GetOptions {
        // etcd adds one to the limit.
        let limit = limit.min(i32::MAX as usize) as i64;
        let options = GetOptions::new().with_range(self.key(&range.end));
        options.with_limit(limit)
    }

    /// A request without compares. If it `needs_space`, etcd holds it against the quota, which
    /// it does not do for nested puts: the branch that never runs has a plain one.
    pub fn envelope(&self, ops: Vec<TxnOp>, needs_space: bool) -> etcd::Txn {
        let never = Vec::from_iter(needs_space.then(|| self.put_format(FORMAT)));
        etcd::Txn::new().and_then(ops).or_else(never)
    }

    pub fn request(&self, batch: &[Txn], form: Form) -> etcd::Txn {
        match form {
            Form::Lone => self.txn(&batch[0]),
            Form::Nested => {
                let nested = batch.iter().map(|txn| TxnOp::txn(self.txn(txn)));
                self.envelope(nested.collect(), batch.iter().any(Txn::has_put))
            }
            Form::Reads => {
                let mut reads = Vec::new();
                for txn in batch {
                    reads.extend(txn.compares.iter().map(|compare| self.read_for(compare)));
                    reads.extend(txn.then.iter().chain(&txn.otherwise).map(|op| self.op(op)));
                }
                if reads.is_empty() {
                    reads.push(TxnOp::get(self.format_key(), None));
                }
                self.envelope(reads, false)
            }
        }
    }

    /// `None` if the response does not fit the request.
    pub fn results(
        &self,
        batch: &[Txn],
        form: Form,
        response: &TxnResponse,
    ) -> Option<Vec<TxnResult>> {
        // A nested response's own header has no revision.
        let revision = response.header()?.revision();
        if form == Form::Lone {
            return Some(vec![self.result(&batch[0], response, revision)?]);
        }
        let mut responses = response.op_responses().into_iter();
        let results = batch.iter().map(|txn| match form {
            Form::Reads => self.judge(txn, &mut responses, revision),
            _ => match responses.next()? {
                TxnOpResponse::Txn(nested) => self.result(txn, &nested, revision),
                _ => None,
            },
        });
        results.collect()
    }

    pub fn entry(&self, entry: etcd::KeyValue) -> KeyValue {
        let (create_revision, mod_revision) = (entry.create_revision(), entry.mod_revision());
        let (key, value) = entry.into_key_value();
        KeyValue {
            key: self.strip(&key),
            value: value.into(),
            create_revision,
            mod_revision,
        }
    }

    pub fn event(&self, event: &etcd::Event) -> Option<Event> {
        let entry = event.kv()?;
        let (key, revision) = (self.strip(entry.key()), entry.mod_revision());
        Some(match event.event_type() {
            EventType::Delete => Event::Delete { key, revision },
            EventType::Put => Event::Put(KeyValue {
                key,
                value: Bytes::copy_from_slice(entry.value()),
                create_revision: entry.create_revision(),
                mod_revision: revision,
            }),
        })
    }

    fn strip(&self, key: &[u8]) -> Bytes {
        Bytes::copy_from_slice(key.get(self.prefix.len()..).unwrap_or_default())
    }

    fn txn(&self, txn: &Txn) -> etcd::Txn {
        let compares = txn.compares.iter().map(|compare| self.compare(compare));
        let ops = |ops: &[Op]| ops.iter().map(|op| self.op(op)).collect::<Vec<_>>();
        etcd::Txn::new()
            .when(compares.collect::<Vec<_>>())
            .and_then(ops(&txn.then))
            .or_else(ops(&txn.otherwise))
    }

    fn compare(&self, compare: &Compare) -> etcd::Compare {
        match compare {
            Compare::ModRevision(key, revision) => {
                etcd::Compare::mod_revision(self.key(key), Equal, *revision)
            }
            Compare::CreateRevision(key, revision) => {
                etcd::Compare::create_revision(self.key(key), Equal, *revision)
            }
            Compare::Empty(range) => {
                etcd::Compare::create_revision(self.key(&range.start), Equal, 0)
                    .with_range(self.key(&range.end))
            }
        }
    }

    fn read_for(&self, compare: &Compare) -> TxnOp {
        let (key, options) = match compare {
            Compare::ModRevision(key, _) | Compare::CreateRevision(key, _) => {
                (key, GetOptions::new())
            }
            Compare::Empty(range) => (&range.start, self.range(range, 1)),
        };
        TxnOp::get(self.key(key), Some(options.with_keys_only()))
    }

    fn op(&self, op: &Op) -> TxnOp {
        match op {
            Op::Get(key) => TxnOp::get(self.key(key), None),
            Op::GetRange(range, limit) => {
                TxnOp::get(self.key(&range.start), Some(self.range(range, *limit)))
            }
            Op::Put(key, value) => TxnOp::put(self.key(key), &value[..], None),
            Op::Delete(key) => TxnOp::delete(self.key(key), None),
            Op::DeleteRange(range) => {
                let options = DeleteOptions::new().with_range(self.key(&range.end));
                TxnOp::delete(self.key(&range.start), Some(options))
            }
        }
    }

    fn result(&self, txn: &Txn, response: &TxnResponse, revision: Revision) -> Option<TxnResult> {
        let succeeded = response.succeeded();
        let branch = if succeeded { &txn.then } else { &txn.otherwise };
        let results = self.take(&mut response.op_responses().into_iter(), branch.len())?;
        Some(TxnResult {
            succeeded,
            revision,
            results,
        })
    }

    fn judge(
        &self,
        txn: &Txn,
        responses: &mut impl Iterator<Item = TxnOpResponse>,
        revision: Revision,
    ) -> Option<TxnResult> {
        let mut succeeded = true;
        for compare in &txn.compares {
            let TxnOpResponse::Get(read) = responses.next()? else {
                return None;
            };
            let found = read.kvs().first();
            succeeded &= match compare {
                Compare::ModRevision(_, at) => found.map_or(0, |e| e.mod_revision()) == *at,
                Compare::CreateRevision(_, at) => found.map_or(0, |e| e.create_revision()) == *at,
                Compare::Empty(_) => found.is_none(),
            };
        }
        let then = self.take(responses, txn.then.len())?;
        let otherwise = self.take(responses, txn.otherwise.len())?;
        Some(TxnResult {
            succeeded,
            revision,
            results: if succeeded { then } else { otherwise },
        })
    }

    fn take(
        &self,
        responses: &mut impl Iterator<Item = TxnOpResponse>,
        count: usize,
    ) -> Option<Vec<OpResult>> {
        let results = (0..count).map(|_| match responses.next()? {
            TxnOpResponse::Get(mut read) => {
                let entries = read.take_kvs().into_iter().map(|entry| self.entry(entry));
                Some(OpResult::Got(entries.collect()))
            }
            TxnOpResponse::Put(_) => Some(OpResult::Put),
            TxnOpResponse::Delete(done) => done.deleted().try_into().ok().map(OpResult::Deleted),
            TxnOpResponse::Txn(_) => None,
        });
        results.collect()
    }
}
