//! The mark that keeps sidecars off etcd during a restore or a move, and the writes made under it.
//!
//! A second run takes the mark over, since the first may be dead. So every write compares it: the
//! first may instead wake after the second has let the sidecars in.

use std::time::Duration;

use etcd_client::{Compare, CompareOp, DeleteOptions, Txn, TxnOp};

use super::etcd::{Found, ask, revision};
use super::{Cluster, Error, Progress};
use crate::store::{FORMAT_KEY, KeyRange, KeyValue, RAISE_KEY, Revision, Stamp, Work};

/// A sidecar that was left running sees the mark, and stops, within this time.
const NOTICE: Duration = Duration::from_secs(3);

pub(super) struct Mark<'a> {
    cluster: &'a Cluster,
    written: Revision,
}

impl<'a> Mark<'a> {
    /// Sets the mark over what was `found`, and waits until running sidecars have seen it. The
    /// mark keeps the format, for a run that takes over.
    pub async fn set(
        cluster: &'a Cluster,
        found: &Found,
        work: Work,
        progress: Progress,
    ) -> Result<Self, Error> {
        let (format, unfinished) = (found.format(), Some(work));
        let stamp = Stamp { format, unfinished }.to_string();
        let put = TxnOp::put(cluster.key(FORMAT_KEY), stamp, None);
        let written = found.written;
        let written = Self { cluster, written }.write([put]).await?;
        progress("stopping any sidecar that still uses this prefix");
        tokio::time::sleep(NOTICE).await;
        Ok(Self { cluster, written })
    }

    async fn write(&self, ops: impl Into<Vec<TxnOp>>) -> Result<Revision, Error> {
        let key = self.cluster.key(FORMAT_KEY);
        let own = Compare::mod_revision(key, CompareOp::Equal, self.written);
        let txn = Txn::new().when([own]).and_then(ops);
        let answer = ask(self.cluster.kv().txn(txn)).await?;
        if !answer.succeeded() {
            let why = "a later `leasegate admin` command has taken this etcd over";
            return Err(Error::Refused(why.into()));
        }
        revision(answer.header())
    }

    /// Fails if another run has taken over.
    pub async fn check(&self) -> Result<(), Error> {
        // A write, since etcd may answer a bare compare from a stale member.
        let nothing = TxnOp::delete(self.cluster.key(RAISE_KEY), None);
        self.write([nothing]).await.map(drop)
    }

    pub async fn clear(&self, range: &KeyRange) -> Result<(), Error> {
        let options = DeleteOptions::new().with_range(self.cluster.key(&range.end));
        let delete = TxnOp::delete(self.cluster.key(&range.start), Some(options));
        self.write([delete]).await.map(drop)
    }

    /// One request, so the caller keeps it within etcd's limits.
    pub async fn put(&self, entries: &[KeyValue]) -> Result<(), Error> {
        let put = |it: &KeyValue| TxnOp::put(self.cluster.key(&it.key), it.value.clone(), None);
        let puts: Vec<_> = entries.iter().map(put).collect();
        self.write(puts).await.map(drop)
    }

    /// Lets sidecars in again. Every later token is above the revision that it gives.
    pub async fn lift(self, format: i64) -> Result<Revision, Error> {
        let stamp = Stamp::serving(format).to_string();
        let format = TxnOp::put(self.cluster.key(FORMAT_KEY), stamp, None);
        let tidy = TxnOp::delete(self.cluster.key(RAISE_KEY), None);
        self.write([format, tidy]).await
    }
}
