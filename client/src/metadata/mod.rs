//! A tree of versioned entities, written with optimistic concurrency.
//!
//! [`Client::metadata`] gives the handle. Every write carries a request id and is repeated through
//! the other sidecars until one answers, so it is applied at most once.

mod entity;
mod error;
pub(crate) mod gather;
mod mirror;
mod path;
mod update;
#[doc(hidden)]
pub mod wire;

pub use bytes::Bytes;
use leasegate_proto::v1;

pub use entity::{Entity, List, Page};
pub use error::{Error, Refusal};
pub use mirror::Mirrored;
pub use path::{Path, Segment};
pub use update::UpdateError;
use wire::{Call, Reply};

use crate::{Acquire, Client, Moment};

const MAX_BODY: usize = 1 << 20;

impl Client {
    /// The entity tree of these sidecars.
    pub fn metadata(&self) -> Metadata {
        Metadata {
            client: self.clone(),
            token: 0,
            parents: false,
            request_id: None,
            turn: Acquire::new("").wait(update::DEFAULT_WAIT),
        }
    }
}

/// Reads and writes entities. The `with_` methods give a copy with one setting changed.
#[derive(Debug, Clone)]
pub struct Metadata {
    client: Client,
    token: i64,
    parents: bool,
    request_id: Option<String>,
    turn: Acquire,
}

impl Metadata {
    /// Writes under the entity's lease, with [`Guard::token`](crate::Guard::token). Without a
    /// token, a write is refused while anyone holds that lease.
    ///
    /// Two entities' leases can bear the same token. Write to the entity that was leased, and read
    /// it again by its id: its path may lead to another by now.
    #[must_use]
    pub fn with_token(&self, token: i64) -> Self {
        Self {
            token,
            ..self.clone()
        }
    }

    /// Makes `create` and `import` add missing ancestors, with empty bodies.
    #[must_use]
    pub fn with_parents(&self) -> Self {
        Self {
            parents: true,
            ..self.clone()
        }
    }

    /// Names one write, so that it can be repeated after an unknown outcome or a restart and get
    /// its first answer. Otherwise each write gets a fresh id.
    #[must_use]
    pub fn with_request_id(&self, request_id: impl Into<String>) -> Self {
        Self {
            request_id: Some(request_id.into()).filter(|id| !id.is_empty()),
            ..self.clone()
        }
    }

    /// Reads an entity.
    pub async fn get(&self, path: &Path) -> Result<Entity, Error> {
        let request = v1::GetRequest {
            path: path.to_wire(),
            id: String::new(),
        };
        self.send(Call::Get(request)).await?.entity()
    }

    /// Reads an entity wherever it has been moved.
    pub async fn get_by_id(&self, id: &str) -> Result<Entity, Error> {
        let request = v1::GetRequest {
            path: Vec::new(),
            id: id.into(),
        };
        self.send(Call::Get(request)).await?.entity()
    }

    /// Adds an entity, unless the name is taken.
    pub async fn create(&self, path: &Path, body: impl Into<Bytes>) -> Result<Entity, Error> {
        let request = v1::CreateRequest {
            path: path.to_wire(),
            body: checked(body.into())?,
            request_id: self.request_id(),
            create_parents: self.parents,
        };
        self.send(Call::Create(request)).await?.entity()
    }

    /// Creates an entity, or replaces its body whatever its version. An existing entity keeps its
    /// id, and its version advances. With a token, use [`import_over`](Self::import_over).
    pub async fn import(&self, path: &Path, body: impl Into<Bytes>) -> Result<Entity, Error> {
        self.send_import(path, "", body.into()).await
    }

    /// Replaces the body whatever its version, if the path still leads to the entity that was read.
    pub async fn import_over(
        &self,
        read: &Entity,
        body: impl Into<Bytes>,
    ) -> Result<Entity, Error> {
        self.send_import(&read.path, &read.id, body.into()).await
    }

