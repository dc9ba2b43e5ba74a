//! Compaction by the sidecar, for an etcd that does not compact by itself.

use std::time::Duration;

use crate::store::SharedStore;

/// Forgets the history that is older than `keep`, that often. Several sidecars may do so at once.
pub async fn keep_compacting(store: SharedStore, keep: Duration) {
    let mut compacted = 0;
    loop {
        let status = store.status().await;
        tokio::time::sleep(keep).await;
        let outcome = match status {
            Ok(status) if status.revision == compacted => continue,
            Ok(status) => (store.compact(status.revision).await).map(|()| status.revision),
            Err(error) => Err(error),
        };
        match outcome {
            Ok(revision) => {
                tracing::debug!(revision, "compacted etcd");
                compacted = revision;
            }
            Err(error) => tracing::warn!(%error, "cannot compact etcd"),
        }
    }
}
