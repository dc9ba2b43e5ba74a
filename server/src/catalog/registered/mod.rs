//! Tables of which the catalog keeps only the name, the schema and the place: format, object,
//! Lance and Iceberg tables, and external tables of any kind.
//!
//! Such a table is an entity without branches, so no code for snapshots can load it. The `dir` of
//! an external one is never used, so that its drop deletes nothing.

mod claim;
mod external;
mod kind;
mod location;
mod outside;

use prost::Message;

pub use kind::Kind;
pub use location::{data_paths, table_dir};

use super::aside::aside;
use super::error::corrupt;
use super::records::{Registration, TableRecord};
use super::schema::{Change, Definition, Options, Schema};
use super::state::{Attempts, TABLE, decode, no_history, no_table, table_path};
use super::{Builtin, Result, audit, unserved};
use crate::catalog::warehouse::{BranchDir, Series, check_file_name};
use crate::metadata::{Entity, Segment};
use crate::paimon::{Call, Identifier};
use crate::rest::{Reply, ResourceType, RestError};

/// The option that makes a new table external. It is not kept among its options.
pub const PATH: &str = "path";

/// Whether a new table with these options is to be registered.
pub fn is_registered(options: &Options) -> bool {
    options.contains_key(PATH) || Kind::of(options) != Kind::Paimon
}

pub struct Registered {
    pub table: Entity,
    pub schema: Schema,
    dir: String,
    location: Option<String>,
}

impl Registered {
    fn of(table: Entity) -> Result<Option<Self>> {
        let record: TableRecord = decode(&table)?;
        let Some(Registration { schema, location }) = record.registration else {
            return Ok(None);
        };
        Ok(Some(Self {
            schema: serde_json::from_slice(&schema).map_err(|e| corrupt(&table.path, e))?,
            table,
            dir: record.dir,
            location,
        }))
    }

    pub fn kind(&self) -> Kind {
        Kind::of(self.schema.options())
    }

    pub fn is_external(&self) -> bool {
        self.location.is_some()
    }

    pub fn has_stored_partitions(&self) -> bool {
        let options = self.schema.options();
        self.kind() == Kind::Format && unserved::is_on(options, kind::STORED_PARTITIONS)
    }
}

fn registration(location: &Option<String>, schema: &Schema) -> Result<Option<Registration>> {
    let schema = serde_json::to_vec(schema).map_err(|e| RestError::internal(e.to_string()))?;
    Ok(Some(Registration {
        schema: schema.into(),
        location: location.clone(),
    }))
}

impl Builtin {
    /// `None` for a table whose snapshots the catalog keeps, and for one that does not exist.
    pub(super) async fn registered(&self, name: &Identifier) -> Result<Option<Registered>> {
        let table = self.find(table_path(name)).await?;
        table.map_or(Ok(None), Registered::of)
    }

    pub(super) fn path_of(&self, table: &Registered) -> String {
        let managed = || self.warehouse.locate(&table.dir);
        table.location.clone().unwrap_or_else(managed)
    }

    /// Where the schema files of a branch are, if the catalog may touch them.
    fn files_of(&self, table: &Registered, name: &Identifier) -> Result<Option<BranchDir>> {
        let location = (table.location.as_ref()).filter(|_| table.kind() == Kind::Paimon);
        let key = location.and_then(|it| location::key(self.warehouse.uri(), it));
        match (key, &name.branch) {
            (Some(_), Some(branch)) if check_file_name(branch).is_err() => Err(no_table(name)),
            (Some(key), _) => Ok(Some(BranchDir::new(&key, name.branch_or_main()))),
            (None, Some(_)) => Err(no_history(name)),
            (None, None) => Ok(None),
        }
    }

