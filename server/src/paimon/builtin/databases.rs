//! Databases, and lists of names.

use prost::Message;
use serde::Deserialize;
use serde_json::json;

use super::paging::{Paged, Pager, Pattern, token};
use super::records::DatabaseRecord;
use super::schema::{Options, from_scalars, or_default};
use super::state::{
    Attempts, DATABASE, TABLE, database_path, decode, millis, no_database, root_path,
};
use super::tables::Description;
use super::{Builtin, Result};
use crate::metadata::{self, Entity, Path, Query, Segment};
use crate::paimon::warehouse::database_dir;
use crate::paimon::{Call, Identifier, Reply, ResourceType, RestError};

#[derive(Deserialize)]
pub struct CreateDatabase {
    name: String,
    #[serde(default, deserialize_with = "from_scalars")]
    options: Options,
}

#[derive(Deserialize)]
pub struct AlterDatabase {
    #[serde(default, deserialize_with = "or_default")]
    removals: Vec<String>,
    #[serde(default, deserialize_with = "from_scalars")]
    updates: Options,
}

/// Any other text may name a database or table: it never becomes a path.
pub fn check_name(kind: &str, name: &str) -> Result<()> {
    let why = if name.trim().is_empty() {
        "it is blank"
    } else if name.len() > 255 {
        "it is longer than 255 bytes"
    } else if name.contains(char::is_control) {
        "it holds a control character"
    } else if name == "." || name == ".." {
        "no HTTP client could put it in a URL"
    } else {
        return Ok(());
    };
    Err(bad_name(kind, name, why))
}

pub fn bad_name(kind: &str, name: &str, why: &str) -> RestError {
    let shown: String = name.chars().take(80).collect();
    RestError::invalid(format!("{shown:?} cannot name a {kind}: {why}"))
}

impl Builtin {
    pub(super) async fn database(&self, name: &str) -> Result<Entity> {
        let found = self.find(database_path(name)).await?;
        found.ok_or_else(|| no_database(name))
    }

    pub(super) async fn create_database(&self, request: CreateDatabase) -> Result<()> {
        let CreateDatabase { name, options } = request;
        check_name(DATABASE, &name)?;
        if name == "sys" {
            return Err(bad_name(DATABASE, &name, "Paimon keeps it for itself"));
        }
        let root = self.metadata.get(&root_path()).await?;
        let mut txn = self.metadata.begin();
        let body = DatabaseRecord { options }.encode_to_vec();
        txn.create(&root, Segment::new(DATABASE, &name), body)?;
        // The root never goes away, so only a taken name can fail this.
        if self.metadata.commit(txn).await?.succeeded {
            return Ok(());
        }
        Err(RestError::exists(ResourceType::Database, name))
    }

    pub(super) async fn get_database(&self, name: &str) -> Result<Reply> {
        let database = self.database(name).await?;
        Reply::json(&json!({
            "id": database.id,
            "name": name,
            "location": self.warehouse.locate(&database_dir(name)),
            "options": decode::<DatabaseRecord>(&database)?.options,
            "createdAt": millis(database.created),
            "updatedAt": millis(database.updated),
        }))
    }

