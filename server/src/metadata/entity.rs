//! Entities as they were read, with the revisions that a write must find unchanged.

use std::{ops::Deref, time::SystemTime};

use bytes::Bytes;
use leasegate_proto::v1;

use super::{
    Path, Segment, keys,
    records::{Node, from_millis},
};
use crate::store::{KeyRange, Revision};

/// The revision of a key that a transaction has yet to write. No compare with it can hold.
pub(super) const UNWRITTEN: Revision = -1;

/// An entity's identity and position, or the root's.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Location {
    /// Empty for the root.
    pub id: String,
    pub path: Path,
    /// The name key of each segment, with its mod revision.
    pub(super) guards: Vec<(Bytes, Revision)>,
}

impl Location {
    pub fn root() -> Self {
        Self::default()
    }

    /// The resource whose lease binds `MetadataService`'s writes to this entity.
    pub fn lease_resource(&self) -> String {
        lease_resource(&self.id)
    }

    /// A store key that is removed with the entity. Write it in a [`super::Transaction`] that
    /// guards the entity, or it could outlive a drop.
    pub fn attachment(&self, suffix: &str) -> Bytes {
        keys::attachment(&self.id, suffix)
    }

    /// The attachments whose suffix starts with `prefix`.
    pub fn attachments(&self, prefix: &str) -> KeyRange {
        KeyRange::prefix(self.attachment(prefix))
    }

    pub(super) fn child(&self, segment: Segment, id: String, revision: Revision) -> Self {
        let guard = (keys::name(&self.id, &segment), revision);
        Self {
            id,
            path: self.path.join(segment),
            guards: self.guards.iter().cloned().chain([guard]).collect(),
        }
    }
}

pub(super) fn lease_resource(id: &str) -> String {
    format!("entity/{id}")
}

/// One version of an entity.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entity {
    pub location: Location,
    pub version: i64,
    pub body: Bytes,
    pub created: SystemTime,
    pub updated: SystemTime,
    pub(super) node: Node,
    pub(super) node_revision: Revision,
}

impl Entity {
    pub(super) fn new(
        location: Location,
        node: Node,
        node_revision: Revision,
        body: Bytes,
    ) -> Self {
        Self {
            location,
            version: node.version,
            body,
            created: from_millis(node.created_millis),
            updated: from_millis(node.updated_millis),
            node,
            node_revision,
        }
    }

    /// A version from a record. It is for display: no transaction that relies on it can succeed.
    pub(super) fn recalled(id: String, path: Path, node: Node) -> Self {
        let guards = vec![(keys::node(&id), UNWRITTEN)];
        Self::new(Location { id, path, guards }, node, UNWRITTEN, Bytes::new())
    }

    /// For what a transaction gave, once it has been committed: a later one can then rely on it.
    pub fn written_at(self, node_revision: Revision) -> Self {
        Self {
            node_revision,
            ..self
        }
    }

    pub fn parent_id(&self) -> &str {
        &self.node.parent
    }

    pub(super) fn body_key(&self) -> Bytes {
        keys::body(&self.id, self.node.body_slot)
    }

    /// Whether the body is still to be read.
    pub(super) fn lacks_body(&self) -> bool {
        self.body.is_empty() && self.node.body_size > 0
    }
}

impl Deref for Entity {
    type Target = Location;

    fn deref(&self) -> &Location {
        &self.location
    }
}

impl From<Entity> for v1::Entity {
    fn from(entity: Entity) -> Self {
        Self {
            lease_resource: entity.lease_resource(),
            id: entity.location.id,
            version: entity.version,
            body: entity.body,
            path: entity.location.path.into(),
            parent_id: entity.node.parent,
            created_at: Some(entity.created.into()),
            updated_at: Some(entity.updated.into()),
        }
    }
}
