//! The catalog's entities: their paths, and reading a branch at one revision.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use prost::Message;
use serde::de::DeserializeOwned;

use super::error::corrupt;
use super::records::{BranchRecord, Published, TableRecord, Totals};
use super::schema::Schema;
use super::{Builtin, Result, links};
use crate::catalog::warehouse::BranchDir;
use crate::metadata::{Entity, Lookup, Path, Segment, Transaction};
use crate::paimon::{Identifier, Snapshot};
use crate::rest::{ResourceType, RestError};
use crate::store::Op;

pub const DATABASE: &str = "database";
pub const TABLE: &str = "table";
pub const VIEW: &str = "view";
pub const FUNCTION: &str = "function";
pub const BRANCH: &str = "branch";

/// How many snapshots below the head the store keeps.
pub const RECENT: usize = 16;

pub fn root_path() -> Path {
    Path::root().child("leasegate.paimon", "default")
}

pub fn database_path(database: &str) -> Path {
    root_path().child(DATABASE, database)
}

pub fn table_path(name: &Identifier) -> Path {
    database_path(&name.database).child(TABLE, &name.table)
}

pub fn schema_segment() -> Segment {
    Segment::new("schema", "current")
}

/// A table's name, unless the path is in the trash or not a table's.
pub fn table_name(path: &Path) -> Option<Identifier> {
    let [_, database, table] = &path[..] else {
        return None;
    };
    let name = Identifier {
        database: database.name.clone(),
        table: table.name.clone(),
        branch: None,
    };
    (table_path(&name) == *path).then_some(name)
}

/// The database and the table that the entity at this path is, or is part of.
pub fn owning_table(path: &Path) -> Option<[&str; 2]> {
    let [root, database, table, ..] = &path[..] else {
        return None;
    };
    let is_table = *root == root_path()[0] && database.kind == DATABASE && table.kind == TABLE;
    is_table.then_some([&database.name, &table.name])
}

/// Another branch of the same table.
pub fn sibling(name: &Identifier, branch: &str) -> Identifier {
    Identifier {
        branch: Some(branch.to_owned()).filter(|branch| branch != crate::paimon::MAIN),
        ..name.clone()
    }
}

pub fn decode<T: Message + Default>(entity: &Entity) -> Result<T> {
    T::decode(entity.body.clone()).map_err(|error| corrupt(&entity.path, error))
}

pub fn millis(time: SystemTime) -> i64 {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since.as_millis().try_into().unwrap_or(i64::MAX)
}

/// One of the few fields of a snapshot that the catalog looks at.
pub fn field<T: DeserializeOwned>(snapshot: &Snapshot, name: &str) -> Option<T> {
    let mut fields: serde_json::Value = serde_json::from_str(snapshot.json()).ok()?;
    serde_json::from_value(fields.get_mut(name)?.take()).ok()
}

impl Published {
    pub fn parse(&self) -> Result<Snapshot> {
        Snapshot::parse(&self.snapshot).map_err(|error| corrupt("a stored snapshot", error))
    }
}

/// A branch and its table, as they were at one moment.
#[derive(Clone)]
pub struct Branch {
    pub name: Identifier,
    pub table: Entity,
    pub table_record: TableRecord,
    pub entity: Entity,
    pub record: BranchRecord,
    pub head: Option<Snapshot>,
}

impl Branch {
    pub fn dir(&self) -> BranchDir {
        BranchDir::new(&self.table_record.dir, self.name.branch_or_main())
    }

    /// 0 for an empty branch.
    pub fn head_id(&self) -> i64 {
        self.head.as_ref().map_or(0, |head| head.id)
    }

    /// `None` if they are not known.
    pub fn totals(&self) -> Option<Totals> {
        let head = self.record.head.as_ref();
        head.map_or(Some(Totals::default()), |head| head.totals)
    }

    /// Whether the branch can have published a snapshot with this id.
    pub fn spans(&self, id: i64) -> bool {
        (self.record.first_id.max(1)..=self.head_id()).contains(&id)
    }

    /// Whether the head's id may have named another snapshot before.
    pub fn has_reused_its_head_id(&self) -> bool {
        (self.record.kept_up_to + 1..=self.record.reused_up_to).contains(&self.head_id())
    }

    pub fn awaits_job(&self) -> bool {
        let job = self.table_record.job.as_ref();
        job.is_some_and(|job| job.branch == self.name.branch_or_main())
    }

    /// Recent snapshots lie in a ring. A slot is written as the head moves past its id, so an entry
    /// with an id below the head's is always of the present history, rollbacks or not.
    pub fn recent_key(&self, id: i64) -> Bytes {
        let slot = id.rem_euclid(RECENT as i64);
        self.entity.attachment(&format!("recent/{slot}"))
    }

    pub fn forget_recent(&self) -> Op {
        Op::DeleteRange(self.entity.attachments("recent/"))
    }
}

/// A branch's newest schema. The entity's body is its file.
pub struct CurrentSchema {
    pub entity: Entity,
    pub schema: Schema,
}

impl CurrentSchema {
    /// Has `txn` make `next` the branch's schema, and returns the entity as it will then be.
    pub fn replace(
        &self,
        txn: &mut Transaction,
        branch: &Branch,
        next: &Schema,
        file: Bytes,
    ) -> Result<Entity> {
        let mut record = branch.table_record.clone();
        links::set(
            &mut record.branches,
            branch.name.branch_or_main(),
            next.options(),
        )?;
        if record != branch.table_record {
            txn.alter(&branch.table, record.encode_to_vec())?;
        }
        Ok(txn.alter(&self.entity, file)?)
    }
}

