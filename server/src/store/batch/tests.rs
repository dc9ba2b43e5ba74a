//! The batching rules, against a plain statement of what a conflict is.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::time::Instant;

use super::backlog::Entry;
use super::lane::Kind;
use super::queue::{Batch, Queue, Waiting};
use super::shape::measure;
use crate::store::caller::MAX_WAIT;
use crate::store::{Compare, KeyRange, Limits, Op, Priority, StoreError, Txn};

const KEYS: u8 = 12;

#[derive(Clone)]
struct Ticket {
    index: usize,
    gone: Rc<Cell<bool>>,
}

impl Waiting for Ticket {
    fn is_gone(&self) -> bool {
        self.gone.get()
    }
}

struct Driver {
    queue: Queue<Ticket>,
    tickets: Vec<Ticket>,
    start: Instant,
}

impl Driver {
    fn new(limits: Limits) -> Self {
        Self {
            queue: Queue::new(limits),
            tickets: Vec::new(),
            start: Instant::now(),
        }
    }

    fn push(&mut self, txn: Txn) -> Result<usize, StoreError> {
        self.push_from(0, txn)
    }

    fn push_from(&mut self, sender: u64, txn: Txn) -> Result<usize, StoreError> {
        let (index, gone) = (self.tickets.len(), Rc::default());
        let caller = Ticket { index, gone };
        let entry = Entry {
            cost: measure(&txn)?,
            txn,
            expires: self.start + MAX_WAIT,
            sender,
            caller: caller.clone(),
        };
        self.queue.push(entry).map_err(|(_, error)| error)?;
        self.tickets.push(caller);
        Ok(index)
    }

    /// Sends one batch at a time, and gives who was in each.
    fn drain(&mut self) -> Vec<Vec<usize>> {
        let next = || {
            let batch = self.queue.pop()?;
            self.queue.finish(batch.id);
            Some(members(&batch))
        };
        std::iter::from_fn(next).collect()
    }
}

fn members(batch: &Batch<Ticket>) -> Vec<usize> {
    batch.callers.iter().map(|ticket| ticket.index).collect()
}

fn put(key: impl ToString) -> Txn {
    Txn::of([Op::Put(key.to_string().into(), Bytes::new())])
}

fn renewal(key: impl ToString) -> Txn {
    put(key).priority(Priority::Renewal)
}

#[test]
fn unrelated_writes_fill_batches_to_etcds_limit_and_two_fly_at_once() {
    let mut driver = Driver::new(Limits::ETCD);
    (0..300).for_each(|key| drop(driver.push(put(key))));
    let flying = std::iter::from_fn(|| driver.queue.pop());
    assert_eq!(flying.map(|b| b.txns.len()).collect::<Vec<_>>(), [127, 127]);
}

#[test]
fn a_renewal_passes_all_upkeep_and_other_work_takes_turns_with_it() {
    let mut driver = Driver::new(Limits::ETCD);
    for waiter in 0..10_000 {
        driver.push(put(waiter).priority(Priority::Upkeep)).unwrap();
    }
    let others = [put("r"), put("r"), renewal("s")].map(|it| driver.push(it).unwrap());
    let batches = driver.drain();
    assert_eq!([1, 3, 0].map(|at| batches[at][0]), others);
    assert_eq!(batches[2][0], 0);
}

#[test]
fn a_long_line_for_one_resource_does_not_hold_up_another() {
    let mut driver = Driver::new(Limits::ETCD);
    for waiter in 0..10_000 {
        let join = Txn::when([Compare::Empty(KeyRange::prefix("hot/"))]);
        let join = join.otherwise(put(format!("hot/{waiter}")).then);
        driver.push(join).unwrap();
    }
    let bystander = driver.push(put("other")).unwrap();
    let batches = driver.drain();
    assert_eq!(batches[0], [0, bystander]);
    assert!((1..10_000).all(|waiter| batches[waiter] == [waiter]));
}

#[test]
fn writers_that_only_compare_a_common_key_share_a_batch() {
    let mut driver = Driver::new(Limits::ETCD);
    for child in 0..50 {
        let parent = Compare::ModRevision("parent".into(), 7);
        driver
            .push(Txn::when([parent]).then(put(child).then))
            .unwrap();
    }
    assert_eq!(driver.drain().len(), 1);
}

