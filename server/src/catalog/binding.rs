//! Ties a store to one warehouse. Sidecars that wrote to different ones would each hide part of a
//! table's history from the other's clients.

use std::time::Duration;

use prost::Message;
use tokio::time::{Instant, sleep};

use super::drops::retained_path;
use super::records::CatalogRecord;
use super::state::{DATABASE, root_path};
use crate::catalog::warehouse::{Warehouse, WarehouseError};
use crate::metadata::{self, Entity, Location, Lookup, Metadata, Query};
use crate::store::StoreError;

/// A file in the warehouse that holds its id.
const MARKER: &str = "_leasegate-warehouse";
/// A shorter outage of the store does not end a sidecar that is starting.
const OUTAGE: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    #[error(
        "this store's catalog keeps its files in {recorded}, not in {given}. Sidecars that share \
         a store must share a warehouse. If it has been moved, stop every sidecar and start one \
         with --warehouse-moved"
    )]
    OtherAddress { recorded: String, given: String },
    #[error(
        "{given} is not the warehouse of this store's catalog, which was made at {recorded}: its \
         file {MARKER} should hold {id}. Sidecars that share a store must share a warehouse; is \
         this a disk of its own, or one that is not mounted?"
    )]
    OtherWarehouse {
        recorded: String,
        given: String,
        id: String,
    },
    #[error(transparent)]
    Warehouse(#[from] WarehouseError),
    #[error("cannot open the catalog: {0}")]
    Metadata(#[from] metadata::Error),
}

/// Gives the catalog's own entity.
pub async fn check(
    metadata: &Metadata,
    warehouse: &Warehouse,
    moved: bool,
) -> Result<Location, OpenError> {
    let deadline = Instant::now() + OUTAGE;
    loop {
        let checked = async {
            check_once(metadata, warehouse, moved).await?;
            Ok(metadata.get(&root_path()).await?.location)
        };
        match checked.await {
            Err(OpenError::Metadata(metadata::Error::Store(
                error @ (StoreError::Unavailable(_) | StoreError::Unknown(_)),
            ))) if Instant::now() < deadline => {
                tracing::warn!(cause = %error, "the catalog waits for its store");
                sleep(Duration::from_secs(1)).await;
            }
            verdict => return verdict,
        }
    }
}

async fn check_once(
    metadata: &Metadata,
    warehouse: &Warehouse,
    moved: bool,
) -> Result<(), OpenError> {
    // Each turn but the last loses to a sidecar that starts at the same time, and sees its record.
    for _ in 0..8 {
        let mut txn = metadata.begin();
        match metadata.read(&[root_path()], &[]).await?.lookups.remove(0) {
            Lookup::Missing(parent) => {
                let record = claim(warehouse).await?;
                txn.create(&parent, root_path()[0].clone(), record.encode_to_vec())?;
            }
            Lookup::Found(root) => {
                match compare(&root, warehouse).await {
                    Err(OpenError::OtherAddress { .. } | OpenError::OtherWarehouse { .. })
                        if moved && is_empty(metadata).await? => {}
                    Err(OpenError::OtherAddress { .. }) if moved => {
                        is_same(&record(&root)?, warehouse).await?;
                    }
                    verdict => return verdict,
                }
                txn.alter(&root, claim(warehouse).await?.encode_to_vec())?;
            }
        }
        if metadata.commit(txn).await?.succeeded {
            return Ok(());
        }
    }
    compare(&metadata.get(&root_path()).await?, warehouse).await
}

fn record(root: &Entity) -> Result<CatalogRecord, metadata::Error> {
    CatalogRecord::decode(root.body.clone())
        .map_err(|error| metadata::Error::Corrupt(format!("the catalog's record: {error}")))
}

async fn compare(root: &Entity, warehouse: &Warehouse) -> Result<(), OpenError> {
    let record = record(root)?;
    if record.warehouse_uri != warehouse.uri() {
        return Err(OpenError::OtherAddress {
            recorded: record.warehouse_uri,
            given: warehouse.uri().to_owned(),
        });
    }
    is_same(&record, warehouse).await
}

async fn is_same(record: &CatalogRecord, warehouse: &Warehouse) -> Result<(), OpenError> {
    if read_id(warehouse).await?.as_ref() == Some(&record.warehouse_id) {
        return Ok(());
    }
    Err(OpenError::OtherWarehouse {
        recorded: record.warehouse_uri.clone(),
        given: warehouse.uri().to_owned(),
        id: record.warehouse_id.clone(),
    })
}

async fn is_empty(metadata: &Metadata) -> Result<bool, metadata::Error> {
    let query = Query {
        kind: Some(DATABASE.to_owned()),
        limit: 1,
        ..Query::default()
    };
    let has_drops = match metadata.list(&retained_path(), &Query::default()).await {
        Err(metadata::Error::NotFound(_)) => false,
        listing => !listing?.entities.is_empty(),
    };
    let databases = metadata.list(&root_path(), &query).await?;
    Ok(databases.entities.is_empty() && !has_drops)
}

pub async fn read_id(warehouse: &Warehouse) -> Result<Option<String>, WarehouseError> {
    let file = warehouse.read(MARKER).await?;
    Ok(file.map(|file| String::from_utf8_lossy(&file).trim().to_owned()))
}

/// Gives the warehouse an id, unless it has one.
async fn claim(warehouse: &Warehouse) -> Result<CatalogRecord, WarehouseError> {
    let fresh = format!("{:032x}\n", fastrand::u128(..));
    warehouse.create(MARKER, fresh.into()).await?;
    let fail = |cause| WarehouseError::new(warehouse.uri(), cause);
    let id = read_id(warehouse).await?;
    let id = id.ok_or_else(|| fail("a file that was just written cannot be read"))?;
    if warehouse.create(MARKER, format!("{id}\n").into()).await? {
        return Err(fail(
            "it overwrites a file on a create-only write; an S3 server must honour If-None-Match",
        ));
    }
    Ok(CatalogRecord {
        warehouse_uri: warehouse.uri().to_owned(),
        warehouse_id: id,
    })
}
