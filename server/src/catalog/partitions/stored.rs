//! The partitions that were created or marked, as attachments of their branch or format table.
//!
//! Each has a key, `partitions/of/ID`. Every change compares and rewrites `partitions/count`.

use bytes::Bytes;
use prost::Message;

use crate::catalog::error::corrupt;
use crate::catalog::records::PartitionRecord;
use crate::catalog::{Builtin, Result};
use crate::metadata::{self, Entity, Transaction};
use crate::rest::RestError;
use crate::store::{Compare, KeyValue, Op, Revision, Txn, TxnResult};

const MAX_STORED: u64 = 100_000;
/// Records are small, and each page is a round trip.
const PAGE: usize = 25_000;

/// etcd allows a transaction 128 steps.
pub const BATCH: usize = 100;

const RECORDS: &str = "partitions/of/";
const COUNT: &str = "partitions/count";

#[derive(Debug, Clone, Copy, Default)]
pub struct Count {
    records: u64,
    /// 0 if nothing was ever stored.
    pub revision: Revision,
}

/// A partition's id, and its record before and after.
pub struct Edit {
    pub id: String,
    pub was_stored: bool,
    pub record: Option<PartitionRecord>,
}

#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub catalog: &'a Builtin,
    pub owner: &'a Entity,
}

impl Stored<'_> {
    fn key(&self, id: &str) -> Bytes {
        self.owner.attachment(&format!("{RECORDS}{id}"))
    }

    fn decode<T: Message + Default>(&self, entry: &KeyValue) -> Result<T> {
        let what = format_args!("a partition of {}", self.owner.path);
        T::decode(entry.value.clone()).map_err(|error| corrupt(what, error))
    }

    /// The records of at most [`BATCH`] partitions, and the count of all at that moment.
    pub async fn get(&self, ids: &[&str]) -> Result<(Count, Vec<Option<PartitionRecord>>)> {
        let keys = ids.iter().map(|id| self.key(id));
        let reads = Txn::of(keys.chain([self.owner.attachment(COUNT)]).map(Op::Get));
        let read = self.catalog.metadata.store().txn(reads).await;
        let read: TxnResult = read.map_err(metadata::Error::from)?;
        let count = match read.got(ids.len()) {
            None => Count::default(),
            Some(entry) => Count {
                records: self.decode(entry)?,
                revision: entry.mod_revision,
            },
        };
        let record = |index| read.got(index).map(|it| self.decode(it)).transpose();
        Ok((count, (0..ids.len()).map(record).collect::<Result<_>>()?))
    }

    pub async fn all(&self) -> Result<Vec<(String, PartitionRecord)>> {
        let (mut range, mut all) = (self.owner.attachments(RECORDS), Vec::new());
        let prefix = range.start.len();
        loop {
            let page = self
                .catalog
                .metadata
                .store()
                .range(range.clone(), PAGE, None);
            let page = page.await.map_err(metadata::Error::from)?;
            for entry in &page.entries {
                let id = String::from_utf8_lossy(&entry.key[prefix..]);
                all.push((id.into_owned(), self.decode(entry)?));
            }
            match page.entries.last().filter(|_| page.more) {
                Some(last) => range = range.after(&last.key),
                None => return Ok(all),
            }
        }
    }

    /// Makes at most [`BATCH`] edits, and gives the new count. `None` means that something has
    /// changed since it was read.
    pub async fn write(
        &self,
        mut txn: Transaction,
        count: Count,
        edits: &[Edit],
    ) -> Result<Option<Count>> {
        let mut records = count.records;
        for edit in edits {
            let key = self.key(&edit.id);
            records += u64::from(edit.record.is_some());
            records = records.saturating_sub(edit.was_stored.into());
            txn.then([match &edit.record {
                Some(record) => Op::Put(key, record.encode_to_vec().into()),
                None => Op::Delete(key),
            }]);
        }
        count.check_room(records.saturating_sub(count.records))?;
        let key = self.owner.attachment(COUNT);
        txn.exists(self.owner);
        txn.when([Compare::ModRevision(key.clone(), count.revision)]);
        txn.then([Op::Put(key, records.encode_to_vec().into())]);
        let result = self.catalog.metadata.commit(txn).await?;
        let revision = result.revision;
        Ok(result.succeeded.then_some(Count { records, revision }))
    }
}

impl Count {
    pub fn check_room(&self, more: u64) -> Result<()> {
        if self.records + more <= MAX_STORED {
            return Ok(());
        }
        Err(RestError::invalid(
            "a table may have at most 100,000 partitions that were created or marked done",
        ))
    }

    /// Whether so many records are kept that some may be of partitions which are gone.
    pub fn is_crowded(&self) -> bool {
        self.records > MAX_STORED / 2
    }
}