#[test]
fn a_renewal_passes_the_line_for_its_own_key() {
    let mut driver = Driver::new(Limits::ETCD);
    (0..3).for_each(|_| drop(driver.push(put("k"))));
    driver.push(renewal("k")).unwrap();
    assert_eq!(driver.drain(), [[3], [0], [1], [2]]);
}

#[test]
fn endless_renewals_do_not_starve_a_release() {
    let mut driver = Driver::new(Limits::ETCD);
    (0..20).for_each(|_| drop(driver.push(renewal("k"))));
    let release = driver.push(put("k")).unwrap();
    assert_eq!(driver.drain()[4], [release]);
}

#[test]
fn reads_go_while_both_write_slots_are_taken() {
    let mut driver = Driver::new(Limits::ETCD);
    for key in ["a", "b"] {
        driver.push(put(key)).unwrap();
        driver.queue.pop().unwrap();
    }
    driver.push(Txn::of([Op::Get("a".into())])).unwrap();
    let unrelated = driver.push(Txn::of([Op::Get("c".into())])).unwrap();
    assert_eq!(members(&driver.queue.pop().unwrap()), [unrelated]);
    assert!(driver.queue.pop().is_none());
}

#[test]
fn a_full_queue_sheds_other_work_and_still_takes_100_000_renewals() {
    let mut driver = Driver::new(Limits::ETCD);
    for key in 0..Kind::Normal.capacity() {
        driver.push(put(key)).unwrap();
    }
    assert!(matches!(
        driver.push(put("x")),
        Err(StoreError::Overloaded(_))
    ));
    for key in 0..100_000 {
        driver.push(renewal(key)).unwrap();
    }
}

fn large(key: impl ToString) -> Txn {
    Txn::of([Op::Put(key.to_string().into(), vec![0; 1 << 20].into())])
}

#[test]
fn a_flood_that_fills_its_queue_leaves_another_caller_a_place_in_the_next_batch() {
    let floods: [fn(usize) -> Txn; 3] = [put, large, |_| put("one key")];
    for flood in floods {
        let mut driver = Driver::new(Limits::ETCD);
        let taken = (0..).take_while(|key| driver.push(flood(*key)).is_ok());
        assert!(taken.count() > 100);
        let first = driver.queue.pop().unwrap();
        let quiet = driver.push_from(1, put("quiet")).unwrap();
        driver.queue.finish(first.id);
        assert!(members(&driver.queue.pop().unwrap()).contains(&quiet));
    }
}

#[test]
fn a_flood_has_one_short_batch_in_flight_only_while_a_quiet_caller_is_about() {
    let mut driver = Driver::new(Limits::ETCD);
    (0..60_000).for_each(|key| drop(driver.push(put(key))));
    // The lengths of the batches that fly together.
    let round = |driver: &mut Driver| {
        let flying = Vec::from_iter(std::iter::from_fn(|| driver.queue.pop()));
        flying.iter().for_each(|it| driver.queue.finish(it.id));
        Vec::from_iter(flying.iter().map(|batch| batch.txns.len()))
    };
    let read_takes = |driver: &mut Driver, millis| {
        driver.push(Txn::of([Op::Get("read".into())])).unwrap();
        let id = driver.queue.pop().unwrap().id;
        driver.queue.time(id, Duration::from_millis(millis));
        driver.queue.finish(id);
    };
    assert_eq!(round(&mut driver), [127, 127]);
    driver.push_from(1, put("quiet")).unwrap();
    assert_eq!(round(&mut driver), [32]);
    // A store that is far away idles enough between two batches.
    (0..20).for_each(|_| read_takes(&mut driver, 10));
    assert_eq!(round(&mut driver), [127]);
    read_takes(&mut driver, 1);
    let flood = driver.queue.pop().unwrap();
    assert!(flood.txns.len() == 32 && driver.queue.pop().is_none());

    let quiet = driver.push_from(1, put("quiet")).unwrap();
    let beside = driver.queue.pop().unwrap();
    assert!(members(&beside).contains(&quiet));
    driver.queue.finish(flood.id);
    driver.queue.finish(beside.id);
    let paced = (0..).take_while(|_| round(&mut driver) == [32]).count();
    assert!((500..=1000).contains(&paced), "{paced}");
    assert_eq!(round(&mut driver), [127, 127]);
}

