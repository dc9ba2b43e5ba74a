//! G7: "done" means applied once, "refused" means never applied, and only "unknown" leaves it open.

use std::collections::HashMap;

use leasegate_client::transport::Reply;

use super::{Evidence, Report};
use crate::history::{Answer, Exchange, Outcome, Request, Tag};
use crate::network::outcome;
use crate::plan::Role;
use crate::sidecar::RETENTION;

pub(super) fn check(evidence: &Evidence, report: &mut Report) {
    what_sidecars_said(evidence, report);
    what_callers_were_told(evidence, report);
    grants(evidence, report);
}

fn tag(exchange: &Exchange) -> Option<&Tag> {
    match &exchange.request {
        Request::Write(tag, _) | Request::Commit(tag, _) => Some(tag),
        _ => None,
    }
}

fn said(exchange: &Exchange) -> Outcome {
    match &exchange.answer {
        None => Outcome::Unknown,
        Some((_, Answer::Outcome(outcome))) => *outcome,
        Some((_, Answer::NotPublished)) => Outcome::Refused,
        Some((_, Answer::Lease(Reply::Failure(failure)))) => outcome(&failure.reason),
        Some(_) => Outcome::Done,
    }
}

fn what_sidecars_said(evidence: &Evidence, report: &mut Report) {
    let (truth, exchanges) = (&evidence.truth, &evidence.history.exchanges);
    let (mut in_doubt, mut repeats) = (0, 0);
    for landed in &truth.landed {
        let commit = landed.commit;
        let mut senders = exchanges.iter().filter(|it| {
            it.sidecar == commit.sidecar && it.arrived < commit.sent && tag(it) == Some(&landed.tag)
        });
        let sender = senders.rfind(|it| said(it) != Outcome::Refused);
        report.require(sender.is_some(), commit.at, || {
            format!(
                "{} landed, though the sidecar that sent it said that it did not",
                landed.tag
            )
        });
        in_doubt += usize::from(sender.is_some_and(|it| said(it) == Outcome::Unknown));
    }
    for exchange in exchanges {
        let (Some(tag), Some((answered, answer))) = (tag(exchange), &exchange.answer) else {
            continue;
        };
        let landed_before = |moment| truth.landings(tag).any(|it| it.commit.at < moment);
        repeats += usize::from(landed_before(exchange.arrived));
        let is_true = match answer {
            Answer::Outcome(Outcome::Done) => landed_before(*answered),
            Answer::NotPublished => !landed_before(exchange.arrived),
            _ => true,
        };
        report.require(is_true, *answered, || {
            format!("{tag} was wrongly answered {answer:?}")
        });
    }
    report.count("writes that landed without their sidecar knowing", in_doubt);
    report.count("repeats of a write that had landed", repeats);
    let commits = evidence.history.commits.iter();
    report.count(
        "batches that landed after their timeout",
        commits.filter(|it| it.late).count(),
    );
}

fn what_callers_were_told(evidence: &Evidence, report: &mut Report) {
    let told = &evidence.history.told;
    for (at, tag, outcome) in told {
        // A Paimon writer's work has a tag apart from those of its attempts; `writes` checks it.
        let mut exchanges = evidence.history.exchanges.iter();
        let first_copy = exchanges.find(|it| self::tag(it) == Some(tag));
        let sent = first_copy.is_some();
        // A request id is promised to be kept for the retention, and no longer.
        let landings = evidence.truth.landings(tag).map(|it| it.commit.at.ms);
        let last = landings.fold(at.ms, Ord::max);
        if evidence.plan.has(Role::Shaper)
            && first_copy.is_some_and(|it| it.arrived.ms + RETENTION <= last)
        {
            continue;
        }
        let times = evidence.truth.landings(tag).count();
        let is_true = match outcome {
            Outcome::Done => times == 1 || !sent,
            Outcome::Refused => times == 0,
            Outcome::Unknown => times <= 1,
        };
        report.require(is_true, *at, || {
            format!("{tag} was {outcome:?}, and landed {times} times")
        });
    }
    let count = |wanted| {
        told.iter()
            .filter(|(_, _, outcome)| *outcome == wanted)
            .count()
    };
    report.count("callers told done", count(Outcome::Done));
    report.count("callers told refused", count(Outcome::Refused));
    report.count("callers told unknown", count(Outcome::Unknown));
}

fn may_have_been_granted(acquire: &Exchange) -> bool {
    match &acquire.answer {
        Some((_, Answer::Lease(Reply::Acquire(reply)))) => reply.granted,
        Some((_, Answer::Lease(Reply::AcquireAll(reply)))) => reply.granted,
        _ => said(acquire) == Outcome::Unknown,
    }
}

/// Each grant needs a copy of its request, of its own, that was answered neither "busy" nor
/// "nothing was changed".
fn grants(evidence: &Evidence, report: &mut Report) {
    let (mut adopted, mut unnoticed, mut grants) = (0, 0, HashMap::new());
    for lease in evidence.truth.leases() {
        let request_id = &lease.record.request_id;
        let copies = evidence.history.exchanges.iter().filter(|it| {
            it.request
                .acquires()
                .is_some_and(|(id, _)| id == request_id)
        });
        let copies: Vec<_> = copies.collect();
        // A copy that failed after it had queued leaves a place, which only a live copy can claim.
        let takers = copies.iter().filter(|it| may_have_been_granted(it)).count();
        let nth = grants.entry((request_id, &lease.resource)).or_insert(0);
        *nth += 1;
        report.require(copies.is_empty() || *nth <= takers, lease.from, || {
            format!(
                "token {} is grant {nth} to a request of which only {takers} copies may have had one",
                lease.revision
            )
        });
        adopted += copies
            .iter()
            .filter(|it| lease.from < it.arrived && it.arrived < lease.until)
            .count();
        let earlier = copies.iter().filter(|it| it.arrived < lease.from);
        unnoticed += earlier
            .filter(|it| it.answer.is_some() && said(it) == Outcome::Unknown)
            .count();
    }
    report.count("repeats of an acquire that had been granted", adopted);
    report.count("grants to a call that answered unknown", unnoticed);
}
