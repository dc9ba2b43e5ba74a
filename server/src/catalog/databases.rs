//! Databases, and the names in them.

use prost::Message;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::audit::{self, Audit};
use super::records::DatabaseRecord;
use super::schema::{Options, from_scalars, or_default};
use super::state::{
    Attempts, DATABASE, FUNCTION, TABLE, VIEW, database_path, decode, no_database, root_path,
};
use super::{Builtin, Result};
use crate::catalog::warehouse::database_dir;
use crate::metadata::{Entity, Lookup, Segment, Transaction};
use crate::paimon::Call;
use crate::rest::{Reply, ResourceType, RestError};

#[derive(Deserialize)]
struct CreateDatabase {
    name: String,
    #[serde(default, deserialize_with = "from_scalars")]
    options: Options,
}

#[derive(Deserialize)]
struct AlterDatabase {
    #[serde(default, deserialize_with = "or_default")]
    removals: Vec<String>,
    #[serde(default, deserialize_with = "from_scalars")]
    updates: Options,
}

#[derive(Serialize)]
struct Description<'a> {
    id: &'a str,
    name: &'a str,
    location: String,
    options: Options,
    #[serde(flatten)]
    audit: Audit,
}

pub fn check_database(in_path: &str, in_body: &str) -> Result<()> {
    if in_path == in_body {
        return Ok(());
    }
    Err(RestError::invalid(format!(
        "the path names the database {in_path:?}, but the body names {in_body:?}"
    )))
}

/// Any other text may name a database or what is in one: it never becomes a path.
pub fn check_name(kind: &str, name: &str) -> Result<()> {
    let why = if name.trim().is_empty() {
        "it is blank"
    } else if name.len() > 255 {
        "it is longer than 255 bytes"
    } else if name.contains(char::is_control) {
        "it holds a control character"
    } else if name == "." || name == ".." {
        "no HTTP client could put it in a URL"
    } else if kind == VIEW && name.contains('$') {
        "engines take `$` for the start of a branch or a system table"
    } else {
        return Ok(());
    };
    Err(bad_name(kind, name, why))
}

pub fn check_database_name(name: &str) -> Result<()> {
    match name {
        "sys" => Err(bad_name(DATABASE, name, "Paimon keeps it for itself")),
        _ => check_name(DATABASE, name),
    }
}

/// A name as the commands take it. `object` is empty for the database itself.
pub fn shown(database: &str, object: &str) -> String {
    let quote = if database.contains('.') { "`" } else { "" };
    let dot = if object.is_empty() { "" } else { "." };
    format!("{quote}{database}{quote}{dot}{object}")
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

    pub(super) async fn create_database(&self, call: &Call) -> Result<()> {
        let CreateDatabase { name, options } = call.json()?;
        check_database_name(&name)?;
        match self
            .add_database(&name, options, call.user.as_deref())
            .await?
        {
            true => Ok(()),
            false => Err(RestError::exists(ResourceType::Database, name)),
        }
    }

    /// The root never goes away, so false means that the name is taken.
    pub(super) async fn add_database(
        &self,
        name: &str,
        options: Options,
        by: Option<&str>,
    ) -> Result<bool> {
        let root = self.metadata.get(&root_path()).await?;
        let mut txn = self.metadata.begin();
        let body = DatabaseRecord { options }.encode_to_vec();
        let database = txn.create(&root, Segment::new(DATABASE, name), body)?;
        audit::created_by(&mut txn, &database, by);
        self.commit_with_card(txn, &database).await
    }

    pub(super) async fn get_database(&self, name: &str) -> Result<Reply> {
        let database = self.database(name).await?;
        let DatabaseRecord { options } = decode(&database)?;
        Reply::json(&Description {
            id: &database.id,
            name,
            location: self.warehouse.locate(&database_dir(name)),
            audit: self.audit(&database, &database, &options).await?,
            options,
        })
    }

    pub(super) async fn alter_database(&self, name: &str, call: &Call) -> Result<Reply> {
        let request: AlterDatabase = call.json()?;
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let database = self.database(name).await?;
            let mut record: DatabaseRecord = decode(&database)?;
            record.options.extend(request.updates.clone());
            let (removed, missing): (Vec<_>, Vec<_>) =
                (request.removals.iter()).partition(|key| record.options.remove(*key).is_some());
            let mut txn = self.metadata.begin();
            let altered = txn.alter(&database, record.encode_to_vec())?;
            audit::updated(&mut txn, &altered, call);
            if self.commit_with_card(txn, &database).await? {
                let updated = Vec::from_iter(request.updates.keys());
                return Reply::json(
                    &json!({"removed": removed, "updated": updated, "missing": missing}),
                );
            }
        }
    }

    /// The database in which this name is free, and a transaction that fails if a table or a view
    /// has taken it meanwhile. Those two share their names: engines would never find the view.
    pub(super) async fn vacancy(
        &self,
        database: &str,
        segment: &Segment,
    ) -> Result<(Transaction, Entity)> {
        let rivals: &[_] = match segment.kind.as_str() {
            FUNCTION => &[(FUNCTION, ResourceType::Function)],
            _ => &[(TABLE, ResourceType::Table), (VIEW, ResourceType::View)],
        };
        let (parent, name) = (database_path(database), &segment.name);
        let mut paths = vec![parent.clone()];
        paths.extend(rivals.iter().map(|(kind, _)| parent.child(*kind, name)));
        let view = self.metadata.read(&paths, &[]).await?;
        let mut found = view.lookups.into_iter().map(Lookup::found);
        let parent = found.next().flatten();
        let parent = parent.ok_or_else(|| no_database(database))?;
        let mut txn = self.metadata.begin();
        for ((kind, resource), rival) in rivals.iter().zip(found) {
            if rival.is_some() {
                return Err(RestError::exists(*resource, format!("{database}.{name}")));
            }
            txn.absent(&parent, &Segment::new(*kind, name));
        }
        Ok((txn, parent))
    }
}
