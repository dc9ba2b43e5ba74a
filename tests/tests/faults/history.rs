//! What the clients asked and saw, on the test's one monotonic clock.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::check::appends::Appends;
use crate::check::commits::Ledger;
use crate::check::entity::EntityOp;
use crate::check::holds::Holds;
use crate::check::lease::LeaseOp;

/// Since the start of the run.
pub type Time = Duration;

#[derive(Debug, Clone)]
pub struct Call<Op> {
    pub sent: Time,
    /// `None` if the outcome is unknown: it may take effect at any later time, or never.
    pub answered: Option<Time>,
    pub op: Op,
}

/// Each map is by resource, entity or table.
#[derive(Debug, Default)]
pub struct History {
    pub faults: Vec<(Time, String)>,
    pub leases: BTreeMap<String, Vec<Call<LeaseOp>>>,
    pub entities: BTreeMap<String, Vec<Call<EntityOp>>>,
    pub holds: BTreeMap<String, Holds>,
    pub tables: BTreeMap<String, Ledger>,
    pub iceberg_tables: BTreeMap<String, Appends>,
}

#[derive(Clone)]
pub struct Recorder {
    start: Instant,
    history: Arc<Mutex<History>>,
}

impl Recorder {
    pub fn new() -> Self {
        Self {
            start: Instant::now(),
            history: Arc::default(),
        }
    }

    pub fn now(&self) -> Time {
        self.start.elapsed()
    }

    pub fn with<T>(&self, act: impl FnOnce(&mut History) -> T) -> T {
        act(&mut self.history.lock().unwrap())
    }

    pub fn fault(&self, what: String) {
        let now = self.now();
        println!("{now:>9.3?} {what}");
        self.with(|history| history.faults.push((now, what)));
    }
}

/// For the checkers' own tests, with times in milliseconds.
pub fn call<Op>(sent: u64, answered: impl Into<Option<u64>>, op: Op) -> Call<Op> {
    Call {
        sent: Time::from_millis(sent),
        answered: answered.into().map(Time::from_millis),
        op,
    }
}
