//! The entities that were last read or altered here, so that the next alter can skip its read.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

use super::{Entity, Path};
use crate::store::Revision;

const MAX_ENTITIES: usize = 4096;
/// The keys of an entity's path. With the count, this bounds the memory.
const MAX_PATH_BYTES: usize = 1024;

/// Any of them may be stale, which the write's compares find out.
#[derive(Default)]
pub(super) struct Recent(Mutex<HashMap<String, Entity>>);

impl Recent {
    /// Keeps all but the body of an entity whose node was written at `revision`.
    pub fn keep(&self, entity: &Entity, revision: Revision) {
        let path_bytes: usize = entity.guards.iter().map(|(key, _)| key.len()).sum();
        if path_bytes > MAX_PATH_BYTES || entity.path.is_reserved() {
            return;
        }
        let (location, node) = (entity.location.clone(), entity.node.clone());
        let kept = Entity::new(location, node, revision, Bytes::new());
        let mut entities = self.lock();
        if entities.len() >= MAX_ENTITIES {
            entities.clear();
        }
        entities.insert(entity.id.clone(), kept);
    }

    pub fn take(&self, id: &str, path: &Path) -> Option<Entity> {
        self.lock().remove(id).filter(|entity| entity.path == *path)
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Entity>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
