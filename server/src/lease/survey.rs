//! What this sidecar's mirror shows, for the status page, the gauges and turns. The store is not asked.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::mirror::Glance;
use super::timeline::Hold;
use super::{Leases, Record, State};
use crate::telemetry::metrics::METRICS;

/// Resources looked at in one hold of the lock, which every call needs.
const CHUNK: usize = 256;

impl Leases {
    /// Visits each resource that is held, awaited or closed. They are not all seen at one moment.
    pub async fn survey(&self, mut visit: impl FnMut(Glance<'_>)) {
        let mut after: Option<Arc<str>> = None;
        loop {
            after = {
                let (mirror, mut last) = (&self.0.state().mirror, None);
                for glance in mirror.glances(after.as_deref()).take(CHUNK) {
                    last = Some(glance.name);
                    visit(glance);
                }
                last.cloned()
            };
            if after.is_none() {
                return;
            }
            tokio::task::yield_now().await;
        }
    }

    /// Shows one resource to `look`, with the holds of it that ended lately, oldest first.
    pub fn look_at<T>(
        &self,
        resource: &str,
        look: impl FnOnce(Option<Glance<'_>>, Vec<&Hold>) -> T,
    ) -> T {
        let State {
            mirror,
            subscribers,
            ..
        } = &*self.0.state();
        look(mirror.glance(resource), subscribers.timeline.of(resource))
    }

    /// The leases on the resource that have run out, through any sidecar, each within the last so
    /// many of its own TTLs.
    pub fn lapses_within(&self, resource: &str, ttls: u32) -> Vec<Record> {
        let (timeline, now) = (&self.0.state().subscribers.timeline, self.0.clock.now());
        let lapses = timeline
            .lapses(resource)
            .map(|(ended, hold)| (now.since(ended), hold.record()));
        lapses
            .filter_map(|(ago, lease)| (ago / ttls < lease.ttl()).then_some(lease))
            .collect()
    }

    /// Whether this holder has the resource, or had one of its latest holds.
    pub fn was_held_by(&self, resource: &str, holder: &str) -> bool {
        self.look_at(resource, |glance, holds| {
            let now = glance
                .and_then(|it| it.held())
                .map(|it| it.record)
                .into_iter();
            now.chain(holds.iter().map(|it| it.record()))
                .any(|it| it.holder == holder)
        })
    }

    /// The resource's lease, or the oldest of its shared ones.
    pub fn seen_holder(&self, resource: &str) -> Option<super::Held> {
        self.0.state().mirror.glance(resource)?.held()
    }

    /// Whether the resource is held, awaited or closed.
    pub fn is_in_use(&self, resource: &str) -> bool {
        self.0.state().mirror.knows(resource)
    }

    /// The resources of which a hold has ended lately. In no order.
    pub fn lately_held(&self) -> Vec<Arc<str>> {
        let timeline = &self.0.state().subscribers.timeline;
        timeline.resources().cloned().collect()
    }

    /// Brings the gauges up to date.
    pub async fn measure(&self) {
        super::observe::start();
        let now = SystemTime::now();
        let (mut leases, mut waiters, mut deepest, mut longest) = (0, 0, 0, Duration::ZERO);
        let mut shared = 0;
        self.survey(|glance| {
            leases += glance.lease_count() as i64;
            shared += glance.shared_count() as i64;
            waiters += glance.waiter_count() as i64;
            deepest = deepest.max(glance.waiter_count() as i64);
            if let Some(first) = glance.waiters().next() {
                longest = longest.max(now.duration_since(first.since()).unwrap_or_default());
            }
        })
        .await;
        METRICS.leases.set(leases);
        METRICS.shared_leases.set(shared);
        METRICS.waiters.set(waiters);
        METRICS.deepest_queue.set(deepest);
        METRICS.longest_wait.set(longest.as_secs_f64());
        METRICS
            .mirror_behind
            .set(self.0.lag.behind(self.0.clock).as_secs_f64());
    }
}
