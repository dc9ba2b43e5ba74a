//! The store, as a value. It runs the embedded store's own transaction code.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::LazyLock;

use bytes::Bytes;
use leasegate::lease::keys::{self, LeaseKeys, Part};
use leasegate::lease::rules::Place;
use leasegate::lease::{Held, Record};
use leasegate::store::{Event, KeyValue, Op, Revision, Txn, TxnResult, apply};

/// Two resources. A request names a range of this list, and so can name them in either order.
pub static NAMES: LazyLock<[String; 3]> = LazyLock::new(|| ["r", "s", "r"].map(String::from));
pub static KEYS: LazyLock<[LeaseKeys; 3]> =
    LazyLock::new(|| NAMES.each_ref().map(|it| LeaseKeys::new(it)));
const DATA: Bytes = Bytes::from_static(b"data");

/// What the keys of one resource say.
#[derive(Clone, Debug, Default)]
pub struct Resource {
    /// In the order of their tokens.
    pub leases: Vec<Held>,
    /// The revoked leases whose slots are closed.
    pub closed: Vec<Record>,
    pub marker: Option<Revision>,
    /// In arrival order.
    pub queue: Vec<(Place, Record)>,
}

#[derive(Clone, Debug, Default)]
pub struct Store {
    entries: BTreeMap<Bytes, KeyValue>,
    pub revision: Revision,
    pub resources: [Resource; 2],
    /// Every token that each resource has had, in order.
    pub tokens: [Vec<Revision>; 2],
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

impl Resource {
    pub fn lease(&self, token: Revision) -> Option<&Held> {
        self.leases.iter().find(|it| it.token == token)
    }

    /// The leases that it did not have before.
    pub fn granted_since<'a>(&'a self, before: &'a Self) -> impl Iterator<Item = &'a Held> {
        let is_old = |lease: &Held| before.lease(lease.token).is_some_and(|it| it == lease);
        self.leases.iter().filter(move |it| !is_old(it))
    }

    /// Those who hold it, or may not yet know that they do not.
    pub fn occupants(&self) -> impl Iterator<Item = &Record> {
        self.leases.iter().map(|it| &it.record).chain(&self.closed)
    }
}

/// Whether these requests may all hold one resource at once.
pub fn may_coexist<'a>(holders: impl Iterator<Item = &'a Record>) -> bool {
    leasegate_tests::asserts::may_coexist(holders.map(|it| it.shared.then_some(it.limit)))
}

impl Store {
    pub fn run(&mut self, txn: &Txn) -> (TxnResult, Vec<Event>) {
        let mut applied =
            apply(&mut self.entries, self.revision, std::slice::from_ref(txn)).unwrap();
        let result = applied.results.remove(0);
        self.revision = result.revision;
        if !applied.changes.is_empty() {
            let before = std::mem::replace(&mut self.resources, read(&self.entries));
            for (at, tokens) in self.tokens.iter_mut().enumerate() {
                tokens.extend((self.resources[at].granted_since(&before[at])).map(|it| it.token));
            }
        }
        let events = applied.changes.into_iter().map(|change| change.event);
        (result, events.collect())
    }

    /// Whether a transaction would succeed.
    pub fn admits(&self, txn: Txn) -> bool {
        let applied = apply(&mut self.entries.clone(), self.revision, &[txn]).unwrap();
        applied.results[0].succeeded
    }

    /// That of the first resource's exclusive lease.
    pub fn token(&self) -> Option<Revision> {
        let lease = self.resources[0].leases.first();
        lease.filter(|it| !it.record.shared).map(|it| it.token)
    }

    /// The lease keys, as a sidecar lists them.
    pub fn listing(&self) -> Vec<KeyValue> {
        self.entries
            .values()
            .filter(|entry| entry.key != DATA)
            .cloned()
            .collect()
    }

    /// The token of the latest guarded write.
    pub fn writer(&self) -> Option<Revision> {
        self.entries
            .get(&DATA)
            .map(|data| Revision::from_be_bytes(data.value[..].try_into().unwrap()))
    }
}

fn read(entries: &BTreeMap<Bytes, KeyValue>) -> [Resource; 2] {
    let mut resources = <[Resource; 2]>::default();
    for entry in entries.values() {
        let Some((name, part)) = keys::parse(&entry.key) else {
            continue;
        };
        let resource = &mut resources[usize::from(name != NAMES[0])];
        match part {
            Part::Lease(slot) => match Held::read(slot, entry) {
                Some(lease) => resource.leases.push(lease),
                None => resource.marker = Some(entry.mod_revision),
            },
            Part::Closed(_) => resource.closed.push(Record::read(&entry.value)),
            Part::Waiter(id) => {
                let created = entry.create_revision;
                (resource.queue).push((Place { created, id }, Record::read(&entry.value)));
                resource.queue.sort_by_key(|(place, _)| *place);
            }
            Part::Beat(_) => {}
        }
    }
    resources
}

pub fn guarded_write(token: Revision) -> Txn {
    Txn::when([KEYS[0].fence(token)]).then([Op::Put(DATA, token.to_be_bytes().to_vec().into())])
}
