//! Work on a whole directory: deleting, measuring and moving it.

use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStore;
use object_store::path::Path;
use tokio::time::Instant;

use super::{Warehouse, WarehouseError};

/// As many as S3 deletes in one request.
const DELETE_BATCH: usize = 1000;
/// Objects that are moved at once.
const MOVE_WIDTH: usize = 16;
/// The size of the largest schema. Larger files have names of their own.
const SMALL: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Size {
    pub objects: u64,
    pub bytes: u64,
}

impl Warehouse {
    /// Deletes a directory and all that is in it, for as long as `may` holds. That is asked after
    /// each look at the directory, so what is found once it has a new owner stays.
    pub async fn purge(&self, dir: &str, may: impl Fn() -> bool) -> Result<(), WarehouseError> {
        let path = self.writable(dir).await?;
        let ask = || match may() {
            true => Ok(()),
            false => Err(self.error(dir, "the sidecar lost its lock while deleting this")),
        };
        if let Some(disk) = &self.disk {
            if disk.lacks(dir).await {
                return Ok(());
            }
            ask()?;
            let removed = disk.remove_tree(dir).await;
            return removed.map_err(|error| self.error(dir, error));
        }
        let files = self.objects.list(Some(&path)).map_ok(|file| file.location);
        let mut batches = files.chunks(DELETE_BATCH);
        while let Some(batch) = batches.next().await {
            ask()?;
            let mut deletions = self.objects.delete_stream(stream::iter(batch).boxed());
            while let Some(deleted) = deletions.next().await {
                match deleted {
                    Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                    Err(error) => return Err(self.error(dir, error)),
                }
            }
        }
        self.remove_markers(dir).await.map(drop)
    }

    /// Removes the folders of a tree in an object store that hold no file, and says whether that was all of them.
    /// Paimon would take one for a branch or a database.
    pub async fn remove_markers(&self, dir: &str) -> Result<bool, WarehouseError> {
        let Some(bucket) = &self.bucket else {
            return Ok(true);
        };
        let (path, listing) = (self.path(dir)?, self.listing(dir).await?);
        let mut is_empty = listing.objects.iter().all(|it| it.location == path);
        for folder in listing.common_prefixes.iter().filter(|it| **it != path) {
            is_empty &= Box::pin(self.remove_markers(folder.as_ref())).await?;
        }
        if is_empty {
            let deleted = bucket.delete_marker(&path).await;
            deleted.map_err(|error| self.error(dir, error))?;
        }
        Ok(is_empty)
    }

    /// What a move of the directory would copy. On a disk that is nothing.
    pub async fn cost_of_moving(&self, dir: &str) -> Result<Size, WarehouseError> {
        if self.disk.is_some() {
            return Ok(Size::default());
        }
        let files = self.objects.list(Some(&self.path(dir)?));
        let sum = files.try_fold(Size::default(), |sum, file| async move {
            Ok(Size {
                objects: sum.objects + 1,
                bytes: sum.bytes + file.size,
            })
        });
        sum.await.map_err(|error| self.error(dir, error))
    }

    pub async fn has_files(&self, dir: &str) -> Result<bool, WarehouseError> {
        let files = self.objects.list(Some(&self.path(dir)?));
        // Hadoop marks a directory in S3 with an empty object.
        let mut files = files.try_filter(|file| std::future::ready(file.size > 0));
        let first = files.try_next().await;
        Ok(first.map_err(|error| self.error(dir, error))?.is_some())
    }

    /// Moves files for as long as `may` holds and until `deadline`, and says whether all have moved.
    /// At every moment each file is in one of the two directories, so this can be begun again.
    pub async fn move_tree(
        &self,
        (from, to): (&str, &str),
        deadline: Instant,
        may: impl Fn() -> bool,
    ) -> Result<bool, WarehouseError> {
        let (source, _) = (self.writable(from).await?, self.writable(to).await?);
        let ask = || match may() {
            true => Ok(()),
            false => Err(self.error(from, "the sidecar lost its lock while moving this")),
        };
        if let Some(disk) = &self.disk {
            ask()?;
            let moved = disk.rename_tree(from, to).await;
            return moved.map(|()| true).map_err(|it| self.error(from, it));
        }
        // Again until nothing is left, since a listing may miss what changes under it.
        let mut left = Vec::new();
        loop {
            let files = self.objects.list(Some(&source));
            let files = files.map_ok(|it| (it.location, it.size));
            let (mut batches, mut seen) = (files.try_chunks(MOVE_WIDTH), Vec::new());
            while let Some(batch) = batches.next().await {
                let batch = batch.map_err(|error| self.error(from, error.1))?;
                ask()?;
                let move_one = async |(file, size): &(Path, u64)| {
                    let tail = file.as_ref().strip_prefix(from).unwrap_or_default();
                    let (file, target) = (file.as_ref(), format!("{to}{tail}"));
                    match *size > SMALL {
                        true => self.rename(file, &target).await,
                        false => self.carry(file, &target, &ask).await,
                    }
                };
                futures::future::try_join_all(batch.iter().map(move_one)).await?;
                if Instant::now() >= deadline {
                    return Ok(false);
                }
                seen = batch;
            }
            // What stays is directory markers.
            if seen == left || seen.is_empty() {
                self.remove_markers(from).await?;
                return Ok(!self.has_files(from).await?);
            }
            left = seen;
        }
    }

    /// Moves a file whose name every table has. A sidecar that froze may find another table's under
    /// that name, so it asks after it has read, which a copy within S3 would not let it do.
    async fn carry(
        &self,
        from: &str,
        to: &str,
        ask: impl Fn() -> Result<(), WarehouseError>,
    ) -> Result<(), WarehouseError> {
        let Some(file) = self.read(from).await? else {
            return Ok(());
        };
        ask()?;
        if !self.create(to, file.clone()).await? && self.read(to).await?.as_ref() != Some(&file) {
            ask()?;
            self.replace(to, file).await?;
        }
        ask()?;
        self.delete(from).await
    }

    /// Removes a directory from a disk, if nothing is in it.
    pub async fn remove_if_empty(&self, dir: &str) {
        if let (Some(disk), Ok(_)) = (&self.disk, self.writable(dir).await) {
            disk.remove_if_empty(dir).await;
        }
    }
}
