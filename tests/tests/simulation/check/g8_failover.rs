//! G8: a holder that can reach a live sidecar keeps its lease, whichever others are killed.

use leasegate_client::Ended;

use super::{Evidence, Report};
use crate::plan::{Fault, Kind, Millis, SIDECARS};

/// How long the calls that a fault has hit can go on failing after it.
const SETTLE: Millis = 1000;

pub(super) fn check(evidence: &Evidence, report: &mut Report) {
    let mut survived = 0;
    for hold in &evidence.history.holds {
        let Some((ended, why)) = hold.ended else {
            continue;
        };
        let life = hold.asked.ms.saturating_sub(SETTLE)..ended.ms + 1;
        let hits_holder = |fault: &&Fault| {
            let hits_a_sidecar = (0..SIDECARS).any(|index| fault.kind.hits_sidecar(index));
            fault.overlaps(&life) && (hits_a_sidecar || fault.kind.hits_client(hold.client))
        };
        let faults: Vec<_> = evidence.plan.faults.iter().filter(hits_holder).collect();
        let is_lone_crash = |fault: &&Fault| {
            let beside = faults.iter().filter(|other| other.overlaps(&fault.during));
            matches!(fault.kind, Kind::SidecarCrash { .. }) && beside.count() == 1
        };
        let mut of_its_guard = evidence
            .history
            .holds
            .iter()
            .filter(|it| it.got == hold.got);
        if !faults.iter().all(is_lone_crash)
            || of_its_guard.any(|it| evidence.revoked(&it.resource, it.token).is_some())
        {
            continue;
        }
        report.require(
            !matches!(why, Ended::Expired | Ended::Refused),
            ended,
            || {
                format!(
                    "token {} was lost with no fault but {faults:?}: {why}",
                    hold.token
                )
            },
        );
        let held = hold.got.ms..ended.ms;
        let outlives_ttl = |fault: &&Fault| {
            held.contains(&fault.during.start) && fault.during.start + evidence.plan.ttl < ended.ms
        };
        survived += usize::from(faults.iter().any(outlives_ttl));
    }
    report.count("leases held for a TTL past the kill of a sidecar", survived);
}
