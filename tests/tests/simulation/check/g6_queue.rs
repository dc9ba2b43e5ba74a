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
        let with_it = |it: &&Span| it.from == lease.from && it.revision < lease.revision;
        let just_before = Vec::from_iter(truth.leases_of(&lease.resource).filter(with_it));
        let waits = |it: &&Span| {
            let queued = it.from < lease.from
                && lease.from <= it.until
                && !just_before
                    .iter()
                    .any(|other| other.record.same_request(&it.record));
            queued && matches!(it.part, Part::Waiter(_)) && it.resource == lease.resource
        };
        let queue: Vec<_> = truth.spans.iter().filter(waits).collect();
        contested += usize::from(queue.len() > 1);
        let is_mixed = queue
            .iter()
            .any(|it| it.record.shared != lease.record.shared);
        report.count(
            "grants with waiters of the other kind",
            usize::from(is_mixed),
        );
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
        let (Some((request_id, resources)), Some((answered, _))) =
            (exchange.request.acquires(), &exchange.answer)
        else {
            continue;
        };
        let time = exchange.arrived.ms.saturating_sub(SETTLE)..answered.ms + 1;
        let hits = |it: &Fault| it.kind.hits_sidecar(exchange.sidecar) && it.overlaps(&time);
        let same_request = |it: &&Exchange| match &it.request {
            Request::Lease(Call::Withdraw(other)) => other.request_id == *request_id,
            other => other.acquires().is_some_and(|(id, _)| id == request_id),
        };
        if evidence.plan.faults.iter().any(hits)
            || exchanges.iter().filter(same_request).count() > 1
        {
            continue;
        }
        let is_own =
            |it: &&Span| matches!(it.part, Part::Waiter(_)) && it.record.request_id == *request_id;
        let places = evidence.truth.spans.iter().filter(is_own).count();
        report.require(places <= resources.len(), *answered, || {
            format!("{request_id} lost its place while it waited on a healthy sidecar")
        });
        long_waits +=
            usize::from(answered.ms - exchange.arrived.ms > WAITER_LIFE.as_millis() as Millis);
    }
    report.count("undisturbed waits longer than a waiter's life", long_waits);
}

fn clearing(evidence: &Evidence, report: &mut Report) {
    let (truth, mut leases, mut waiters) = (&evidence.truth, 0, 0);
    for span in &truth.spans {
        let is_waiter = matches!(span.part, Part::Waiter(_));
        let (life, mut alive) = match span.part {
            Part::Waiter(_) => (WAITER_LIFE.as_millis() as Millis, span.touched.ms),
            _ if span.record.is_marker() => {
                let slots = truth.occupants(&span.resource, span.from);
                (
                    100,
                    slots
                        .map(|it| last_of_slot(evidence, it))
                        .fold(span.from.ms, Ord::max),
                )
            }
            _ => (span.record.ttl().as_millis() as Millis, span.touched.ms),
        };
        let beats = (truth.presences.iter())
            .filter(|(id, at)| *id == span.record.presence && *at < span.until);
        alive = beats
            .map(|(_, at)| at.ms)
            .fold(alive, Ord::max)
            .min(evidence.history.end);
        let spell = |sidecar, from| first_healthy_spell(evidence.plan, sidecar, from, life + SLACK);
        let by_anyone = (0..SIDECARS).map(|it| spell(it, alive)).min().unwrap();
        // A presence beats on for other waiters, so its own sidecar must clear this one.
        let calls = evidence.history.exchanges.iter().filter(|it| {
            let is_its = |(id, _): (&String, _)| *id == span.record.request_id;
            it.sidecar == span.sidecar
                && it.arrived < span.until
                && it.request.acquires().is_some_and(is_its)
        });
        let left = calls
            .map(|it| it.ended.ms.min(evidence.history.end))
            .max()
            .filter(|_| span.record.presence != 0);
        let left = left.map(|it| it.max(span.touched.ms));
        let due = left.map_or(by_anyone, |it| by_anyone.min(spell(span.sidecar, it)));
        report.count(
            "places that their own sidecar cleared",
            usize::from(left.is_some_and(|it| it + life * 99 / 100 <= span.until.ms && it < alive)),
        );
        report.count(
            "places that a presence kept past their life",
            usize::from(alive > span.touched.ms + life && is_waiter),
        );
        let cleared = span.until.ms.min(evidence.history.end);
        report.require(
            cleared <= due,
            Stamp {
                ms: due,
                ..span.from
            },
            || {
                let (part, resource, touched) = (span.part, &span.resource, alive);
                format!(
                    "{part:?} of {resource} was last kept alive at {touched} ms, and is still there"
                )
            },
        );
        let expired = cleared.saturating_sub(alive) >= life * 99 / 100;
        leases += usize::from(expired && span.is_lease());
        waiters += usize::from(expired && is_waiter);
    }
    report.count("leases that expired", leases);
    report.count("waiters that expired", waiters);
}

/// When a shared slot was given up, which after a revoke is the end of its closure.
fn last_of_slot(evidence: &Evidence, slot: &Span) -> Millis {
    let is_same = |it: &&Span| {
        it.resource == slot.resource
            && matches!(it.part, Part::Closed(_))
            && it.from == slot.until
            && it.record.same_request(&slot.record)
    };
    let closure = evidence.truth.spans.iter().find(is_same);
    closure.unwrap_or(slot).until.ms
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
