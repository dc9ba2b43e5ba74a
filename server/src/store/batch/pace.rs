//! Slows a flood of writes while a quiet caller is about.
//!
//! A place in the next batch is not enough: each step of the quiet caller's would still wait for a
//! store that is always busy. So the flood gets one short batch in flight, and rests after a large one.

use std::time::Duration;

use super::shares::Shares;

/// A quiet caller has at most this many places' worth waiting.
const QUIET: usize = 8;
const LARGE_BATCH_BYTES: usize = 512 << 10;
/// A paced batch has this many writes for each millisecond of a round trip. The store takes about
/// that long over them, so it is idle for about half of the time.
const WRITES_A_MILLISECOND: usize = 32;
/// The pace holds for so many batches after a quiet caller's write: some seconds.
const PACED_BATCHES: usize = 1000;
/// A batch that was slow through a stall must not make the flood's writes wait until they fail.
const LONGEST_REST: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Pace {
    batches_left: usize,
    /// The senders that had nothing waiting, and have written since the last batch left.
    newcomers: Vec<u64>,
    is_resting: bool,
    /// That of the quickest recent read, in milliseconds.
    round_trip: f64,
}

impl Pace {
    /// Call it before a write is added to `shares`.
    pub fn note_sender(&mut self, sender: u64, shares: &Shares) {
        if shares.is_flooded() && shares.places_of(sender) == 0 && self.newcomers.len() < 64 {
            self.newcomers.push(sender);
        }
    }

    /// How many writes the lane may send now, with so many of its batches in flight.
    pub fn longest_batch(&mut self, shares: &Shares, in_flight: usize) -> usize {
        if !shares.is_flooded() {
            return usize::MAX;
        }
        (self.newcomers).retain(|it| (1..=QUIET).contains(&shares.places_of(*it)));
        if !self.newcomers.is_empty() {
            self.batches_left = PACED_BATCHES;
        }
        match self.batches_left {
            0 => usize::MAX,
            _ if (in_flight > 0 || self.is_resting) && self.newcomers.is_empty() => 0,
            _ => (self.round_trip.max(1.0) as usize).saturating_mul(WRITES_A_MILLISECOND),
        }
    }

    /// A quiet caller's write is among the first to go, so it has left with this batch.
    pub fn batch_left(&mut self) {
        self.batches_left = self.batches_left.saturating_sub(1);
        self.newcomers.clear();
    }

    /// Reads show the distance to the store, since they do not take longer as the pace rises.
    pub fn read_ended(&mut self, took: Duration) {
        self.round_trip = (took.as_secs_f64() * 1e3).min(self.round_trip.max(1.0) * 1.25);
    }

    /// Gives the length of the rest that begins now, if one does.
    pub fn write_ended(&mut self, bytes: usize, took: Duration) -> Option<Duration> {
        let rests = self.batches_left > 0 && bytes >= LARGE_BATCH_BYTES;
        self.is_resting |= rests;
        rests.then_some(took.min(LONGEST_REST))
    }

    pub fn end_rest(&mut self) {
        self.is_resting = false;
    }
}
