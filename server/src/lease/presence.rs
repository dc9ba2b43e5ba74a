//! The one beat that keeps the places of all this sidecar's waiting calls.

use std::time::Duration;

use super::keys::PresenceId;
use super::waiter::{BEAT_TICK, RETRY, SHORT_OUTAGE};
use super::{Inner, rules};

/// The key of a presence is deleted long after its waiters, whose expiry compares it.
const KEPT_FOR: Duration = Duration::from_secs(600);

impl Inner {
    /// An idle sidecar writes nothing: a new place lives by its own write until the next tick.
    pub(super) async fn stay_present(&self, id: PresenceId) {
        // A sidecar that knows only format 1 would expire a place that does not beat for itself.
        while !self.store.format().await.is_ok_and(|format| format >= 2) {
            self.clock.sleep(BEAT_TICK).await;
        }
        self.set_presence(id);
        let mut was_well = self.clock.now();
        loop {
            let (sent, is_needed) = (self.clock.now(), self.state().subscribers.total() > 0);
            if is_needed && self.store.txn(rules::beat_presence(id)).await.is_err() {
                // The calls then try for themselves, and so learn what to tell their callers.
                if self.clock.now() >= was_well + SHORT_OUTAGE {
                    self.set_presence(0);
                }
                self.clock.sleep(RETRY).await;
                continue;
            }
            was_well = sent;
            self.set_presence(id);
            let silent = {
                let mut state = self.state();
                if is_needed {
                    state.presence.beaten = sent;
                }
                state.mirror.silent_presence(KEPT_FOR, sent)
            };
            if let Some((silent, written)) = silent {
                let store = self.store.clone();
                tokio::spawn(
                    async move { store.txn(rules::forget_presence(silent, written)).await },
                );
            }
            self.clock.sleep_until(sent + BEAT_TICK).await;
        }
    }

    fn set_presence(&self, id: PresenceId) {
        let mut state = self.state();
        if std::mem::replace(&mut state.presence.id, id) != id {
            state.subscribers.wake_all();
        }
    }
}
