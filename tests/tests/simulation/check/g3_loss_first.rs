//! G3: no guard says "held" once the store has granted its slot to another, `revoke --now` aside.
//! A Paimon writer has no guard, so its lease must last as long as it was told.

use leasegate_tests::asserts::may_coexist;

use super::{Evidence, Report};
use crate::history::{Answer, Exchange, Outcome, Request};
use crate::truth::Span;

pub(super) fn check(evidence: &Evidence, report: &mut Report) {
    guards(evidence, report);
    commit_leases(evidence, report);
}

fn commit_leases(evidence: &Evidence, report: &mut Report) {
    let (exchanges, mut outlived) = (&evidence.history.exchanges, 0);
    for lock in exchanges {
        let (Request::Lock(user), Some((answered, Answer::Locked(millis)))) =
            (&lock.request, &lock.answer)
        else {
            continue;
        };
        let leases = evidence.truth.leases();
        let own =
            leases.filter(|it| it.record.holder == *user && it.overlaps(lock.arrived, *answered));
        let Some(lease) = own.last() else {
            report.require(false, *answered, || format!("{user} has no commit lease"));
            continue;
        };
        let may_have_ended_it = |it: &Exchange| {
            let is_own =
                matches!(&it.request, Request::Commit(_, by) | Request::Unlock(by) if by == user);
            let settled = it.answer.as_ref().is_some_and(|(at, answer)| {
                *at < lock.arrived && !matches!(answer, Answer::Outcome(Outcome::Unknown))
            });
            is_own && it.arrived < lease.until && !settled
        };
        if exchanges.iter().any(may_have_ended_it) {
            continue;
        }
        // The writer's clock may be 1% slow.
        let promised = lock.arrived.ms + millis * 100 / 99;
        report.require(lease.until.ms >= promised, lease.until, || {
            format!("the commit lease of {user} was promised until {promised} ms")
        });
        outlived += 1;
    }
    report.count("commit leases that their writer left to expire", outlived);
}

fn guards(evidence: &Evidence, report: &mut Report) {
    let (truth, mut superseded, mut revoked) = (&evidence.truth, [0; 2], [0; 2]);
    for next in truth.leases() {
        let (resource, new) = (&next.resource, next.revision);
        let live = truth
            .occupants(resource, next.from)
            .filter(|it| it.is_lease());
        let mut holders = Vec::from_iter(live.map(Span::sharing));
        for hold in evidence
            .history
            .holds
            .iter()
            .filter(|it| it.resource == *resource)
        {
            let ended = truth
                .lease(resource, hold.token)
                .filter(|it| it.until <= next.from);
            let look = hold.looks.iter().find(|(at, _)| *at > next.from);
            let (Some(ended), Some(&(at, held))) = (ended, look) else {
                continue;
            };
            let revoke = evidence.revoked(resource, hold.token);
            if held && revoke != Some(true) {
                holders.push(ended.sharing());
                report.require(may_coexist(holders.clone()), at, || {
                    let old = hold.token;
                    format!(
                        "the guard of {resource} with token {old} holds, though {new} was granted"
                    )
                });
            }
            let kind = usize::from(ended.record.shared);
            superseded[kind] += usize::from(revoke.is_none());
            revoked[kind] += usize::from(revoke == Some(false));
        }
    }
    report.count(
        "live guards whose lease expired and passed on",
        superseded[0],
    );
    report.count(
        "live guards whose lease was revoked and passed on",
        revoked[0],
    );
    report.count(
        "live guards whose shared lease expired before a grant",
        superseded[1],
    );
    report.count(
        "live guards whose shared lease was revoked before a grant",
        revoked[1],
    );
}
