//! The built-in Paimon catalog. The store is the truth, and the warehouse's files follow it.
//!
//! ```text
//! leasegate.paimon:default                     which warehouse this is
//!   database:D / table:T                       directory, branches, unfinished file work
//!                  branch:B                    the head; its lease is the commit lease
//!                    schema:current            the newest schema file
//!   database:D / view:V, function:F            the definition
//!   retained:all / database:ID, table:ID       dropped, for as long as they can be undropped
//!   trash:all / database:ID, table:ID          after that, until their files are gone
//! ```
//!
//! A commit moves the head and then creates the snapshot file; nothing reveals a head, or accepts
//! its successor, until that file is right. All that deletes or overwrites files, or changes a
//! table's schemas or branches, holds the table's [`lock`].

mod adopt;
mod aside;
mod audit;
mod binding;
mod branches;
mod cache;
mod cards;
mod claims;
mod commit;
mod consumers;
mod databases;
mod drops;
mod error;
mod export;
mod files;
mod format;
mod history;
mod intake;
mod job;
mod links;
mod listing;
mod lock;
mod manifests;
mod objects;
mod paging;
mod partitions;
mod records;
mod registered;
mod replace;
mod rollback;
mod schema;
mod schema_rollback;
mod shortcut;
mod state;
mod tables;
mod tags;
#[cfg(test)]
mod tests;
mod truncate;
mod unserved;
mod walk;
pub mod warehouse;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use leasegate_client::Client;
use serde_json::json;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

pub use binding::OpenError;
pub use databases::shown;
pub use schema::Plugins;
pub use state::owning_table;

use self::objects::{Function, View};
use self::state::{DATABASE, FUNCTION, TABLE, VIEW, database_path, root_path};
use self::warehouse::{Warehouse, WriterZone};
use crate::metadata::{Location, Metadata, Share};
use crate::paimon::{Call, LocalCatalog, Route};
use crate::rest::{Reply, RestError};

type Result<T, E = RestError> = std::result::Result<T, E>;

#[derive(Clone)]
pub struct Builtin {
    metadata: Metadata,
    leases: Client,
    warehouse: Warehouse,
    /// The catalog's own entity, for the keys that lie beside it.
    root: Location,
    /// How long what this sidecar drops can be undropped.
    retention: Duration,
    writer_zone: WriterZone,
    plugins: Arc<Plugins>,
    partitions: Arc<partitions::Cache>,
    seen: Arc<cache::Recent<shortcut::Seen>>,
    /// Wakes the sweeper.
    dropped: Arc<Notify>,
    /// `None` in the sweeper's own copy, so that it ends with the last of the others.
    _sweeper: Option<Arc<AbortOnDropHandle<()>>>,
}

impl Builtin {
    /// Fails unless the warehouse is the one that this store's catalog has always used.
    /// `moved` accepts that warehouse at a new address.
    pub async fn open(
        metadata: Metadata,
        leases: Client,
        warehouse: Warehouse,
        moved: bool,
    ) -> Result<Self, OpenError> {
        let root = binding::check(&metadata, &warehouse, moved).await?;
        let catalog = Self {
            metadata,
            leases,
            warehouse,
            root,
            retention: Duration::ZERO,
            writer_zone: WriterZone::default(),
            plugins: Arc::default(),
            partitions: Arc::default(),
            seen: Arc::default(),
            dropped: Arc::default(),
            _sweeper: None,
        };
        let sweeper = tokio::spawn(catalog.clone().keep_sweeping());
        Ok(Self {
            _sweeper: Some(Arc::new(AbortOnDropHandle::new(sweeper))),
            ..catalog
        })
    }

    /// Accepts these names in table options, beside those that Paimon ships.
    pub fn with_plugins(self, plugins: Plugins) -> Self {
        let plugins = Arc::new(plugins);
        Self { plugins, ..self }
    }

    /// Without this, a drop deletes at once.
    pub fn with_retention(self, retention: Duration) -> Self {
        Self { retention, ..self }
    }

    fn now_millis(&self) -> i64 {
        state::millis(self.metadata.now())
    }
}

#[async_trait]
impl LocalCatalog for Builtin {
    async fn call(&self, call: Call) -> Result<Reply> {
        let grows = matches!(
            call.route,
            Route::CreateDatabase
                | Route::CreateTable(_)
                | Route::CreateBranch(_)
                | Route::CreatePartitions(_)
                | Route::CreateView(_)
                | Route::CreateFunction(_)
                | Route::RegisterTable(_)
                | Route::Adopt
        );
        let _admitted = match grows {
            true => {
                self.metadata
                    .admit(call.body.len() as u64, Share::Catalog)
                    .await?
            }
            false => None,
        };
        let answer = self.answer(&call).await;
        answer.inspect_err(|error| audit::log_doubt(&call, error))
    }
}

