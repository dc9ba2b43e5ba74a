//! G3: no guard says "held" once the store has granted its resource to another, `revoke --now` aside.
//! A Paimon writer has no guard, so its lease must last as long as it was told.

use super::{Evidence, Report};
use crate::history::{Answer, Exchange, Outcome, Request};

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
    let (mut superseded, mut revoked) = (0, 0);
    for hold in &evidence.history.holds {
        let mut leases = evidence.truth.leases_of(&hold.resource);
        let Some(next) = leases.find(|lease| lease.revision > hold.token) else {
            continue;
        };
        let revoke = evidence.revoked(&hold.resource, hold.token);
        let Some(&(at, held)) = hold.looks.iter().find(|(at, _)| *at > next.from) else {
            continue;
        };
        report.require(!held || revoke == Some(true), at, || {
            let (resource, old, new) = (&hold.resource, hold.token, next.revision);
            format!("the guard of {resource} with token {old} holds, though {new} was granted")
        });
        superseded += usize::from(revoke.is_none());
        revoked += usize::from(revoke == Some(false));
    }
    report.count("live guards whose lease expired and passed on", superseded);
    report.count("live guards whose lease was revoked and passed on", revoked);
}
