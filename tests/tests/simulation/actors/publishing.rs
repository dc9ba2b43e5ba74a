//! Clients that add their tags to the editors' entity through the commit loop, or as publishers.

use std::sync::Arc;

use leasegate_client::commit::{self, Attempt, Commit, Committer, Leased, Policy};
use leasegate_client::metadata::{Entity, Error, Metadata, Refusal};
use leasegate_client::publisher::{self, Publisher};

use super::Actor;
use super::editor::{append, log_path};
use crate::history::{Outcome, Publication, Tag};
use crate::world::{World, ms, one_in, sleep};

/// A write that gives up long before the SDK would, so that many are left in doubt.
async fn write(tree: Metadata, read: &Entity, tag: &Tag, ttl: u64) -> commit::Outcome<(), String> {
    let written = tokio::time::timeout(ms(ttl / 4), tree.alter(read, append(read, tag)));
    match written.await {
        Ok(Ok(_)) => commit::Outcome::Published(()),
        Ok(Err(Error::Refused(Refusal::LeaseLost, _))) => commit::Outcome::Fenced,
        Ok(Err(Error::Refused(..))) => commit::Outcome::Conflict,
        Ok(Err(error)) if !error.is_unknown() => commit::Outcome::Failed(error.to_string()),
        _ => commit::Outcome::Unknown("no answer".into()),
    }
}

struct Append {
    world: Arc<World>,
    tree: Metadata,
    /// Each attempt's tag is the one before, with a `+`.
    tag: Tag,
}

impl Commit for Append {
    type Head = Entity;
    type Prepared = Entity;
    type Output = ();
    type Error = String;

    async fn read_head(&mut self) -> Result<Entity, String> {
        (self.tree.get(&log_path()).await).map_err(|error| error.to_string())
    }

    async fn prepare(&mut self, read: Entity, _: &Attempt) -> Result<Entity, String> {
        self.tag = self.tag.replace('>', "+>");
        sleep(fastrand::u64(..self.world.plan.ttl / 2)).await;
        Ok(read)
    }

    async fn publish(&mut self, read: &Entity, attempt: &Attempt) -> commit::Outcome<(), String> {
        let tree = self.tree.with_token(attempt.token());
        write(tree, read, &self.tag, self.world.plan.ttl).await
    }

    async fn clean_up(&mut self, _: Entity) {
        self.world.tell(&self.tag, Outcome::Refused);
    }
}

impl Actor {
    pub(super) async fn commit_in_a_loop(&self) -> Option<()> {
        let lease = Leased::new(self.client.clone(), self.acquire(self.log_resource()));
        let policy = [Policy::Always, Policy::OnRetry][self.index % 2];
        let committer = Committer::new(lease, policy).timeout(ms(10 * self.world.plan.ttl));
        let mut work = Append {
            world: self.world.clone(),
            tree: self.client.metadata(),
            tag: self.tag(),
        };
        let ended = committer.run(&mut work).await;
        match ended {
            Ok(_) => self.world.tell(&work.tag, Outcome::Done),
            Err(commit::Error::Unknown(_)) => self.world.tell(&work.tag, Outcome::Unknown),
            Err(_) => {}
        }
        ended.ok().map(drop)
    }

    /// One life of a publisher, which goes on asking to publish whatever it is told.
    pub(super) async fn publish(&self) -> Option<()> {
        let publisher = Publisher::start(self.client.clone(), self.acquire(self.log_resource()));
        publisher.held().await.ok()?;
        let (world, life, mut published) = (&self.world, self.tag(), None);
        for _ in 0..if self.is_calm() { 1 } else { 12 } {
            let (tag, began, tree) = (self.tag(), world.stamp(), self.client.metadata());
            let work = async |permit: publisher::Permit| match tree.get(&log_path()).await {
                Ok(read) => {
                    write(tree.with_token(permit.token()), &read, &tag, world.plan.ttl).await
                }
                Err(error) => commit::Outcome::Failed(error.to_string()),
            };
            let outcome = match publisher.publish(work).await {
                Ok(()) => Some(Outcome::Done),
                Err(publisher::Error::NotHeld(_)) => None,
                Err(publisher::Error::Unknown(_)) => Some(Outcome::Unknown),
                Err(_) => Some(Outcome::Refused),
            };
            if let Some(outcome) = outcome {
                world.tell(&tag, outcome);
                let life = life.clone();
                let publication = Publication {
                    life,
                    began,
                    outcome,
                };
                world.history().publications.push(publication);
            }
            published = published.or((outcome == Some(Outcome::Done)).then_some(()));
            self.think(if one_in(2) { 4 } else { 1 }).await;
        }
        publisher.stop().await;
        published
    }
}
