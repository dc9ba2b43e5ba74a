//! No write is lost or doubled, going by what the service itself shows.

use super::{Evidence, Report};
use crate::history::{Answer, Outcome, Stamp, Tag, tags};
use crate::plan::Role;

pub(super) fn check(evidence: &Evidence, report: &mut Report) {
    let (history, finale) = (evidence.history, &evidence.history.finale);
    let end = Stamp::end_of(history.end);
    let mut shown: Vec<&Tag> = finale
        .snapshots
        .iter()
        .map(|(_, tag)| tag)
        .chain(&finale.log)
        .collect();
    shown.sort();
    for pair in shown.windows(2) {
        report.require(pair[0] != pair[1], end, || {
            format!("{} is there twice", pair[0])
        });
    }
    // Shapers drop what they have written.
    let done = history
        .told
        .iter()
        .filter(|(_, _, outcome)| *outcome == Outcome::Done);
    for (at, tag, _) in done.filter(|_| !evidence.plan.has(Role::Shaper)) {
        report.require(shown.contains(&tag), *at, || {
            format!("{tag} was acknowledged, and is lost")
        });
    }
    let ids = finale.snapshots.iter().map(|(id, _)| *id);
    report.require(
        ids.eq((1..=finale.snapshots.len() as i64).rev()),
        end,
        || format!("the snapshots have a gap: {:?}", finale.snapshots),
    );
    report.count("entries in the editors' log", finale.log.len());
    report.count("snapshots", finale.snapshots.len());

    // A read shows the log as it was at some moment during the call.
    let mut reads = 0;
    for exchange in &history.exchanges {
        let Some((answered, Answer::Log(body))) = &exchange.answer else {
            continue;
        };
        let seen = tags(body);
        let landed_by = |moment| {
            let landed = evidence
                .truth
                .landed
                .iter()
                .filter(|it| it.commit.at < moment);
            landed.filter(|it| finale.log.contains(&it.tag)).count()
        };
        let is_current = (landed_by(exchange.arrived)..=landed_by(*answered)).contains(&seen.len());
        report.require(
            is_current && finale.log.starts_with(&seen),
            *answered,
            || format!("a read gave {seen:?} of {:?}", finale.log),
        );
        reads += 1;
    }
    report.count("reads of the log", reads);
}
