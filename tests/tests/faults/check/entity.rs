//! One entity's reads and alters: a linearizable register with compare-and-set.

use super::linearizable::{self, Model};
use crate::history::Call;

/// Each alter writes a body of its own. A new entity is at version 1, with body 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Value {
    pub version: i64,
    pub body: u64,
}

const NEW: Value = Value {
    version: 1,
    body: 0,
};

/// A call and its answer. One that was refused outright is left out, so it must have no effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EntityOp {
    Read(Value),
    /// It expected the version before this one.
    Wrote(Value),
    /// It was told that the entity is not at this version.
    Conflict(i64),
}

impl Model for Value {
    type Op = EntityOp;

    fn step(&self, call: &Call<EntityOp>) -> Option<Self> {
        match call.op {
            EntityOp::Read(value) => (value == *self).then_some(value),
            EntityOp::Wrote(value) => (value.version == self.version + 1).then_some(value),
            EntityOp::Conflict(expected) => (expected != self.version).then_some(*self),
        }
    }

    fn outdates(&self, op: &EntityOp) -> bool {
        !matches!(op, EntityOp::Wrote(value) if value.version > self.version)
    }
}

pub fn check(calls: &[Call<EntityOp>]) -> Result<(), String> {
    linearizable::check(NEW, calls)
}

mod tests {
    use super::EntityOp::*;
    use super::*;
    use crate::history::call;

    const X: Value = Value {
        version: 2,
        body: 7,
    };
    const Y: Value = Value {
        version: 2,
        body: 8,
    };

    #[test]
    fn a_write_of_unknown_outcome_may_land_late_or_never() {
        let doubts = [
            call(0, None, Wrote(X)),
            call(0, None, Wrote(Y)),
            call(10, 20, Read(NEW)),
        ];
        assert_eq!(check(&doubts), Ok(()));
        let landed = [call(30, 40, Conflict(1)), call(50, 60, Read(Y))];
        assert_eq!(check(&[&doubts[..], &landed].concat()), Ok(()));
    }

    #[test]
    fn each_kind_of_violation_is_refused() {
        for (violation, history) in [
            (
                "two winners",
                vec![call(0, 10, Wrote(X)), call(0, 10, Wrote(Y))],
            ),
            (
                "a lost write",
                vec![call(0, 10, Wrote(X)), call(20, 30, Read(NEW))],
            ),
            ("a refused write that landed", vec![call(20, 30, Read(X))]),
            ("a conflict with nobody", vec![call(0, 10, Conflict(1))]),
            (
                "a write that came and went",
                vec![
                    call(0, None, Wrote(X)),
                    call(10, 20, Read(X)),
                    call(30, 40, Read(NEW)),
                ],
            ),
        ] {
            assert!(check(&history).is_err(), "{violation} passed");
        }
    }

    #[test]
    fn a_violation_is_found_at_the_end_of_a_long_history_full_of_doubt() {
        let mut history = Vec::new();
        for round in 0..5000 {
            let (at, version) = (round * 100, round as i64 + 2);
            let value = Value { version, body: 1 };
            history.push(call(at, None, Wrote(Value { version, body: 2 })));
            history.push(call(at, None, Wrote(value)));
            history.extend((0..3).map(|_| call(at, at + 50, Read(value))));
        }
        assert_eq!(check(&history), Ok(()));
        history.push(call(600_000, 600_001, Read(NEW)));
        assert!(check(&history).unwrap_err().contains("600.001s"));
    }
}
