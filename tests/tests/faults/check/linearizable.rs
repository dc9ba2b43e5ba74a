//! Searches for one order of the calls that agrees with real time and with a model.

use std::collections::HashSet;
use std::fmt::Debug;
use std::hash::Hash;

use crate::history::{Call, Time};

/// The state of one object.
pub trait Model: Debug + Clone + Eq + Hash {
    type Op: Debug;

    /// The state after the call, unless the call cannot have had its outcome in this state.
    fn step(&self, call: &Call<Self::Op>) -> Option<Self>;

    /// Whether a call of unknown outcome can never take effect from here on.
    fn outdates(&self, op: &Self::Op) -> bool;
}

/// A point in the search.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Point<M> {
    state: M,
    /// The calls before this one have begun.
    begun: usize,
    /// Those of them that have no place in the order yet.
    open: Vec<usize>,
}

/// Every answered call must get a place. One of unknown outcome may, at any time after it was sent.
pub fn check<M: Model>(initial: M, calls: &[Call<M::Op>]) -> Result<(), String> {
    let mut calls: Vec<_> = calls.iter().collect();
    calls.sort_by_key(|call| call.sent);
    let start = Point {
        state: initial,
        begun: 0,
        open: Vec::new(),
    };
    let mut furthest = (Time::ZERO, start.clone());
    let (mut stack, mut seen) = (vec![start], HashSet::new());
    while let Some(mut point) = stack.pop() {
        let Some(horizon) = point.begin_calls(&calls) else {
            return Ok(());
        };
        if !seen.insert(point.clone()) {
            continue;
        }
        for (position, &index) in point.open.iter().enumerate().rev() {
            if let Some(state) = point.state.step(calls[index]) {
                let (begun, mut open) = (point.begun, point.open.clone());
                open.remove(position);
                stack.push(Point { state, begun, open });
            }
        }
        if horizon >= furthest.0 {
            furthest = (horizon, point);
        }
    }
    let (when, Point { state, open, .. }) = furthest;
    let open: String = open
        .iter()
        .map(|&index| format!("\n  {:?}", calls[index]))
        .collect();
    Err(format!(
        "not linearizable at {when:?}: no order fits from {state:?}, with{open}"
    ))
}

impl<M: Model> Point<M> {
    /// Opens the calls sent before the first answer that is still owed, and gives that answer's
    /// time. `None` means that none is owed.
    fn begin_calls(&mut self, calls: &[&Call<M::Op>]) -> Option<Time> {
        let mut horizon = self
            .open
            .iter()
            .filter_map(|&index| calls[index].answered)
            .min();
        while let Some(call) = calls.get(self.begun) {
            if horizon.is_some_and(|horizon| call.sent > horizon) {
                break;
            }
            horizon = horizon.into_iter().chain(call.answered).min();
            self.open.push(self.begun);
            self.begun += 1;
        }
        let matters =
            |call: &Call<M::Op>| call.answered.is_some() || !self.state.outdates(&call.op);
        self.open.retain(|&index| matters(calls[index]));
        horizon
    }
}
