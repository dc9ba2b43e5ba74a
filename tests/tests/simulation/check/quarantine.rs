//! After an unknown outcome, a publisher begins nothing for a TTL.

use super::{Evidence, Report};
use crate::history::Outcome;

pub(super) fn check(evidence: &Evidence, report: &mut Report) {
    let (publications, mut resumed) = (&evidence.history.publications, 0);
    for (index, doubt) in publications.iter().enumerate() {
        let next = publications[index + 1..]
            .iter()
            .find(|it| it.life == doubt.life);
        if let (Outcome::Unknown, Some(next)) = (doubt.outcome, next) {
            // A pause may have kept it from hearing that the work was cut off.
            let quiet_until = doubt.began.ms + evidence.plan.ttl;
            report.require(next.began.ms >= quiet_until, next.began, || {
                format!("{} published within a TTL of {doubt:?}", next.life)
            });
            resumed += 1;
        }
    }
    report.count("publishers that went on after a quarantine", resumed);
}
