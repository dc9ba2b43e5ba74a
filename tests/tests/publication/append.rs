//! A Paimon commit with no data in it, as steps of the commit loop.

use std::collections::BTreeMap;
use std::time::Duration;

use leasegate_client::commit::{Attempt, Commit, Committer, Outcome};
use leasegate_client::paimon::{Catalog, CommitLease, Error, Head, Table};
use serde_json::{Value, json};

pub const ALWAYS: &str = "rest.commit.acquire-lock";
pub const ON_RETRY: &str = "rest.commit.retry-acquire-lock";

/// A writer's options, with this one turned on.
pub fn options(key: &str) -> BTreeMap<String, String> {
    [(key.into(), "true".into())].into()
}

pub struct Append<'a> {
    catalog: &'a Catalog,
    table: &'a Table,
    user: &'a str,
    /// How long preparing takes, unless the lease is lost first.
    pub work: Duration,
    pub cleaned: u32,
}

impl<'a> Append<'a> {
    pub fn new(catalog: &'a Catalog, table: &'a Table, user: &'a str) -> Self {
        Self {
            catalog,
            table,
            user,
            work: Duration::ZERO,
            cleaned: 0,
        }
    }

    /// The loop for this table and user, with a writer's options.
    pub fn committer(&self, writer: &BTreeMap<String, String>) -> Committer<CommitLease> {
        let committer = self.catalog.committer(self.table, self.user, writer);
        committer.unwrap()
    }
}

pub fn snapshot(id: i64, user: &str) -> Value {
    json!({
        "version": 3, "id": id, "uuid": format!("{user}-{id}"), "schemaId": 0,
        "baseManifestList": "base", "deltaManifestList": "delta",
        "commitUser": user, "commitIdentifier": i64::MAX, "commitKind": "APPEND",
        "timeMillis": 1, "totalRecordCount": 0, "deltaRecordCount": 0,
    })
}

impl Commit for Append<'_> {
    type Head = Option<Head>;
    type Prepared = (Option<Head>, i64);
    type Output = ();
    type Error = Error;

    async fn read_head(&mut self) -> Result<Option<Head>, Error> {
        Ok(self
            .catalog
            .head(&self.table.name)
            .await?
            .map(|snapshot| snapshot.head))
    }

    async fn prepare(
        &mut self,
        base: Option<Head>,
        attempt: &Attempt,
    ) -> Result<Self::Prepared, Error> {
        let work = tokio::time::sleep(self.work);
        match attempt.guard() {
            Some(guard) => _ = guard.protect(work).await,
            None => work.await,
        }
        let id = base.as_ref().map_or(1, |base| base.id + 1);
        Ok((base, id))
    }

    async fn publish(&mut self, (base, id): &Self::Prepared, _: &Attempt) -> Outcome<(), Error> {
        self.catalog
            .commit(self.table, base.as_ref(), &snapshot(*id, self.user), &[])
            .await
    }

    async fn clean_up(&mut self, _: Self::Prepared) {
        self.cleaned += 1;
    }
}
