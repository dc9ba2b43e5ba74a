//! The embedded backend: one redb file, used by one process.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use redb::{Database, DatabaseError};

use super::apply::apply;
use super::disk::{self, DiskError, Snapshot};
use super::history::History;
use crate::store::{
    Backend, Changes, FORMAT, FORMATS, KeyRange, Limits, OpenError, Page, Revision, StoreError,
    StoreStatus, Txn, TxnResult,
};

const DATABASE: &str = "leasegate.redb";
const CACHE_BYTES: usize = 32 << 20;
/// Recovering from a failed write reads the whole file, so a bad disk is tried only this often.
const RETRY_INTERVAL: Duration = Duration::from_millis(500);

type Opener = Box<dyn Fn(&Path) -> Result<Database, DatabaseError> + Send + Sync>;

pub struct Embedded(Arc<Inner>);

struct Inner {
    path: PathBuf,
    opener: Opener,
    /// It cannot change while the store is open.
    format: i64,
    /// The last durable commit. Reads use it, so they never wait for the disk to sync.
    latest: Mutex<Option<Arc<Snapshot>>>,
    writer: Mutex<Writer>,
    history: Arc<History>,
    /// redb's own lock lapses while the database is reopened.
    _lock: File,
}

struct Writer {
    db: Option<Database>,
    last_failure: Option<(Instant, StoreError)>,
}

impl Embedded {
    pub fn open(dir: &Path) -> Result<Self, OpenError> {
        Self::open_with(dir, |path| {
            Database::builder().set_cache_size(CACHE_BYTES).open(path)
        })
    }

    /// Leaves opening the database file to `opener`, so that tests can put a bad disk under it.
    pub fn open_with(
        dir: &Path,
        opener: impl Fn(&Path) -> Result<Database, DatabaseError> + Send + Sync + 'static,
    ) -> Result<Self, OpenError> {
        let failed = |cause: &dyn std::error::Error| OpenError::Disk {
            dir: dir.into(),
            cause: cause.to_string(),
        };
        fs::create_dir_all(dir).map_err(|e| failed(&e))?;
        let lock = File::create(dir.join("lock")).map_err(|e| failed(&e))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => OpenError::InUse(dir.into()),
            TryLockError::Error(error) => failed(&error),
        })?;
        let path = dir.join(DATABASE);
        if !path.try_exists().map_err(|e| failed(&e))? {
            create(dir, &path).map_err(|e| failed(&e))?;
        }
        let db = opener(&path).map_err(|e| failed(&e))?;
        let format = disk::format(&db).map_err(|e| failed(&e))?;
        if !FORMATS.contains(&format) {
            return Err(OpenError::Format {
                place: format!("the data directory {}", dir.display()),
                found: format.to_string(),
            });
        }
        let snapshot = Snapshot::take(&db).map_err(|e| failed(&e))?;
        Ok(Self(Arc::new(Inner {
            path,
            opener: Box::new(opener),
            format,
            history: History::new(snapshot.revision),
            latest: Mutex::new(Some(Arc::new(snapshot))),
            writer: Mutex::new(Writer {
                db: Some(db),
                last_failure: None,
            }),
            _lock: lock,
        })))
    }

    /// Whether the directory holds a store.
    pub fn exists(dir: &Path) -> bool {
        dir.join(DATABASE).is_file()
    }

    /// Makes every later revision higher than this one, and closes the store.
    pub fn raise_revision(self, revision: Revision) -> Result<(), StoreError> {
        self.raise("revision", revision)
    }

    /// Switches to the newest format, and closes the store.
    pub fn upgrade(self) -> Result<(), StoreError> {
        self.raise("format", FORMAT)
    }

    fn raise(self, name: &str, least: i64) -> Result<(), StoreError> {
        let writer = lock(&self.0.writer);
        let db = writer.db.as_ref().ok_or(redb::Error::DatabaseClosed.into());
        Ok(db.and_then(|db| disk::raise(db, name, least))?)
    }

    async fn off_thread<T: Send + 'static>(
        &self,
        on_panic: fn(String) -> StoreError,
        work: impl FnOnce(&Inner) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let inner = self.0.clone();
        let done = tokio::task::spawn_blocking(move || work(&inner)).await;
        done.unwrap_or_else(|error| Err(on_panic(error.to_string())))
    }
}

/// Sets the file up under another name, so that a crash meanwhile leaves no half-made database.
fn create(dir: &Path, path: &Path) -> Result<(), DiskError> {
    let draft = path.with_extension("new");
    File::create(&draft)?;
    let db = Database::create(&draft)?;
    disk::format(&db)?;
    db.close()?;
    fs::rename(&draft, path)?;
    File::open(dir)?.sync_all()?;
    // The directory may be new too. Its parent need not be readable.
    if let Ok(parent) = File::open(dir.join("..")) {
        let _ = parent.sync_all();
    }
    Ok(())
}

