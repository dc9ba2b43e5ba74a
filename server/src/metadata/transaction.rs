//! Builds one atomic change to several entities. Nothing here does I/O until it is committed.

use std::time::SystemTime;

use bytes::Bytes;
use prost::Message;

use super::{
    Entity, Error, Location, MAX_BODY, Metadata, Segment,
    entity::UNWRITTEN,
    keys,
    records::{Garbage, Node, from_millis, to_millis},
};
use crate::store::{Compare, Op, Txn, TxnResult};

/// Beside its body: its node, its name, its request id and its note for the collector.
const VERSION_OVERHEAD: u64 = 1024;

/// Changes that happen together, provided that everything they were based on is unchanged.
///
/// Each method guards the whole path of what it touches. None checks a lease: add that with
/// [`Self::when`]. An entity or a name may be changed only once in a transaction.
#[derive(Debug)]
pub struct Transaction {
    now_millis: u64,
    /// The compares, and the caller's own ops.
    txn: Txn,
    writes: Vec<Op>,
    garbage: Garbage,
    /// The token that is charged for what it stores.
    payer: Option<String>,
    /// About how many bytes it stores.
    pub(super) cost: u64,
}

/// What an entity keeps for life.
#[derive(Debug, Clone)]
pub struct Birth {
    pub id: String,
    pub time: SystemTime,
}

impl Birth {
    /// With a new id.
    pub fn at(time: SystemTime) -> Self {
        let id = format!("{:032x}", fastrand::u128(..));
        Self { id, time }
    }
}

impl Metadata {
    /// Whether the id is that of an entity, or of a dropped one that is yet to be collected.
    pub async fn knows(&self, id: &str) -> Result<bool, Error> {
        let read = Txn::of([Op::Get(keys::node(id))]);
        Ok(self.store.txn(read).await?.got(0).is_some())
    }

    pub fn begin(&self) -> Transaction {
        Transaction {
            now_millis: to_millis(self.now()),
            txn: Txn::default(),
            writes: Vec::new(),
            garbage: Garbage::default(),
            payer: self.payer.as_ref().map(|quotas| quotas.owner.clone()),
            cost: 0,
        }
    }

    /// If the result has not `succeeded`, nothing was written: read again, and decide again. Its
    /// `results` are those of the caller's own ops.
    pub async fn commit(&self, transaction: Transaction) -> Result<TxnResult, Error> {
        let own_ops = transaction.txn.then.len();
        let mut txn = transaction.txn.then(transaction.writes);
        if transaction.garbage != Garbage::default() {
            let garbage = transaction.garbage.encode_to_vec().into();
            txn = txn.then([Op::Put(keys::due(transaction.now_millis), garbage)]);
        }
        let mut result = self.store.txn(txn).await?;
        if result.succeeded {
            result.results.truncate(own_ops);
        }
        Ok(result)
    }
}

impl Transaction {
    /// Adds an entity under a free name. The result can be a parent later in this transaction.
    pub fn create(
        &mut self,
        parent: &Location,
        segment: Segment,
        body: impl Into<Bytes>,
    ) -> Result<Entity, Error> {
        let birth = Birth::at(from_millis(self.now_millis));
        self.create_as(birth, parent, segment, body)
    }

    /// As [`Self::create`], for what is older than this store. Its id must be new to the store.
    pub fn create_as(
        &mut self,
        Birth { id, time }: Birth,
        parent: &Location,
        segment: Segment,
        body: impl Into<Bytes>,
    ) -> Result<Entity, Error> {
        let body = body.into();
        validate_body(&body)?;
        let location = self.claim(parent, &segment, id)?;
        self.when([Compare::absent(keys::node(&location.id))]);
        let node = Node {
            parent: parent.id.clone(),
            kind: segment.kind,
            name: segment.name,
            version: 1,
            body_slot: 1,
            body_size: body.len() as u64,
            created_millis: to_millis(time),
            updated_millis: self.now_millis,
            charge: String::new(),
        };
        if !body.is_empty() {
            self.put(keys::body(&location.id, 1), body.clone());
        }
        Ok(self.put_node(location, node, body))
    }

    /// Replaces the body of an entity that is still at the version read.
    pub fn alter(&mut self, entity: &Entity, body: impl Into<Bytes>) -> Result<Entity, Error> {
        let body = body.into();
        validate_body(&body)?;
        let mut node = self.supersede(entity);
        node.body_size = body.len() as u64;
        if !entity.path.is_reserved() {
            node.body_slot = node.version;
            self.garbage.keys.push(entity.body_key());
        }
        self.put(keys::body(&entity.id, node.body_slot), body.clone());
        Ok(self.put_node(entity.location.clone(), node, body))
    }

    /// Renames or moves an entity that is still at the version read.
    pub fn rename(
        &mut self,
        entity: &Entity,
        parent: &Location,
        segment: Segment,
    ) -> Result<Entity, Error> {
        if parent.path.starts_with(&entity.path) {
            let path = &entity.path;
            return Err(Error::Invalid(format!("{path} cannot move under itself")));
        }
        // The two sides store their bodies differently.
        if parent.path.join(segment.clone()).is_reserved() != entity.path.is_reserved() {
            return Err(Error::Invalid(
                "nothing moves into or out of a reserved subtree".into(),
            ));
        }
        let location = self.claim(parent, &segment, entity.id.clone())?;
        let node = Node {
            parent: parent.id.clone(),
            kind: segment.kind,
            name: segment.name,
            ..self.supersede(entity)
        };
        self.free_name(entity);
        Ok(self.put_node(location, node, entity.body.clone()))
    }