    pub(super) async fn alter_database(&self, name: &str, request: AlterDatabase) -> Result<Reply> {
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let database = self.database(name).await?;
            let mut record: DatabaseRecord = decode(&database)?;
            record.options.extend(request.updates.clone());
            let (removed, missing): (Vec<_>, Vec<_>) =
                (request.removals.iter()).partition(|key| record.options.remove(*key).is_some());
            let mut txn = self.metadata.begin();
            txn.alter(&database, record.encode_to_vec())?;
            if self.metadata.commit(txn).await?.succeeded {
                let updated = Vec::from_iter(request.updates.keys());
                return Reply::json(
                    &json!({"removed": removed, "updated": updated, "missing": missing}),
                );
            }
        }
    }

    /// Takes its tables with it: the clients check for those themselves.
    pub(super) async fn drop_database(&self, name: &str) -> Result<()> {
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            if self.discard(&self.database(name).await?, DATABASE).await? {
                return Ok(());
            }
        }
    }

    /// Up to `limit` matching names below `parent`, and whether more may follow.
    /// `None` if there is no such parent.
    async fn names(
        &self,
        parent: &Path,
        kind: &str,
        pattern: &Pattern,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Option<(Vec<String>, bool)>> {
        let query = Query {
            kind: Some(kind.to_owned()),
            name_prefix: pattern.prefix.clone(),
            after: after.map(|name| Segment::new(kind, name)),
            limit,
            bodies: false,
        };
        let listing = match self.metadata.list(parent, &query).await {
            Err(metadata::Error::NotFound(_)) => return Ok(None),
            listing => listing?,
        };
        let names = listing.entities.iter().map(|entity| entity.path.name());
        let names = names.filter(|name| pattern.matches(name));
        // A name comes before every longer one that starts with it.
        let more = listing.next.is_some() && !pattern.is_exact();
        Ok(Some((names.map(str::to_owned).collect(), more)))
    }

    async fn page(
        &self,
        parent: &Path,
        kind: &str,
        pattern: Option<&str>,
        pager: &Pager,
    ) -> Result<(Vec<String>, Option<String>)> {
        let pattern = Pattern::parse(pattern)?;
        let found = self.names(parent, kind, &pattern, pager.after(0), pager.size);
        let (names, more) = found.await?.ok_or_else(|| no_database(parent.name()))?;
        let next = names.last().filter(|_| more).map(|last| token(&[last]));
        Ok((names, next))
    }

    pub(super) async fn list_databases(&self, call: &Call) -> Result<Reply> {
        let (pattern, pager) = (call.query("databaseNamePattern"), Pager::of_names(call)?);
        let (names, next) = self.page(&root_path(), DATABASE, pattern, &pager).await?;
        Paged::reply("databases", names, next)
    }

    pub(super) async fn list_tables(&self, database: &str, call: &Call) -> Result<Reply> {
        if call.query("tableType").is_some() {
            let (tables, next) = self.table_details(database, call).await?;
            let names = tables.into_iter().map(|table| table.name).collect();
            return Paged::reply("tables", names, next);
        }
        let (pattern, pager) = (call.query("tableNamePattern"), Pager::of_names(call)?);
        let path = database_path(database);
        let (names, next) = self.page(&path, TABLE, pattern, &pager).await?;
        Paged::reply("tables", names, next)
    }

    pub(super) async fn list_table_details(&self, database: &str, call: &Call) -> Result<Reply> {
        let (tables, next) = self.table_details(database, call).await?;
        Paged::reply("tableDetails", tables, next)
    }

    async fn table_details(
        &self,
        database: &str,
        call: &Call,
    ) -> Result<(Vec<Description>, Option<String>)> {
        let pattern = Pattern::parse(call.query("tableNamePattern"))?;
        let (pager, path) = (Pager::of_documents(call)?, database_path(database));
        let mut after = pager.after(0).map(str::to_owned);
        // Java stops at an empty page, so go on until there is something to show.
        loop {
            let found = self.names(&path, TABLE, &pattern, after.as_deref(), pager.size);
            let (names, more) = found.await?.ok_or_else(|| no_database(database))?;
            after = names.last().filter(|_| more).cloned();
            let mut tables = Vec::new();
            for table in &names {
                match self.describe(&Identifier::parse(database, table)?).await {
                    Ok(table) if table.is_of_type(call.query("tableType")) => tables.push(table),
                    Err(error) if error.status != http::StatusCode::NOT_FOUND => return Err(error),
                    _ => {}
                }
            }
            if !tables.is_empty() || after.is_none() {
                return Ok((tables, after.map(|last| token(&[&last]))));
            }
        }
    }

    pub(super) async fn list_all_tables(&self, call: &Call) -> Result<Reply> {
        let databases = Pattern::parse(call.query("databaseNamePattern"))?;
        let tables = Pattern::parse(call.query("tableNamePattern"))?;
        let pager = Pager::of_names(call)?;
        let mut found = Vec::new();
        let mut next_databases = Vec::from_iter(pager.after(0).map(str::to_owned));
        let (mut after, mut last_database) = (pager.after(1), None);
        loop {
            for database in next_databases {
                let (path, room) = (database_path(&database), pager.size - found.len());
                let names = self.names(&path, TABLE, &tables, after.take(), room);
                let (names, more) = names.await?.unwrap_or_default();
                found.extend(
                    names
                        .iter()
                        .map(|it| json!({"database": database, "object": it})),
                );
                if let Some(last) = names.last().filter(|_| more || names.len() == room) {
                    return Paged::reply("tables", found, Some(token(&[&database, last])));
                }
                last_database = Some(database);
            }
            let root = root_path();
            let names = self.names(&root, DATABASE, &databases, last_database.as_deref(), 100);
            next_databases = names.await?.unwrap_or_default().0;
            if next_databases.is_empty() {
                return Paged::reply("tables", found, None);
            }
        }
    }
}
