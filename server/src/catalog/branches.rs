//! Creates, drops and fast-forwards branches.

use bytes::Bytes;
use prost::Message;
use serde::Deserialize;
use serde_json::json;

use super::cards::{Card, table_folder};
use super::databases::bad_name;
use super::error::{corrupt, log_unfinished};
use super::intake::Doomed;
use super::lock::Lock;
use super::records::{BranchRecord, Fork, Forward, Published, Work};
use super::schema::Schema;
use super::state::{
    Attempts, BRANCH, Branch, CurrentSchema, TABLE, field, schema_segment, sibling,
};
use super::{Builtin, Result, audit, links};
use crate::catalog::warehouse::{Series, check_file_name};
use crate::metadata::Segment;
use crate::paimon::{Call, Identifier, MAIN};
use crate::rest::{Reply, ResourceType, RestError};

/// Every commit reads the list of them.
pub const MAX_BRANCHES: usize = 1000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CreateBranch {
    branch: String,
    from_tag: Option<String>,
}

/// What a new branch begins with.
struct Start {
    head: Option<Published>,
    first_id: i64,
    schema: Schema,
    schema_file: Bytes,
}

pub fn check_branch_name(name: &str) -> Result<()> {
    let checked = if name.eq_ignore_ascii_case(MAIN) {
        Err("that is the table itself")
    } else if name.contains('$') {
        Err("`$` separates the parts of a table's name")
    } else if !name.is_empty() && name.chars().all(char::is_numeric) {
        Err("it is all digits")
    } else {
        check_file_name(name)
    };
    checked.map_err(|why| bad_name(BRANCH, name, why))
}

impl Builtin {
    pub(super) async fn list_branches(&self, name: &Identifier) -> Result<Reply> {
        let branches = self.load(name).await?.table_record.branches;
        let names = Vec::from_iter(branches.keys().filter(|branch| *branch != MAIN));
        Reply::json(&json!({"branches": names}))
    }

