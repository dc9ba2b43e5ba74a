//! Which external Paimon table has a place in the warehouse.
//!
//! The catalog reads and adds schema files there. So a caller that could register a second table
//! at the place would get past its lack of rights on the first.

use bytes::Bytes;

use super::{Kind, Registered, location};
use crate::catalog::state::{root_path, table_name};
use crate::catalog::{Builtin, Result};
use crate::metadata::{self, Entity, Transaction};
use crate::paimon::Call;
use crate::rest::RestError;
use crate::store::{Compare, Op, Txn};

impl Builtin {
    /// The claim's key and the id in it, as `txn` will require them to be. `None` for a table
    /// whose files the catalog never touches.
    async fn read_claim(
        &self,
        txn: &mut Transaction,
        kind: Kind,
        location: Option<&str>,
    ) -> Result<Option<(Bytes, Option<String>)>> {
        let location = location.filter(|_| kind == Kind::Paimon);
        let place = location.and_then(|it| location::key(self.warehouse.uri(), it));
        let Some(place) = place else {
            return Ok(None);
        };
        // A branch's directory looks like a table's.
        let place = place.split("/branch/branch-").next().unwrap_or_default();
        let root = self.metadata.get(&root_path()).await?;
        let key = root.attachment(&format!("location/{place}"));
        let read = self.metadata.store().txn(Txn::of([Op::Get(key.clone())]));
        let found = read.await.map_err(metadata::Error::from)?;
        let revision = found.got(0).map_or(0, |claim| claim.mod_revision);
        txn.when([Compare::ModRevision(key.clone(), revision)]);
        let id = (found.got(0)).map(|claim| String::from_utf8_lossy(&claim.value).into_owned());
        Ok(Some((key, id)))
    }

    /// The key in which `txn` is to put the id of the table that it creates, if there is one.
    pub(super) async fn free_claim(
        &self,
        txn: &mut Transaction,
        kind: Kind,
        location: Option<&str>,
        call: &Call,
    ) -> Result<Option<Bytes>> {
        let (key, holder) = match self.read_claim(txn, kind, location).await? {
            Some((key, Some(id))) => (key, self.metadata.get_by_id(&id).await?),
            free => return Ok(free.map(|(key, _)| key)),
        };
        match (holder.and_then(|it| table_name(&it.path)), &call.user) {
            (None, _) => Ok(Some(key)),
            // Every caller may do everything.
            (Some(_), None) => Ok(None),
            (Some(_), Some(_)) => Err(RestError::invalid(
                "another table has this 'path', and rights go by table: drop that one first",
            )),
        }
    }

    /// Has `txn` remove the claim of a dropped table, unless another has taken it over.
    pub(in crate::catalog) async fn release_claim(
        &self,
        txn: &mut Transaction,
        table: &Entity,
    ) -> Result<()> {
        let Some(dropped) = Registered::of(table.clone())? else {
            return Ok(());
        };
        let claim = self.read_claim(txn, dropped.kind(), dropped.location.as_deref());
        if let Some((key, Some(holder))) = claim.await?
            && holder == table.id
        {
            txn.then([Op::Delete(key)]);
        }
        Ok(())
    }
}
