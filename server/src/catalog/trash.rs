//! A drop moves its table or database to the trash, in one step. The sweeper then deletes the files,
//! and only after them the record of where they were, so a sidecar that dies leaves none behind.

use std::time::Duration;

use super::records::TableRecord;
use super::state::{DATABASE, TABLE, decode, root_path};
use super::{Builtin, Result};
use crate::metadata::{self, Entity, Path, Query, Segment};

/// For what another sidecar left, and for retries.
const SWEEP_EVERY: Duration = Duration::from_secs(60);

pub fn trash_path() -> Path {
    root_path().child("trash", "all")
}

impl Builtin {
    /// False means that the entity has changed since it was read.
    pub(super) async fn discard(&self, entity: &Entity, kind: &str) -> Result<bool> {
        let trash = self.metadata.ensure(&trash_path()).await?;
        let mut txn = self.metadata.begin();
        txn.rename(entity, &trash, Segment::new(kind, &entity.id))?;
        let result = self.metadata.commit(txn).await;
        self.dropped.notify_one();
        Ok(result?.succeeded)
    }

    pub(super) async fn keep_sweeping(self) {
        loop {
            if let Err(error) = self.sweep().await {
                tracing::warn!(%error, "cannot list the dropped tables; will try again");
            }
            tokio::select! {
                biased;
                () = self.dropped.notified() => {}
                () = tokio::time::sleep(SWEEP_EVERY) => {}
            }
        }
    }

    async fn sweep(&self) -> Result<()> {
        let trash = trash_path();
        self.sweep_tables(&trash).await?;
        let mut query = Some(first_page(DATABASE));
        while let Some(databases) = self.next_page(&trash, &mut query).await? {
            for database in databases {
                self.sweep_tables(&database.path).await?;
                // Views and functions have no files, and nothing can be added to it any more.
                let mut query = Some(first_page(TABLE));
                let left = self.next_page(&database.path, &mut query).await?;
                if left.is_some_and(|tables| tables.is_empty()) && query.is_none() {
                    let mut txn = self.metadata.begin();
                    txn.drop_tree(&database);
                    self.metadata.commit(txn).await?;
                }
            }
        }
        Ok(())
    }

    async fn sweep_tables(&self, parent: &Path) -> Result<()> {
        let mut query = Some(first_page(TABLE));
        while let Some(tables) = self.next_page(parent, &mut query).await? {
            for table in tables {
                if let Err(error) = self.erase(&table).await {
                    tracing::warn!(%error, "cannot delete a dropped table's files; will try again");
                }
            }
        }
        Ok(())
    }

    async fn erase(&self, table: &Entity) -> Result<()> {
        let TableRecord { dir, .. } = decode(table)?;
        let lock = self.acquire_lock(&table.id, &dir).await?;
        lock.purge(&dir).await?;
        let mut txn = self.metadata.begin();
        txn.drop_tree(table);
        self.release_claim(&mut txn, table).await?;
        lock.commit(txn).await.map(drop)
    }

    async fn next_page(
        &self,
        parent: &Path,
        query: &mut Option<Query>,
    ) -> Result<Option<Vec<Entity>>> {
        let Some(page) = query.take() else {
            return Ok(None);
        };
        let listing = match self.metadata.list(parent, &page).await {
            Err(metadata::Error::NotFound(_)) => return Ok(None),
            listing => listing?,
        };
        *query = listing.next.map(|last| Query {
            after: Some(last),
            ..page
        });
        Ok(Some(listing.entities))
    }
}

fn first_page(kind: &str) -> Query {
    Query {
        kind: Some(kind.to_owned()),
        bodies: true,
        ..Query::default()
    }
}
