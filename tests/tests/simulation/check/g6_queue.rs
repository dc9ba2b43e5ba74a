//! G6: waiters are served in arrival order, and whatever is no longer kept alive clears in its time.

use leasegate::lease::keys::Part;
use leasegate::lease::limits::WAITER_LIFE;
use leasegate_client::transport::Call;

use super::{Evidence, Report};
use crate::history::{Exchange, Request, Stamp};
use crate::plan::{Fault, Millis, Plan, SIDECARS};
use crate::truth::Span;

/// A sidecar's stagger, a relisting, and a slow clock.
const SLACK: Millis = 700;
/// How long a call that a fault has hit can still hang after it.
const SETTLE: Millis = 400;

pub(super) fn check(evidence: &Evidence, report: &mut Report) {
    order(evidence, report);
    places(evidence, report);
    clearing(evidence, report);
}

fn order(evidence: &Evidence, report: &mut Report) {
    let truth = &evidence.truth;
    let mut contested = 0;
    for lease in truth.leases() {
        let waits = |it: &&Span| {
            let queued = it.from < lease.from && lease.from <= it.until;
            queued && matches!(it.part, Part::Waiter(_)) && it.resource == lease.resource
        };
        let queue: Vec<_> = truth.spans.iter().filter(waits).collect();
        contested += usize::from(queue.len() > 1);
        if let Some(first) = queue.iter().min_by_key(|it| (it.revision, it.part)) {
            report.require(first.record.same_request(&lease.record), lease.from, || {
                let (winner, first) = (&lease.record.holder, &first.record.holder);
                format!("{winner} was granted {} ahead of {first}", lease.resource)
            });
        }
    }
    report.count("grants with several waiters", contested);
}

/// `order` takes the queue as it finds it, so it would pass a waiter that was sent to the back.
fn places(evidence: &Evidence, report: &mut Report) {
    let (exchanges, mut long_waits) = (&evidence.history.exchanges, 0);
    for exchange in exchanges {
        let (Request::Lease(Call::Acquire(call)), Some((answered, _))) =
            (&exchange.request, &exchange.answer)
        else {
            continue;
        };
        let time = exchange.arrived.ms.saturating_sub(SETTLE)..answered.ms + 1;
        let hits = |it: &Fault| it.kind.hits_sidecar(exchange.sidecar) && it.overlaps(&time);
        let same_request = |it: &&Exchange| match &it.request {
            Request::Lease(Call::Acquire(other)) => other.request_id == call.request_id,
            Request::Lease(Call::Withdraw(other)) => other.request_id == call.request_id,
            _ => false,
        };
        if evidence.plan.faults.iter().any(hits)
            || exchanges.iter().filter(same_request).count() > 1
        {
            continue;
        }
        let is_own = |it: &&Span| {
            matches!(it.part, Part::Waiter(_)) && it.record.request_id == call.request_id
        };
        let places = evidence.truth.spans.iter().filter(is_own).count();
        report.require(places <= 1, *answered, || {
            format!(
                "{} lost its place while it waited on a healthy sidecar",
                call.holder
            )
        });
        long_waits +=
            usize::from(answered.ms - exchange.arrived.ms > WAITER_LIFE.as_millis() as Millis);
    }
    report.count("undisturbed waits longer than a waiter's life", long_waits);
}

fn clearing(evidence: &Evidence, report: &mut Report) {
    let (mut leases, mut waiters) = (0, 0);
    for span in &evidence.truth.spans {
        let is_waiter = matches!(span.part, Part::Waiter(_));
        let life = if is_waiter {
            WAITER_LIFE
        } else {
            span.record.ttl()
        };
        let life = life.as_millis() as Millis;
        let due =
            |sidecar| first_healthy_spell(evidence.plan, sidecar, span.touched.ms, life + SLACK);
        let due = (0..SIDECARS).map(due).min().unwrap();
        let cleared = span.until.ms.min(evidence.history.end);
        report.require(
            cleared <= due,
            Stamp {
                ms: due,
                ..span.from
            },
            || {
                let (part, resource, touched) = (span.part, &span.resource, span.touched.ms);
                format!(
                    "{part:?} of {resource} was last kept alive at {touched} ms, and is still there"
                )
            },
        );
        let expired = cleared - span.touched.ms >= life * 99 / 100;
        leases += usize::from(expired && span.is_lease());
        waiters += usize::from(expired && is_waiter);
    }
    report.count("leases that expired", leases);
    report.count("waiters that expired", waiters);
}

/// The end of the first spell of this length, from `start` on, in which no fault hits the sidecar.
fn first_healthy_spell(plan: &Plan, sidecar: usize, mut start: Millis, length: Millis) -> Millis {
    for fault in plan
        .faults
        .iter()
        .filter(|fault| fault.kind.hits_sidecar(sidecar))
    {
        if fault.during.start < start + length {
            start = start.max(fault.during.end + SETTLE);
        }
    }
    start + length
}
