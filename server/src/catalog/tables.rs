//! Creates, loads, alters, renames and drops tables.

use bytes::Bytes;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::aside::aside;
use super::audit::{self, Audit};
use super::databases::{check_database, check_name};
use super::error::log_unfinished;
use super::records::{BranchRecord, TableRecord};
use super::registered::{Registered, is_registered};
use super::schema::{Change, Definition, Options, Schema};
use super::state::{
    Attempts, BRANCH, TABLE, database_path, no_table, schema_segment, table_name, table_path,
};
use super::{Builtin, Result, links};
use crate::catalog::warehouse::{Series, table_dir};
use crate::metadata::{Entity, Segment};
use crate::paimon::{Call, Identifier, MAIN, check_options};
use crate::rest::{Reply, ResourceType, RestError};

/// Each change may walk the whole schema.
const MAX_CHANGES: usize = 2000;
const MAX_COLUMNS: usize = 20_000;

#[derive(Deserialize)]
struct CreateTable {
    identifier: Identifier,
    schema: Definition,
}

#[derive(Deserialize)]
struct AlterTable {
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
    name: String,
    path: String,
    /// If true, Java commits straight to storage.
    is_external: bool,
    schema_id: i64,
    schema: Definition,
    #[serde(flatten)]
    audit: Audit,
}

impl Description {
    fn is_of_type(&self, wanted: Option<&str>) -> bool {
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
    pub(super) async fn create_table(&self, database: &str, call: &Call) -> Result<()> {
        let request: CreateTable = call.json()?;
        let name = &request.identifier;
        check_database(database, &name.database)?;
        whole_table(name, "created")?;
        check_name(TABLE, &name.table)?;
        if request.schema.fields.len() > MAX_COLUMNS {
            return Err(RestError::invalid(
                "a table may have at most 20,000 columns",
            ));
        }
        let dir = table_dir(database, &name.table, fastrand::u64(..));
        self.check_options(&dir, &Options::new(), &request.schema.options)
            .await?;
        if is_registered(&request.schema.options) {
            return self.register(name, &dir, request.schema, call).await;
        }
        let schema = aside(|| {
            Schema::first(
                request.schema,
                &self.plugins.for_call(call),
                self.now_millis(),
            )
        })
        .await?;
        let file = schema_file(&schema)?;
        let mut record = TableRecord {
            dir,
            ..TableRecord::default()
        };
        links::set(&mut record.branches, MAIN, schema.options())?;
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let segment = Segment::new(TABLE, &name.table);
            let (mut txn, database) = self.vacancy(database, &segment).await?;
            let table = txn.create(&database, segment, record.encode_to_vec())?;
            let empty = BranchRecord::default().encode_to_vec();
            let main = txn.create(&table, Segment::new(BRANCH, MAIN), empty)?;
            let schema = txn.create(&main, schema_segment(), file.clone())?;
            audit::created(&mut txn, &table, call);
            audit::updated(&mut txn, &schema, call);
            if self.commit_with_card(txn, &table).await? {
                match self.settled_schema(name).await {
                    Err(error) if error.status == http::StatusCode::NOT_FOUND => {}
                    written => log_unfinished(name, written),
                }
                return Ok(());
            }
        }
    }

    pub(super) async fn describe(&self, name: &Identifier) -> Result<Description> {
        let (branch, current) = match self.settled_schema(name).await {
            Err(error) if error.status == http::StatusCode::BAD_REQUEST => {
                match self.registered(name).await? {
                    Some(table) => return self.describe_registered(&table, name).await,
                    // It was dropped in between.
                    None => self.settled_schema(name).await?,
                }
            }
            found => found?,
        };
        let audit = self.audit(&branch.table, &current.entity, current.schema.options());
        Ok(Description {
            audit: audit.await?.of_branch(&branch.entity),
            id: branch.table.id.clone(),
            database: name.database.clone(),
            name: name.object(),
            path: self.warehouse.locate(&branch.table_record.dir),
            is_external: false,
            schema_id: current.schema.id,
            schema: current.schema.definition,
        })
    }

