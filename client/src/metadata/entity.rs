//! What the metadata service reports.

use std::time::SystemTime;

use bytes::Bytes;
use leasegate_proto::v1;

use super::Path;

/// One version of an entity.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entity {
    /// Permanent, and never reused: a name that is created again gets a new id.
    pub id: String,
    /// Starts at 1. Each alter, import and rename adds 1; changes to children do not.
    pub version: i64,
    /// The caller's data.
    pub body: Bytes,
    /// Where it was when it was read.
    pub path: Path,
    /// Empty at the top level.
    pub parent_id: String,
    /// The resource to [acquire](crate::Client::acquire) to keep other writers off this entity.
    pub lease_resource: String,
    /// When it was created, by a sidecar's clock. For display only.
    pub created_at: Option<SystemTime>,
    /// When this version was written, by a sidecar's clock. For display only.
    pub updated_at: Option<SystemTime>,
}

impl Entity {
    /// Names a version that was read elsewhere, as the target of an alter, rename or drop.
    pub fn reference(path: Path, id: impl Into<String>, version: i64) -> Self {
        Self {
            id: id.into(),
            version,
            path,
            ..Self::from_wire(v1::Entity::default())
        }
    }

    pub(super) fn from_wire(entity: v1::Entity) -> Self {
        Self {
            id: entity.id,
            version: entity.version,
            body: entity.body,
            path: Path::from_wire(entity.path),
            parent_id: entity.parent_id,
            lease_resource: entity.lease_resource,
            created_at: entity.created_at.and_then(|time| time.try_into().ok()),
            updated_at: entity.updated_at.and_then(|time| time.try_into().ok()),
        }
    }
}

/// Some children, or some versions.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// The entities.
    pub entities: Vec<Entity>,
    /// Where the next page starts, if there is one.
    pub next: Option<String>,
}

/// A request for children, which come grouped by kind and in order of name.
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct List(pub(super) v1::ListChildrenRequest);

impl List {
    /// The first 100 children of any kind. [`Path::root`] lists the top level.
    pub fn new(parent: &Path) -> Self {
        Self(v1::ListChildrenRequest {
            path: parent.to_wire(),
            ..Default::default()
        })
    }

    /// Only children of this kind.
    pub fn kind(mut self, kind: impl Into<String>) -> Self {
        self.0.kind = kind.into();
        self
    }

    /// Only names that start with this. Needs a [`kind`](List::kind).
    pub fn name_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.0.name_prefix = prefix.into();
        self
    }

    /// The most children in a page, up to 1,000.
    pub fn page_size(mut self, size: usize) -> Self {
        self.0.page_size = size.try_into().unwrap_or(i32::MAX);
        self
    }

    /// Starts at the [`next`](Page::next) of the page before.
    pub fn page(mut self, next: impl Into<String>) -> Self {
        self.0.page_token = next.into();
        self
    }

    /// Leaves the bodies empty.
    pub fn without_bodies(mut self) -> Self {
        self.0.omit_bodies = true;
        self
    }
}
