//! Tells operators of turns that ended unused.

use std::time::Duration;

use leasegate_proto::from_wire;
use tokio::sync::broadcast::error::RecvError;

use super::rules::{self, LEASE_OPTION};
use crate::lease::Leases;
use crate::telemetry::metrics::METRICS;

/// Logs each commit lease that this sidecar expires, until its lease service ends.
pub fn log(leases: &Leases) -> impl Future<Output = ()> + use<> {
    let mut expired = leases.expired();
    async move {
        loop {
            let lease = match expired.recv().await {
                Ok(lease) => lease,
                Err(RecvError::Lagged(_)) => continue,
                Err(RecvError::Closed) => return,
            };
            let Some(table) = rules::labelled_table(&lease.label) else {
                continue;
            };
            METRICS.lapsed_turns.inc();
            let millis = rules::lease_millis(from_wire(lease.ttl).unwrap_or_default());
            tracing::warn!(
                table,
                writer = lease.holder,
                turn = %humantime::format_duration(Duration::from_millis(millis)),
                "a turn lapsed before its writer committed; if its attempts need longer, raise the table option {LEASE_OPTION}"
            );
        }
    }
}
