//! Keeps tables out of each other's places in the warehouse.
//!
//! The catalog reads and adds schema files at an external Paimon table's place. So a caller that
//! could register a second table there would get past its lack of rights on the first. And the drop
//! of a managed table deletes all that is in its directory.

use super::{Kind, Registered, location};
use crate::catalog::records::TableRecord;
use crate::catalog::schema::Options;
use crate::catalog::state::{decode, table_name};
use crate::catalog::warehouse::made_for;
use crate::catalog::{Builtin, Result, unserved};
use crate::metadata::{Entity, Transaction};
use crate::rest::RestError;

impl Builtin {
    /// `None` for a table whose files the catalog never touches.
    fn place_of(&self, kind: Kind, location: Option<&str>) -> Option<String> {
        let location = location.filter(|_| kind == Kind::Paimon)?;
        let key = location::key(self.warehouse.uri(), location)?;
        // A branch's directory looks like a table's.
        key.split("/branch/branch-").next().map(str::to_owned)
    }

    /// The directory of a managed table in which a location lies.
    async fn managed_dir(&self, txn: &mut Transaction, location: &str) -> Result<Option<String>> {
        let Some((dir, _)) = location::table_dir(self.warehouse.uri(), location) else {
            return Ok(None);
        };
        let owner = self.claimant_in(txn, &dir).await?;
        let owner = owner.as_ref().map(decode::<TableRecord>).transpose()?;
        let is_its = |it: TableRecord| it.dir == dir || it.moving_to.as_ref() == Some(&dir);
        Ok((made_for(&dir).is_some() || owner.is_some_and(is_its)).then_some(dir))
    }

    /// The rules for a table's new options that reach beyond the table. `dir` is its own.
    pub(in crate::catalog) async fn check_options(
        &self,
        dir: &str,
        before: &Options,
        after: &Options,
    ) -> Result<()> {
        unserved::check(before, after)?;
        for (option, path) in location::data_paths(before, after) {
            let other = self.managed_dir(&mut self.metadata.begin(), path).await?;
            if other.is_some_and(|other| other != dir) {
                return Err(RestError::invalid(format!(
                    "'{option}' leads into the directory of another table, which its drop deletes"
                )));
            }
        }
        Ok(())
    }

    /// The place that `txn` is to claim for an external table, if there is one. `may_share` says
    /// that every caller may do everything.
    pub(in crate::catalog) async fn free_place(
        &self,
        txn: &mut Transaction,
        kind: Kind,
        location: Option<&str>,
        may_share: bool,
    ) -> Result<Option<String>> {
        if let Some(location) = location
            && self.managed_dir(txn, location).await?.is_some()
        {
            return Err(RestError::invalid(
                "this 'path' is in the directory of a table that the catalog manages, which its drop deletes",
            ));
        }
        let Some(place) = self.place_of(kind, location) else {
            return Ok(None);
        };
        let holder = self.claimant_in(txn, &place).await?;
        match holder.and_then(|it| table_name(&it.path)) {
            None => Ok(Some(place)),
            Some(_) if may_share => Ok(None),
            Some(_) => Err(RestError::invalid(
                "another table has this 'path', and rights go by table: drop that one first",
            )),
        }
    }

    /// Has `txn` give an external table that comes back the claim on its place.
    pub(in crate::catalog) async fn reclaim_location(
        &self,
        txn: &mut Transaction,
        table: &Entity,
        may_share: bool,
    ) -> Result<()> {
        if let Some(it) = Registered::of(table.clone())?
            && let Some(place) =
                (self.free_place(txn, it.kind(), it.location.as_deref(), may_share)).await?
        {
            self.claim(txn, &place, &table.id);
        }
        Ok(())
    }

    pub(in crate::catalog) async fn release_location(
        &self,
        txn: &mut Transaction,
        table: &Entity,
    ) -> Result<()> {
        let registered = Registered::of(table.clone())?;
        match registered.and_then(|it| self.place_of(it.kind(), it.location.as_deref())) {
            Some(place) => self.release(txn, &place, &table.id).await,
            None => Ok(()),
        }
    }
}
