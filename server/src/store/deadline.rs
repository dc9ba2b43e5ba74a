//! The caller's deadline. Work that waits in line past it would end as "unknown" for its caller,
//! where a refusal in time says that nothing happened.

use std::time::Duration;

use tokio::time::Instant;

/// A transaction that has not been sent after this long never is.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(5);
/// Even one that comes late gets this long: it may be a call's last step.
const MIN_WAIT: Duration = Duration::from_millis(100);
/// The most that is set aside for a round trip to the store, and for the answer's way back.
const MARGIN: Duration = Duration::from_secs(1);

tokio::task_local! {
    static SEND_BY: Option<Instant>;
}

/// Runs `work` for a caller that gives up `timeout` from now.
pub fn for_caller<F: Future>(
    timeout: Option<Duration>,
    work: F,
) -> impl Future<Output = F::Output> {
    let send_by = |timeout: Duration| Instant::now().checked_add(timeout - MARGIN.min(timeout / 4));
    SEND_BY.scope(timeout.and_then(send_by), work)
}

/// When a transaction that joins the line now is refused, if it is still there.
pub(super) fn expiry() -> Instant {
    let now = Instant::now();
    let send_by = SEND_BY.try_with(|it| *it).ok().flatten();
    send_by.map_or(now + MAX_WAIT, |it| {
        it.clamp(now + MIN_WAIT, now + MAX_WAIT)
    })
}
