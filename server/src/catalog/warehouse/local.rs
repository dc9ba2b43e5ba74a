//! A warehouse in a directory. Clients write there too, so no symbolic link in it is trusted.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use object_store::local::LocalFileSystem;

use super::Warehouse;

#[derive(Debug, Clone)]
pub struct Disk {
    /// Has no symbolic link in it.
    root: PathBuf,
}

pub async fn open(uri: &str) -> Result<Warehouse, String> {
    let path = match uri.strip_prefix("file:") {
        Some(rest) => Some(rest.strip_prefix("//").unwrap_or(rest)).filter(|p| p.starts_with('/')),
        None => Some(uri).filter(|path| !path.is_empty() && !is_misspelt_uri(path)),
    };
    let path = path.ok_or(super::bucket::EXPECTED)?;
    let resolve = async {
        tokio::fs::create_dir_all(path).await?;
        Ok((
            std::path::absolute(path)?,
            tokio::fs::canonicalize(path).await?,
        ))
    };
    let (absolute, root) = resolve.await.map_err(|e: io::Error| e.to_string())?;
    // Clients get the path as it was given: a link may lead elsewhere on their hosts.
    let shown: PathBuf = if absolute.iter().any(|part| part == "..") {
        root.clone()
    } else {
        absolute.components().collect()
    };
    let shown = shown.to_str().filter(|path| !path.contains(['#', '?']));
    let shown = shown.ok_or("Paimon's clients need a path in UTF-8, without `#` or `?`")?;
    let files = LocalFileSystem::new_with_prefix(&root).map_err(|error| error.to_string())?;
    Ok(Warehouse {
        disk: Some(Disk { root }),
        ..Warehouse::over(Arc::new(files.with_fsync(true)), &format!("file://{shown}"))
    })
}

/// Such as `s3:/lake` or `hdfs:/warehouse`, unless an earlier start has made that directory.
fn is_misspelt_uri(path: &str) -> bool {
    let first = path.split('/').next().unwrap_or_default();
    first.contains(':') && !std::path::Path::new(path).is_dir()
}

impl Disk {
    /// Fails if a link leads the key's directory out of the warehouse.
    pub async fn confine(&self, key: &str) -> io::Result<()> {
        for dir in self.root.join(key).ancestors().skip(1) {
            match tokio::fs::canonicalize(dir).await {
                Ok(real) if real.starts_with(&self.root) => return Ok(()),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error),
                Ok(_) => break,
            }
        }
        Err(io::Error::other(
            "the warehouse is gone, or a symbolic link leads out of it",
        ))
    }

    pub async fn lacks(&self, dir: &str) -> bool {
        let found = tokio::fs::symlink_metadata(self.root.join(dir)).await;
        found.is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
    }

    /// Moves a table in one step. That has been taken before if `to` has the schemas and `from` none.
    pub async fn rename_tree(&self, from: &str, to: &str) -> io::Result<()> {
        let lacks_schemas = async |dir| self.lacks(&format!("{dir}/schema")).await;
        if self.lacks(from).await || (lacks_schemas(from).await && !lacks_schemas(to).await) {
            return Ok(());
        }
        let (from, to) = (self.root.join(from), self.root.join(to));
        let parents = [&from, &to].map(|it| it.parent().unwrap_or(&self.root));
        tokio::fs::create_dir_all(parents[1]).await?;
        remove_empty_folders(to.clone()).await;
        tokio::fs::rename(&from, &to).await?;
        for parent in [parents[0], parents[1], &self.root] {
            tokio::fs::File::open(parent).await?.sync_all().await?;
        }
        Ok(())
    }

    pub async fn remove_if_empty(&self, dir: &str) {
        tokio::fs::remove_dir(self.root.join(dir)).await.ok();
    }

    /// Unlike the object store's listing, this follows no link and leaves no empty directory.
    pub async fn remove_tree(&self, dir: &str) -> io::Result<()> {
        match tokio::fs::remove_dir_all(self.root.join(dir)).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other,
        }
    }
}

/// Removes a tree as far as it holds no file.
async fn remove_empty_folders(dir: PathBuf) {
    fn remove(dir: &std::path::Path) {
        let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
        let folders = entries.filter(|it| it.file_type().is_ok_and(|it| it.is_dir()));
        folders.for_each(|it| remove(&it.path()));
        std::fs::remove_dir(dir).ok();
    }
    tokio::task::spawn_blocking(move || remove(&dir)).await.ok();
}
