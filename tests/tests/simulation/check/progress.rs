//! Once the faults have stopped, every client gets a whole round of its work done.

use super::{Evidence, Report};
use crate::history::Stamp;
use crate::world::RECOVERY;

pub(super) fn check(evidence: &Evidence, report: &mut Report) {
    let recovered = &evidence.history.recovered;
    let due = Stamp::end_of(evidence.plan.calm + RECOVERY);
    for (client, role) in evidence.plan.roles.iter().enumerate() {
        let in_time = recovered
            .iter()
            .any(|(at, who)| *who == client && *at < due);
        report.require(in_time, due, || {
            format!("client {client}, a {role:?}, has got nothing done")
        });
    }
    report.count("clients that recovered", recovered.len());
}