    pub(super) async fn register(
        &self,
        name: &Identifier,
        dir: &str,
        mut definition: Definition,
        call: &Call,
    ) -> Result<()> {
        let kind = Kind::of(&definition.options);
        self.need_format_2(kind.noun()).await?;
        let location = definition.options.remove(PATH);
        if let Some(location) = &location {
            location::check(self.warehouse.uri(), location)?;
        }
        match kind {
            Kind::Format => kind::check_format_table(&definition, location.is_some())?,
            Kind::Object => kind::set_object_columns(&mut definition)?,
            Kind::Paimon | Kind::Other => {}
        }
        let segment = Segment::new(TABLE, &name.table);
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let (mut txn, database) = self.vacancy(&name.database, &segment).await?;
            let place = location.as_deref();
            let claim = self
                .free_place(&mut txn, kind, place, call.user.is_none())
                .await?;
            let schema = self.furnish(dir, place, &definition).await?;
            let Some(schema) = schema else { continue };
            let record = TableRecord {
                dir: dir.to_owned(),
                registration: registration(&location, &schema)?,
                ..TableRecord::default()
            };
            let table = txn.create(&database, segment.clone(), record.encode_to_vec())?;
            claim.inspect(|place| self.claim(&mut txn, place, &table.id));
            audit::created(&mut txn, &table, call);
            if self.commit_with_card(txn, &table).await? {
                return Ok(());
            }
        }
    }

    /// Makes what clients expect to find at a new table's place, and gives the table's schema.
    /// `None` means that another call got there first.
    async fn furnish(
        &self,
        dir: &str,
        location: Option<&str>,
        definition: &Definition,
    ) -> Result<Option<Schema>> {
        let first =
            || aside(|| Schema::first(definition.clone(), &self.plugins, self.now_millis()));
        let Some(location) = location else {
            let schema = first().await?;
            // On a disk this leaves the directory, which clients list.
            let key = format!("{dir}/.new");
            self.warehouse.create(&key, Default::default()).await?;
            self.warehouse.delete(&key).await?;
            return Ok(Some(schema));
        };
        if Kind::of(&definition.options) != Kind::Paimon {
            return Ok(Some(first().await?));
        }
        let Some(key) = location::key(self.warehouse.uri(), location) else {
            let mut schema = first().await?;
            schema.id = outside::first_schema_id(location, &schema.definition)?;
            return Ok(Some(schema));
        };
        let files = BranchDir::new(&key, crate::paimon::MAIN);
        let Some(found) = self.newest_schema_in(&files).await? else {
            let schema = first().await?;
            return Ok(self.add_schema_to(&files, &schema).await?.then_some(schema));
        };
        let names = |it: &Definition| Vec::from_iter(it.fields.iter().map(|it| it.name.clone()));
        if !definition.fields.is_empty() && names(definition) != names(&found.definition) {
            return Err(RestError::invalid(format!(
                "{location} holds a table with other columns: give the same ones, or none"
            )));
        }
        unserved::check(&Options::new(), found.options())?;
        Ok(Some(found))
    }

    pub(super) async fn schema_of(&self, table: &Registered, name: &Identifier) -> Result<Schema> {
        let Some(files) = self.files_of(table, name)? else {
            return Ok(table.schema.clone());
        };
        match self.newest_schema_in(&files).await {
            Ok(Some(schema)) => Ok(schema),
            found if name.branch.is_some() => found?.ok_or_else(|| no_table(name)),
            Err(error) if error.status != http::StatusCode::BAD_REQUEST => Err(error),
            // Engines load a table to drop it, so one whose files are gone must still load.
            _ => Ok(table.schema.clone()),
        }
    }

    /// False means that the table has changed since it was read.
    pub(super) async fn alter_registered(
        &self,
        table: &Registered,
        name: &Identifier,
        changes: &[Change],
        call: &Call,
    ) -> Result<bool> {
        let files = self.files_of(table, name)?;
        let (old, has_snapshots) = match &files {
            Some(files) => {
                let old = self.newest_schema_in(files).await?;
                let snapshots = self.warehouse.ids(files, Series::Snapshot).await?;
                (old.ok_or_else(|| no_table(name))?, !snapshots.is_empty())
            }
            None => (table.schema.clone(), table.kind() == Kind::Paimon),
        };
        let now = self.now_millis();
        let mut next = aside(|| old.altered(changes, has_snapshots, &self.plugins, now)).await?;
        if next.definition == old.definition {
            return Ok(true);
        }
        self.check_options(&table.dir, old.options(), next.options())
            .await?;
        match (table.kind(), &files) {
            (Kind::Format, _) => kind::check_format_table(&next.definition, table.is_external())?,
            (Kind::Paimon, None) if next.definition.fields != old.definition.fields => {
                return Err(RestError::invalid(format!(
                    "the columns of {name} cannot change here: it lies outside the warehouse, \
                     where the catalog writes no schema file"
                )));
            }
            (Kind::Paimon, None) => {
                next.id = outside::stated_schema_id(next.options())?.unwrap_or(old.id)
            }
            _ => {}
        }
        let mut txn = self.metadata.begin();
        let mut record: TableRecord = decode(&table.table)?;
        record.registration = registration(&table.location, &next)?;
        let altered = txn.alter(&table.table, record.encode_to_vec())?;
        audit::updated(&mut txn, &altered, call);
        let Some(files) = files else {
            return self.commit_with_card(txn, &table.table).await;
        };
        if !self.add_schema_to(&files, &next).await? {
            return Ok(false);
        }
        // The file has decided. The record follows it only for the audit fields.
        if name.branch.is_none()
            && let Err(error) = self.commit_with_card(txn, &table.table).await
        {
            tracing::warn!(table = ?name.to_string(), %error, "cannot note who altered a table");
        }
        Ok(true)
    }

    /// Java's `sys.tables` asks every table for its head, and fails on a 400.
    pub(super) async fn get_any_head(&self, name: &Identifier) -> Result<Reply> {
        let refusal = match self.get_head(name).await {
            Err(error) if error.status == http::StatusCode::BAD_REQUEST => error,
            answer => return answer,
        };
        let Some(table) = self.registered(name).await? else {
            return Err(refusal);
        };
        let head = match self.files_of(&table, name)? {
            Some(files) => self.head_in(&files).await?,
            // It may have snapshots, and a client that was told of none would read it as empty.
            None if table.kind() == Kind::Paimon => {
                return Err(RestError::unsupported(refusal.message));
            }
            None => None,
        };
        head.ok_or_else(|| RestError::not_found(ResourceType::Snapshot, name))
    }
}
