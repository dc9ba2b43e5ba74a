//! G3: no guard says "held" once the store has granted its resource to another, `revoke --now` aside.

use super::{Evidence, Report};

pub(super) fn check(evidence: &Evidence, report: &mut Report) {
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
