//! Reads of the store that go past one branch: an entity's children, and the keys beside an entity.

use bytes::Bytes;

use super::{Builtin, Result};
use crate::metadata::{self, Entity, Metadata, Path, Query};
use crate::store::{KeyValue, Op, Txn};

const KEYS_A_PAGE: usize = 64;

/// Holds one page at a time. A parent that is gone has no children.
pub struct Children<'a> {
    metadata: &'a Metadata,
    parent: Path,
    query: Option<Query>,
    page: std::vec::IntoIter<Entity>,
}

impl Children<'_> {
    pub async fn next(&mut self) -> Result<Option<Entity>> {
        loop {
            if let Some(entity) = self.page.next() {
                return Ok(Some(entity));
            }
            let Some(query) = self.query.take() else {
                return Ok(None);
            };
            let listing = match self.metadata.list(&self.parent, &query).await {
                Err(metadata::Error::NotFound(_)) => return Ok(None),
                listing => listing?,
            };
            self.page = listing.entities.into_iter();
            let after = listing.next;
            self.query = after.is_some().then_some(Query { after, ..query });
        }
    }
}

impl Builtin {
    /// Of one kind, or of all if that is empty.
    pub(super) fn children(&self, parent: &Path, kind: &str) -> Children<'_> {
        let query = Query {
            kind: Some(kind.to_owned()).filter(|kind| !kind.is_empty()),
            bodies: true,
            ..Query::default()
        };
        Children {
            metadata: &self.metadata,
            parent: parent.clone(),
            query: Some(query),
            page: Default::default(),
        }
    }

    pub(super) async fn attached(&self, key: Bytes) -> Result<Option<KeyValue>> {
        let read = self.metadata.store().txn(Txn::of([Op::Get(key)])).await;
        Ok(read.map_err(metadata::Error::from)?.got(0).cloned())
    }

    /// A page of the root's attachments under `prefix`, as text, and whether more follow.
    pub(super) async fn root_page(
        &self,
        prefix: &str,
        after: Option<&str>,
    ) -> Result<(Vec<(String, String)>, bool)> {
        let all = self.root.attachments(prefix);
        let range = match after {
            Some(after) => all.after(&self.root.attachment(&format!("{prefix}{after}"))),
            None => all.clone(),
        };
        let page = self.metadata.store().range(range, KEYS_A_PAGE, None).await;
        let page = page.map_err(metadata::Error::from)?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let entry = |it: &KeyValue| (text(&it.key[all.start.len()..]), text(&it.value));
        Ok((page.entries.iter().map(entry).collect(), page.more))
    }
}
