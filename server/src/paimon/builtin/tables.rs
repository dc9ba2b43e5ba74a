//! Creates, loads, alters, renames and drops tables.

use bytes::Bytes;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::aside::aside;
use super::databases::check_name;
use super::error::log_unfinished;
use super::records::{BranchRecord, TableRecord};
use super::schema::{Change, Definition, Schema};
use super::state::{
    Attempts, BRANCH, TABLE, database_path, millis, no_database, no_table, schema_segment,
    table_name, table_path,
};
use super::{Builtin, Result, links};
use crate::metadata::{Entity, Lookup, Segment};
use crate::paimon::warehouse::{Series, table_dir};
use crate::paimon::{Identifier, MAIN, Reply, ResourceType, RestError, check_options};

/// Each change may walk the whole schema.
const MAX_CHANGES: usize = 2000;
const MAX_COLUMNS: usize = 20_000;

#[derive(Deserialize)]
pub struct CreateTable {
    identifier: Identifier,
    schema: Definition,
}

#[derive(Deserialize)]
pub struct AlterTable {
    changes: Vec<Change>,
}

#[derive(Deserialize)]
pub struct RenameTable {
    source: Identifier,
    destination: Identifier,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    id: String,
    database: String,
    /// Java takes the branch from it.
    pub name: String,
    path: String,
    /// If true, Java would commit straight to storage.
    is_external: bool,
    schema_id: i64,
    schema: Definition,
    created_at: i64,
    updated_at: i64,
}

impl Description {
    pub fn is_of_type(&self, wanted: Option<&str>) -> bool {
        let own = self.schema.options.get("type");
        wanted.is_none_or(|it| it.eq_ignore_ascii_case(own.map_or("table", String::as_str)))
    }
}

pub fn whole_table(name: &Identifier, action: &str) -> Result<()> {
    match name.branch {
        None => Ok(()),
        Some(_) => Err(RestError::invalid(format!(
            "{name} is a branch, and only a table can be {action} this way"
        ))),
    }
}

pub fn schema_file(schema: &Schema) -> Result<Bytes> {
    check_options(schema.options())?;
    let file = serde_json::to_vec(schema).map_err(|e| RestError::internal(e.to_string()))?;
    Ok(file.into())
}

impl Builtin {
    /// The database in which `name` is free.
    async fn vacancy(&self, name: &Identifier) -> Result<Entity> {
        let paths = [database_path(&name.database), table_path(name)];
        let view = self.metadata.read(&paths, &[]).await?;
        let mut found = view.lookups.into_iter().map_while(Lookup::found);
        match (found.next(), found.next()) {
            (None, _) => Err(no_database(&name.database)),
            (Some(database), None) => Ok(database),
            (Some(_), Some(_)) => Err(RestError::exists(ResourceType::Table, name)),
        }
    }

