//! The batching rules, case by case.

mod callers;
mod rivals;

use std::cell::Cell;
use std::rc::Rc;

use bytes::Bytes;
use tokio::time::Instant;

use super::backlog::Entry;
use super::lane::Kind;
use super::queue::{Batch, Queue, Waiting};
use super::shape::measure;
use crate::store::caller::MAX_WAIT;
use crate::store::{Compare, KeyRange, Limits, Op, Priority, StoreError, Txn};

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
