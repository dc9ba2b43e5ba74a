//! G5: a write lands only while its writer's lease is the entity's, or with token 0 while none is.
//! A Paimon commit needs its turn, unless nobody holds or awaits one.
//! No lease can fence an upstream, so there a commit is only never sent once its lease has run out.

use super::{Evidence, Report};
use crate::history::Request;
use crate::truth::Span;

pub(super) fn check(evidence: &Evidence, report: &mut Report) {
    let (truth, exchanges) = (&evidence.truth, &evidence.history.exchanges);
    let (mut fenced, mut commits, mut unopposed) = (0, 0, 0);
    for landed in &truth.landed {
        let Some(resource) = &landed.resource else {
            continue;
        };
        // The lease that the transaction found. A Paimon commit ends it at the same moment.
        let at = landed.commit.at;
        let lease = truth
            .leases_of(resource)
            .find(|it| it.from < at && at <= it.until);
        let is_entitled = exchanges
            .iter()
            .find_map(|exchange| match &exchange.request {
                Request::Write(tag, token) if *tag == landed.tag => {
                    fenced += usize::from(*token > 0);
                    Some(lease.map_or(0, |it| it.revision) == *token)
                }
                Request::Commit(tag, _)
                    if *tag == landed.tag && evidence.plan.upstream.is_some() =>
                {
                    Some(true)
                }
                Request::Commit(tag, user) if *tag == landed.tag => {
                    let is_there = |it: &Span| it.from < at && at <= it.until;
                    let was_free =
                        !(truth.spans.iter()).any(|it| it.resource == *resource && is_there(it));
                    let in_turn =
                        lease.is_some_and(|it| it.record.holder == *user && it.until == at);
                    commits += usize::from(in_turn);
                    unopposed += usize::from(was_free);
                    Some(in_turn || was_free)
                }
                _ => None,
            });
        report.require(is_entitled == Some(true), at, || {
            let lease = lease.map(|it| (&it.record.holder, it.revision));
            format!("{} landed while the lease was {lease:?}", landed.tag)
        });
    }

    for (at, user) in &evidence.history.forwarded {
        let own = truth.leases().filter(|it| it.record.holder == *user);
        // The writer's own later call may have ended it sooner.
        let ran_out = |it: &Span| it.until < *at && it.has_expired();
        let lease = own.take_while(|it| it.from < *at).last();
        report.require(!lease.is_none_or(ran_out), *at, || {
            format!("a commit of {user} was sent upstream after {lease:?}")
        });
    }
    report.count("commits sent upstream", evidence.history.forwarded.len());

    let overtaken = exchanges.iter().filter(|exchange| {
        let (Request::Write(_, token), Some((answered, _))) = (&exchange.request, &exchange.answer)
        else {
            return false;
        };
        let ended_meanwhile = |until| exchange.arrived < until && until < *answered;
        truth
            .leases()
            .any(|it| it.revision == *token && ended_meanwhile(it.until))
    });
    report.count("writes that landed under a lease", fenced);
    report.count("Paimon commits that landed in their turn", commits);
    report.count("Paimon commits that needed no turn", unopposed);
    report.count(
        "writes whose lease ended while the sidecar had them",
        overtaken.count(),
    );
}