    pub(super) async fn create_table(&self, database: &str, request: CreateTable) -> Result<()> {
        let name = &request.identifier;
        if name.database != database {
            return Err(RestError::invalid(format!(
                "the path names the database {database:?}, but the body names {:?}",
                name.database
            )));
        }
        whole_table(name, "created")?;
        check_name(TABLE, &name.table)?;
        if request.schema.fields.len() > MAX_COLUMNS {
            return Err(RestError::invalid(
                "a table may have at most 20,000 columns",
            ));
        }
        let schema =
            aside(|| Schema::first(request.schema, &self.plugins, self.now_millis())).await?;
        let file = schema_file(&schema)?;
        let mut record = TableRecord {
            dir: table_dir(database, &name.table, fastrand::u64(..)),
            ..TableRecord::default()
        };
        links::set(&mut record.branches, MAIN, schema.options())?;
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let database = self.vacancy(name).await?;
            let mut txn = self.metadata.begin();
            let segment = Segment::new(TABLE, &name.table);
            let table = txn.create(&database, segment, record.encode_to_vec())?;
            let empty = BranchRecord::default().encode_to_vec();
            let main = txn.create(&table, Segment::new(BRANCH, MAIN), empty)?;
            txn.create(&main, schema_segment(), file.clone())?;
            if self.metadata.commit(txn).await?.succeeded {
                match self.settled_schema(name).await {
                    Err(error) if error.status == http::StatusCode::NOT_FOUND => {}
                    written => log_unfinished(name, written),
                }
                return Ok(());
            }
        }
    }

    pub(super) async fn describe(&self, name: &Identifier) -> Result<Description> {
        let (branch, current) = self.settled_schema(name).await?;
        Ok(Description {
            id: branch.table.id.clone(),
            database: name.database.clone(),
            name: name.object(),
            path: self.warehouse.locate(&branch.table_record.dir),
            is_external: false,
            schema_id: current.schema.id,
            schema: current.schema.definition,
            created_at: millis(branch.entity.created),
            updated_at: millis(current.entity.updated),
        })
    }

    pub(super) async fn get_table_by_id(&self, id: &str) -> Result<Reply> {
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let found = self.metadata.get_by_id(id).await?;
            let name = found.and_then(|table| table_name(&table.path));
            let name = name.ok_or_else(|| RestError::not_found(ResourceType::Table, id))?;
            match self.describe(&name).await {
                Ok(table) if table.id == id => return Reply::json(&table),
                Err(error) if error.status != http::StatusCode::NOT_FOUND => return Err(error),
                // It was renamed in between.
                _ => {}
            }
        }
    }

    pub(super) async fn alter_table(&self, name: &Identifier, request: AlterTable) -> Result<()> {
        if request.changes.len() > MAX_CHANGES {
            return Err(RestError::invalid(
                "one call may make at most 2,000 changes",
            ));
        }
        let lock = self.lock_to_change(name).await?;
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let (branch, current) = lock.branch(name).await?;
            let has_snapshots = branch.head.is_some();
            let old = &current.schema;
            let next = aside(|| {
                old.altered(
                    &request.changes,
                    has_snapshots,
                    &self.plugins,
                    self.now_millis(),
                )
            })
            .await?;
            // Until the change is stored, the store holds the only sure copy of the old schema.
            lock.write_schema(&branch, &current).await?;
            if next.definition == old.definition {
                return Ok(());
            }
            let file = schema_file(&next)?;
            let mut record = branch.table_record.clone();
            links::set(&mut record.branches, name.branch_or_main(), next.options())?;
            let mut txn = self.metadata.begin();
            txn.alter(&current.entity, file.clone())?;
            if record != branch.table_record {
                txn.alter(&branch.table, record.encode_to_vec())?;
            }
            // Some changes are allowed only while the branch is empty. It never becomes so again.
            if !has_snapshots {
                txn.unchanged(&branch.entity);
            }
            if lock.commit(txn).await? {
                let key = branch.dir().file(Series::Schema, next.id);
                log_unfinished(name, lock.write(&key, file).await);
                return Ok(());
            }
        }
    }

    async fn table_entity(&self, name: &Identifier) -> Result<Entity> {
        let found = self.find(table_path(name)).await?;
        found.ok_or_else(|| no_table(name))
    }

    pub(super) async fn rename_table(&self, request: RenameTable) -> Result<()> {
        let (from, to) = (&request.source, &request.destination);
        whole_table(from, "renamed")?;
        whole_table(to, "renamed")?;
        check_name(TABLE, &to.table)?;
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let table = self.table_entity(from).await?;
            let database = self.vacancy(to).await?;
            let mut txn = self.metadata.begin();
            txn.rename(&table, &database, Segment::new(TABLE, &to.table))?;
            if self.metadata.commit(txn).await?.succeeded {
                return Ok(());
            }
        }
    }

    pub(super) async fn drop_table(&self, name: &Identifier) -> Result<()> {
        whole_table(name, "dropped")?;
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            if self.discard(&self.table_entity(name).await?, TABLE).await? {
                return Ok(());
            }
        }
    }
}
