//! Clients that each add their tags to the body of one entity.

use std::cell::RefCell;
use std::convert::Infallible;

use leasegate_client::metadata::{Entity, Path, UpdateError};

use super::Actor;
use crate::history::{Outcome, Tag};
use crate::world::{one_in, sleep};

pub fn log_path() -> Path {
    Path::root().child("t", "log")
}

pub fn append(read: &Entity, tag: &Tag) -> Vec<u8> {
    [&read.body, tag.as_bytes()].concat()
}

impl Actor {
    pub(super) async fn edit(&self) -> Option<()> {
        match one_in(2) {
            true => self.edit_by_update().await,
            false => self.edit_under_lease().await,
        }
    }

    async fn edit_by_update(&self) -> Option<()> {
        let latest = &RefCell::new(None);
        let change = |read: Entity| async move {
            let tag = self.tag();
            // A new attempt claims that the one before changed nothing.
            if let Some(earlier) = latest.replace(Some(tag.clone())) {
                self.world.tell(&earlier, Outcome::Refused);
            }
            self.think(if one_in(3) { 8 } else { 0 }).await;
            Ok::<_, Infallible>(append(&read, &tag))
        };
        let tree = self.client.metadata().with_lease(self.acquire(""));
        let updated = tree
            .update(&log_path(), change)
            .await
            .map_err(|error| match error {
                UpdateError::Metadata(error) => error,
                other => unreachable!("{other}"),
            });
        self.told(&latest.take()?, updated).map(drop)
    }

    /// It never looks at its guard, so only the fence can stop it. And it may write nothing, so
    /// that the version does not stop its predecessor either.
    async fn edit_under_lease(&self) -> Option<()> {
        let watched = self.take(self.acquire(self.log_resource())).await?;
        let tree = self.client.metadata().with_token(watched.guard.token());
        let mut written = None;
        if let Ok(read) = tree.get(&log_path()).await {
            // A holder that has stopped renewing writes at about the moment when its lease ends.
            if !self.is_calm() && one_in(3) {
                watched.guard.cancel();
                sleep(self.world.plan.ttl - 30 + fastrand::u64(..50)).await;
            }
            let tag = self.tag();
            if !one_in(5) {
                written = self.told(&tag, tree.alter(&read, append(&read, &tag)).await);
            }
        }
        self.let_go(watched).await;
        written.map(drop)
    }
}
