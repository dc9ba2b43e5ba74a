//! The checkers. Each judges a finished run, and counts the states that give it something to judge.

mod appends;
mod g1_one_lease;
mod g2_tokens_rise;
mod g3_loss_first;
mod g4_loss_is_final;
mod g5_fence;
mod g6_queue;
mod g7_outcomes;
mod g8_failover;
mod progress;
mod quarantine;
mod revisions;
mod tree;
mod writes;

use std::collections::BTreeMap;
use std::fmt;

use leasegate_client::transport::{Call, Reply};

use crate::history::{Answer, History, Request, Stamp};
use crate::plan::Plan;
use crate::truth::Truth;
use crate::world::Run;

type Checker = fn(&Evidence, &mut Report);

const CHECKERS: [(&str, Checker); 14] = [
    ("G1", g1_one_lease::check),
    ("G2", g2_tokens_rise::check),
    ("G3", g3_loss_first::check),
    ("G4", g4_loss_is_final::check),
    ("G5", g5_fence::check),
    ("G6", g6_queue::check),
    ("G7", g7_outcomes::check),
    ("G8", g8_failover::check),
    ("writes", writes::check),
    ("appends", appends::check),
    ("revisions", revisions::check),
    ("quarantine", quarantine::check),
    ("tree", tree::check),
    ("progress", progress::check),
];

pub fn all(run: &Run) -> Report {
    let evidence = Evidence {
        plan: &run.plan,
        history: &run.history,
        truth: Truth::of(&run.history.commits),
    };
    let mut report = Report::default();
    for (name, check) in CHECKERS {
        report.checker = name;
        check(&evidence, &mut report);
    }
    report
}

struct Evidence<'a> {
    plan: &'a Plan,
    history: &'a History,
    truth: Truth<'a>,
}

/// An answered call of the lease service.
struct LeaseCall<'a> {
    call: &'a Call,
    reply: &'a Reply,
    arrived: Stamp,
    answered: Stamp,
}

impl Evidence<'_> {
    fn lease_calls(&self) -> impl Iterator<Item = LeaseCall<'_>> {
        self.history.exchanges.iter().filter_map(|exchange| {
            let (Request::Lease(call), Some((answered, Answer::Lease(reply)))) =
                (&exchange.request, &exchange.answer)
            else {
                return None;
            };
            let (arrived, answered) = (exchange.arrived, *answered);
            Some(LeaseCall {
                call,
                reply,
                arrived,
                answered,
            })
        })
    }

    /// Whether any revoke of this lease reached a sidecar, and whether one of them said `now`.
    fn revoked(&self, resource: &str, token: i64) -> Option<bool> {
        let requests = self
            .history
            .exchanges
            .iter()
            .map(|exchange| &exchange.request);
        let now = |request: &Request| match request {
            Request::Lease(Call::Revoke(it)) if it.resource == resource && it.token == token => {
                Some(it.now)
            }
            _ => None,
        };
        requests.filter_map(now).max()
    }
}

#[derive(Default)]
pub struct Report {
    checker: &'static str,
    pub violations: Vec<String>,
    pub reached: Reached,
}

impl Report {
    pub fn panicked() -> Self {
        Self {
            violations: vec!["the run panicked".into()],
            ..Self::default()
        }
    }

    fn require(&mut self, holds: bool, at: Stamp, otherwise: impl FnOnce() -> String) {
        if !holds {
            let violation = format!(
                "{} is violated at {} ms: {}",
                self.checker,
                at.ms,
                otherwise()
            );
            self.violations.push(violation);
        }
    }

    /// Counts a state. One that is named and never counted fails a full run.
    fn count(&mut self, state: &'static str, times: usize) {
        *self.reached.0.entry((self.checker, state)).or_default() += times;
    }
}

/// How often each checker met each state.
#[derive(Default)]
pub struct Reached(BTreeMap<(&'static str, &'static str), usize>);

impl Reached {
    pub fn add(&mut self, other: &Self) {
        for (state, times) in &other.0 {
            *self.0.entry(*state).or_default() += times;
        }
    }

    pub fn never(&self) -> Vec<&str> {
        let never = self.0.iter().filter(|(_, times)| **times == 0);
        never.map(|((_, state), _)| *state).collect()
    }
}

impl fmt::Display for Reached {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut states = self.0.iter();
        states
            .try_for_each(|((checker, state), times)| writeln!(f, "{times:>9}  {checker}: {state}"))
    }
}
