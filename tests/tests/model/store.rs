//! The store, as a value. It runs the embedded store's own transaction code.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::LazyLock;

use bytes::Bytes;
use leasegate::lease::Record;
use leasegate::lease::keys::{self, LeaseKeys, Part};
use leasegate::lease::rules::Place;
use leasegate::store::{Event, KeyValue, Op, Revision, Txn, TxnResult, apply};

pub const RESOURCE: &str = "r";
pub static KEYS: LazyLock<LeaseKeys> = LazyLock::new(|| LeaseKeys::new(RESOURCE));
const DATA: Bytes = Bytes::from_static(b"data");

#[derive(Clone, Debug, Default)]
pub struct Store {
    entries: BTreeMap<Bytes, KeyValue>,
    pub revision: Revision,
    /// The live lease's token, and its record.
    pub lease: Option<(Revision, Record)>,
    pub closed: bool,
    /// Every token that there has been, in order.
    pub tokens: Vec<Revision>,
}

impl Hash for Store {
    fn hash<H: Hasher>(&self, state: &mut H) {
        for entry in self.entries.values() {
            (
                &entry.key,
                &entry.value,
                entry.create_revision,
                entry.mod_revision,
            )
                .hash(state);
        }
        (self.revision, &self.tokens).hash(state);
    }
}

impl Store {
    pub fn run(&mut self, txn: &Txn) -> (TxnResult, Vec<Event>) {
        let mut applied =
            apply(&mut self.entries, self.revision, std::slice::from_ref(txn)).unwrap();
        let result = applied.results.remove(0);
        self.revision = result.revision;
        let lease = self.entries.get(&KEYS.lease());
        if self.token() != lease.map(|lease| lease.mod_revision) {
            self.lease = lease.map(|lease| (lease.mod_revision, Record::read(&lease.value)));
            self.tokens.extend(self.token());
        }
        self.closed = self.entries.contains_key(&KEYS.closed());
        (
            result,
            applied
                .changes
                .into_iter()
                .map(|change| change.event)
                .collect(),
        )
    }

    pub fn token(&self) -> Option<Revision> {
        self.lease.as_ref().map(|(token, _)| *token)
    }

    /// The lease keys, as a sidecar lists them.
    pub fn listing(&self) -> Vec<KeyValue> {
        self.entries
            .values()
            .filter(|entry| entry.key != DATA)
            .cloned()
            .collect()
    }

    /// In arrival order.
    pub fn queue(&self) -> Vec<Place> {
        let place = |entry: &KeyValue| match keys::parse(&entry.key)? {
            (_, Part::Waiter(id)) => Some(Place {
                created: entry.create_revision,
                id,
            }),
            _ => None,
        };
        let mut queue: Vec<_> = self.entries.values().filter_map(place).collect();
        queue.sort();
        queue
    }

    /// The token of the latest guarded write.
    pub fn writer(&self) -> Option<Revision> {
        self.entries
            .get(&DATA)
            .map(|data| Revision::from_be_bytes(data.value[..].try_into().unwrap()))
    }
}

pub fn guarded_write(token: Revision) -> Txn {
    Txn::when([KEYS.fence(token)]).then([Op::Put(DATA, token.to_be_bytes().to_vec().into())])
}
