//! Slows a flood of writes while a quiet caller is about.
//!
//! A place in the next batch is not enough: each step of the quiet caller's would still wait for a
//! store that is always busy. So the flood gets one short batch in flight, and rests after a large one.

use std::time::Duration;

/// The most that a quiet caller's write takes, and the least that a large batch does.
const SMALL_BYTES: usize = 64 << 10;
const LARGE_BYTES: usize = 512 << 10;
/// A paced batch has this many writes for each millisecond of a round trip. The store takes about
/// that long over them, so it is idle for about half of the time.
const WRITES_A_MILLISECOND: u128 = 32;
/// The pace holds for so many batches after a quiet caller's write: some seconds.
const PACED_BATCHES: usize = 1000;
/// A batch that was slow through a stall must not make the flood's writes wait until they fail.
const LONGEST_REST: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Pace {
    batches_left: usize,
    has_quiet_waiting: bool,
    is_resting: bool,
    /// The quickest batch so far.
    round_trip: Option<Duration>,
}

impl Pace {
    /// For a write whose caller has no other waiting.
    pub fn came_during_flood(&mut self, bytes: usize) {
        if bytes <= SMALL_BYTES {
            (self.batches_left, self.has_quiet_waiting) = (PACED_BATCHES, true);
        }
    }

    /// How many writes a flooded lane may send now, with so many of its batches in flight.
    pub fn longest_batch(&self, in_flight: usize) -> usize {
        let millis = self
            .round_trip
            .unwrap_or_default()
            .as_millis()
            .clamp(1, 1000);
        match self.batches_left {
            0 => usize::MAX,
            _ if (in_flight > 0 || self.is_resting) && !self.has_quiet_waiting => 0,
            _ => (millis * WRITES_A_MILLISECOND) as usize,
        }
    }

    /// A quiet caller's write is among the first to go, so it has left with this batch.
    pub fn batch_left(&mut self) {
        self.batches_left = self.batches_left.saturating_sub(1);
        self.has_quiet_waiting = false;
    }

    /// Gives the length of the rest that begins now, if one does.
    pub fn batch_ended(&mut self, bytes: usize, took: Duration) -> Option<Duration> {
        self.round_trip = Some(took.min(self.round_trip.unwrap_or(took)));
        let rests = self.batches_left > 0 && bytes >= LARGE_BYTES;
        self.is_resting |= rests;
        rests.then_some(took.min(LONGEST_REST))
    }

    pub fn end_rest(&mut self) {
        self.is_resting = false;
    }
}
