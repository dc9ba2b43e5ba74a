//! A tree of versioned entities with optimistic concurrency.
//!
//! A read notes the revision of every name on its path, and a write compares them all. So dropping
//! or renaming one name fences every write below it at once, while siblings never collide.

mod charges;
mod collector;
mod each;
mod entity;
mod error;
mod keys;
mod listing;
mod observe;
mod path;
mod read;
mod recent;
mod records;
mod room;
mod rules;
pub mod seal;
mod service;
mod transaction;
mod write;

use std::{
    sync::{Arc, Mutex},
    time::SystemTime,
};

pub use collector::{COLLECTOR_RESOURCE, Collector};
pub use each::alter_each;
pub use entity::{Entity, Location};
pub use error::Error;
pub use listing::{Listing, Query};
pub use observe::observed;
pub use path::{Path, Segment};
pub use read::{Lookup, View};
pub use room::{Admitted, Share};
pub use service::Service;
pub use transaction::{Birth, Transaction};

use crate::quota::Quotas;
use crate::store::SharedStore;

/// The most bytes in an entity's body.
pub const MAX_BODY: usize = 1 << 20;
/// The most segments in a path.
pub const MAX_DEPTH: usize = 32;

/// Tells the time of day. It dates entities and starts their retention; no write depends on it.
pub type WallClock = Arc<dyn Fn() -> SystemTime + Send + Sync>;

/// The entity tree in one store. Clones share their caches.
#[derive(Clone)]
pub struct Metadata {
    store: SharedStore,
    hints: Arc<Mutex<read::Hints>>,
    recent: Arc<recent::Recent>,
    wall_clock: WallClock,
    room: Option<Arc<room::Room>>,
    charges: Arc<charges::Charges>,
    /// Whose quota its writes count against.
    payer: Option<Arc<Quotas>>,
}

impl Metadata {
    pub fn new(store: SharedStore) -> Self {
        Self {
            store,
            hints: Arc::default(),
            recent: Arc::default(),
            wall_clock: Arc::new(SystemTime::now),
            room: None,
            charges: Arc::default(),
            payer: None,
        }
    }

    /// For a store with a quota: writes are refused before leases are at risk.
    pub fn keeping_room(self) -> Self {
        let room = Some(Arc::default());
        Self { room, ..self }
    }

    /// Lets in a write of about so many bytes, which counts for as long as the result lives.
    pub async fn admit(&self, bytes: u64, share: Share) -> Result<Option<Admitted<'_>>, Error> {
        match &self.room {
            Some(room) => room.admit(&self.store, bytes, share).await.map(Some),
            None => Ok(None),
        }
    }

    pub fn with_wall_clock(self, wall_clock: WallClock) -> Self {
        Self { wall_clock, ..self }
    }

    pub fn store(&self) -> &SharedStore {
        &self.store
    }

    pub fn now(&self) -> SystemTime {
        (self.wall_clock)()
    }
}
