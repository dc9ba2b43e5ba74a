//! A branch shows one line of snapshots: all that were acknowledged, less those that a rollback or a
//! drop was asked to discard, and none that one did discard.

use super::{Evidence, Report};
use crate::actors::BRANCHES;
use crate::history::{Change, Outcome, Revision, Stamp};

pub(super) fn check(evidence: &Evidence, report: &mut Report) {
    let (revisions, mut kept, mut gone) = (&evidence.history.revisions, [0; 2], [0; 2]);
    for (index, shown) in evidence.history.finale.branches.iter().enumerate() {
        for pair in shown.windows(2) {
            report.require(pair[0]["base"] == pair[1]["uuid"], Stamp::NEVER, || {
                format!("{} was not built on {}", pair[0], pair[1])
            });
        }
        let of_branch = || revisions.iter().filter(|it| it.branch == BRANCHES[index]);
        for commit in of_branch() {
            let Change::Commit(id, uuid) = &commit.change else {
                continue;
            };
            let covers =
                |it: &&Revision| matches!(&it.change, Change::Discard(ids) if ids.contains(id));
            let discards = || of_branch().filter(covers);
            let may_be_gone =
                discards().any(|it| it.outcome != Outcome::Refused && commit.asked < it.answered);
            let is_gone =
                discards().any(|it| it.outcome == Outcome::Done && commit.answered < it.asked);
            let is_shown = shown.iter().any(|it| it["uuid"] == **uuid);
            let is_right = match commit.outcome {
                Outcome::Done if is_shown => !is_gone,
                Outcome::Done => may_be_gone,
                Outcome::Refused => !is_shown,
                Outcome::Unknown => true,
            };
            report.require(is_right, commit.asked, || {
                format!("{commit:?} is {}", if is_shown { "there" } else { "lost" })
            });
            kept[index] += usize::from(is_shown);
            gone[index] += usize::from(is_gone && commit.outcome == Outcome::Done);
        }
    }
    report.count("commits that main kept", kept[0]);
    report.count("commits that a rollback discarded", gone[0]);
    report.count("commits that a branch kept", kept[1]);
    report.count("commits that went with their branch", gone[1]);
}
