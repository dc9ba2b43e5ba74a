//! The holds that ended lately, for the status page. Its size does not depend on the traffic.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::SystemTime;

use super::record::Record;
use crate::store::Revision;

const HOLDS_PER_RESOURCE: usize = 64;
/// Of each of the two generations.
const GENERATION_BYTES: usize = 1 << 20;
/// A map entry, a name's header, and the unused part of a short queue.
const RESOURCE_OVERHEAD: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// Or revoked with `now`, which looks the same from the store.
    Released,
    Expired,
    Revoked,
}

/// A lease that has ended. Its record stays encoded, as the mirror had it.
#[derive(Debug, Clone)]
pub struct Hold {
    pub(super) value: Box<[u8]>,
    pub token: Revision,
    pub ended: SystemTime,
    pub ending: Ending,
}

impl Hold {
    pub fn record(&self) -> Record {
        Record::read(&self.value)
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.value.len()
    }
}

/// A resource moves to the young generation when a hold of it ends, and a full young generation
/// replaces the old one. So a busy resource pushes out only its own holds.
#[derive(Default)]
pub(super) struct Timeline {
    young: HashMap<Arc<str>, VecDeque<Hold>>,
    old: HashMap<Arc<str>, VecDeque<Hold>>,
    young_bytes: usize,
}

impl Timeline {
    pub fn add(&mut self, resource: &Arc<str>, hold: Hold) {
        if self.young_bytes >= GENERATION_BYTES {
            std::mem::swap(&mut self.young, &mut self.old);
            self.young.clear();
            self.young_bytes = 0;
        }
        let holds = self.young.entry(resource.clone()).or_insert_with(|| {
            let holds = self.old.remove(resource).unwrap_or_default();
            self.young_bytes +=
                RESOURCE_OVERHEAD + resource.len() + holds.iter().map(Hold::bytes).sum::<usize>();
            holds
        });
        if holds.len() >= HOLDS_PER_RESOURCE {
            self.young_bytes -= holds.pop_front().map_or(0, |oldest| oldest.bytes());
        }
        self.young_bytes += hold.bytes();
        holds.push_back(hold);
    }

    /// Oldest first.
    pub fn of(&self, resource: &str) -> impl DoubleEndedIterator<Item = &Hold> + use<'_> {
        let holds = self.young.get(resource).or_else(|| self.old.get(resource));
        holds.into_iter().flatten()
    }

    /// In no order.
    pub fn resources(&self) -> impl Iterator<Item = &Arc<str>> {
        self.young.keys().chain(self.old.keys())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hold(token: Revision, bytes: usize) -> Hold {
        Hold {
            value: vec![0; bytes].into(),
            token,
            ended: SystemTime::UNIX_EPOCH,
            ending: Ending::Released,
        }
    }

    #[test]
    fn a_busy_resource_pushes_out_only_its_own_holds() {
        let mut timeline = Timeline::default();
        timeline.add(&"quiet".into(), hold(1, 100));
        for token in 2..=100_000 {
            timeline.add(&"busy".into(), hold(token, 100));
        }
        assert_eq!(timeline.of("quiet").count(), 1);
        assert_eq!(timeline.of("busy").count(), HOLDS_PER_RESOURCE);
        assert_eq!(timeline.of("busy").next_back().unwrap().token, 100_000);
    }

    #[test]
    fn many_resources_leave_it_small() {
        let mut timeline = Timeline::default();
        for token in 1..=100_000 {
            timeline.add(&token.to_string().into(), hold(token, 3000));
        }
        let holds = timeline.resources().flat_map(|name| timeline.of(name));
        assert!(holds.map(Hold::bytes).sum::<usize>() <= 2 * GENERATION_BYTES);
        assert_eq!(timeline.of("100000").count(), 1);
    }
}
