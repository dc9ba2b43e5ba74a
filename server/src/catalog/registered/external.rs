//! The files of an external Paimon table that lies in the warehouse.
//!
//! Its clients commit straight to storage, and need a schema file for that, which none of them
//! writes. Other catalogs may change the table too. So its files are the truth, and the catalog
//! only ever adds one, as Paimon's filesystem catalog does.

use serde_json::json;

use crate::catalog::error::corrupt;
use crate::catalog::schema::Schema;
use crate::catalog::state::field;
use crate::catalog::tables::schema_file;
use crate::catalog::warehouse::{BranchDir, Series};
use crate::catalog::{Builtin, Result};
use crate::paimon::Snapshot;
use crate::rest::{Reply, RestError};

impl Builtin {
    /// A file that does not parse gives 400.
    pub(super) async fn newest_schema_in(&self, dir: &BranchDir) -> Result<Option<Schema>> {
        let Some(id) = self.warehouse.ids(dir, Series::Schema).await?.pop() else {
            return Ok(None);
        };
        let key = dir.file(Series::Schema, id);
        let file = self.warehouse.read(&key).await?;
        file.map(|file| serde_json::from_slice(&file))
            .transpose()
            .map_err(|error| {
                let place = self.warehouse.locate(&key);
                RestError::invalid(format!("{place} is not a Paimon schema: {error}"))
            })
    }

    /// pypaimon, and Java 1.3, ask the catalog even for an external table's head.
    pub(super) async fn head_in(&self, dir: &BranchDir) -> Result<Option<Reply>> {
        let Some(id) = self.warehouse.ids(dir, Series::Snapshot).await?.pop() else {
            return Ok(None);
        };
        let key = dir.file(Series::Snapshot, id);
        let file = self.warehouse.read(&key).await?;
        let file = file.ok_or_else(|| RestError::unavailable("the table is being rolled back"))?;
        let snapshot = Snapshot::parse(&file).map_err(|error| corrupt(&key, error))?;
        let head = json!({
            "snapshot": snapshot,
            "recordCount": field::<i64>(&snapshot, "totalRecordCount").unwrap_or(0),
            "fileSizeInBytes": 0,
            "fileCount": 0,
            "lastFileCreationTime": 0,
        });
        Reply::json(&json!({"snapshot": head})).map(Some)
    }

    /// False means that another schema has taken its id.
    pub(super) async fn add_schema_to(&self, dir: &BranchDir, schema: &Schema) -> Result<bool> {
        let key = dir.file(Series::Schema, schema.id);
        let file = schema_file(schema)?;
        // A write may land and lose its answer, and the storage client may then send it again.
        let created = self.warehouse.create(&key, file.clone()).await;
        if created.map_err(RestError::unknown)? {
            return Ok(true);
        }
        let found = self.warehouse.read(&key).await;
        Ok(found.map_err(RestError::unknown)? == Some(file))
    }
}
