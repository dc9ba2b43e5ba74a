//! Lists of databases, and of what is in them.

use serde::Serialize;
use serde_json::json;

use super::paging::{Paged, Pager, Pattern};
use super::state::{DATABASE, database_path, no_database, root_path};
use super::{Builtin, Result};
use crate::metadata::{self, Path, Query, Segment};
use crate::paimon::Call;
use crate::rest::Reply;

/// For a kind such as `view`, Paimon calls the pattern `viewNamePattern` and the list `views`.
fn pattern(call: &Call, kind: &str) -> Result<Pattern> {
    Pattern::parse(call.query(&format!("{kind}NamePattern")))
}

impl Builtin {
    /// On format 1, the next page may be asked of a sidecar that reads only hex.
    pub(super) async fn pager(&self, pager: Pager) -> Result<Pager> {
        Ok(pager.in_hex(!self.has_format_2().await?))
    }

    /// Up to `limit` matching names below `parent`, and whether more may follow.
    /// `None` if there is no such parent.
    async fn names(
        &self,
        parent: &Path,
        kind: &str,
        pattern: &Pattern,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Option<(Vec<String>, bool)>> {
        let query = Query {
            kind: Some(kind.to_owned()),
            name_prefix: pattern.prefix.clone(),
            after: after.map(|name| Segment::new(kind, name)),
            limit,
            bodies: false,
        };
        let listing = match self.metadata.list(parent, &query).await {
            Err(metadata::Error::NotFound(_)) => return Ok(None),
            listing => listing?,
        };
        let names = listing.entities.iter().map(|entity| entity.path.name());
        let names = names.filter(|name| pattern.matches(name));
        let names: Vec<_> = names.map(str::to_owned).collect();
        // A name comes before every longer one that starts with it.
        let more = names.len() == limit || (listing.next.is_some() && !pattern.is_exact());
        Ok(Some((names, more)))
    }

    pub(super) async fn list_names(&self, parent: &Path, kind: &str, call: &Call) -> Result<Reply> {
        let pattern = pattern(call, kind)?;
        let pager = self.pager(Pager::of_names(call)?).await?;
        let found = self.names(parent, kind, &pattern, pager.after(0), pager.size);
        let (names, more) = found.await?.ok_or_else(|| no_database(parent.name()))?;
        let next = names.last().filter(|_| more);
        let next = next.map(|last| pager.token(&[last]));
        Paged::reply(&format!("{kind}s"), names, next)
    }

    /// A page of what `describe` makes of each name. It gives `None` for one to leave out.
    pub(super) async fn list_described<T: Serialize, F: Future<Output = Result<Option<T>>>>(
        &self,
        database: &str,
        kind: &str,
        key: &str,
        call: &Call,
        describe: impl Fn(String) -> F,
    ) -> Result<Reply> {
        let (pattern, path) = (pattern(call, kind)?, database_path(database));
        let pager = self.pager(Pager::of_documents(call)?).await?;
        let mut after = pager.after(0).map(str::to_owned);
        // Java stops at an empty page, so go on until there is something to show.
        loop {
            let found = self.names(&path, kind, &pattern, after.as_deref(), pager.size);
            let (names, more) = found.await?.ok_or_else(|| no_database(database))?;
            after = names.last().filter(|_| more).cloned();
            let mut items = Vec::new();
            for name in names {
                match describe(name).await {
                    Ok(item) => items.extend(item),
                    Err(error) if error.status == http::StatusCode::NOT_FOUND => {}
                    Err(error) => return Err(error),
                }
            }
            if !items.is_empty() || after.is_none() {
                return Paged::reply(key, items, after.map(|last| pager.token(&[&last])));
            }
        }
    }

    /// The objects of one kind in every database.
    pub(super) async fn list_everywhere(&self, kind: &str, call: &Call) -> Result<Reply> {
        let (databases, objects) = (pattern(call, DATABASE)?, pattern(call, kind)?);
        let pager = self.pager(Pager::of_full_names(call)?).await?;
        let (key, mut found) = (format!("{kind}s"), Vec::new());
        let mut next_databases = Vec::from_iter(pager.after(0).map(str::to_owned));
        let (mut after, mut last_database) = (pager.after(1), None);
        loop {
            for database in next_databases {
                let (after, room) = (after.take(), pager.size - found.len());
                if databases.matches(&database) {
                    let path = database_path(&database);
                    let names = self.names(&path, kind, &objects, after, room).await?;
                    let (names, more) = names.unwrap_or_default();
                    let full = |name| json!({"database": database, "object": name});
                    found.extend(names.iter().map(full));
                    if let Some(last) = names.last().filter(|_| more) {
                        return Paged::reply(&key, found, Some(pager.token(&[&database, last])));
                    }
                }
                last_database = Some(database);
            }
            let root = root_path();
            let names = self.names(&root, DATABASE, &databases, last_database.as_deref(), 100);
            next_databases = names.await?.unwrap_or_default().0;
            if next_databases.is_empty() {
                return Paged::reply(&key, found, None);
            }
        }
    }
}
