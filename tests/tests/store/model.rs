//! Random transactions, judged by a model that shares no code with the stores.

use std::collections::BTreeMap;

use bytes::Bytes;
use fastrand::Rng;
use futures::future::join_all;
use leasegate::store::{
    Compare, KeyRange, KeyValue, Op, OpResult, Revision, SharedStore, StoreError, Txn, TxnResult,
};

use crate::{bytes, under};

#[derive(Default)]
struct Model(BTreeMap<Bytes, KeyValue>);

impl Model {
    fn within(&self, range: &KeyRange) -> Vec<KeyValue> {
        let all = self.0.values().cloned();
        all.filter(|entry| range.contains(&entry.key)).collect()
    }

    /// Only the revision of a write is taken from the store: batches decide it.
    fn run(&mut self, txn: &Txn, revision: Revision) -> TxnResult {
        let succeeded = txn.compares.iter().all(|compare| match compare {
            Compare::ModRevision(key, at) => self.0.get(key).map_or(0, |e| e.mod_revision) == *at,
            Compare::CreateRevision(key, at) => {
                self.0.get(key).map_or(0, |e| e.create_revision) == *at
            }
            Compare::Empty(range) => self.within(range).is_empty(),
        });
        let branch = if succeeded { &txn.then } else { &txn.otherwise };
        TxnResult {
            succeeded,
            revision,
            results: branch.iter().map(|op| self.step(op, revision)).collect(),
        }
    }

    fn step(&mut self, op: &Op, revision: Revision) -> OpResult {
        match op {
            Op::Get(key) => OpResult::Got(Vec::from_iter(self.0.get(key).cloned())),
            Op::GetRange(range, limit) => {
                OpResult::Got(self.within(range).into_iter().take(*limit).collect())
            }
            Op::Put(key, value) => {
                let entry = KeyValue {
                    key: key.clone(),
                    value: value.clone(),
                    create_revision: self.0.get(key).map_or(revision, |e| e.create_revision),
                    mod_revision: revision,
                };
                self.0.insert(key.clone(), entry);
                OpResult::Put
            }
            Op::Delete(key) => OpResult::Deleted(self.0.remove(key).is_some().into()),
            Op::DeleteRange(range) => {
                let count = self.within(range).len() as u64;
                self.0.retain(|key, _| !range.contains(key));
                OpResult::Deleted(count)
            }
        }
    }

    fn random_txn(&self, rng: &mut Rng) -> Txn {
        let compare = |rng: &mut Rng| {
            let key = random_key(rng);
            let entry = self.0.get(&key).filter(|_| rng.u8(..4) > 0);
            match rng.u8(..5) {
                0 | 1 => Compare::ModRevision(key, entry.map_or(0, |e| e.mod_revision)),
                2 | 3 => Compare::CreateRevision(key, entry.map_or(0, |e| e.create_revision)),
                _ => Compare::Empty(random_range(rng)),
            }
        };
        Txn::when(Vec::from_iter((0..rng.u8(..3)).map(|_| compare(rng))))
            .then((0..rng.u8(..4)).map(|_| random_op(rng)))
            .otherwise((0..rng.u8(..3)).map(|_| random_op(rng)))
    }

    fn check(&mut self, txn: &Txn, outcome: Result<TxnResult, StoreError>) -> usize {
        match outcome {
            Ok(result) => {
                assert_eq!(result, self.run(txn, result.revision), "{txn:?}");
                1
            }
            Err(StoreError::Rejected(why)) if why.contains("twice") => 0,
            Err(error) => panic!("{error}: {txn:?}"),
        }
    }

    async fn check_contents(&self, store: &SharedStore) {
        let stored = store.range(under("m/"), 1000, None).await.unwrap();
        assert_eq!(stored.entries, self.within(&under("m/")));
    }
}

fn random_key(rng: &mut Rng) -> Bytes {
    bytes(format!(
        "m/{}{}",
        rng.u8(..8),
        ["", "\0", "/é"][rng.usize(..3)]
    ))
}

fn random_range(rng: &mut Rng) -> KeyRange {
    let start = random_key(rng);
    match rng.u8(..4) {
        0 => KeyRange {
            start,
            end: random_key(rng),
        },
        _ => KeyRange::prefix(start),
    }
}

fn random_op(rng: &mut Rng) -> Op {
    match rng.u8(..10) {
        0 | 1 => Op::Get(random_key(rng)),
        2 | 3 => Op::GetRange(random_range(rng), rng.usize(1..4)),
        4 => Op::Delete(random_key(rng)),
        5 => Op::DeleteRange(random_range(rng)),
        _ => Op::Put(random_key(rng), bytes(rng.u16(..))),
    }
}

pub async fn random_transactions_match_a_model(store: SharedStore) {
    let (mut rng, mut model, mut ran) = (Rng::with_seed(1), Model::default(), 0);
    for _ in 0..600 {
        let txn = model.random_txn(&mut rng);
        ran += model.check(&txn, store.txn(txn.clone()).await);
    }
    assert!(ran > 500);
    model.check_contents(&store).await;
}

pub async fn concurrent_writes_act_as_if_in_order(store: SharedStore) {
    let (mut rng, mut model, mut ran) = (Rng::with_seed(2), Model::default(), 0);
    for _ in 0..40 {
        let txns = std::iter::repeat_with(|| model.random_txn(&mut rng));
        let txns = Vec::from_iter(txns.filter(|txn| !txn.is_read_only()).take(25));
        let outcomes = join_all(txns.iter().map(|txn| store.txn(txn.clone()))).await;
        for (txn, outcome) in txns.iter().zip(outcomes) {
            ran += model.check(txn, outcome);
        }
    }
    assert!(ran > 800);
    model.check_contents(&store).await;
}
