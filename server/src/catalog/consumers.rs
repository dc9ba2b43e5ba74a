//! The progress of streaming readers. It is only files, which the readers write themselves.

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::databases::bad_name;
use super::paging::{Paged, Pager};
use super::{Builtin, Result};
use crate::catalog::warehouse::{Series, check_file_name};
use crate::paimon::{Call, Identifier};
use crate::rest::{Reply, RestError};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Progress {
    next_snapshot: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reset {
    consumer_id: String,
    /// None deletes the consumer.
    next_snapshot_id: Option<i64>,
}

impl Builtin {
    pub(super) async fn list_consumers(&self, name: &Identifier, call: &Call) -> Result<Reply> {
        let pager = Pager::of_documents(call)?;
        let dir = self.settled(name).await?.dir();
        let mut ids = self.warehouse.names(&dir, Series::Consumer).await?;
        ids.retain(|id| Some(id.as_str()) > pager.after(0));
        let (ids, next) = pager.cut(ids);
        let mut consumers = Vec::new();
        let keys = Vec::from_iter(ids.iter().map(|id| dir.file(Series::Consumer, id)));
        let files = try_join_all(keys.iter().map(|key| self.warehouse.read(key))).await?;
        for ((id, key), file) in ids.iter().zip(keys).zip(files) {
            let Some(file) = file else { continue };
            // A reader overwrites its file in place, so this may pass. Clients repeat a 503.
            let Progress { next_snapshot } = serde_json::from_slice(&file).map_err(|error| {
                let place = self.warehouse.locate(&key);
                RestError::unavailable(format!("{place} is half written or damaged: {error}"))
            })?;
            consumers.push(json!({"consumerId": id, "nextSnapshot": next_snapshot}));
        }
        Paged::reply("consumers", consumers, next)
    }

    pub(super) async fn reset_consumer(&self, name: &Identifier, call: &Call) -> Result<Reply> {
        let request: Reset = call.json()?;
        let id = &request.consumer_id;
        check_file_name(id).map_err(|why| bad_name("consumer", id, why))?;
        let lock = self.lock_to_change(name).await?;
        let (branch, _) = lock.branch(name).await?;
        let key = branch.dir().file(Series::Consumer, id);
        let Some(next_snapshot) = request.next_snapshot_id else {
            return lock.delete(&key).await.map(|()| Reply::empty());
        };
        // A reader that has caught up waits for the snapshot after the head.
        let is_caught_up = next_snapshot == branch.head_id() + 1;
        if !is_caught_up && self.snapshot(&branch, next_snapshot).await?.is_none() {
            // Not 404, which Java reports as a missing table.
            return Err(RestError::invalid(format!(
                "snapshot {next_snapshot} of {name} does not exist, or has expired"
            )));
        }
        let file = Reply::json(&Progress { next_snapshot })?.0;
        lock.write(&key, file).await.map(|()| Reply::empty())
    }
}