impl Inner {
    fn snapshot(&self) -> Result<Arc<Snapshot>, StoreError> {
        if let Some(snapshot) = lock(&self.latest).clone() {
            return Ok(snapshot);
        }
        self.recover(&mut lock(&self.writer))
    }

    /// Gives the last commit, after reopening the database if a failure closed it.
    fn recover(&self, writer: &mut Writer) -> Result<Arc<Snapshot>, StoreError> {
        if let Some(snapshot) = lock(&self.latest).clone() {
            return Ok(snapshot);
        }
        writer.check_rested()?;
        self.reopen(writer).map_err(|error| writer.failed(error))
    }

    fn reopen(&self, writer: &mut Writer) -> Result<Arc<Snapshot>, DiskError> {
        *lock(&self.latest) = None;
        writer.db = None;
        let db = (self.opener)(&self.path)?;
        let snapshot = Arc::new(Snapshot::take(&db)?);
        self.history.skip_to(snapshot.revision);
        writer.db = Some(db);
        *lock(&self.latest) = Some(snapshot.clone());
        Ok(snapshot)
    }

    fn write(&self, batch: &[Txn]) -> Result<Vec<TxnResult>, StoreError> {
        let writer = &mut *lock(&self.writer);
        let revision = self.recover(writer)?.revision;
        if batch.iter().any(Txn::has_put) {
            writer.check_rested()?;
        }
        let committed = writer.db.as_ref().ok_or(redb::Error::DatabaseClosed.into());
        let committed = committed.and_then(|db| {
            let applied = disk::commit(db, revision, batch)?;
            Ok((applied, Snapshot::take(db)?))
        });
        match committed {
            Ok((applied, snapshot)) => {
                // Under one lock: a watcher must not hear of a change that a read would miss.
                let mut latest = lock(&self.latest);
                self.history.push(applied.changes);
                *latest = Some(Arc::new(snapshot));
                Ok(applied.results)
            }
            Err(error) => {
                tracing::error!(%error, "a write to the embedded store failed");
                let why = format!("the embedded store's disk failed: {error}");
                // A failed commit may have reached the disk. Only reopening tells.
                let reopened = self.reopen(writer);
                let refusal = writer.failed(error);
                match reopened {
                    Ok(snapshot) if snapshot.revision == revision => Err(refusal),
                    _ => Err(StoreError::Unknown(why)),
                }
            }
        }
    }
}

impl Writer {
    fn failed(&mut self, error: DiskError) -> StoreError {
        let error = StoreError::from(error);
        self.last_failure = Some((Instant::now(), error.clone()));
        error
    }

    fn check_rested(&self) -> Result<(), StoreError> {
        match &self.last_failure {
            Some((when, error)) if when.elapsed() < RETRY_INTERVAL => Err(error.clone()),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Backend for Embedded {
    fn limits(&self) -> Limits {
        Limits {
            batch_ops: 2048,
            batch_bytes: 4 << 20,
            in_flight: 1,
        }
    }

    async fn commit(&self, batch: Arc<[Txn]>) -> Result<Vec<TxnResult>, StoreError> {
        self.off_thread(StoreError::Unknown, move |inner| {
            if !batch.iter().all(Txn::is_read_only) {
                return inner.write(&batch);
            }
            let snapshot = inner.snapshot()?;
            Ok(apply(&mut &*snapshot, snapshot.revision, &batch)?.results)
        })
        .await
    }

    async fn range(
        &self,
        range: KeyRange,
        limit: usize,
        at: Option<Revision>,
    ) -> Result<Page, StoreError> {
        self.off_thread(StoreError::Unavailable, move |inner| {
            let snapshot = inner.snapshot()?;
            let table = (&&*snapshot, snapshot.revision);
            inner.history.page(table, &range, limit, at)
        })
        .await
    }

    fn watch(&self, range: KeyRange, from: Revision) -> Changes {
        self.0.history.watch(range, from)
    }

    async fn format(&self) -> Result<i64, StoreError> {
        Ok(self.0.format)
    }

    async fn status(&self) -> Result<StoreStatus, StoreError> {
        self.off_thread(StoreError::Unavailable, |inner| {
            Ok(StoreStatus {
                revision: inner.snapshot()?.revision,
                size_bytes: fs::metadata(&inner.path).map_err(DiskError::from)?.len(),
                ..StoreStatus::default()
            })
        })
        .await
    }

    async fn compact(&self, revision: Revision) -> Result<(), StoreError> {
        self.0.history.compact(revision)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
