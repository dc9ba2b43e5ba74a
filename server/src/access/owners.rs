//! Finds the entity behind a resource, so that rights over an entity or a table cover its lease.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::rights::{Grants, Right, Space};
use crate::catalog::owning_table;
use crate::error::Failure;
use crate::metadata::{Metadata, Path};

/// What the resource of an entity's lease starts with.
pub const ENTITY: &str = "entity/";
/// How long rights over a lease may lag behind a rename.
pub const FRESH: Duration = Duration::from_secs(2);
const MAX_KNOWN: usize = 16_384;

type Known = HashMap<String, (Arc<Path>, Instant)>;

pub struct Owners {
    metadata: Metadata,
    known: Mutex<Known>,
}

impl Owners {
    pub fn new(metadata: Metadata) -> Self {
        let known = Mutex::default();
        Self { metadata, known }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Where the entity was at most `age` ago. One that was dropped keeps its last known place.
    pub async fn find(&self, id: &str, age: Duration) -> Result<Option<Arc<Path>>, Failure> {
        if id.len() != 32 || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(None);
        }
        let last = self.known().get(id).cloned();
        if let Some((path, _)) = last.as_ref().filter(|(_, at)| at.elapsed() < age) {
            return Ok(Some(path.clone()));
        }
        let asked = Instant::now();
        let found = self.metadata.get_by_id(id).await?;
        let found = found.map(|entity| Arc::new(entity.path.clone()));
        let path = found.or(last.map(|(path, _)| path));
        if let Some(path) = &path {
            let mut known = self.known();
            if known.len() >= MAX_KNOWN {
                known.clear();
            }
            known.insert(id.into(), (path.clone(), asked));
        }
        Ok(path)
    }
}

/// A path as a name in [`Space::Meta`].
pub fn parts(path: &Path) -> Vec<&str> {
    let steps = path.iter();
    steps.flat_map(|step| [&*step.kind, &*step.name]).collect()
}

/// Whether a right over the entity at this path, or over the table that it is part of, is held.
pub fn allow(grants: &Grants, right: Right, path: &Path) -> bool {
    let on_table = |name: [&str; 2]| grants.allow(right, Space::Paimon, &name);
    grants.allow(right, Space::Meta, &parts(path)) || owning_table(path).is_some_and(on_table)
}
