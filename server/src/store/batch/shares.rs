//! How much each caller has waiting in one lane.

use foldhash::HashMap;

use super::backlog::PLACE_BYTES;
use crate::store::StoreError;

const MAX_QUEUED_BYTES: usize = 256 << 20;
/// A flood has this many places' worth waiting, and [`DEEP`] for each of its callers. A crowd of
/// callers that each want little is none: there would be nobody to make way for.
const FLOOD: usize = 1024;
const DEEP: usize = 64;

#[derive(Clone, Copy, Default)]
struct Load {
    count: usize,
    bytes: usize,
}

impl Load {
    fn places(self) -> usize {
        self.count.max(self.bytes / PLACE_BYTES)
    }
}

#[derive(Default)]
pub struct Shares {
    all: Load,
    by_sender: HashMap<u64, Load>,
}

impl Shares {
    /// A caller may take half of the room that the others leave, so a flood shuts nobody else out.
    /// `capacity` is what that comes to for one that is alone.
    pub fn add(&mut self, sender: u64, bytes: usize, capacity: usize) -> Result<(), StoreError> {
        let (all, own) = (self.all, self.by_sender.get(&sender));
        let own = own.copied().unwrap_or_default();
        if all.count + own.count >= 2 * capacity || all.bytes + own.bytes + bytes > MAX_QUEUED_BYTES
        {
            let why = format!("{} requests are waiting for the store", all.count);
            return Err(StoreError::Overloaded(why));
        }
        for load in [&mut self.all, self.by_sender.entry(sender).or_default()] {
            load.count += 1;
            load.bytes += bytes;
        }
        Ok(())
    }

    pub fn remove(&mut self, sender: u64, bytes: usize) {
        for load in [&mut self.all, self.by_sender.entry(sender).or_default()] {
            load.count -= 1;
            load.bytes -= bytes;
        }
        if self.by_sender[&sender].count == 0 {
            self.by_sender.remove(&sender);
        }
    }

    pub fn is_flooded(&self) -> bool {
        self.all.places() >= FLOOD.max(DEEP * self.by_sender.len())
    }

    pub fn places_of(&self, sender: u64) -> usize {
        self.by_sender.get(&sender).map_or(0, |own| own.places())
    }

    pub fn is_empty(&self) -> bool {
        self.all.count == 0
    }
}
