//! One resource's lease calls: linearizable, with rising tokens, final loss and no early expiry.

use std::collections::HashMap;
use std::time::Duration;

use super::linearizable::{self, Model};
use crate::history::{Call, Time};

pub const TTL: Duration = Duration::from_millis(1000);

/// A lease as an answer showed it. Each Acquire uses a holder of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Seen {
    pub holder: u64,
    pub token: i64,
}

/// A call and its answer. One that was refused outright is left out, so it must have no effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LeaseOp {
    /// If the outcome is unknown, the token is 0.
    Granted(Seen),
    /// From a Check, or from an Acquire that met a rival.
    Saw(Option<Seen>),
    Renewed(i64),
    Released(i64),
    Revoked(i64),
    /// A Renew, Release or Revoke was told that this token is not held.
    NotHeld(i64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Lease {
    /// Of the latest grant.
    holder: u64,
    token: i64,
    held: bool,
    /// Its holder may count on it until then, unless it has released.
    safe_until: Time,
}

impl Model for Lease {
    type Op = LeaseOp;

    fn step(&self, call: &Call<LeaseOp>) -> Option<Self> {
        let holds = |token| self.held && self.token == token;
        let may_have_expired = call.answered.is_none_or(|by| by >= self.safe_until);
        let ended = Self {
            held: false,
            ..*self
        };
        let free = (!self.held || may_have_expired).then_some(ended);
        match call.op {
            LeaseOp::Granted(Seen { holder, token }) => (may_have_expired && token > self.token)
                .then_some(Self {
                    holder,
                    token,
                    held: true,
                    safe_until: call.sent + TTL,
                }),
            LeaseOp::Saw(Some(seen)) => {
                (holds(seen.token) && seen.holder == self.holder).then_some(*self)
            }
            LeaseOp::Saw(None) => free,
            LeaseOp::Renewed(token) => holds(token).then_some(Self {
                safe_until: self.safe_until.max(call.sent + TTL),
                ..*self
            }),
            LeaseOp::Released(token) => holds(token).then_some(Self {
                safe_until: Time::ZERO,
                ..ended
            }),
            LeaseOp::Revoked(token) => holds(token).then_some(ended),
            LeaseOp::NotHeld(token) if holds(token) => free,
            LeaseOp::NotHeld(_) => Some(*self),
        }
    }

    fn outdates(&self, op: &LeaseOp) -> bool {
        match *op {
            LeaseOp::Released(token) | LeaseOp::Revoked(token) => {
                token < self.token || (token == self.token && !self.held)
            }
            // A renewal that nobody heard of promised nothing.
            _ => true,
        }
    }
}

pub fn check(calls: &[Call<LeaseOp>]) -> Result<(), String> {
    // An Acquire of unknown outcome matters only if its lease was seen, and it was granted by then.
    let mut sightings = HashMap::new();
    for call in calls {
        if let (LeaseOp::Saw(Some(seen)), Some(when)) = (call.op, call.answered) {
            let first = sightings.entry(seen.holder).or_insert((when, seen));
            first.0 = when.min(first.0);
        }
    }
    let resolve = |call: &Call<LeaseOp>| match (call.op, call.answered) {
        (LeaseOp::Granted(asked), None) => sightings.get(&asked.holder).map(|&(when, seen)| Call {
            sent: call.sent,
            answered: Some(when),
            op: LeaseOp::Granted(seen),
        }),
        _ => Some(call.clone()),
    };
    let never_held = Lease {
        holder: 0,
        token: 0,
        held: false,
        safe_until: Time::ZERO,
    };
    linearizable::check(
        never_held,
        &Vec::from_iter(calls.iter().filter_map(resolve)),
    )
}

mod tests {
    use super::LeaseOp::*;
    use super::*;
    use crate::history::call;

    const A: Seen = Seen {
        holder: 1,
        token: 5,
    };
    const B: Seen = Seen {
        holder: 2,
        token: 9,
    };
    const B_UNKNOWN: Seen = Seen { token: 0, ..B };

    fn after_a_grant(rest: &[Call<LeaseOp>]) -> Result<(), String> {
        check(&[&[call(0, 10, Granted(A))], rest].concat())
    }

    #[test]
    fn overlaps_expiry_and_unknown_outcomes_pass() {
        for history in [
            vec![call(20, 50, Granted(B)), call(30, 60, Released(5))],
            vec![call(900, 1000, Granted(B)), call(1100, 1110, NotHeld(5))],
            vec![call(20, None, Released(5)), call(30, 40, Saw(Some(A)))],
            vec![
                call(20, None, Released(5)),
                call(30, 40, Saw(Some(A))),
                call(50, 60, Saw(None)),
            ],
            vec![
                call(20, None, Granted(B_UNKNOWN)),
                call(2000, 2010, Saw(None)),
                call(3000, 3010, Saw(Some(B))),
            ],
        ] {
            assert_eq!(after_a_grant(&history), Ok(()));
        }
    }

    #[test]
    fn each_kind_of_violation_is_refused() {
        let lower = Seen { token: 4, ..B };
        for (violation, history) in [
            ("two holders", vec![call(20, 30, Granted(B))]),
            ("a falling token", vec![call(2000, 2010, Granted(lower))]),
            (
                "a stale read",
                vec![call(20, 30, Released(5)), call(40, 50, Saw(Some(A)))],
            ),
            (
                "a revival",
                vec![call(2000, 2010, NotHeld(5)), call(2020, 2030, Renewed(5))],
            ),
            (
                "an ignored renewal",
                vec![call(900, 910, Renewed(5)), call(1200, 1210, Saw(None))],
            ),
            (
                "a grant right after a revoke",
                vec![call(20, 30, Revoked(5)), call(40, 50, Granted(B))],
            ),
            (
                "a refused Acquire that landed",
                vec![call(2000, 2010, Saw(Some(B)))],
            ),
            (
                "an effect before its cause",
                vec![call(20, 30, Saw(None)), call(40, None, Released(5))],
            ),
        ] {
            assert!(after_a_grant(&history).is_err(), "{violation} passed");
        }
    }
}
