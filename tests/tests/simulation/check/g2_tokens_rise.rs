//! G2: each grant has a token above all before it, and whoever asks after a guard was handed out gets a higher token.

use std::collections::HashMap;

use super::{Evidence, Report};
use crate::plan::{Fault, Kind};

pub(super) fn check(evidence: &Evidence, report: &mut Report) {
    let mut latest = HashMap::new();
    for lease in evidence.truth.leases() {
        let (resource, token) = (&lease.resource, lease.revision);
        let before = latest.insert(resource, token).unwrap_or(0);
        report.require(before < token, lease.from, || {
            format!("{resource} was granted as {before}, and then as {token}")
        });
    }
    let holds = &evidence.history.holds;
    let (mut pairs, mut across_restarts) = (0, 0);
    for later in holds {
        for earlier in holds
            .iter()
            .filter(|it| it.resource == later.resource && it.got < later.asked)
        {
            report.require(earlier.token < later.token, later.got, || {
                format!(
                    "{} went from token {} to {}",
                    later.resource, earlier.token, later.token
                )
            });
            let restart = |fault: &Fault| {
                let between = earlier.got.ms..later.asked.ms;
                matches!(fault.kind, Kind::SidecarCrash { .. })
                    && between.contains(&fault.during.end)
            };
            pairs += 1;
            across_restarts += usize::from(evidence.plan.faults.iter().any(restart));
        }
    }
    report.count("pairs of tokens", pairs);
    report.count("pairs of tokens across a restart", across_restarts);
    report.count(
        "watches ended by a compaction",
        evidence.history.compacted_watches as usize,
    );
}
