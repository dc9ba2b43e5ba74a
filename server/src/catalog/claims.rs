//! Which table has a place in the warehouse, and whether the place is still that table's.
//!
//! A claim, in the store, keeps a second table out. A stamp, in the directory, shows when a
//! filesystem catalog has dropped or renamed the table, and perhaps made another there.

use bytes::Bytes;

use super::cards::table_folder;
use super::records::TableRecord;
use super::state::{Branch, decode, sibling};
use super::warehouse::OURS;
use super::{Builtin, Result, binding};
use crate::metadata::{Entity, Transaction};
use crate::paimon::MAIN;
use crate::rest::RestError;
use crate::store::{Compare, Op};

pub const CLAIMS: &str = "location/";

fn stamp_key(dir: &str) -> String {
    format!("{dir}/{OURS}/stamp")
}

impl Builtin {
    pub(super) fn claim_key(&self, place: &str) -> Bytes {
        self.root.attachment(&format!("{CLAIMS}{place}"))
    }

    pub(super) fn claim(&self, txn: &mut Transaction, place: &str, id: &str) {
        txn.then([Op::Put(self.claim_key(place), id.to_owned().into())]);
    }

    /// The id in a place's claim, as `txn` will require it to be.
    async fn read_claim(&self, txn: &mut Transaction, place: &str) -> Result<Option<String>> {
        let found = self.attached(self.claim_key(place)).await?;
        let revision = found.as_ref().map_or(0, |claim| claim.mod_revision);
        txn.when([Compare::ModRevision(self.claim_key(place), revision)]);
        Ok(found.map(|claim| String::from_utf8_lossy(&claim.value).into_owned()))
    }

    /// The table, live or dropped, that has this place. `txn` fails if another takes it.
    pub(super) async fn claimant_in(
        &self,
        txn: &mut Transaction,
        place: &str,
    ) -> Result<Option<Entity>> {
        match self.read_claim(txn, place).await? {
            Some(id) => Ok(self.metadata.get_by_id(&id).await?),
            None => Ok(None),
        }
    }

    pub(super) async fn claimant(&self, place: &str) -> Result<Option<Entity>> {
        self.claimant_in(&mut self.metadata.begin(), place).await
    }

    /// Has `txn` remove a table's claim, unless another has taken it over.
    pub(super) async fn release(&self, txn: &mut Transaction, place: &str, id: &str) -> Result<()> {
        if self.read_claim(txn, place).await?.as_deref() == Some(id) {
            txn.then([Op::Delete(self.claim_key(place))]);
        }
        Ok(())
    }

    /// Has `txn` take a table out of the store, and leaves its directory alone.
    pub(super) async fn forget(&self, txn: &mut Transaction, table: &Entity) -> Result<()> {
        let record: TableRecord = decode(table)?;
        txn.unchanged(table);
        txn.drop_tree(table);
        self.note(txn, &table_folder(&record.dir), &table.id);
        self.release_location(txn, table).await?;
        self.release(txn, &record.dir, &table.id).await
    }

    pub(super) async fn stamp_in(&self, dir: &str) -> Result<Option<String>> {
        let file = self.warehouse.read(&stamp_key(dir)).await?;
        Ok(file.map(|file| String::from_utf8_lossy(&file).into_owned()))
    }

    /// Gives a directory a stamp, unless it has one.
    pub(super) async fn stamp(&self, dir: &str) -> Result<String> {
        let fresh = format!("{:032x}", fastrand::u128(..));
        if self
            .warehouse
            .create(&stamp_key(dir), fresh.clone().into())
            .await?
        {
            return Ok(fresh);
        }
        let gone = || RestError::unavailable(format!("{dir} is being deleted"));
        self.stamp_in(dir).await?.ok_or_else(gone)
    }

    /// Whether the table's directory has been taken from under it.
    pub(super) async fn is_displaced(&self, record: &TableRecord) -> Result<bool> {
        if record.stamp.is_none()
            || record.moving_to.is_some()
            || self.stamp_in(&record.dir).await? == record.stamp
        {
            return Ok(false);
        }
        match binding::read_id(&self.warehouse).await? {
            Some(_) => Ok(true),
            None => Err(RestError::unavailable(format!(
                "{} has lost its files; is it mounted?",
                self.warehouse.uri()
            ))),
        }
    }

    /// Follows a filesystem catalog that has dropped, renamed or replaced the table. True means
    /// that it had, and that the name must be looked up again.
    pub(super) async fn follow_displacement(&self, branch: &Branch) -> Result<bool> {
        if !self.is_displaced(&branch.table_record).await? {
            return Ok(false);
        }
        let (dir, mut txn) = (&branch.table_record.dir, self.metadata.begin());
        self.forget(&mut txn, &branch.table).await?;
        if self.metadata.commit(txn).await?.succeeded {
            let table = sibling(&branch.name, MAIN);
            tracing::warn!(table = ?table.to_string(), dir, "another catalog has dropped, renamed or replaced it");
            if let Err(error) = Box::pin(self.adopt_as(dir, &table)).await {
                tracing::warn!(dir, %error, "no table has taken its place; `leasegate catalog adopt` takes in a later one");
            }
        }
        Ok(true)
    }
}
