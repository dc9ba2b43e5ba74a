//! The files that Paimon's clients read, on a local disk or in an object store.
//!
//! Every key is relative to the warehouse, and none can name a file outside it.

mod aws;
mod bucket;
mod layout;
mod local;
mod tag;
#[cfg(test)]
mod tests;
mod trees;

use std::sync::Arc;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{ListResult, ObjectStore, ObjectStoreExt, PutMode, memory::InMemory};

pub use layout::{
    BranchDir, OURS, Series, check_file_name, database_dir, made_for, survives_as_uri, table_dir,
};
pub use tag::{Tag, WriterZone};
pub use trees::Size;

/// Clients write some of the files that the catalog reads.
const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("warehouse {place}: {cause}")]
pub struct WarehouseError {
    place: String,
    cause: String,
}

impl WarehouseError {
    pub fn new(place: impl Into<String>, cause: impl ToString) -> Self {
        Self {
            place: place.into(),
            cause: cause.to_string(),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Warehouse {
    objects: Arc<dyn ObjectStore>,
    uri: String,
    disk: Option<local::Disk>,
    bucket: Option<bucket::Bucket>,
}

impl Warehouse {
    /// Opens a directory, which is created if need be, a `file:` URI or an object store's URI.
    pub async fn open(uri: &str) -> Result<Self, WarehouseError> {
        let opened = match uri.split_once("://") {
            Some((scheme, place)) if scheme != "file" => bucket::open(scheme, place),
            _ => local::open(uri).await,
        };
        opened.map_err(|cause| WarehouseError::new(uri, cause))
    }

    /// A warehouse that does no I/O, for tests and simulations. Its clones share their files.
    pub fn in_memory() -> Self {
        Self::over(Arc::new(InMemory::new()), "memory://warehouse")
    }

    /// Any object store, which clients know by `uri`.
    pub fn over(objects: Arc<dyn ObjectStore>, uri: &str) -> Self {
        Self {
            objects,
            uri: uri.trim_end_matches('/').to_owned(),
            disk: None,
            bucket: None,
        }
    }

    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// Where clients find a key.
    pub fn locate(&self, key: &str) -> String {
        format!("{}/{key}", self.uri)
    }

    pub async fn read(&self, key: &str) -> Result<Option<Bytes>, WarehouseError> {
        self.read_up_to(key, MAX_FILE_BYTES).await
    }

    /// A file of more than `limit` bytes is an error.
    pub async fn read_up_to(&self, key: &str, limit: u64) -> Result<Option<Bytes>, WarehouseError> {
        let found = match self.objects.get(&self.path(key)?).await {
            Ok(found) => found,
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            Err(error) => return Err(self.error(key, error)),
        };
        if found.meta.size > limit {
            let why = format!("the file is larger than {} MiB", limit >> 20);
            return Err(self.error(key, why));
        }
        let bytes = found.bytes().await;
        bytes.map(Some).map_err(|error| self.error(key, error))
    }

    /// Writes a file, whole and durably, unless it exists. Says whether it did.
    pub async fn create(&self, key: &str, bytes: Bytes) -> Result<bool, WarehouseError> {
        let path = self.writable(key).await?;
        let put = self
            .objects
            .put_opts(&path, bytes.into(), PutMode::Create.into());
        match put.await {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(self.error(key, error)),
        }
    }

    /// Writes a file, whole and durably, over whatever is there.
    pub async fn replace(&self, key: &str, bytes: Bytes) -> Result<(), WarehouseError> {
        let path = self.writable(key).await?;
        let put = self.objects.put(&path, bytes.into()).await;
        put.map(drop).map_err(|error| self.error(key, error))
    }

    /// Deletes a file, if it exists.
    pub async fn delete(&self, key: &str) -> Result<(), WarehouseError> {
        match self.objects.delete(&self.writable(key).await?).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(self.error(key, error)),
        }
    }

    /// Moves a file, if it exists. That is one step on a disk, and a copy and a delete in S3.
    pub async fn rename(&self, from: &str, to: &str) -> Result<(), WarehouseError> {
        let (source, target) = (self.writable(from).await?, self.writable(to).await?);
        match self.objects.rename(&source, &target).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(self.error(from, error)),
        }
    }

    /// The ids of a branch's snapshot, schema or changelog files, rising.
    pub async fn ids(&self, dir: &BranchDir, series: Series) -> Result<Vec<i64>, WarehouseError> {
        let names = self.suffixes(dir, series).await?;
        let id = |name: &String| name.parse().ok().filter(|id: &i64| id.to_string() == *name);
        let mut ids: Vec<_> = names.iter().filter_map(id).collect();
        ids.sort_unstable();
        Ok(ids)
    }

    /// The names of a branch's tags, in order.
    pub async fn tags(&self, dir: &BranchDir) -> Result<Vec<String>, WarehouseError> {
        self.names(dir, Series::Tag).await
    }

    /// The names of a branch's tags or consumers, in order.
    pub async fn names(
        &self,
        dir: &BranchDir,
        series: Series,
    ) -> Result<Vec<String>, WarehouseError> {
        let mut names = self.suffixes(dir, series).await?;
        names.sort_unstable();
        Ok(names)
    }

    async fn suffixes(
        &self,
        dir: &BranchDir,
        series: Series,
    ) -> Result<Vec<String>, WarehouseError> {
        let names = self.list(&dir.folder(series)).await?;
        let suffixes = names.iter().filter_map(|name| series.suffix(name));
        Ok(suffixes.map(str::to_owned).collect())
    }

    /// The names of the files in a folder.
    pub async fn list(&self, folder: &str) -> Result<Vec<String>, WarehouseError> {
        let files = self.listing(folder).await?.objects;
        let names = files.iter().filter_map(|file| file.location.filename());
        Ok(names.map(str::to_owned).collect())
    }

    /// The names of the folders in a folder, in order. The warehouse itself is the folder "".
    pub async fn folders(&self, folder: &str) -> Result<Vec<String>, WarehouseError> {
        let folders = self.listing(folder).await?.common_prefixes;
        let names = folders.iter().filter_map(Path::filename);
        let mut names = Vec::from_iter(names.map(str::to_owned));
        names.sort_unstable();
        Ok(names)
    }

    /// When the last of a branch's snapshot or schema files above `id` was written, in milliseconds.
    pub async fn written_past(
        &self,
        dir: &BranchDir,
        series: Series,
        id: i64,
    ) -> Result<Option<i64>, WarehouseError> {
        let files = self.listing(&dir.folder(series)).await?.objects;
        let id_of = |path: &Path| series.suffix(path.filename()?)?.parse::<i64>().ok();
        let past = files.iter().filter(|it| id_of(&it.location) > Some(id));
        Ok(past.map(|it| it.last_modified.timestamp_millis()).max())
    }

    async fn listing(&self, folder: &str) -> Result<ListResult, WarehouseError> {
        let path = (!folder.is_empty())
            .then(|| self.path(folder))
            .transpose()?;
        let listing = self.objects.list_with_delimiter(path.as_ref()).await;
        listing.map_err(|error| self.error(folder, error))
    }

    /// Refuses `..`, empty segments and the warehouse itself.
    fn path(&self, key: &str) -> Result<Path, WarehouseError> {
        match Path::parse(key) {
            Ok(path) if !path.is_root() && path.as_ref() == key => Ok(path),
            Ok(_) => Err(self.error(key, "not a path within the warehouse")),
            Err(error) => Err(self.error(key, error)),
        }
    }

    async fn writable(&self, key: &str) -> Result<Path, WarehouseError> {
        let path = self.path(key)?;
        if let Some(disk) = &self.disk {
            let confined = disk.confine(key).await;
            confined.map_err(|error| self.error(key, error))?;
        }
        Ok(path)
    }

    fn error(&self, key: &str, cause: impl ToString) -> WarehouseError {
        WarehouseError::new(self.locate(key), cause)
    }
}
