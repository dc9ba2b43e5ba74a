//! A key that expires.

use std::time::Duration;

use leasegate_client::Moment;

use crate::lease::record::Record;
use crate::store::{KeyValue, Revision};

/// How soon an expiry that has shown no effect is sent again.
const RETRY: Duration = Duration::from_millis(500);

/// The value stays encoded, which is a third of the memory.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Aging {
    pub value: Box<[u8]>,
    pub written: Revision,
    pub life: Duration,
    /// When to expire it, or to try that again.
    pub next: Moment,
    expiring: bool,
    /// Counted only while tracing.
    pub renewals: u8,
    /// [`Record::cap`].
    pub cap: Option<u16>,
}

impl Aging {
    pub fn new(entry: &KeyValue, record: &Record, life: Duration, now: Moment) -> Self {
        Self {
            value: entry.value[..].into(),
            written: entry.mod_revision,
            life,
            next: now + life,
            expiring: false,
            renewals: 0,
            cap: record.cap(),
        }
    }

    pub fn record(&self) -> Record {
        Record::read(&self.value)
    }

    /// When its life ends.
    pub fn due(&self) -> Moment {
        if self.expiring {
            Moment::default()
        } else {
            self.next
        }
    }

    /// Counts its life from a sign of life that was seen then, unless a later one is known.
    pub fn was_alive(&mut self, at: Moment) -> Moment {
        if at + self.life > self.next || self.expiring {
            (self.next, self.expiring) = (at + self.life, false);
        }
        self.next
    }

    /// Whether to expire it now; if so, it is not due again for a while.
    pub fn take_if_due(&mut self, now: Moment, delay: Duration) -> bool {
        let due = self.next + delay <= now;
        if due {
            (self.next, self.expiring) = (now + RETRY, true);
        }
        due
    }
}

/// What a write did, beyond changing an age.
#[derive(Default)]
pub(super) struct Replaced {
    pub old: Option<Aging>,
    pub is_new: bool,
    /// The record that a place had, if a repeat of its request has written another.
    pub rewritten: Option<Box<[u8]>>,
    pub due: Option<Moment>,
}
