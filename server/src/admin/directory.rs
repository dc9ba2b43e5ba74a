//! The embedded store of a sidecar that is stopped.

use std::path::{Path, PathBuf};

use super::Error;
use crate::store::{
    Backend, Embedded, KeyRange, KeyValue, Op, Revision, SharedStore, StoreStatus, Txn,
};

/// While this key exists, the directory must not be served. Its value says why.
pub(super) const BARRED: &str = "barred";
const PAGE: usize = 32;

/// Fails for an embedded store that has moved to etcd, or whose restore is unfinished.
pub async fn check_may_serve(store: &SharedStore, dir: &Path) -> Result<(), String> {
    let read = store.txn(Txn::of([Op::Get(BARRED.into())])).await;
    match read.map_err(|error| error.to_string())?.got(0) {
        Some(why) => Err(barred(dir, why)),
        None => Ok(()),
    }
}

fn barred(dir: &Path, why: &KeyValue) -> String {
    let why = String::from_utf8_lossy(&why.value);
    format!("the data directory {} {why}", dir.display())
}

/// No sidecar can use the directory while this exists.
pub struct Directory {
    path: PathBuf,
    pub(super) store: Embedded,
}

impl Directory {
    /// Makes an empty store if there is none.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let (store, path) = (Embedded::open(path)?, path.into());
        Ok(Self { path, store })
    }

    pub fn open_existing(path: &Path) -> Result<Self, Error> {
        if !Embedded::exists(path) {
            let why = format!("{} is not a Leasegate data directory", path.display());
            return Err(Error::Refused(why));
        }
        Self::open(path)
    }

    pub async fn status(&self) -> Result<StoreStatus, Error> {
        Ok(self.store.status().await?)
    }

    pub async fn format(&self) -> Result<i64, Error> {
        Ok(self.store.format().await?)
    }

    /// Why no sidecar may serve it, if so.
    pub async fn bar(&self) -> Result<Option<String>, Error> {
        let read = self.store.range(KeyRange::prefix(BARRED), 1, None).await?;
        Ok(read.entries.first().map(|why| barred(&self.path, why)))
    }

    pub(super) async fn write(&self, ops: impl IntoIterator<Item = Op>) -> Result<(), Error> {
        self.store.commit([Txn::of(ops)].into()).await?;
        Ok(())
    }

    /// The next few keys of the range, which then starts behind them.
    pub(super) async fn next(&self, range: &mut KeyRange) -> Result<Vec<KeyValue>, Error> {
        let entries = self.store.range(range.clone(), PAGE, None).await?.entries;
        if let Some(last) = entries.last() {
            *range = range.after(&last.key);
        }
        Ok(entries)
    }

    pub(super) fn raise(self, revision: Revision) -> Result<Self, Error> {
        self.store.raise_revision(revision)?;
        Self::open(&self.path)
    }
}
