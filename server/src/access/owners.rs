//! Finds the entity behind a resource, so that rights over an entity or a table cover its lease.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::rights::{Grants, Right, Space};
use crate::catalog::owning_table;
use crate::error::Failure;
use crate::lease::Leases;
use crate::metadata::{Metadata, Path};

/// What the resource of an entity's lease starts with.
pub const ENTITY: &str = "entity/";
/// How long rights over a lease may lag behind a rename.
pub const FRESH: Duration = Duration::from_secs(2);
/// Up to this many are remembered although they have no lease.
const SPARE: usize = 16_384;
/// By then the lease that an entity was looked up for shows in the mirror.
const GRANTING: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Known {
    paths: HashMap<String, (Arc<Path>, Instant)>,
    /// How many the last tidying kept.
    kept: usize,
}

pub struct Owners {
    metadata: Metadata,
    leases: Leases,
    known: Mutex<Known>,
}

impl Owners {
    pub fn new(metadata: Metadata, leases: Leases) -> Self {
        let known = Mutex::default();
        Self {
            metadata,
            leases,
            known,
        }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Where the entity was at most `age` ago. One that was dropped keeps its last place.
    pub async fn find(&self, id: &str, age: Duration) -> Result<Option<Arc<Path>>, Failure> {
        if id.len() != 32 || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(None);
        }
        let last = self.known().paths.get(id).cloned();
        if let Some((path, _)) = last.as_ref().filter(|(_, at)| at.elapsed() < age) {
            return Ok(Some(path.clone()));
        }
        let asked = Instant::now();
        let path = match (self.metadata.get_by_id(id).await?, last) {
            (Some(entity), _) => Some(Arc::new(entity.location.path)),
            (None, Some((last, _))) => Some(last),
            (None, None) => self.metadata.last_path(id).await?.map(Arc::new),
        };
        if let Some(path) = &path {
            self.remember(id, path.clone(), asked);
        }
        Ok(path)
    }

    /// An entity is never forgotten while it has a lease, whose renewals must not wait for a read.
    fn remember(&self, id: &str, path: Arc<Path>, asked: Instant) {
        let Known { paths, kept } = &mut *self.known();
        if paths.len() >= SPARE.max(2 * *kept) {
            let is_leased = |id: &str| self.leases.is_in_use(&format!("{ENTITY}{id}"));
            paths.retain(|id, (_, at)| at.elapsed() < GRANTING || is_leased(id));
            *kept = paths.len();
        }
        paths.insert(id.into(), (path, asked));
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

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use futures::future::join_all;
    use leasegate_client::{Acquire, Clock};

    use super::*;
    use crate::store::{hooked, in_memory};

    #[tokio::test(start_paused = true)]
    async fn no_number_of_leased_entities_makes_a_renewal_read_and_others_are_forgotten() {
        let (store, reads) = (in_memory(), Arc::new(AtomicUsize::new(0)));
        let counter = reads.clone();
        let counted = hooked(&store, move |store, txn| {
            counter.fetch_add(1, Ordering::Relaxed);
            async move { store.txn(txn).await }
        });
        let leases = Leases::start_with(store, Clock::tokio(), Duration::ZERO);
        let (owners, client) = (
            Owners::new(Metadata::new(counted), leases.clone()),
            leases.client(),
        );
        let (id, path) = (
            |index: usize| format!("{index:032x}"),
            Arc::new(Path::root()),
        );
        let leased = 0..SPARE + 1000;
        let acquire =
            |index| Acquire::new(format!("{ENTITY}{}", id(index))).ttl(Duration::from_secs(600));
        let grants = join_all(leased.clone().map(|index| client.grant(acquire(index)))).await;
        assert!(grants.iter().all(Result::is_ok));
        for index in 0..8 * SPARE {
            owners.remember(&id(index), path.clone(), Instant::now());
            if index % SPARE == 0 {
                tokio::time::sleep(GRANTING).await;
            }
        }
        for index in leased {
            assert!(
                owners
                    .find(&id(index), Duration::MAX)
                    .await
                    .unwrap()
                    .is_some()
            );
        }
        assert_eq!(reads.load(Ordering::Relaxed), 0);
        assert!(owners.known().paths.len() < 5 * SPARE);
    }
}
