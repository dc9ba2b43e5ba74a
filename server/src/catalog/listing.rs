//! Lists of databases, and of what is in them.

use futures::future::{OptionFuture, join_all, try_join_all};
use serde::Serialize;
use serde_json::json;

use super::paging::{Paged, Pager, Pattern};
use super::state::{DATABASE, database_path, no_database, root_path};
use super::{Builtin, Result};
use crate::metadata::{self, Path, Query, Segment};
use crate::paimon::Call;
use crate::rest::Reply;

/// How many names each database is asked for at first, since most of them may not be needed.
const GLIMPSE: usize = 32;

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
        let (names, has_next) = match self.metadata.names(parent, &query).await {
            Err(metadata::Error::NotFound(_)) => return Ok(None),
            found => found?,
        };
        let names = names.into_iter().map(|segment| segment.name);
        let names: Vec<_> = names.filter(|name| pattern.matches(name)).collect();
        // A name comes before every longer one that starts with it.
        let more = names.len() == limit || (has_next && !pattern.is_exact());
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
            for described in join_all(names.into_iter().map(&describe)).await {
                match described {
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
        let mut batch = Vec::from_iter(pager.after(0).map(str::to_owned));
        let mut last_database = batch.last().cloned();
        batch.retain(|database| databases.matches(database));
        loop {
            let (root, room) = (root_path(), pager.size - found.len());
            let next = self.names(
                &root,
                DATABASE,
                &databases,
                last_database.as_deref(),
                room.max(100),
            );
            let (next, has_more) = next.await?.unwrap_or_default();
            last_database = next.last().cloned();
            batch.extend(next);
            let names_in = |database: &str, after: Option<String>, limit| {
                let resumed = pager.after(1).filter(|_| pager.after(0) == Some(database));
                let (path, objects) = (database_path(database), &objects);
                async move {
                    let names = self
                        .names(&path, kind, objects, after.as_deref().or(resumed), limit)
                        .await?;
                    Ok(names.unwrap_or_default().0)
                }
            };
            for (database, names) in batch.iter().zip(first_names(&batch, room, names_in).await?) {
                for name in names {
                    found.push(json!({"database": database, "object": name}));
                    if found.len() == pager.size {
                        return Paged::reply(&key, found, Some(pager.token(&[database, &name])));
                    }
                }
            }
            if !has_more {
                return Paged::reply(&key, found, None);
            }
            batch.clear();
        }
    }
}

/// The names in each database, in two rounds of reads. Past the first `room` in all, some may lack.
async fn first_names<F: Future<Output = Result<Vec<String>>>>(
    databases: &[String],
    room: usize,
    names_in: impl Fn(&str, Option<String>, usize) -> F,
) -> Result<Vec<Vec<String>>> {
    let glimpses = try_join_all(databases.iter().map(|it| names_in(it, None, GLIMPSE))).await?;
    let (mut left, mut whole) = (room, Vec::new());
    for (database, mut names) in databases.iter().zip(glimpses) {
        left = left.saturating_sub(names.len());
        let has_more = names.len() == GLIMPSE && left > 0;
        let rest = has_more.then(|| names_in(database, names.last().cloned(), left));
        // What the glimpse found stays, even if it is gone by now: the later ones count on it.
        whole.push(async {
            names.extend(
                OptionFuture::from(rest)
                    .await
                    .transpose()?
                    .unwrap_or_default(),
            );
            Ok(names)
        });
    }
    try_join_all(whole).await
}