#[test]
fn a_paced_flood_of_large_writes_rests_and_a_quiet_caller_does_not() {
    let mut driver = Driver::new(Limits::ETCD);
    (0..64).for_each(|key| drop(driver.push(large(key))));
    let took = Duration::from_millis(15);
    let send = |driver: &mut Driver| {
        let batch = driver.queue.pop()?;
        let rest = driver.queue.time(batch.id, took);
        driver.queue.finish(batch.id);
        Some((members(&batch), rest))
    };
    assert_eq!(send(&mut driver), Some((vec![0], None)));
    let quiet = driver.push_from(1, put("quiet")).unwrap();
    assert_eq!(send(&mut driver), Some((vec![quiet], None)));
    assert_eq!(send(&mut driver), Some((vec![1], Some(took))));
    assert_eq!(send(&mut driver), None);
    let quiet = driver.push_from(1, put("quiet")).unwrap();
    assert_eq!(send(&mut driver), Some((vec![quiet], None)));
    driver.queue.end_rest();
    assert_eq!(send(&mut driver), Some((vec![2], Some(took))));
}

#[test]
fn a_crowd_of_quiet_callers_is_not_paced() {
    let mut driver = Driver::new(Limits::ETCD);
    (0..5000).for_each(|sender| drop(driver.push_from(sender, put(sender))));
    let flying = std::iter::from_fn(|| driver.queue.pop());
    assert_eq!(flying.map(|b| b.txns.len()).collect::<Vec<_>>(), [127, 127]);
}

#[test]
fn a_small_write_passes_large_ones_from_many_connections() {
    let mut driver = Driver::new(Limits::ETCD);
    (0..64).for_each(|sender| drop(driver.push_from(sender, large(sender))));
    for next in 64..300 {
        let batch = driver.queue.pop().unwrap();
        driver.queue.finish(batch.id);
        driver.push_from(next, large(next)).unwrap();
        let quiet = driver.push_from(1000, put("quiet")).unwrap();
        let mut passed_by = 0;
        while let Some(batch) = driver.queue.pop() {
            driver.queue.finish(batch.id);
            if members(&batch) == [quiet] {
                break;
            }
            passed_by += 1;
            driver
                .push_from(next + 1000 * passed_by, large(passed_by))
                .unwrap();
        }
        assert!(passed_by <= 4, "{passed_by} went first in round {next}");
    }
}

#[test]
fn a_large_write_comes_to_its_turn_in_a_crowd_that_never_ends() {
    let mut driver = Driver::new(Limits::ETCD);
    let write = driver.push_from(1000, large("large")).unwrap();
    let is_sent = |_: &usize| {
        (0..100).for_each(|sender| drop(driver.push_from(sender, put(sender))));
        let batch = driver.queue.pop().unwrap();
        driver.queue.finish(batch.id);
        members(&batch) == [write]
    };
    assert!((0..40).find(is_sent).is_some());
}

#[test]
fn busy_callers_get_equal_parts_of_each_batch() {
    let mut driver = Driver::new(Limits::ETCD);
    (0..10_000).for_each(|key| drop(driver.push(put(key))));
    (10_000..10_300).for_each(|key| drop(driver.push_from(1, put(key))));
    for batch in &driver.drain()[..4] {
        let later = batch.iter().filter(|index| **index >= 10_000).count();
        assert!((63..=64).contains(&later), "{later}");
    }
}

#[test]
fn reads_that_overflow_a_batch_go_side_by_side_and_a_trickle_does_not() {
    let get = |key: usize| Txn::of([Op::Get(key.to_string().into())]);
    let mut driver = Driver::new(Limits::ETCD);
    (0..1000).for_each(|key| drop(driver.push(get(key))));
    assert_eq!(std::iter::from_fn(|| driver.queue.pop()).count(), 8);
    driver.push(get(0)).unwrap();
    assert!(driver.queue.pop().is_none());
    (0..10_000).for_each(|key| drop(driver.push(get(key))));
    assert_eq!(std::iter::from_fn(|| driver.queue.pop()).count(), 8);
}

