//! The embedded store on a disk that fails, fills up and loses power.

use std::io::{Error, ErrorKind};
use std::sync::{Arc, Mutex};

use leasegate::store::{Batcher, Embedded, SharedStore, StoreError};
use leasegate_tests::assert_matches;
use leasegate_tests::process::eventually;
use redb::{BackendError, Database, StorageBackend};
use tempfile::TempDir;

use crate::{bytes, read, try_write, under, write, write_eventually};

#[derive(Debug, Default)]
struct Platter {
    cached: Vec<u8>,
    /// What a power cut leaves for certain.
    synced: Vec<u8>,
    /// The writes, resizes and syncs so far, and those of them that fail.
    calls: usize,
    failing: std::ops::Range<usize>,
    capacity: Option<u64>,
}

#[derive(Debug, Clone, Default)]
struct Disk(Arc<Mutex<Platter>>);

impl Disk {
    fn change(
        &self,
        change: impl FnOnce(&mut Platter) -> Result<(), Error>,
    ) -> Result<(), BackendError> {
        let platter = &mut *self.0.lock().unwrap();
        platter.calls += 1;
        if platter.failing.contains(&(platter.calls - 1)) {
            return Err(Error::other("injected").into());
        }
        Ok(change(platter)?)
    }

    fn fail(&self, after: usize, count: usize) {
        let platter = &mut *self.0.lock().unwrap();
        platter.failing = platter.calls + after..platter.calls + after + count;
    }

    /// The disk after a power cut: each block that was not synced may be old or new.
    fn after_power_cut(&self, rng: &mut fastrand::Rng) -> Self {
        let platter = self.0.lock().unwrap();
        let mut left = platter.synced.clone();
        left.resize(left.len().max(platter.cached.len()), 0);
        for (old, new) in left.chunks_mut(4096).zip(platter.cached.chunks(4096)) {
            if rng.bool() {
                old[..new.len()].copy_from_slice(new);
            }
        }
        Self(Arc::new(Mutex::new(Platter {
            cached: left.clone(),
            synced: left,
            ..Platter::default()
        })))
    }

    fn store(&self) -> (SharedStore, TempDir) {
        let (dir, disk) = (tempfile::tempdir().unwrap(), self.clone());
        let opener = move |_: &_| Database::builder().create_with_backend(disk.clone());
        let backend = Embedded::open_with(dir.path(), opener).unwrap();
        (Batcher::start(Arc::new(backend)), dir)
    }
}

impl StorageBackend for Disk {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.lock().unwrap().cached.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let platter = self.0.lock().unwrap();
        let stored = platter
            .cached
            .get(offset as usize..offset as usize + out.len());
        out.copy_from_slice(stored.ok_or(Error::from(ErrorKind::UnexpectedEof))?);
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.change(|platter| {
            platter.cached.resize(len as usize, 0);
            Ok(())
        })
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.change(|platter| {
            platter.synced.clone_from(&platter.cached);
            Ok(())
        })
    }

    /// As with a sparse file, space runs out at a write, not at a resize.
    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.change(|platter| {
            if platter
                .capacity
                .is_some_and(|most| offset + data.len() as u64 > most)
            {
                return Err(ErrorKind::StorageFull.into());
            }
            platter.cached[offset as usize..][..data.len()].copy_from_slice(data);
            Ok(())
        })
    }
}

/// Fails the disk at each call of a commit in turn, for one call or until further notice.
#[tokio::test]
async fn whichever_write_fails_the_answer_is_true_after_a_power_cut() {
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut done, mut refused, mut unknown) = (0, 0, 0);
    for (after, count) in (0..16).flat_map(|after| [(after, 1), (after, 1 << 20)]) {
        let disk = Disk::default();
        let (store, _dir) = disk.store();
        let earlier = write(&store, "earlier", "v").await;
        disk.fail(after, count);
        let outcome = try_write(&store, "k", "v").await;
        for _ in 0..4 {
            let (restarted, _dir) = disk.after_power_cut(&mut rng).store();
            assert!(read(&restarted, "earlier").await.is_some());
            let landed = read(&restarted, "k").await.is_some();
            match &outcome {
                Ok(_) if landed => done += 1,
                Err(StoreError::Unknown(_)) => unknown += 1,
                Err(_) if !landed => refused += 1,
                _ => panic!("the answer was {outcome:?}, yet landed is {landed}"),
            }
            let next = write(&restarted, "next", "").await;
            assert_eq!(next, earlier + 1 + i64::from(landed));
        }
    }
    assert!(
        done > 0 && refused > 0 && unknown > 0,
        "{done} {refused} {unknown}"
    );
}

#[tokio::test]
async fn the_store_recovers_by_itself_once_the_disk_does() {
    let disk = Disk::default();
    let (store, _dir) = disk.store();
    let earlier = write(&store, "earlier", "v").await;
    disk.fail(0, 1 << 20);
    assert!(try_write(&store, "k", "").await.is_err());
    let error = try_write(&store, "k", "").await.unwrap_err();
    assert_matches!(&error, StoreError::Unavailable(why) if why.contains("disk"));
    disk.fail(0, 0);
    assert_eq!(write_eventually(&store, "k").await, earlier + 1);
    assert!(read(&store, "earlier").await.is_some());
}

#[tokio::test]
async fn a_full_disk_says_so_keeps_what_it_has_and_resumes_with_more_space() {
    let disk = Disk::default();
    let (store, _dir) = disk.store();
    disk.0.lock().unwrap().capacity = Some(1 << 20);
    let value = "x".repeat(50_000);
    let mut stored = 0;
    let error = loop {
        match try_write(&store, format!("k/{stored:03}"), &value).await {
            Ok(_) => stored += 1,
            Err(error) => break error,
        }
        assert!(stored < 100, "the disk never filled");
    };
    assert_matches!(error, StoreError::Full(_));
    let listed = store.range(under("k/"), 1000, None).await.unwrap().entries;
    assert!(stored > 0 && listed.len() == stored);
    assert!(listed.iter().all(|entry| entry.value == bytes(&value)));

    disk.0.lock().unwrap().capacity = None;
    eventually("space", async || {
        try_write(&store, "more", &value).await.ok()
    })
    .await;
}
