//! Any sequence of steps, against a plain statement of what a conflict is.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const KEYS: u8 = 12;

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
