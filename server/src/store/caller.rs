//! On whose behalf a transaction runs. Callers share the store fairly, and each has a deadline:
//! work that waits in line past it would end as "unknown", where a refusal in time says that
//! nothing happened.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::time::Instant;

/// A transaction that has not been sent after this long never is.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(5);
/// Even one that comes late gets this long: it may be a call's last step.
const MIN_WAIT: Duration = Duration::from_millis(100);
/// The most that is set aside for a round trip to the store, and for the answer's way back.
const MARGIN: Duration = Duration::from_secs(1);

tokio::task_local! {
    static CALLER: Caller;
}

/// One connection. The default stands for the sidecar's own work.
#[derive(Debug, Clone, Copy, Default)]
pub struct Caller {
    pub(super) id: u64,
    send_by: Option<Instant>,
}

impl Caller {
    /// One with a share of its own.
    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        Self { id, send_by: None }
    }

    /// The one whose work this is. A spawned task does not inherit it.
    pub fn current() -> Self {
        CALLER.try_with(|it| *it).unwrap_or_default()
    }

    /// The same caller, in a call that it gives up `timeout` from now.
    pub fn within(self, timeout: Option<Duration>) -> Self {
        let send_by = |it: Duration| Instant::now().checked_add(it - MARGIN.min(it / 4));
        let send_by = timeout.and_then(send_by);
        Self { send_by, ..self }
    }

    pub fn run<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CALLER.scope(self, work)
    }

    /// When a transaction that joins the line now is refused, if it is still there.
    pub(super) fn expiry(self) -> Instant {
        let now = Instant::now();
        (self.send_by).map_or(now + MAX_WAIT, |it| {
            it.clamp(now + MIN_WAIT, now + MAX_WAIT)
        })
    }
}
