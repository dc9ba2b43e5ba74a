//! Tells operators of turns that ended unused.

use leasegate_proto::from_wire;
use tokio::sync::broadcast::error::RecvError;

use super::settings::{LEASE_OPTION, length_of};
use crate::lease::Leases;
use crate::telemetry::metrics::METRICS;

/// Logs each commit lease on a table of this kind that this sidecar expires, until its lease service ends.
pub fn log_lapses(leases: &Leases, kind: &'static str) -> impl Future<Output = ()> + use<> {
    let mut expired = leases.expired();
    async move {
        loop {
            let lease = match expired.recv().await {
                Ok(lease) => lease,
                Err(RecvError::Lagged(_)) => continue,
                Err(RecvError::Closed) => return,
            };
            let table = lease.label.strip_prefix(kind);
            let Some(table) = table.and_then(|it| it.strip_prefix(' ')) else {
                continue;
            };
            let length = length_of(from_wire(lease.ttl).unwrap_or_default());
            METRICS.lapsed_turns.inc();
            METRICS.wasted_turns.inc_by(length.as_secs_f64());
            tracing::warn!(
                table,
                writer = lease.holder,
                turn = %humantime::format_duration(length),
                "a turn lapsed before its writer committed: it gave up or died, or its attempts need a longer {LEASE_OPTION}"
            );
        }
    }
}
