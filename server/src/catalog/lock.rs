//! A table's lock: a lease, apart from the commit leases, that orders changes to the table's
//! structure and all deleting or overwriting of its files. Commits do not take it.

use std::ops::Deref;
use std::time::Duration;

use leasegate_client::{Acquire, Guard};

use super::state::{Branch, CurrentSchema, no_table};
use super::{Builtin, Result};
use crate::lease::Fence;
use crate::metadata::Transaction;
use crate::paimon::Identifier;
use crate::rest::RestError;

/// How long a table's file work waits for a sidecar that died doing it.
const TTL: Duration = Duration::from_secs(5);
const WAIT: Duration = Duration::from_secs(60);

/// Dropping it releases the lease.
pub struct Lock<'a> {
    catalog: &'a Builtin,
    guard: Guard,
    pub table_id: String,
}

fn resource(table_id: &str) -> String {
    format!("paimon-files/{table_id}")
}

impl Builtin {
    /// Takes a table's lock. `label` is for people who list leases.
    pub(super) async fn acquire_lock(&self, table_id: &str, label: &str) -> Result<Lock<'_>> {
        let label: String = label.chars().take(60).collect();
        let request = Acquire::new(resource(table_id))
            .holder("leasegate-catalog")
            .label(format!("files of {label}"))
            .ttl(TTL)
            .wait(WAIT);
        let guard = self.leases.acquire(request).await.map_err(|error| {
            RestError::unavailable(format!("cannot lock the files of {label}: {error}"))
        })?;
        Ok(Lock {
            catalog: self,
            guard,
            table_id: table_id.to_owned(),
        })
    }

    /// Takes the lock of a branch's table, and finishes the file work that its last holder left.
    pub(super) async fn lock(&self, branch: &Branch) -> Result<Lock<'_>> {
        let label = branch.name.to_string();
        let lock = self.acquire_lock(&branch.table.id, &label).await?;
        if self.follow_displacement(branch).await? {
            return Err(no_table(&branch.name));
        }
        lock.finish_job().await?;
        Ok(lock)
    }

    /// Takes a table's lock, for a change that builds on the branch's head or schema.
    pub(super) async fn lock_to_change(&self, name: &Identifier) -> Result<Lock<'_>> {
        let lock = self.lock(&self.load(name).await?).await?;
        lock.take_in(name).await?;
        Ok(lock)
    }
}

impl Lock<'_> {
    /// No lease can fence a file, so this is asked just before each is deleted or overwritten.
    pub fn check(&self) -> Result<()> {
        if self.guard.is_held() {
            return Ok(());
        }
        Err(RestError::unavailable(
            "the sidecar lost its lock on the table's files",
        ))
    }

    /// Reads a branch of the locked table. Another table that has taken its name does not count.
    pub async fn branch(&self, name: &Identifier) -> Result<(Branch, CurrentSchema)> {
        let (branch, schema) = self.load_with_schema(name).await?;
        if branch.table.id != self.table_id {
            return Err(no_table(name));
        }
        Ok((branch, schema))
    }

    /// Commits under the lock's fence. False means that something read has changed since.
    pub async fn commit(&self, mut txn: Transaction) -> Result<bool> {
        txn.when([Fence::new(&resource(&self.table_id), self.guard.token()).compare()]);
        if self.metadata.commit(txn).await?.succeeded {
            return Ok(true);
        }
        self.check().map(|()| false)
    }
}

impl Deref for Lock<'_> {
    type Target = Builtin;

    fn deref(&self) -> &Builtin {
        self.catalog
    }
}
