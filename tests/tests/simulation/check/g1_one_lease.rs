//! G1: a resource has at most one lease, and every answer was true at some moment during its call.

use leasegate_client::transport::{Call, Reply};
use leasegate_proto::v1::Lease;

use super::{Evidence, LeaseCall, Report};

pub(super) fn check(evidence: &Evidence, report: &mut Report) {
    let truth = &evidence.truth;
    for lease in truth.leases() {
        report.require(lease.from < lease.until, lease.from, || {
            format!(
                "{} was granted twice as token {}",
                lease.resource, lease.revision
            )
        });
    }
    for call in evidence.lease_calls() {
        report.require(was_true(evidence, &call), call.answered, || {
            format!("{:?} was never the answer to {:?}", call.reply, call.call)
        });
    }

    let busy = |call: &LeaseCall| matches!(call.reply, Reply::Acquire(reply) if !reply.granted);
    report.count("grants", truth.leases().count());
    report.count(
        "acquires refused as busy",
        evidence.lease_calls().filter(busy).count(),
    );
    let commits = evidence.history.commits.iter();
    report.count(
        "batches of several writes",
        commits.filter(|it| it.transactions > 1).count(),
    );
}

fn was_true(evidence: &Evidence, call: &LeaseCall) -> bool {
    let (truth, from, until) = (&evidence.truth, call.arrived, call.answered);
    let span = |resource: &str, token| truth.lease(resource, token);
    let was_held =
        |resource: &str, token| span(resource, token).is_some_and(|it| it.overlaps(from, until));
    let had_ended =
        |resource: &str, token| span(resource, token).is_some_and(|it| it.until < until);
    let is_as_stored = |lease: &Lease| {
        let holder = span(&lease.resource, lease.token).map(|it| &it.record.holder);
        was_held(&lease.resource, lease.token) && holder == Some(&lease.holder)
    };
    let was_free = |resource: &str| {
        // It is free throughout, or from the end of a lease that was not handed straight on.
        let mut covered = from;
        for lease in truth.leases_of(resource) {
            if lease.from <= covered && covered < lease.until {
                covered = lease.until;
            }
        }
        covered < until
    };
    match (call.call, call.reply) {
        (Call::Acquire(asked), Reply::Acquire(reply)) => match (&reply.lease, &reply.current) {
            (Some(own), _) => {
                let owner = span(&own.resource, own.token).map(|it| &it.record.request_id);
                is_as_stored(own) && owner == Some(&asked.request_id)
            }
            (None, Some(rival)) => is_as_stored(rival),
            (None, None) => {
                let mut spans = truth
                    .spans
                    .iter()
                    .filter(|it| it.resource == asked.resource);
                spans.any(|it| !it.is_lease() && it.overlaps(from, until))
            }
        },
        (Call::Renew(asked), Reply::Renew(reply)) if reply.renewed => {
            was_held(&asked.resource, asked.token)
        }
        (Call::Renew(asked), Reply::Renew(_)) => had_ended(&asked.resource, asked.token),
        (Call::Check(asked), Reply::Check(reply)) => match &reply.current {
            Some(lease) => {
                is_as_stored(lease) && reply.held == [0, lease.token].contains(&asked.token)
            }
            None => was_free(&asked.resource) && !reply.held,
        },
        (Call::Release(asked), Reply::Release(reply)) => {
            had_ended(&asked.resource, asked.token)
                && (!reply.released || was_held(&asked.resource, asked.token))
        }
        (Call::Revoke(asked), Reply::Revoke(reply)) => {
            had_ended(&asked.resource, asked.token)
                && (!reply.revoked || was_held(&asked.resource, asked.token))
        }
        _ => true,
    }
}
