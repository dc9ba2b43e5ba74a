//! What the catalog keeps in the store. A field's tag and meaning never change.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::{Message, Oneof};

#[derive(Clone, PartialEq, Message)]
pub struct CatalogRecord {
    #[prost(string, tag = "1")]
    pub warehouse_uri: String,
    /// Also in a file in the warehouse: one URI can be two disks.
    #[prost(string, tag = "2")]
    pub warehouse_id: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct DatabaseRecord {
    #[prost(btree_map = "string, string", tag = "1")]
    pub options: BTreeMap<String, String>,
}

/// Who wrote one version of an entity.
#[derive(Clone, PartialEq, Message)]
pub struct Author {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(int64, tag = "2")]
    pub version: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct TableRecord {
    /// Relative to the warehouse. A rename leaves it alone.
    #[prost(string, tag = "1")]
    pub dir: String,
    /// Every branch, main included.
    #[prost(btree_map = "string, message", tag = "2")]
    pub branches: BTreeMap<String, Links>,
    #[prost(message, optional, tag = "3")]
    pub job: Option<Job>,
    /// Only in format 2. Such a table has no branches.
    #[prost(message, optional, tag = "10")]
    pub registration: Option<Registration>,
    /// What the directory's stamp holds. `None` if no other catalog would use that directory.
    #[prost(string, optional, tag = "11")]
    pub stamp: Option<String>,
    /// While an export moves the files: where to. The table cannot be used until it has finished.
    #[prost(string, optional, tag = "12")]
    pub moving_to: Option<String>,
    /// A writer may then still know it by its old directory.
    #[prost(bool, tag = "13")]
    pub has_moved: bool,
}

/// The last drop of a table or a database. It lies beside the entity, and outlasts an undrop.
#[derive(Clone, PartialEq, Message, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Dropped {
    #[prost(string, tag = "1")]
    pub database: String,
    /// `None` for a database.
    #[prost(string, optional, tag = "2")]
    pub table: Option<String>,
    #[prost(int64, tag = "3")]
    pub at_millis: i64,
    #[prost(int64, tag = "4")]
    pub until_millis: i64,
    #[prost(string, optional, tag = "5")]
    pub by: Option<String>,
    /// Why its files stay although their time is up.
    #[prost(string, optional, tag = "6")]
    pub held: Option<String>,
    /// The store has since been rebuilt, so its heads do not show which files came after the drop.
    #[prost(bool, tag = "7")]
    #[serde(skip)]
    pub is_rebuilt: bool,
}

/// A table whose snapshots, if it has any, the catalog does not keep.
#[derive(Clone, PartialEq, Message)]
pub struct Registration {
    /// In the form of a schema file.
    #[prost(bytes = "bytes", tag = "1")]
    pub schema: Bytes,
    /// Of an external table, as its creator spelt it.
    #[prost(string, optional, tag = "2")]
    pub location: Option<String>,
}

/// The options by which a branch reads other branches, and their values.
#[derive(Clone, PartialEq, Message)]
pub struct Links {
    #[prost(btree_map = "string, string", tag = "1")]
    pub options: BTreeMap<String, String>,
}

/// File work that the store is ahead of. The branch is neither read nor written until it is done.
#[derive(Clone, PartialEq, Message)]
pub struct Job {
    #[prost(string, tag = "1")]
    pub branch: String,
    /// `None` if a later version wrote a kind that this one does not know.
    #[prost(oneof = "Work", tags = "2, 3, 4, 5")]
    pub work: Option<Work>,
    /// `None` in a job of a sidecar that knows only format 1.
    #[prost(message, optional, tag = "6")]
    pub discards: Option<Discards>,
}

/// The snapshot and schema files that a change takes out of a branch's history.
#[derive(Clone, PartialEq, Message)]
pub struct Discards {
    #[prost(string, tag = "1")]
    pub branch_id: String,
    /// The branch's epoch after the change.
    #[prost(uint64, tag = "2")]
    pub epoch: u64,
    #[prost(string, repeated, tag = "3")]
    pub digests: Vec<String>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Work {
    /// Delete what lies past the head.
    #[prost(message, tag = "2")]
    Trim(()),
    /// Fill the directory of a new branch.
    #[prost(message, tag = "3")]
    Fork(Fork),
    /// Take over another branch's history.
    #[prost(message, tag = "4")]
    Forward(Forward),
    /// Delete the directory of a dropped branch.
    #[prost(message, tag = "5")]
    Purge(()),
}

#[derive(Clone, PartialEq, Message)]
pub struct Fork {
    #[prost(string, tag = "1")]
    pub source: String,
    #[prost(string, optional, tag = "2")]
    pub tag: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Forward {
    #[prost(string, tag = "1")]
    pub source: String,
    #[prost(int64, tag = "2")]
    pub first_snapshot: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct BranchRecord {
    #[prost(message, optional, tag = "1")]
    pub head: Option<Published>,
    /// Rises when the head moves other than by a commit.
    #[prost(uint64, tag = "2")]
    pub epoch: u64,
    /// An id up to this one may have named another snapshot before.
    #[prost(int64, tag = "3")]
    pub reused_up_to: i64,
    /// The branch never had a snapshot below this id. Such a file is a late write to an earlier
    /// branch of its name.
    #[prost(int64, tag = "4")]
    pub first_id: i64,
    /// No id up to this one has named another snapshot. 0 where that is not known.
    #[prost(int64, tag = "5")]
    pub kept_up_to: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Published {
    /// The writer's JSON, byte for byte.
    #[prost(bytes = "bytes", tag = "1")]
    pub snapshot: Bytes,
    /// `None` once the branch has gone back to a snapshot whose totals were not kept.
    #[prost(message, optional, tag = "2")]
    pub totals: Option<Totals>,
}

/// The sum of the statistics that writers sent.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Totals {
    #[prost(int64, tag = "1")]
    pub bytes: i64,
    #[prost(int64, tag = "2")]
    pub files: i64,
    #[prost(int64, tag = "3")]
    pub last_file_millis: i64,
}

/// A partition that was created or marked done.
#[derive(Clone, PartialEq, Message)]
pub struct PartitionRecord {
    /// In the order of the table's partition columns.
    #[prost(string, repeated, tag = "1")]
    pub values: Vec<String>,
    /// It is listed although it has no files.
    #[prost(bool, tag = "2")]
    pub is_created: bool,
    #[prost(bool, tag = "3")]
    pub is_done: bool,
    /// Until it is seen with files: the time of the last file that it had before, or -1.
    #[prost(int64, optional, tag = "4")]
    pub empty_since: Option<i64>,
    /// What a format table's writers reported.
    #[prost(message, optional, tag = "5")]
    pub statistics: Option<Statistics>,
    #[prost(int64, tag = "6")]
    pub created_millis: i64,
    #[prost(string, optional, tag = "7")]
    pub created_by: Option<String>,
    #[prost(int64, tag = "8")]
    pub updated_millis: i64,
    #[prost(string, optional, tag = "9")]
    pub updated_by: Option<String>,
}

/// A partition's figures, under Paimon's names for them.
#[derive(Clone, Copy, PartialEq, Message, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Statistics {
    #[prost(int64, tag = "1")]
    pub record_count: i64,
    #[prost(int64, tag = "2")]
    pub file_size_in_bytes: i64,
    #[prost(int64, tag = "3")]
    pub file_count: i64,
    #[prost(int64, tag = "4")]
    pub last_file_creation_time: i64,
    #[prost(int64, tag = "5")]
    pub total_buckets: i64,
}
