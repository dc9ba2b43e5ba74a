//! The mark that keeps sidecars off etcd during a restore or a move, and the writes made under it.
//!
//! A second run takes the mark over, since the first may be dead. So every write compares it: the
//! first may instead wake after the second has let the sidecars in.

use std::time::Duration;

use etcd_client::{Compare, CompareOp, DeleteOptions, Txn, TxnOp};

use super::etcd::{SCRATCH, ask, revision};
use super::{Cluster, Error, Progress};
use crate::store::{FORMAT, FORMAT_KEY, KeyRange, KeyValue, Revision, UNFINISHED};

/// A sidecar that was left running sees the mark, and stops, within this time.
const NOTICE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Work {
    Restore,
    Move,
}

impl Work {
    /// What stands in for the format version.
    fn mark(self) -> String {
        match self {
            Self::Restore => format!("{UNFINISHED}restore"),
            Self::Move => format!("{UNFINISHED}move"),
        }
    }

    /// The work that was begun and not finished. Data of another format is an error.
    pub async fn unfinished(cluster: &Cluster) -> Result<Option<Self>, Error> {
        let read = ask(cluster.kv().get(cluster.key(FORMAT_KEY), None)).await?;
        let found = read.kvs().first();
        let found = found.map(|entry| String::from_utf8_lossy(entry.value()));
        let Some(found) = found.filter(|found| *found != FORMAT.to_string()) else {
            return Ok(None);
        };
        let mut known = [Self::Restore, Self::Move].into_iter();
        match known.find(|work| work.mark() == found) {
            None => Err(Error::Refused(format!(
                "etcd holds data of format {found:.32}, which needs a newer Leasegate"
            ))),
            work => Ok(work),
        }
    }

    /// Sets the mark, and waits until running sidecars have seen it.
    pub async fn begin(self, cluster: &Cluster, progress: Progress) -> Result<Mark<'_>, Error> {
        let put = ask(cluster.kv().put(cluster.key(FORMAT_KEY), self.mark(), None)).await?;
        let written = revision(put.header())?;
        progress("stopping any sidecar that still uses this prefix");
        tokio::time::sleep(NOTICE).await;
        Ok(Mark { cluster, written })
    }
}

pub(super) struct Mark<'a> {
    cluster: &'a Cluster,
    written: Revision,
}

impl Mark<'_> {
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
        let nothing = TxnOp::delete(self.cluster.key(SCRATCH), None);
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
    pub async fn lift(self) -> Result<Revision, Error> {
        let format = TxnOp::put(self.cluster.key(FORMAT_KEY), FORMAT.to_string(), None);
        let tidy = TxnOp::delete(self.cluster.key(SCRATCH), None);
        self.write([format, tidy]).await
    }
}