#[test]
fn what_has_waited_too_long_is_never_sent() {
    let mut driver = Driver::new(Limits::ETCD);
    driver.push(put("k")).unwrap();
    assert!(driver.queue.expire(driver.start + MAX_WAIT / 2).is_empty());
    assert_eq!(driver.queue.expire(driver.start + MAX_WAIT).len(), 1);
    assert!(driver.drain().is_empty() && driver.queue.is_empty());
}

#[test]
fn forgetting_old_claims_keeps_the_live_ones() {
    let mut driver = Driver::new(Limits::ETCD);
    (0..2000).for_each(|key| drop(driver.push(put(key))));
    let first = driver.queue.pop().unwrap();
    driver.queue.finish(first.id);
    let again = driver.push(put(1999)).unwrap();
    assert_eq!(driver.drain().last().unwrap(), &[again]);
}

fn key() -> impl Strategy<Value = Bytes> {
    (0..KEYS).prop_map(|key| vec![key].into())
}

fn range() -> impl Strategy<Value = KeyRange> {
    (key(), key()).prop_map(|(start, end)| KeyRange { start, end })
}

fn txn() -> impl Strategy<Value = Txn> {
    let compare = prop_oneof![
        3 => key().prop_map(Compare::absent),
        1 => range().prop_map(Compare::Empty),
    ];
    let op = || {
        prop_oneof![
            4 => key().prop_map(Op::Get),
            1 => range().prop_map(|range| Op::GetRange(range, 1)),
            4 => (key(), 0..900usize).prop_map(|(key, size)| Op::Put(key, vec![0; size].into())),
            2 => key().prop_map(Op::Delete),
            1 => range().prop_map(Op::DeleteRange),
        ]
    };
    let ops = |most| prop::collection::vec(op(), 0..=most);
    let priority = prop_oneof![
        Just(Priority::Normal),
        Just(Priority::Renewal),
        Just(Priority::Upkeep)
    ];
    let parts = (
        prop::collection::vec(compare, 0..2),
        ops(2),
        ops(1),
        priority,
    );
    parts.prop_map(|(compares, then, otherwise, priority)| Txn {
        compares,
        then,
        otherwise,
        priority,
    })
}

/// The keys that it touches and those that it writes, as bit sets.
fn footprint(txn: &Txn) -> (u32, u32) {
    let of_range = |range: &KeyRange| (range.start[0]..range.end[0]).map(|k| 1 << k).sum::<u32>();
    let (mut touched, mut written) = (0, 0);
    for compare in &txn.compares {
        touched |= match compare {
            Compare::ModRevision(key, _) | Compare::CreateRevision(key, _) => 1 << key[0],
            Compare::Empty(range) => of_range(range),
        };
    }
    for op in txn.then.iter().chain(&txn.otherwise) {
        match op {
            Op::Get(key) => touched |= 1 << key[0],
            Op::GetRange(range, _) => touched |= of_range(range),
            Op::Put(key, _) | Op::Delete(key) => written |= 1 << key[0],
            Op::DeleteRange(range) => written |= of_range(range),
        }
    }
    (touched | written, written)
}

fn conflict(a: &Txn, b: &Txn) -> bool {
    let ((a_touches, a_writes), (b_touches, b_writes)) = (footprint(a), footprint(b));
    a_writes & b_touches != 0 || b_writes & a_touches != 0
}