    async fn describe_registered(
        &self,
        found: &Registered,
        name: &Identifier,
    ) -> Result<Description> {
        let (table, schema) = (&found.table, self.schema_of(found, name).await?);
        Ok(Description {
            audit: self.audit(table, table, schema.options()).await?,
            id: table.id.clone(),
            database: name.database.clone(),
            name: name.object(),
            path: self.path_of(found),
            is_external: found.is_external(),
            schema_id: schema.id,
            schema: schema.definition,
        })
    }

    pub(super) async fn list_tables(&self, database: &str, call: &Call) -> Result<Reply> {
        if call.query("tableType").is_none() {
            return self.list_names(&database_path(database), TABLE, call).await;
        }
        let name = |table| async move {
            let found = self.describe_if_asked(database, table, call).await?;
            Ok(found.map(|table| table.name))
        };
        (self.list_described(database, TABLE, "tables", call, name)).await
    }

    pub(super) async fn list_table_details(&self, database: &str, call: &Call) -> Result<Reply> {
        let describe = |table| self.describe_if_asked(database, table, call);
        (self.list_described(database, TABLE, "tableDetails", call, describe)).await
    }

    async fn describe_if_asked(
        &self,
        database: &str,
        table: String,
        call: &Call,
    ) -> Result<Option<Description>> {
        let table = self.describe(&Identifier::parse(database, &table)?).await?;
        Ok(Some(table).filter(|table| table.is_of_type(call.query("tableType"))))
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

    pub(super) async fn alter_table(&self, name: &Identifier, call: &Call) -> Result<()> {
        let request: AlterTable = call.json()?;
        if request.changes.len() > MAX_CHANGES {
            return Err(RestError::invalid(
                "one call may make at most 2,000 changes",
            ));
        }
        let mut attempts = Attempts::default();
        while let Some(table) = self.registered(name).await? {
            attempts.next().await?;
            if (self.alter_registered(&table, name, &request.changes, call)).await? {
                return Ok(());
            }
        }
        let lock = self.lock_to_change(name).await?;
        loop {
            attempts.next().await?;
            let (branch, current) = lock.branch(name).await?;
            let has_snapshots = branch.head.is_some();
            let old = &current.schema;
            let next = aside(|| {
                old.altered(
                    &request.changes,
                    has_snapshots,
                    &self.plugins.for_call(call),
                    self.now_millis(),
                )
            })
            .await?;
            self.check_options(&branch.table_record.dir, old.options(), next.options())
                .await?;
            // Until the change is stored, the store holds the only sure copy of the old schema.
            lock.write_schema(&branch, &current).await?;
            if next.definition == old.definition {
                return Ok(());
            }
            let file = schema_file(&next)?;
            let mut txn = self.metadata.begin();
            let altered = current.replace(&mut txn, &branch, &next, file.clone())?;
            audit::updated(&mut txn, &altered, call);
            // Some changes are allowed only while the branch is empty. It never becomes so again.
            if !has_snapshots {
                txn.unchanged(&branch.entity);
            }
            if lock.commit(txn).await? {
                let shelf = lock.shelf(&branch);
                log_unfinished(name, shelf.put(Series::Schema, next.id, file).await);
                return Ok(());
            }
        }
    }

    pub(super) async fn table_entity(&self, name: &Identifier) -> Result<Entity> {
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
            let segment = Segment::new(TABLE, &to.table);
            let (mut txn, database) = self.vacancy(&to.database, &segment).await?;
            txn.rename(&table, &database, segment)?;
            if self.commit_with_card(txn, &table).await? {
                return Ok(());
            }
        }
    }

    pub(super) async fn drop_table(&self, name: &Identifier, call: &Call) -> Result<()> {
        whole_table(name, "dropped")?;
        self.discard(&name.database, Some(name), call).await
    }
}