impl Builtin {
    async fn answer(&self, call: &Call) -> Result<Reply> {
        let done = |()| Reply::empty();
        match &call.route {
            Route::Config => {
                Reply::json(&json!({"defaults": {"prefix": "leasegate"}, "overrides": {}}))
            }
            Route::ListDatabases => self.list_names(&root_path(), DATABASE, call).await,
            Route::CreateDatabase => self.create_database(call).await.map(done),
            Route::GetDatabase(name) => self.get_database(name).await,
            Route::AlterDatabase(name) => self.alter_database(name, call).await,
            Route::DropDatabase(name) => self.discard(name, None, call).await.map(done),
            Route::ListTables(database) => self.list_tables(database, call).await,
            Route::ListTableDetails(database) => self.list_table_details(database, call).await,
            Route::ListAllTables => self.list_everywhere(TABLE, call).await,
            Route::CreateTable(database) => self.create_table(database, call).await.map(done),
            Route::GetTable(name) => Reply::json(&self.describe(name).await?),
            Route::GetTableById(id) => self.get_table_by_id(id).await,
            Route::AlterTable(name) => self.alter_table(name, call).await.map(done),
            Route::RenameTable => self.rename_table(call.json()?).await.map(done),
            Route::DropTable(name) => self.drop_table(name, call).await.map(done),
            Route::GetHead(name) => self.get_any_head(name).await,
            Route::ListSnapshots(name) => self.list_snapshots(name, call).await,
            Route::GetSnapshot(name, version) => self.get_snapshot(name, version).await,
            Route::ListSchemas(name) => self.list_schemas(name, call).await,
            Route::GetSchema(name, version) => self.get_schema(name, version).await,
            Route::Rollback(name) => self.rollback(name, call).await.map(done),
            Route::ListTags(name) => self.list_tags(name, call).await,
            Route::CreateTag(name) => self.create_tag(name, call.json()?).await.map(done),
            Route::GetTag(name, tag) => self.get_tag(name, tag).await,
            Route::DropTag(name, tag) => self.drop_tag(name, tag).await.map(done),
            Route::ListBranches(name) => self.list_branches(name).await,
            Route::CreateBranch(name) => self.create_branch(name, call.json()?).await.map(done),
            Route::DropBranch(name, branch) => self.drop_branch(name, branch, call).await.map(done),
            Route::ForwardBranch(name, branch) => {
                self.fast_forward(name, branch, call).await.map(done)
            }
            Route::ReplaceTable(name) => self.replace_table(name, call).await,
            Route::RollbackSchema(name) => self.rollback_schema(name, call).await,
            Route::ListPartitions(name) => self.list_partitions(name, call).await,
            Route::ListPartitionsByNames(name) => self.list_partitions_by_names(name, call).await,
            Route::ListPartitionsByFilter(name) => self.list_partitions_by_filter(name, call).await,
            Route::CreatePartitions(name) => self.create_partitions(name, call).await,
            Route::DropPartitions(name) => self.drop_partitions(name, call).await,
            Route::MarkPartitions(name) => self.mark_partitions(name, call).await,
            Route::ListConsumers(name) => self.list_consumers(name, call).await,
            Route::ResetConsumer(name) => self.reset_consumer(name, call).await,
            Route::ListViews(db) => self.list_names(&database_path(db), VIEW, call).await,
            Route::ListViewDetails(db) => self.list_objects::<View>(db, call).await,
            Route::ListAllViews => self.list_everywhere(VIEW, call).await,
            Route::CreateView(db) => self.create_view(db, call).await.map(done),
            Route::GetView(db, name) => self.get_object::<View>(db, name).await,
            Route::AlterView(db, name) => self.alter_object::<View>(db, name, call).await.map(done),
            Route::RenameView => self.rename_view(call).await.map(done),
            Route::DropView(db, name) => self.drop_object::<View>(db, name, call).await.map(done),
            Route::ListFunctions(db) => self.list_names(&database_path(db), FUNCTION, call).await,
            Route::ListFunctionDetails(db) => self.list_objects::<Function>(db, call).await,
            Route::ListAllFunctions => self.list_everywhere(FUNCTION, call).await,
            Route::CreateFunction(db) => self.create_function(db, call).await.map(done),
            Route::GetFunction(db, name) => self.get_object::<Function>(db, name).await,
            Route::AlterFunction(db, name) => {
                (self.alter_object::<Function>(db, name, call).await).map(done)
            }
            Route::DropFunction(db, name) => {
                self.drop_object::<Function>(db, name, call).await.map(done)
            }
            Route::RegisterTable(db) => Box::pin(self.register_directory(db, call)).await.map(done),
            Route::Adopt => Box::pin(self.adopt(call)).await,
            Route::ListDropped => self.list_dropped(call).await,
            Route::Undrop => self.undrop(call).await,
            Route::Export => Box::pin(self.export(call)).await,
            _ => Err(RestError::unsupported(
                "the built-in catalog does not serve this call",
            )),
        }
    }
}