    /// Drops an entity, at any version, with all that lies below it. The collector does the rest.
    pub fn drop_tree(&mut self, location: &Location) {
        self.exists(location);
        if self.free_name(location) {
            self.garbage.trees.push(location.id.clone());
        }
    }

    /// Drops an entity, at any version, if it has no children.
    pub fn drop_empty(&mut self, location: &Location) {
        self.when([Compare::Empty(keys::children(&location.id))]);
        self.drop_tree(location);
    }

    /// Requires that the entity is still at the version read.
    pub fn unchanged(&mut self, entity: &Entity) {
        self.exists(entity);
        let key = keys::node(&entity.id);
        self.when([Compare::ModRevision(key, entity.node_revision)]);
    }

    /// Requires that neither the entity nor an ancestor was dropped or renamed.
    pub fn exists(&mut self, location: &Location) {
        for (key, revision) in &location.guards {
            if *revision != UNWRITTEN || !self.puts(key) {
                self.when([Compare::ModRevision(key.clone(), *revision)]);
            }
        }
    }

    /// Requires that the parent exists and has no such child.
    pub fn absent(&mut self, parent: &Location, segment: &Segment) {
        self.exists(parent);
        self.when([Compare::absent(keys::name(&parent.id, segment))]);
    }

    pub fn when(&mut self, compares: impl IntoIterator<Item = Compare>) {
        for compare in compares {
            if !self.txn.compares.contains(&compare) {
                self.txn.compares.push(compare);
            }
        }
    }

    pub fn then(&mut self, ops: impl IntoIterator<Item = Op>) {
        self.txn.then.extend(ops);
    }

    pub fn otherwise(&mut self, ops: impl IntoIterator<Item = Op>) {
        self.txn.otherwise.extend(ops);
    }

    /// Writes a key that must be new, and that the collector removes after the retention.
    pub(super) fn record(&mut self, key: Bytes, value: &impl Message) {
        self.when([Compare::absent(key.clone())]);
        self.put(key.clone(), value.encode_to_vec().into());
        self.garbage.keys.push(key);
        // Beside a version, its cost is part of that one's.
        if let Some(charge) = (self.cost == 0).then(|| self.charge(0)).flatten() {
            let key = keys::charge("-", fastrand::i64(0..), &charge);
            self.put(key.clone(), Bytes::new());
            self.garbage.keys.push(key);
        }
    }

    /// Gives the end of the charge key, if anyone is charged.
    fn charge(&mut self, body_size: u64) -> Option<String> {
        let cost = body_size + VERSION_OVERHEAD;
        self.cost += cost;
        Some(format!("{cost}/{}", self.payer.as_ref()?))
    }

    fn claim(
        &mut self,
        parent: &Location,
        segment: &Segment,
        id: String,
    ) -> Result<Location, Error> {
        let location = parent.child(segment.clone(), id, UNWRITTEN);
        location.path.validate()?;
        self.absent(parent, segment);
        self.put(keys::name(&parent.id, segment), location.id.clone().into());
        Ok(location)
    }

    /// False for the root, which has no name.
    fn free_name(&mut self, location: &Location) -> bool {
        let key = location.guards.last().map(|(key, _)| key.clone());
        self.writes.extend(key.clone().map(Op::Delete));
        key.is_some()
    }

    /// Moves the version read into history, and gives the node of the next one.
    fn supersede(&mut self, entity: &Entity) -> Node {
        self.unchanged(entity);
        if !entity.path.is_reserved() {
            let key = keys::history(&entity.id, entity.node.version);
            self.put(key.clone(), entity.node.encode_to_vec().into());
            self.garbage.keys.push(key);
        }
        if !entity.node.charge.is_empty() {
            let key = keys::charge(&entity.id, entity.node.version, &entity.node.charge);
            self.garbage.keys.push(key);
        }
        Node {
            version: entity.node.version + 1,
            updated_millis: self.now_millis,
            ..entity.node.clone()
        }
    }

    fn put_node(&mut self, location: Location, mut node: Node, body: Bytes) -> Entity {
        node.charge = self.charge(node.body_size).unwrap_or_default();
        if !node.charge.is_empty() {
            self.put(
                keys::charge(&location.id, node.version, &node.charge),
                Bytes::new(),
            );
        }
        self.put(keys::node(&location.id), node.encode_to_vec().into());
        Entity::new(location, node, UNWRITTEN, body)
    }

    fn put(&mut self, key: Bytes, value: Bytes) {
        self.writes.push(Op::Put(key, value));
    }

    fn puts(&self, key: &Bytes) -> bool {
        (self.writes.iter()).any(|op| matches!(op, Op::Put(written, _) if written == key))
    }
}

pub(super) fn validate_body(body: &[u8]) -> Result<(), Error> {
    if body.len() <= MAX_BODY {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "the body has {} bytes, over the limit of 1 MiB ({MAX_BODY} bytes)",
        body.len()
    )))
}