    /// Replaces the body, if the entity is still at the version read. This is the strict write: a
    /// conflict reaches the caller.
    pub async fn alter(&self, read: &Entity, body: impl Into<Bytes>) -> Result<Entity, Error> {
        let request = v1::AlterRequest {
            path: read.path.to_wire(),
            id: read.id.clone(),
            version: read.version,
            body: checked(body.into())?,
            token: self.token,
            request_id: self.request_id(),
        };
        self.send(Call::Alter(request)).await?.entity()
    }

    /// Renames or moves the entity and all below it, if it is still at the version read.
    pub async fn rename(&self, read: &Entity, to: &Path) -> Result<Entity, Error> {
        let request = v1::RenameRequest {
            path: read.path.to_wire(),
            id: read.id.clone(),
            version: read.version,
            to: to.to_wire(),
            token: self.token,
            request_id: self.request_id(),
        };
        self.send(Call::Rename(request)).await?.entity()
    }

    /// Drops the entity, if it is still at the version read and has no children.
    pub async fn drop(&self, read: &Entity) -> Result<(), Error> {
        self.send_drop(read, Some(read.version), false).await
    }

    /// Drops the entity and all below it, if it is still at the version read.
    pub async fn drop_cascade(&self, read: &Entity) -> Result<(), Error> {
        self.send_drop(read, Some(read.version), true).await
    }

    /// Gives one page of children.
    pub async fn list(&self, list: &List) -> Result<Page, Error> {
        self.send(Call::List(list.0.clone())).await?.page()
    }

    /// Gives one page of the versions that are still kept, newest first. `page` is the
    /// [`next`](Page::next) of the page before.
    pub async fn history(&self, path: &Path, page: Option<&str>) -> Result<Page, Error> {
        let request = v1::HistoryRequest {
            path: path.to_wire(),
            page_size: 0,
            page_token: page.unwrap_or_default().into(),
        };
        self.send(Call::History(request)).await?.page()
    }

    async fn send_import(&self, path: &Path, id: &str, body: Bytes) -> Result<Entity, Error> {
        let request = v1::ImportRequest {
            path: path.to_wire(),
            id: id.into(),
            body: checked(body)?,
            token: self.token,
            request_id: self.request_id(),
            create_parents: self.parents,
        };
        self.send(Call::Import(request)).await?.entity()
    }

    async fn send_drop(
        &self,
        read: &Entity,
        version: Option<i64>,
        cascade: bool,
    ) -> Result<(), Error> {
        let request = v1::DropRequest {
            path: read.path.to_wire(),
            id: read.id.clone(),
            version: version.unwrap_or_default(),
            any_version: version.is_none(),
            cascade,
            token: self.token,
            request_id: self.request_id(),
        };
        self.send(Call::Drop(request)).await.map(|_| ())
    }

    fn request_id(&self) -> String {
        let given = self.request_id.clone();
        given.unwrap_or_else(|| self.client.fresh_id())
    }

    /// A refusal is an answer even after an attempt in doubt: the sidecar looks the request id up
    /// first, and makes sure that no copy of a refused write can be applied later.
    async fn send(&self, call: Call) -> Result<Reply, Error> {
        let attempts = self.client.persist(Moment::default(), |transport| {
            let call = call.clone();
            async move { error::sort(transport.metadata(call).await?) }
        });
        match attempts.await {
            Ok(answered) => answered.value,
            Err(error) if call.only_reads() => Err(error.harmless().into()),
            Err(error) => Err(error.into()),
        }
    }
}

/// A body beyond gRPC's own limit would be refused without a reason, which reads as "unknown".
fn checked(body: Bytes) -> Result<Bytes, Error> {
    if body.len() <= MAX_BODY {
        return Ok(body);
    }
    Err(Error::Call(crate::Error::Invalid(format!(
        "the body has {} bytes, over the limit of 1 MiB ({MAX_BODY} bytes)",
        body.len()
    ))))
}