    pub(super) async fn create_branch(
        &self,
        name: &Identifier,
        request: CreateBranch,
    ) -> Result<()> {
        let new = request.branch.as_str();
        check_branch_name(new)?;
        let source = self.load(name).await?;
        // A filesystem catalog may have made a branch of this name.
        if source.table_record.stamp.is_some() && !self.is_displaced(&source.table_record).await? {
            self.add_branches(&source.table.id, &Card::default(), false)
                .await?;
        }
        let lock = self.lock_to_change(name).await?;
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let (source, current) = lock.branch(name).await?;
            let mut record = source.table_record.clone();
            // Paimon compares branch names without case, and so do some file systems.
            let is_taken = |taken: &&String| taken.to_lowercase() == new.to_lowercase();
            if let Some(taken) = record.branches.keys().find(is_taken) {
                return Err(RestError::exists(ResourceType::Branch, taken));
            }
            if record.branches.len() >= MAX_BRANCHES {
                return Err(RestError::invalid(
                    "a table may have at most 1,000 branches",
                ));
            }
            lock.write_schema(&source, &current).await?;
            let tag = request.from_tag.clone();
            let start = self.start(&source, current, tag.as_deref()).await?;
            links::set(&mut record.branches, new, start.schema.options())?;
            lock.vacate(&sibling(name, new), &record.dir).await?;
            let body = BranchRecord {
                head: start.head,
                first_id: start.first_id,
                ..BranchRecord::default()
            };
            let mut txn = self.metadata.begin();
            let segment = Segment::new(BRANCH, new);
            let entity = txn.create(&source.table, segment, body.encode_to_vec())?;
            txn.create(&entity, schema_segment(), start.schema_file)?;
            let work = Work::Fork(Fork {
                source: name.branch_or_main().to_owned(),
                tag,
            });
            txn.alter(&source.table, record.with_job(new, work, None))?;
            let folder = table_folder(&source.table_record.dir);
            self.note(&mut txn, &folder, &source.table.id);
            if lock.commit(txn).await? {
                self.try_write_card(&folder).await;
                log_unfinished(name, lock.finish_job().await);
                return Ok(());
            }
        }
    }

    async fn start(
        &self,
        source: &Branch,
        current: CurrentSchema,
        tag: Option<&str>,
    ) -> Result<Start> {
        let Some(tag) = tag else {
            return Ok(Start {
                head: None,
                first_id: 1,
                schema: current.schema,
                schema_file: current.entity.body,
            });
        };
        let snapshot = self.tagged(source, tag).await?;
        let id = field(&snapshot, "schemaId").unwrap_or(current.schema.id);
        let key = source.dir().file(Series::Schema, id);
        let file = self.warehouse.read(&key).await?;
        let schema_file = file.filter(|_| id <= current.schema.id).ok_or_else(|| {
            RestError::invalid(format!("tag {tag:?} needs schema {id}, which is missing"))
        })?;
        Ok(Start {
            head: Some(self.as_head(source, &snapshot).await?),
            first_id: snapshot.id,
            schema: serde_json::from_slice(&schema_file)
                .map_err(|error| corrupt(self.warehouse.locate(&key), error))?,
            schema_file,
        })
    }

    pub(super) async fn drop_branch(
        &self,
        name: &Identifier,
        doomed: &str,
        call: &Call,
    ) -> Result<()> {
        if doomed.eq_ignore_ascii_case(MAIN) {
            return Err(RestError::invalid("main goes only with its table"));
        }
        let lock = self.lock(&self.load(name).await?).await?;
        let mut files = Doomed::from_snapshot(1);
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let (branch, current) = other(&lock, &lock.branch(name).await?.0, doomed).await?;
            let mut record = branch.table_record.clone();
            links::remove(&mut record.branches, doomed)?;
            files.add_schemas(&lock, &branch, &current, 0, None).await?;
            files.add_snapshots(&lock, &branch, None).await?;
            let discards = Some(files.discards(&branch));
            let mut txn = self.metadata.begin();
            txn.drop_tree(&branch.entity);
            txn.alter(
                &branch.table,
                record.with_job(doomed, Work::Purge(()), discards),
            )?;
            let folder = table_folder(&branch.table_record.dir);
            self.note(&mut txn, &folder, &branch.table.id);
            if lock.commit(txn).await? {
                let head = format!("it had snapshot {}", branch.head_id());
                audit::log(call, "dropped", BRANCH, &branch.name, head);
                self.try_write_card(&folder).await;
                log_unfinished(name, lock.finish_job().await);
                return Ok(());
            }
        }
    }

    /// Replaces the history of `name` with that of `from`, from the latter's first snapshot on.
    pub(super) async fn fast_forward(
        &self,
        name: &Identifier,
        from: &str,
        call: &Call,
    ) -> Result<()> {
        if from.eq_ignore_ascii_case(MAIN) || from == name.branch_or_main() {
            return Err(RestError::invalid(format!(
                "{name} cannot be fast-forwarded to main or to itself"
            )));
        }
        let lock = self.lock_to_change(name).await?;
        let (source, _) = other(&lock, &lock.branch(name).await?.0, from).await?;
        lock.take_in(&source.name).await?;
        let (source, _) = lock.branch(&source.name).await?;
        if source.head.is_none() {
            return Err(RestError::invalid(format!(
                "branch {from:?} has no snapshot to fast-forward to"
            )));
        }
        let ids = self.snapshot_ids(&source).await?;
        let first_snapshot = ids.first().copied().unwrap_or(source.head_id());
        let work = Work::Forward(Forward {
            source: from.to_owned(),
            first_snapshot,
        });
        let mut doomed = Doomed::from_snapshot(first_snapshot);
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let (mut target, old_schema) = lock.branch(name).await?;
            let (source, new_schema) = other(&lock, &target, from).await?;
            let (branches, options) = (
                &mut target.table_record.branches,
                new_schema.schema.options(),
            );
            links::set(branches, name.branch_or_main(), options)?;
            let heir = Some(&source);
            doomed
                .add_schemas(&lock, &target, &old_schema, 0, heir)
                .await?;
            doomed.add_snapshots(&lock, &target, heir).await?;
            let mut txn = self.metadata.begin();
            txn.unchanged(&source.entity);
            let head = source.record.head.clone().unwrap_or_default();
            txn.alter(
                &target.entity,
                target.moved_to(head, first_snapshot, first_snapshot - 1),
            )?;
            txn.alter(&old_schema.entity, new_schema.entity.body)?;
            txn.then([target.forget_recent()]);
            if lock
                .start_job(txn, &target, work.clone(), doomed.discards(&target))
                .await?
            {
                audit::log(
                    call,
                    "fast-forwarded",
                    TABLE,
                    name,
                    format_args!("to the branch {from}"),
                );
                log_unfinished(name, lock.finish_job().await);
                return Ok(());
            }
        }
    }
}

/// Another branch of the locked table.
async fn other(lock: &Lock<'_>, own: &Branch, name: &str) -> Result<(Branch, CurrentSchema)> {
    if !own.table_record.branches.contains_key(name) {
        return Err(RestError::not_found(ResourceType::Branch, name));
    }
    lock.branch(&sibling(&own.name, name)).await
}
