//! G2: whoever asks after a guard was handed out gets a higher token.

use super::{Evidence, Report};
use crate::plan::{Fault, Kind};

pub(super) fn check(evidence: &Evidence, report: &mut Report) {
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
