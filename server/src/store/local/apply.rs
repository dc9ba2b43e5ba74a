//! etcd's transaction rules, over any ordered table.

use bytes::Bytes;

use crate::store::{Compare, Event, KeyRange, KeyValue, Op, OpResult, Revision, Txn, TxnResult};

pub trait Table {
    type Error;

    fn get(&self, key: &Bytes) -> Result<Option<KeyValue>, Self::Error>;

    /// The first `limit` entries of a range whose start is before its end.
    fn scan(&self, range: &KeyRange, limit: usize) -> Result<Vec<KeyValue>, Self::Error>;

    fn write(&mut self, event: &Event) -> Result<(), Self::Error>;
}

/// An event, and what undoes it.
pub struct Change {
    pub event: Event,
    pub before: Option<KeyValue>,
}

pub struct Applied {
    pub results: Vec<TxnResult>,
    /// The revision has risen by one if there are any.
    pub changes: Vec<Change>,
}

pub fn scan<T: Table>(
    table: &T,
    range: &KeyRange,
    limit: usize,
) -> Result<Vec<KeyValue>, T::Error> {
    if range.start < range.end {
        table.scan(range, limit)
    } else {
        Ok(Vec::new())
    }
}

/// Runs a batch on a table that is at `revision`.
pub fn apply<T: Table>(
    table: &mut T,
    revision: Revision,
    batch: &[Txn],
) -> Result<Applied, T::Error> {
    let verdicts = batch.iter().map(|txn| all_hold(table, &txn.compares));
    let verdicts = verdicts.collect::<Result<Vec<_>, _>>()?;
    let mut writer = Writer {
        table,
        revision: revision + 1,
        changes: Vec::new(),
    };
    let mut results = Vec::with_capacity(batch.len());
    for (txn, succeeded) in batch.iter().zip(verdicts) {
        let branch = if succeeded { &txn.then } else { &txn.otherwise };
        let ran = branch.iter().map(|op| writer.run(op));
        results.push(TxnResult {
            succeeded,
            revision,
            results: ran.collect::<Result<_, _>>()?,
        });
    }
    let changes = writer.changes;
    if !changes.is_empty() {
        results.iter_mut().for_each(|result| result.revision += 1);
    }
    Ok(Applied { results, changes })
}

fn all_hold<T: Table>(table: &T, compares: &[Compare]) -> Result<bool, T::Error> {
    for compare in compares {
        let holds = match compare {
            Compare::ModRevision(key, wanted) => {
                table.get(key)?.map_or(0, |found| found.mod_revision) == *wanted
            }
            Compare::CreateRevision(key, wanted) => {
                table.get(key)?.map_or(0, |found| found.create_revision) == *wanted
            }
            Compare::Empty(range) => scan(table, range, 1)?.is_empty(),
        };
        if !holds {
            return Ok(false);
        }
    }
    Ok(true)
}

struct Writer<'a, T> {
    table: &'a mut T,
    revision: Revision,
    changes: Vec<Change>,
}

impl<T: Table> Writer<'_, T> {
    fn run(&mut self, op: &Op) -> Result<OpResult, T::Error> {
        match op {
            Op::Get(key) => Ok(OpResult::Got(Vec::from_iter(self.table.get(key)?))),
            Op::GetRange(range, limit) => scan(self.table, range, *limit).map(OpResult::Got),
            Op::Put(key, value) => {
                let before = self.table.get(key)?;
                let entry = KeyValue {
                    key: key.clone(),
                    value: value.clone(),
                    create_revision: before.as_ref().map_or(self.revision, |b| b.create_revision),
                    mod_revision: self.revision,
                };
                self.record(Event::Put(entry), before)?;
                Ok(OpResult::Put)
            }
            Op::Delete(key) => self.delete(Vec::from_iter(self.table.get(key)?)),
            Op::DeleteRange(range) => self.delete(scan(self.table, range, usize::MAX)?),
        }
    }

    fn delete(&mut self, entries: Vec<KeyValue>) -> Result<OpResult, T::Error> {
        let count = entries.len() as u64;
        for entry in entries {
            let (key, revision) = (entry.key.clone(), self.revision);
            self.record(Event::Delete { key, revision }, Some(entry))?;
        }
        Ok(OpResult::Deleted(count))
    }

    fn record(&mut self, event: Event, before: Option<KeyValue>) -> Result<(), T::Error> {
        self.table.write(&event)?;
        self.changes.push(Change { event, before });
        Ok(())
    }
}
