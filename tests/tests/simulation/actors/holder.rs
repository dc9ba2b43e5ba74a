//! Clients of the lease service alone.

use std::ops::Range;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::join_all;
use leasegate_client::{Acquire, Ended, Guard};

use super::Actor;
use crate::history::Hold;
use crate::world::{ms, one_in};

pub fn resource() -> &'static str {
    if one_in(4) { "quiet" } else { "busy" }
}

/// A guard that the world can look at.
pub struct Watched {
    pub guard: Arc<Guard>,
    holds: Range<usize>,
}

impl Actor {
    pub(super) async fn take(&self, acquire: Acquire) -> Option<Watched> {
        let (world, asked) = (&self.world, self.world.stamp());
        let guard = Arc::new(self.client.acquire(acquire).await.ok()?);
        let (first, got) = (world.history().holds.len(), world.stamp());
        let holds = first..first + guard.leases().count();
        for (hold, lease) in holds.clone().zip(guard.leases()) {
            world.history().holds.push(Hold {
                client: self.index,
                resource: lease.resource.clone(),
                token: lease.token,
                asked,
                got,
                looks: vec![(got, guard.is_held())],
                ended: None,
            });
            (world.guards.lock().unwrap()).push((hold, Arc::downgrade(&guard)));
        }
        Some(Watched { guard, holds })
    }

    /// Ends a guard in one of the ways that there are. `None` if it had been lost.
    pub(super) async fn let_go(&self, watched: Watched) -> Option<()> {
        let guard = Arc::into_inner(watched.guard).unwrap();
        let (at, held) = (self.world.stamp(), guard.is_held());
        let why = guard.lost().now_or_never().unwrap_or(Ended::Released);
        for hold in &mut self.world.history().holds[watched.holds] {
            hold.looks.push((at, held));
            hold.ended = Some((at, why));
        }
        match fastrand::u8(..6) {
            0 if !self.is_calm() => guard.abandon(),
            1 => drop(guard),
            _ => _ = guard.release().await,
        }
        held.then_some(())
    }

    /// Beside editors, it keeps their entity from being written.
    pub(super) fn any_kind(&self) -> Acquire {
        let resource = self
            .props
            .log
            .as_ref()
            .map_or(resource(), |it| &it.lease_resource);
        let mut both = ["busy", "quiet"];
        fastrand::shuffle(&mut both);
        match fastrand::u8(..8) {
            0 => self.acquire(resource),
            1 | 2 => self.on_usual_terms(Acquire::all(both)),
            _ => self
                .acquire(resource)
                .limit([0, 0, 2, 3][fastrand::usize(..4)]),
        }
    }

    pub(super) async fn hold(&self, acquire: Acquire) -> Option<()> {
        let ttl = self.world.plan.ttl;
        let watched = match fastrand::u8(..8) {
            0 => self.take(acquire.wait(ms(0))).await?,
            // Gives up at any point, even with the grant on its way.
            1 => {
                let patience = ms(fastrand::u64(..if one_in(2) { 8 } else { ttl }));
                tokio::time::timeout(patience, self.take(acquire))
                    .await
                    .ok()??
            }
            _ => self.take(acquire).await?,
        };
        self.think(if !self.is_calm() && one_in(2) { 25 } else { 2 })
            .await;
        if one_in(3) {
            let lease = watched.guard.lease();
            _ = self.client.check(&lease.resource, lease.token).await;
        }
        self.let_go(watched).await
    }

    /// Looks at leases, revokes some, and tries tokens that have ended.
    pub(super) async fn operate(&self) -> Option<()> {
        let (client, resource) = (&self.client, resource());
        if one_in(3) {
            // Checks that arrive together share one read.
            join_all((0..8).map(|_| client.check(resource, 0))).await;
        }
        let Some(lease) = client.check(resource, 0).await.ok()?.current else {
            return Some(());
        };
        match fastrand::u8(..12) {
            _ if self.is_calm() => {}
            0..3 => _ = client.revoke(resource, lease.token).await,
            3 => _ = client.revoke_now(resource, lease.token).await,
            4..8 => {
                self.think(15).await;
                if !client.check(resource, lease.token).await.ok()?.held {
                    _ = client.renew(resource, lease.token).await;
                    _ = client.release(resource, lease.token).await;
                }
            }
            _ => {}
        }
        Some(())
    }
}
