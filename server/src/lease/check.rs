//! Check, for callers. Those that come in a crowd share one read of the store.
//!
//! That read starts after each of them arrived, and gives the store's revision. Once the mirror has
//! reached it, the mirror shows a state that the store had during every one of those calls.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use leasegate_client::Moment;

use super::{Held, Inner, Leases, limits, rules};
use crate::error::Failure;
use crate::store::Revision;

/// Fewer are as quick with a read each.
const CROWD: usize = 4;
/// How long a read waits for the one before it, and gathers more Checks meanwhile. A store that is
/// near answers in that time, and one that is far is not waited for.
const GATHER: Duration = Duration::from_millis(1);
/// The mirror never hears of a revision that changed no lease, so it may not catch up at all.
const CATCH_UP: Duration = Duration::from_millis(10);
/// After it has failed to, Checks do not wait for it for this long.
const REST: Duration = Duration::from_secs(1);

/// Says whether the mirror has caught up.
type Read = Shared<BoxFuture<'static, Result<bool, Failure>>>;

#[derive(Default)]
pub(super) struct Checks {
    /// It has not been sent yet, so it may be joined.
    next_read: Option<Read>,
    rest_until: Moment,
}

struct UnderWay<'a>(&'a AtomicUsize);

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Leases {
    /// Gives what [`check`](Self::check) gives.
    pub(super) async fn check_in_company(
        &self,
        resource: &str,
        token: Revision,
    ) -> Result<Option<Held>, Failure> {
        limits::name("resource", resource)?;
        let count = self.0.checking.fetch_add(1, Ordering::Relaxed) + 1;
        let _under_way = UnderWay(&self.0.checking);
        if let Some(read) = self.next_read(count >= CROWD)
            && read.await?
        {
            let state = self.0.state();
            let glance = state.mirror.glance(resource);
            return Ok(glance.and_then(|it| it.lease(token).or_else(|| it.held())));
        }
        Box::pin(self.check(resource, token)).await
    }

    fn next_read(&self, is_crowded: bool) -> Option<Read> {
        let checks = &mut self.0.state().checks;
        if is_crowded && checks.next_read.is_none() && self.0.clock.now() >= checks.rest_until {
            let inner = self.0.clone();
            let read = tokio::spawn(async move { inner.catch_up_with_store().await });
            checks.next_read = Some(read.map(|it| it.unwrap_or(Ok(false))).boxed().shared());
        }
        checks.next_read.clone()
    }
}

impl Inner {
    async fn catch_up_with_store(&self) -> Result<bool, Failure> {
        let turn = tokio::time::timeout(GATHER, self.shared_read.lock()).await;
        self.state().checks.next_read = None;
        let revision = self.store.txn(rules::ping()).await?.revision;
        drop(turn);
        let has_caught_up = self.catches_up(revision, CATCH_UP).await;
        if !has_caught_up {
            self.state().checks.rest_until = self.clock.now() + REST;
        }
        Ok(has_caught_up)
    }
}
