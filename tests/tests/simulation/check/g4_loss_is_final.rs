//! G4: a token that a sidecar has called ended, and a guard that has reported loss, stay so.

use std::collections::BTreeMap;

use leasegate_client::transport::{Call, Reply};

use super::{Evidence, LeaseCall, Report};

pub(super) fn check(evidence: &Evidence, report: &mut Report) {
    let mut ended = BTreeMap::new();
    for call in evidence.lease_calls() {
        if let Some((lease, false)) = verdict(&call) {
            let first = ended.entry(lease).or_insert(call.answered);
            *first = call.answered.min(*first);
        }
    }
    let mut asked_again = 0;
    for call in evidence.lease_calls() {
        if let Some((lease, held)) = verdict(&call)
            && ended.get(&lease).is_some_and(|said| *said < call.arrived)
        {
            asked_again += 1;
            report.require(!held, call.answered, || format!("{lease:?} is held again"));
        }
    }
    report.count("calls with a token that had been called ended", asked_again);

    let mut looked_again = 0;
    for hold in &evidence.history.holds {
        for (at, held) in hold.looks.iter().skip_while(|(_, held)| *held).skip(1) {
            looked_again += 1;
            report.require(!held, *at, || {
                format!("the guard with token {} holds again", hold.token)
            });
        }
    }
    report.count("looks at a guard that had reported loss", looked_again);
}

/// The lease that an answer is about, and whether it says that the lease is held.
fn verdict<'a>(call: &LeaseCall<'a>) -> Option<((&'a str, i64), bool)> {
    Some(match (call.call, call.reply) {
        (Call::Renew(it), Reply::Renew(reply)) => ((&it.resource, it.token), reply.renewed),
        (Call::Check(it), Reply::Check(reply)) if it.token > 0 => {
            ((&it.resource, it.token), reply.held)
        }
        (Call::Release(it), Reply::Release(_)) => ((&it.resource, it.token), false),
        (Call::Revoke(it), Reply::Revoke(_)) => ((&it.resource, it.token), false),
        (Call::Acquire(it), Reply::Acquire(reply)) => (
            (
                &it.resource,
                reply.lease.as_ref().or(reply.current.as_ref())?.token,
            ),
            true,
        ),
        _ => return None,
    })
}
