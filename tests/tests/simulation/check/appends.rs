//! An Iceberg commit is told 409 only if it never lands, success only once it has, and else 500.

use super::{Evidence, Report};
use crate::history::{Answer, Request};

pub(super) fn check(evidence: &Evidence, report: &mut Report) {
    let history = evidence.history;
    let (mut refused, mut repeats, mut late, mut orphans) = (0, 0, 0, 0);
    for exchange in &history.exchanges {
        let Request::Append(list) = &exchange.request else {
            continue;
        };
        let mut landings = history.appended.iter();
        let landed = landings.find(|(_, it)| it == list).map(|(at, _)| *at);
        let Some((at, Answer::Status { status, could_land })) = exchange.answer else {
            orphans += usize::from(landed > Some(exchange.ended));
            continue;
        };
        let is_true = match status {
            200 | 204 => landed.is_some_and(|landed| landed < at),
            409 => landed.is_none() && !could_land,
            _ => status == 500,
        };
        report.require(is_true, at, || match landed {
            Some(landed) => format!("{status} to {list}, which landed at {} ms", landed.ms),
            None if could_land => format!("{status} to {list}, which still could land"),
            None => format!("{status} to {list}, which never landed"),
        });
        refused += usize::from(status == 409);
        repeats += usize::from(status < 300 && landed < Some(exchange.arrived));
        late += usize::from(status == 500 && landed > Some(at));
    }
    report.count("commits that landed", history.appended.len());
    report.count("commits that were told 409", refused);
    report.count("repeats of a commit that had landed", repeats);
    report.count("commits that landed after their 500", late);
    report.count("commits that landed after their call had died", orphans);
}
