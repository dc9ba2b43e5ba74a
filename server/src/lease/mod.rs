//! Leases on the store. [`rules`], [`mirror`] and [`waiter`] decide; the rest does the I/O.
//!
//! Those three and [`keys`] are public for the tests alone. The layers above use what is exported here.

mod accounts;
mod acquire;
mod check;
mod fence;
mod follow;
mod hold;
pub mod keys;
mod lag;
pub mod limits;
mod list;
pub mod mirror;
mod observe;
mod presence;
mod queued;
mod record;
pub mod rules;
mod service;
mod stalls;
mod subscribers;
mod summary;
mod survey;
#[cfg(test)]
mod tests;
mod timeline;
pub mod waiter;
mod watchers;

use std::collections::HashSet;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use leasegate_client::Clock;
use leasegate_proto::v1;
use tokio::sync::{Notify, broadcast};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use self::fence::{Fence, Leftovers};
pub use self::hold::Renewed;
use self::keys::LeaseKeys;
use self::mirror::Mirror;
pub use self::mirror::{Glance, Obstacle};
pub use self::record::{Held, Record, Version};
pub use self::service::{LeaseServer, Permissions};
use self::subscribers::Subscribers;
pub use self::timeline::{Ending, Hold};
pub use self::waiter::{Acquired, OnTimeout};
use crate::error::Failure;
use crate::store::{Revision, SharedStore, Stopped};

/// The lease service of one sidecar. Clones share it, and its tasks end with the last one.
#[derive(Clone)]
pub struct Leases(Arc<Inner>, Arc<[AbortOnDropHandle<()>; 4]>);

struct Inner {
    store: SharedStore,
    clock: Clock,
    stagger: Duration,
    state: Mutex<State>,
    lag: lag::Lag,
    /// The callers' Checks that are under way.
    checking: AtomicUsize,
    shared_read: tokio::sync::Mutex<()>,
    timer_moved: Notify,
    /// The mirror's revision, which is 0 until it has been filled.
    mirrored: AtomicI64,
    /// Not a `watch` channel, which wakes its readers in random order.
    mirror_moved: Notify,
    expired: broadcast::Sender<v1::Lease>,
    draining: CancellationToken,
}

#[derive(Default)]
struct State {
    mirror: Mirror,
    subscribers: Subscribers,
    stalls: stalls::Stalls,
    checks: check::Checks,
    presence: waiter::Presence,
    /// Whether the store is being moved on, for tokens of shared leases.
    is_advancing: bool,
    /// The resources for which a call that would queue is trying a direct grant.
    direct_tries: HashSet<String>,
}

impl Inner {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the mirror reaches this revision in time.
    async fn catches_up(&self, revision: Revision, within: Duration) -> bool {
        let reached = async {
            loop {
                let moved = self.mirror_moved.notified();
                if self.mirrored.load(Ordering::Acquire) >= revision {
                    return;
                }
                moved.await;
            }
        };
        tokio::time::timeout(within, reached).await.is_ok()
    }

    fn note_ending(&self, resource: &str, token: Revision, ending: Ending) {
        self.state()
            .subscribers
            .timeline
            .explain(resource, token, ending);
    }
}

impl Leases {
    /// For a store that no other sidecar uses.
    pub fn start(store: SharedStore) -> Self {
        Self::start_with(store, Clock::default(), Duration::ZERO)
    }

    /// For a store that sidecars share. Each waits a different while before it expires what none of
    /// its own callers waits for, so that they do not all send the same write.
    pub fn start_shared(store: SharedStore) -> Self {
        Self::start_with(
            store,
            Clock::default(),
            Duration::from_millis(fastrand::u64(50..400)),
        )
    }

    pub fn start_with(store: SharedStore, clock: Clock, stagger: Duration) -> Self {
        let presence = fastrand::u64(1..);
        let inner = Arc::new(Inner {
            store,
            clock,
            stagger,
            state: Mutex::new(State {
                mirror: Mirror::of(presence),
                ..State::default()
            }),
            lag: lag::Lag::default(),
            checking: AtomicUsize::new(0),
            shared_read: Default::default(),
            timer_moved: Notify::new(),
            mirrored: AtomicI64::new(0),
            mirror_moved: Notify::new(),
            expired: broadcast::Sender::new(1024),
            draining: CancellationToken::new(),
        });
        let [follower, expirer, lookout, beater] = [(); 4].map(|()| inner.clone());
        let tasks = [
            tokio::spawn(async move { follower.follow().await }),
            tokio::spawn(async move { expirer.expire_overdue().await }),
            tokio::spawn(async move { lookout.watch_for_stalls().await }),
            tokio::spawn(async move { beater.stay_present(presence).await }),
        ];
        Self(inner, Arc::new(tasks.map(AbortOnDropHandle::new)))
    }

    pub fn clock(&self) -> Clock {
        self.0.clock
    }

    /// The leases that this sidecar expires from now on. Each expiry is reported by one sidecar at most.
    pub fn expired(&self) -> broadcast::Receiver<v1::Lease> {
        self.0.expired.subscribe()
    }

    /// Succeeds if this sidecar can serve: its store answers, and its mirror is filled and followed.
    pub async fn probe(&self) -> Result<(), Failure> {
        if self.0.draining.is_cancelled() {
            return Err(Failure::stopping());
        }
        if let Some(stopped) = self.stopped() {
            return Err(Failure::unavailable(stopped.reason));
        }
        self.0.store.txn(rules::ping()).await?;
        match self.0.catches_up(1, Duration::from_secs(1)).await {
            true => Ok(()),
            false => Err(Failure::unavailable(
                "the sidecar is still reading the leases",
            )),
        }
    }

    /// Why this process will never serve leases again, if that is so.
    pub fn stopped(&self) -> Option<Stopped> {
        let failed = self.1.iter().any(AbortOnDropHandle::is_finished);
        self.0.store.stopped().or(failed.then(|| Stopped {
            reason: "a background task has failed: restart the sidecar".into(),
            restart_is_safe: true,
        }))
    }

    /// Ends waiting calls and streams, so that their callers move to another sidecar. Leases stay
    /// held, and places stay for a repeat.
    pub fn drain(&self) {
        self.0.draining.cancel();
        self.0.state().subscribers.wake_all();
        self.end_watches(&Failure::stopping());
    }
}