#[derive(Debug, Clone)]
enum Step {
    Push(u64, Txn),
    Send,
    Finish(usize),
    GiveUp(usize),
    Sweep,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Stage {
    Queued,
    Sent,
    Ended,
}

const SMALL: Limits = Limits {
    batch_ops: 6,
    batch_bytes: 2500,
    in_flight: 2,
};

struct Run {
    driver: Driver,
    txns: Vec<(Txn, Stage)>,
    /// For each, the earlier ones that it may not pass: its own sender's, and those that were sent.
    ahead: Vec<Vec<usize>>,
    senders: Vec<u64>,
    flying: Vec<Batch<Ticket>>,
}

impl Run {
    fn step(&mut self, step: Step) {
        match step {
            Step::Push(sender, txn) => {
                if self.driver.push_from(sender, txn.clone()).is_ok() {
                    let is_ahead = |it: &usize| {
                        self.senders[*it] == sender || self.txns[*it].1 != Stage::Queued
                    };
                    self.ahead
                        .push((0..self.txns.len()).filter(is_ahead).collect());
                    self.senders.push(sender);
                    self.txns.push((txn, Stage::Queued));
                }
            }
            Step::Send => {
                while let Some(batch) = self.driver.queue.pop() {
                    self.check_size(&batch);
                    members(&batch)
                        .into_iter()
                        .for_each(|i| self.send(i, &batch));
                    self.flying.push(batch);
                }
            }
            Step::Finish(pick) if !self.flying.is_empty() => {
                let batch = self.flying.remove(pick % self.flying.len());
                self.driver.queue.finish(batch.id);
                members(&batch)
                    .into_iter()
                    .for_each(|i| self.txns[i].1 = Stage::Ended);
            }
            Step::GiveUp(pick) if !self.txns.is_empty() => {
                self.driver.tickets[pick % self.txns.len()].gone.set(true);
            }
            Step::Sweep => drop(self.driver.queue.expire(self.driver.start)),
            Step::Finish(_) | Step::GiveUp(_) => {}
        }
    }

    fn check_size(&self, batch: &Batch<Ticket>) {
        let costs: Vec<_> = batch.txns.iter().map(|t| measure(t).unwrap()).collect();
        let nested = costs.len() + costs.iter().map(|cost| cost.width).max().unwrap();
        let flat = costs.iter().map(|cost| cost.steps).sum::<usize>();
        let read_only = batch.txns.iter().all(Txn::is_read_only);
        let ops = if read_only { nested.min(flat) } else { nested };
        let bytes = costs.iter().map(|cost| cost.bytes).sum::<usize>();
        assert!(costs.len() == 1 || (ops <= SMALL.batch_ops && bytes <= SMALL.batch_bytes));
    }

    fn send(&mut self, index: usize, batch: &Batch<Ticket>) {
        let (txn, stage) = &self.txns[index];
        assert_eq!(*stage, Stage::Queued, "sent twice");
        assert!(
            !self.driver.tickets[index].is_gone(),
            "sent though given up"
        );
        for (other_index, (other, stage)) in self.txns.iter().enumerate() {
            if other_index == index || !conflict(txn, other) {
                continue;
            }
            assert!(
                !members(batch).contains(&other_index),
                "rivals in one batch"
            );
            // Only what writes has to be waited for, and a read only waits for what came first.
            let earlier = self.ahead[index].contains(&other_index);
            if !other.is_read_only() && (earlier || !txn.is_read_only()) {
                assert_ne!(*stage, Stage::Sent, "rivals in flight together");
                let waiting =
                    *stage == Stage::Queued && !self.driver.tickets[other_index].is_gone();
                let same_line = earlier && txn.priority == other.priority;
                assert!(!(waiting && same_line), "{index} passed {other_index}");
            }
        }
        self.txns[index].1 = Stage::Sent;
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn rivals_never_fly_together_and_keep_their_order_and_all_are_sent(
        steps in prop::collection::vec(
            prop_oneof![
                5 => txn().prop_map(|txn| Step::Push(0, txn)),
                3 => (1..3u64, txn()).prop_map(|(sender, txn)| Step::Push(sender, txn)),
                3 => Just(Step::Send),
                3 => any::<usize>().prop_map(Step::Finish),
                1 => any::<usize>().prop_map(Step::GiveUp),
                1 => Just(Step::Sweep),
            ],
            0..80,
        )
    ) {
        let mut run = Run { driver: Driver::new(SMALL), txns: Vec::new(), ahead: Vec::new(), senders: Vec::new(), flying: Vec::new() };
        steps.into_iter().for_each(|step| run.step(step));
        run.step(Step::Send);
        while !run.flying.is_empty() {
            run.step(Step::Finish(0));
            run.step(Step::Send);
        }
        prop_assert!(run.driver.queue.is_empty());
        for ((_, stage), ticket) in run.txns.iter().zip(&run.driver.tickets) {
            prop_assert!(*stage == Stage::Ended || ticket.is_gone());
        }
    }
}