impl Builtin {
    pub(super) async fn load(&self, name: &Identifier) -> Result<Branch> {
        Ok(self.read_branch(name, false).await?.0)
    }

    pub(super) async fn load_with_schema(
        &self,
        name: &Identifier,
    ) -> Result<(Branch, CurrentSchema)> {
        let (branch, entity) = self.read_branch(name, true).await?;
        let entity = entity.ok_or_else(|| corrupt(name, "it has no schema"))?;
        let schema =
            serde_json::from_slice(&entity.body).map_err(|error| corrupt(&entity.path, error))?;
        Ok((branch, CurrentSchema { entity, schema }))
    }

    async fn read_branch(
        &self,
        name: &Identifier,
        with_schema: bool,
    ) -> Result<(Branch, Option<Entity>)> {
        let branch = table_path(name).child(BRANCH, name.branch_or_main());
        let mut paths = vec![table_path(name), branch.clone()];
        if with_schema {
            paths.push(branch.iter().cloned().chain([schema_segment()]).collect());
        }
        let view = self.metadata.read(&paths, &[]).await?;
        let mut found = view.lookups.into_iter().map_while(Lookup::found);
        let table = found.next().ok_or_else(|| no_table(name))?;
        let Some(entity) = found.next() else {
            return Err(no_branch(&table, name));
        };
        let (record, table_record): (BranchRecord, TableRecord) =
            (decode(&entity)?, decode(&table)?);
        if table_record.moving_to.is_some() {
            return Err(RestError::unavailable(format!(
                "{name} is being moved: let `leasegate catalog export` finish, or run it again"
            )));
        }
        let branch = Branch {
            name: name.clone(),
            table_record,
            head: record.head.as_ref().map(Published::parse).transpose()?,
            table,
            entity,
            record,
        };
        Ok((branch, found.next()))
    }

    /// The ids of a branch's head and schema, also in a dropped table. Those of a branch that the
    /// store lacks are below any.
    pub(super) async fn newest_ids(&self, table: &Entity, branch: &str) -> Result<(i64, i64)> {
        let path = table.path.child(BRANCH, branch);
        let view = self
            .metadata
            .read(&[path.join(schema_segment()), path], &[])
            .await?;
        let mut found = view.lookups.into_iter().map_while(Lookup::found);
        let (Some(schema), Some(branch)) = (found.next(), found.next()) else {
            return Ok((0, -1));
        };
        let head = decode::<BranchRecord>(&branch)?.head;
        let head = head.as_ref().map(Published::parse).transpose()?;
        let schema: Schema =
            serde_json::from_slice(&schema.body).map_err(|it| corrupt(&schema.path, it))?;
        Ok((head.map_or(0, |it| it.id), schema.id))
    }

    pub(super) async fn find(&self, path: Path) -> Result<Option<Entity>> {
        let mut view = self.metadata.read(&[path], &[]).await?;
        Ok(view.lookups.pop().and_then(Lookup::found))
    }

    /// The head and the snapshots just below it, as far as the store has them. Empty if the
    /// branch's history has been rewritten since `branch` was read.
    pub(super) async fn recent(&self, branch: &Branch) -> Result<Vec<(Snapshot, Published)>> {
        let ring = Op::GetRange(branch.entity.attachments("recent/"), RECENT);
        let path = std::slice::from_ref(&branch.entity.path);
        let mut view = self.metadata.read(path, &[ring]).await?;
        let Some(now) = view.lookups.pop().and_then(Lookup::found) else {
            return Ok(Vec::new());
        };
        if now.id != branch.entity.id || decode::<BranchRecord>(&now)?.epoch != branch.record.epoch
        {
            return Ok(Vec::new());
        }
        let mut recent = Vec::from_iter(branch.head.clone().zip(branch.record.head.clone()));
        for entry in view.extra.into_iter().flatten() {
            let published =
                Published::decode(entry.value).map_err(|error| corrupt(&branch.name, error))?;
            let snapshot = published.parse()?;
            if snapshot.id < branch.head_id() {
                recent.push((snapshot, published));
            }
        }
        Ok(recent)
    }
}

pub fn no_table(name: &Identifier) -> RestError {
    RestError::not_found(ResourceType::Table, name)
}

/// Why a table that exists lacks this branch. Never a 501, on which Spark would drop the table.
fn no_branch(table: &Entity, name: &Identifier) -> RestError {
    match decode::<TableRecord>(table) {
        Ok(record) if record.registration.is_some() => no_history(name),
        _ => no_table(name),
    }
}

pub fn no_history(name: &Identifier) -> RestError {
    RestError::invalid(format!(
        "{name} is external, or not a Paimon table: the catalog does not commit to it or \
         replace it, and keeps no snapshots, tags or branches for it"
    ))
}

pub fn no_database(name: &str) -> RestError {
    RestError::not_found(ResourceType::Database, name)
}

/// Paces a loop that reads, decides and writes, and starts again when another call got in between.
/// Paimon's clients cannot be asked to: they take every 409 for "already exists".
#[derive(Default)]
pub struct Attempts(u64);

impl Attempts {
    const LIMIT: u64 = 200;

    pub async fn next(&mut self) -> Result<()> {
        if self.0 == Self::LIMIT {
            return Err(RestError::unavailable(
                "other changes kept getting in first",
            ));
        }
        if self.0 > 1 {
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..=2 * self.0))).await;
        }
        self.0 += 1;
        Ok(())
    }
}
