//! G1: a resource has one exclusive lease, or shared ones within their limits; several leases are
//! granted together; and every answer was true at some moment during its call.

use leasegate_client::transport::{Call, Reply};
use leasegate_proto::v1::Lease;
use leasegate_tests::asserts::may_coexist;

use super::{Evidence, LeaseCall, Report};
use crate::truth::Span;

pub(super) fn check(evidence: &Evidence, report: &mut Report) {
    let truth = &evidence.truth;
    for lease in truth.leases() {
        report.require(lease.from < lease.until, lease.from, || {
            format!(
                "{} was granted twice as token {}",
                lease.resource, lease.revision
            )
        });
        let occupants = Vec::from_iter(truth.occupants(&lease.resource, lease.from));
        report.require(
            may_coexist(occupants.iter().map(|it| it.sharing())),
            lease.from,
            || {
                let records = Vec::from_iter(occupants.iter().map(|it| (it.part, it.sharing())));
                format!("{} has too many holders: {records:?}", lease.resource)
            },
        );
        report.count(
            "grants beside another holder",
            usize::from(occupants.len() > 1),
        );
        report.count(
            "grants that fill a limit",
            usize::from(lease.sharing() == Some(occupants.len() as u32)),
        );
        let together = occupants.iter().filter(|it| it.from == lease.from).count();
        report.count("shared leases granted together", usize::from(together > 1));

        let mut asked = evidence
            .history
            .exchanges
            .iter()
            .filter_map(|it| it.request.acquires());
        let resources = asked
            .find(|(id, _)| **id == lease.record.request_id)
            .map_or(&[][..], |it| it.1);
        let is_twin = |it: &Span| it.record.same_request(&lease.record);
        let whole = resources
            .iter()
            .all(|it| truth.lease(it, lease.revision).is_some_and(is_twin));
        report.require(whole, lease.from, || {
            format!("{resources:?} were granted in part")
        });
        report.count("grants of several leases", usize::from(resources.len() > 1));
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
    let is_own = |own: &Lease, request_id: &String| {
        let owner = span(&own.resource, own.token).map(|it| &it.record.request_id);
        is_as_stored(own) && owner == Some(request_id)
    };
    let was_busy = |resource: &str, rival: &Option<Lease>| match rival {
        Some(rival) => is_as_stored(rival) && rival.resource == resource,
        None => {
            let mut spans = truth.spans.iter().filter(|it| it.resource == resource);
            spans.any(|it| !it.is_lease() && it.overlaps(from, until))
        }
    };
    match (call.call, call.reply) {
        (Call::Acquire(asked), Reply::Acquire(reply)) => match &reply.lease {
            Some(own) => is_own(own, &asked.request_id) && own.shared == asked.shared,
            None => was_busy(&asked.resource, &reply.current),
        },
        (Call::AcquireAll(asked), Reply::AcquireAll(reply)) if reply.granted => {
            reply
                .leases
                .iter()
                .map(|it| &it.resource)
                .eq(&asked.resources)
                && reply.leases.iter().all(|it| is_own(it, &asked.request_id))
        }
        (Call::AcquireAll(_), Reply::AcquireAll(reply)) => {
            was_busy(&reply.busy_resource, &reply.current)
        }
        (Call::Renew(asked), Reply::Renew(reply)) if reply.renewed => {
            was_held(&asked.resource, asked.token)
        }
        (Call::Renew(asked), Reply::Renew(_)) => had_ended(&asked.resource, asked.token),
        (Call::Check(asked), Reply::Check(reply)) => match &reply.current {
            Some(lease) => {
                is_as_stored(lease)
                    && reply.held == [0, lease.token].contains(&asked.token)
                    && (reply.held || had_ended(&asked.resource, asked.token))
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
