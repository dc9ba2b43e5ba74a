//! Replaces a table in place: it gets a new schema and no rows, and keeps its id, history and tags.

use serde::Deserialize;
use serde_json::json;

use super::aside::aside;
use super::error::log_unfinished;
use super::lock::Lock;
use super::records::Totals;
use super::registered::{PATH, is_registered};
use super::schema::Definition;
use super::state::{Attempts, TABLE};
use super::tables::{schema_file, whole_table};
use super::truncate::Truncation;
use super::{Builtin, Result, audit};
use crate::paimon::{Call, Identifier};
use crate::rest::{Reply, RestError};

#[derive(Deserialize)]
struct Replace {
    schema: Definition,
}

impl Builtin {
    /// No refusal may be a 501: on that, Spark drops the table and creates it again.
    pub(super) async fn replace_table(&self, name: &Identifier, call: &Call) -> Result<Reply> {
        whole_table(name, "replaced")?;
        let Replace {
            schema: mut definition,
        } = call.json()?;
        let lock = self.lock_to_change(name).await?;
        // The lock keeps the schema as it is. Commits go on.
        let (branch, current) = lock.branch(name).await?;
        let (dir, old) = (&branch.table_record.dir, &current.schema);
        // Java adds this to every table that it loads, and may send it back.
        let own = self.warehouse.locate(dir).replacen("file://", "file:", 1);
        let is_own = |path: &str| path.replacen("file://", "file:", 1) == own;
        definition
            .options
            .retain(|key, value| key != PATH || !is_own(value));
        if is_registered(&definition.options) {
            return Err(RestError::invalid(
                "a table keeps its type and its location when it is replaced: drop it and create it again",
            ));
        }
        self.check_options(dir, old.options(), &definition.options)
            .await?;
        let next =
            aside(|| old.replaced(definition, &self.plugins.for_call(call), self.now_millis()))
                .await?;
        let file = schema_file(&next)?;
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let (branch, current) = lock.branch(name).await?;
            // Only the store has a sure copy of either, and both are about to be superseded.
            lock.write_schema(&branch, &current).await?;
            lock.write_head(&branch).await?;
            let (mut txn, mut truncation) = (self.metadata.begin(), None);
            if let Some(head) = &branch.head {
                let manifests = lock.manifests(&branch);
                let written = Truncation::write(manifests, head, old.id, self.now_millis()).await?;
                (txn, _) = self.advance(&branch, &written.snapshot, Some(Totals::default()))?;
                truncation = Some(written);
            } else {
                txn.unchanged(&branch.entity);
            }
            let stored = current.replace(&mut txn, &branch, &next, file.clone())?;
            audit::updated(&mut txn, &stored, call);
            if lock.commit(txn).await? {
                let (head, schema) = (branch.head_id(), old.id);
                let before = format!("it had snapshot {head} and schema {schema}");
                audit::log(call, "replaced", TABLE, name, before);
                log_unfinished(name, lock.write_newest(name).await);
                return Reply::json(&json!({}));
            }
            if let Some(unused) = truncation {
                unused.delete(&self.warehouse).await?;
            }
        }
    }
}

impl Lock<'_> {
    async fn write_newest(&self, name: &Identifier) -> Result<()> {
        let (branch, current) = self.branch(name).await?;
        self.write_schema(&branch, &current).await?;
        self.write_head(&branch).await
    }
}
