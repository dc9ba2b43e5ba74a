//! The holds that ended lately, for the status page and for turns. Its size does not depend on the traffic.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::SystemTime;

use leasegate_client::Moment;

use super::record::Record;
use crate::store::Revision;

const HOLDS_PER_RESOURCE: usize = 64;
const MOST_EXPLAINED: usize = 4096;
/// Of each of the two generations.
const GENERATION_BYTES: usize = 1 << 20;
/// A map entry, a name's header, and the unused part of a short queue.
const RESOURCE_OVERHEAD: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Released,
    Expired,
    Revoked,
    /// Another sidecar deleted it, and the store does not show why.
    Ended,
}

impl Ending {
    pub fn is_loss(self) -> bool {
        matches!(self, Self::Expired | Self::Revoked)
    }
}

/// A lease that has ended. Its record stays encoded, as the mirror had it.
#[derive(Debug, Clone)]
pub struct Hold {
    pub(super) value: Box<[u8]>,
    pub token: Revision,
    pub ended: SystemTime,
    pub ending: Ending,
    pub(super) ran_out: Option<Moment>,
}

impl Hold {
    pub fn record(&self) -> Record {
        Record::read(&self.value)
    }

    /// For a quick search: its texts stand in it as they are.
    pub fn encoded(&self) -> &[u8] {
        &self.value
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.value.len()
    }
}

#[derive(Default)]
pub(super) struct Timeline {
    holds: Shelf,
    /// Copies of the holds that were lost, which any number of releases does not push out.
    losses: Shelf,
    /// How this sidecar has ended leases whose end the mirror has yet to show, by token and resource.
    explained: BTreeMap<(Revision, u64), Ending>,
}

fn lease_id(resource: &str, token: Revision) -> (Revision, u64) {
    (
        token,
        foldhash::fast::FixedState::default().hash_one(resource),
    )
}

impl Timeline {
    pub fn add(&mut self, resource: &Arc<str>, mut hold: Hold) {
        let explained = self.explained.remove(&lease_id(resource, hold.token));
        hold.ending = explained.unwrap_or(hold.ending);
        if hold.ending.is_loss() || hold.ran_out.is_some() {
            self.losses.add(resource, hold.clone());
        }
        self.holds.add(resource, hold);
    }

    /// Notes how this sidecar has ended a lease, before or after the mirror shows that.
    pub fn explain(&mut self, resource: &str, token: Revision, ending: Ending) {
        let Some(hold) = self.holds.find(resource, token) else {
            if self.explained.len() >= MOST_EXPLAINED {
                self.explained.pop_first();
            }
            self.explained.insert(lease_id(resource, token), ending);
            return;
        };
        hold.ending = ending;
        match self.losses.find(resource, token) {
            Some(copy) => copy.ending = ending,
            None if ending.is_loss() => self.losses.add(&resource.into(), hold.clone()),
            None => {}
        }
    }

    /// The holds that ran out, each with the moment of its end.
    pub fn lapses(&self, resource: &str) -> impl Iterator<Item = (Moment, &Hold)> + use<'_> {
        (self.losses.of(resource)).filter_map(|hold| Some((hold.ran_out?, hold)))
    }

    /// Oldest first.
    pub fn of(&self, resource: &str) -> Vec<&Hold> {
        let mut holds = Vec::from_iter(self.holds.of(resource).chain(self.losses.of(resource)));
        holds.sort_by_key(|hold| hold.token);
        holds.dedup_by_key(|hold| hold.token);
        holds
    }

    /// In no order.
    pub fn resources(&self) -> impl Iterator<Item = &Arc<str>> {
        let only_lost = |name: &&Arc<str>| self.holds.of(name).next().is_none();
        (self.holds.resources()).chain(self.losses.resources().filter(only_lost))
    }
}

/// A resource moves to the young generation when a hold of it ends, and a full young generation
/// replaces the old one. So a busy resource pushes out only its own holds.
#[derive(Default)]
struct Shelf {
    young: HashMap<Arc<str>, VecDeque<Hold>>,
    old: HashMap<Arc<str>, VecDeque<Hold>>,
    young_bytes: usize,
}

impl Shelf {
    fn add(&mut self, resource: &Arc<str>, hold: Hold) {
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
    fn of(&self, resource: &str) -> impl DoubleEndedIterator<Item = &Hold> + use<'_> {
        let holds = self.young.get(resource).or_else(|| self.old.get(resource));
        holds.into_iter().flatten()
    }

    fn find(&mut self, resource: &str, token: Revision) -> Option<&mut Hold> {
        let holds = self
            .young
            .get_mut(resource)
            .or_else(|| self.old.get_mut(resource))?;
        holds.iter_mut().rfind(|hold| hold.token == token)
    }

    /// In no order.
    fn resources(&self) -> impl Iterator<Item = &Arc<str>> {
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
            ran_out: None,
        }
    }

    #[test]
    fn a_busy_resource_pushes_out_only_its_own_holds() {
        let mut timeline = Timeline::default();
        timeline.add(&"quiet".into(), hold(1, 100));
        for token in 2..=100_000 {
            timeline.add(&"busy".into(), hold(token, 100));
        }
        assert_eq!(timeline.of("quiet").len(), 1);
        assert_eq!(timeline.of("busy").len(), HOLDS_PER_RESOURCE);
        assert_eq!(timeline.of("busy").last().unwrap().token, 100_000);
    }

    #[test]
    fn a_loss_outlasts_any_number_of_releases_whenever_it_is_explained() {
        let (mut timeline, busy) = (Timeline::default(), "busy".into());
        timeline.explain("busy", 1, Ending::Revoked);
        (1..=2).for_each(|token| timeline.add(&busy, hold(token, 100)));
        timeline.explain("busy", 2, Ending::Expired);
        for token in 3..50_000 {
            timeline.add(&busy, hold(token, 100));
            timeline.add(&token.to_string().into(), hold(token, 100));
        }
        let endings = Vec::from_iter(timeline.of("busy").iter().map(|hold| hold.ending));
        assert_eq!(
            endings[..3],
            [Ending::Revoked, Ending::Expired, Ending::Released]
        );
    }

    #[test]
    fn many_resources_leave_it_small() {
        let mut timeline = Timeline::default();
        for token in 1..=100_000 {
            timeline.add(&token.to_string().into(), hold(token, 3000));
        }
        let holds = timeline.resources().flat_map(|name| timeline.of(name));
        assert!(holds.map(Hold::bytes).sum::<usize>() <= 2 * GENERATION_BYTES);
        assert_eq!(timeline.of("100000").len(), 1);
    }
}
