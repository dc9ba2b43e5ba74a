//! Lists what was dropped, and brings it back.

use bytes::Bytes;
use futures::future::try_join_all;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{is_dropped, retained_path};
use crate::catalog::cards::kind_of;
use crate::catalog::databases::{check_database_name, check_name, shown};
use crate::catalog::intake::digest;
use crate::catalog::paging::Paged;
use crate::catalog::records::{Dropped, TableRecord};
use crate::catalog::state::{Attempts, DATABASE, TABLE, database_path, decode, root_path};
use crate::catalog::tables::whole_table;
use crate::catalog::{Builtin, Result, audit};
use crate::metadata::{self, Entity, Listing, Query, Segment};
use crate::paimon::{Call, Identifier};
use crate::rest::{Reply, ResourceType, RestError};
use crate::store::Op;

const PAGE: usize = 200;

/// The object is empty in the name of a database.
#[derive(Deserialize)]
struct Name {
    database: String,
    object: String,
}

#[derive(Deserialize)]
struct Undrop {
    source: Name,
    destination: Name,
    /// Which of the drops with that name, if not the last.
    id: Option<String>,
}

impl Name {
    fn table(&self) -> Option<String> {
        Some(self.object.clone()).filter(|it| !it.is_empty())
    }

    fn was(&self, dropped: &Dropped) -> bool {
        self.database == dropped.database && self.table() == dropped.table
    }
}

impl Builtin {
    pub(in crate::catalog) async fn list_dropped(&self, call: &Call) -> Result<Reply> {
        self.need_format_2("keeping what is dropped").await?;
        let after = call.query("pageToken").and_then(|it| it.split_once('.'));
        let mut query = Query {
            after: after.map(|(kind, id)| Segment::new(kind, id)),
            limit: PAGE,
            bodies: true,
            ..Query::default()
        };
        loop {
            let page = match self.metadata.list(&retained_path(), &query).await {
                Err(metadata::Error::NotFound(_)) => Listing::default(),
                page => page?,
            };
            let drops = try_join_all(page.entities.iter().map(|it| self.last_drop(it))).await?;
            let mut items = Vec::new();
            for (entity, dropped) in page.entities.iter().zip(drops) {
                items.extend(
                    dropped
                        .map(|it| self.describe_drop(entity, &it))
                        .transpose()?,
                );
            }
            if !items.is_empty() || page.next.is_none() {
                let next = page.next.map(|last| format!("{}.{}", last.kind, last.name));
                return Paged::reply("dropped", items, next);
            }
            query.after = page.next;
        }
    }

    fn describe_drop(&self, entity: &Entity, dropped: &Dropped) -> Result<Value> {
        let mut item = json!(dropped);
        item["id"] = json!(entity.id);
        if kind_of(entity) == TABLE {
            let record: TableRecord = decode(entity)?;
            let external = record.registration.and_then(|it| it.location);
            item["path"] = json!(external.unwrap_or_else(|| self.warehouse.locate(&record.dir)));
        }
        Ok(item)
    }

    /// The last drop that fits. A table may have gone with its database.
    async fn find_dropped(&self, request: &Undrop) -> Result<Option<(Entity, Dropped)>> {
        let (mut all, name) = (self.children(&retained_path(), ""), &request.source);
        let mut last: Option<(Entity, Dropped)> = None;
        while let Some(mut entity) = all.next().await? {
            let Some(mut dropped) = self.last_drop(&entity).await? else {
                continue;
            };
            let is_asked = |entity: &Entity| request.id.as_ref().is_none_or(|id| *id == entity.id);
            let mut fits = is_asked(&entity);
            if let (Some(table), None) = (name.table(), &dropped.table)
                && dropped.database == name.database
                && let Some(inner) = self.find(entity.path.child(TABLE, &table)).await?
            {
                fits |= is_asked(&inner);
                (entity, dropped.table) = (inner, Some(table));
            }
            let is_later = (last.as_ref()).is_none_or(|(_, it)| it.at_millis < dropped.at_millis);
            if fits && is_later && name.was(&dropped) {
                last = Some((entity, dropped));
            }
        }
        Ok(last)
    }

    /// Holds the id of what was last brought back from this name.
    fn undrop_key(&self, name: &Name) -> Bytes {
        let name = digest(format!("{:?}", [&name.database, &name.object]).as_bytes());
        self.root.attachment(&format!("undropped/{name}"))
    }

    /// The id of what the request means, if that is back. A repeat must not reach for an older drop.
    async fn back_already(
        &self,
        request: &Undrop,
        kept: Option<&(Entity, Dropped)>,
    ) -> Result<Option<String>> {
        let last = self.attached(self.undrop_key(&request.source)).await?;
        let last = last.map(|it| String::from_utf8_lossy(&it.value).into_owned());
        let id = request.id.clone().or(last).unwrap_or_default();
        let entity = self.metadata.get_by_id(&id).await?;
        let Some(entity) = entity.filter(|it| !is_dropped(&it.path)) else {
            return Ok(None);
        };
        let undone = self.last_drop(&entity).await?;
        let is_last = |it: &Dropped| kept.is_none_or(|(_, kept)| kept.at_millis <= it.at_millis);
        Ok(undone
            .filter(|it| request.source.was(it) && is_last(it))
            .map(|_| id))
    }

    /// The outcome is `undropped` or `taken`. If an earlier call has brought it back, it is
    /// `already` or, under another name, `elsewhere`.
    pub(in crate::catalog) async fn undrop(&self, call: &Call) -> Result<Reply> {
        self.need_format_2("keeping what is dropped").await?;
        let request: Undrop = call.json()?;
        let (from, to) = (&request.source, &request.destination);
        let (kind, path) = match (from.table(), to.table()) {
            (None, None) => {
                check_database_name(&to.database)?;
                (DATABASE, database_path(&to.database))
            }
            (Some(_), Some(table)) => {
                check_name(TABLE, &table)?;
                let name = Identifier::parse(&to.database, &table)?;
                whole_table(&name, "named")?;
                (TABLE, database_path(&to.database).child(TABLE, table))
            }
            _ => {
                return Err(RestError::invalid(
                    "a table cannot come back as a database, nor the reverse",
                ));
            }
        };
        let answer = |outcome, id: &str| Reply::json(&json!({"outcome": outcome, "id": id}));
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let found = self.find_dropped(&request).await?;
            let rival = self.find(path.clone()).await?;
            if let Some(back) = self.back_already(&request, found.as_ref()).await? {
                return match rival {
                    Some(rival) if rival.id == back => answer("already", &back),
                    Some(_) => answer("taken", &back),
                    None => answer("elsewhere", &back),
                };
            }
            let Some((entity, dropped)) = found else {
                let name = shown(&from.database, &from.object);
                let id = request
                    .id
                    .as_ref()
                    .map_or(String::new(), |id| format!(" with the id {id:.80}"));
                let why = format!(
                    "no dropped {kind} {name}{id} is kept; see `leasegate catalog dropped`"
                );
                return Err(RestError::not_found(ResourceType::Table, name).with_message(why));
            };
            let segment = Segment::new(kind, path.name());
            let (mut txn, parent) = match kind {
                _ if rival.is_some() => return answer("taken", &entity.id),
                DATABASE => (
                    self.metadata.begin(),
                    self.metadata.get(&root_path()).await?,
                ),
                _ => match self.vacancy(&to.database, &segment).await {
                    Err(it) if it.status == http::StatusCode::CONFLICT => {
                        return answer("taken", &entity.id);
                    }
                    Err(it) if it.status == http::StatusCode::NOT_FOUND => {
                        let why = format!("{it}: undrop or create it first, or name another");
                        return Err(it.with_message(why));
                    }
                    vacancy => vacancy?,
                },
            };
            if kind == TABLE {
                if self.is_displaced(&decode(&entity)?).await? {
                    return Err(RestError::invalid(
                        "another catalog has deleted or replaced its files",
                    ));
                }
                (self.reclaim_location(&mut txn, &entity, call.user.is_none())).await?;
            }
            let mut tables = self.children(&entity.path, TABLE);
            while let Some(table) = tables.next().await?.filter(|_| call.user.is_some()) {
                // Only a check: the claims of all might not fit in one transaction.
                self.reclaim_location(&mut self.metadata.begin(), &table, false)
                    .await?;
            }
            txn.rename(&entity, &parent, segment)?;
            super::record(&mut txn, &entity, &dropped);
            txn.then([Op::Put(self.undrop_key(from), entity.id.clone().into())]);
            if self.commit_with_card(txn, &entity).await? {
                let name = shown(&to.database, &to.object);
                let detail = format!("id {}, as {name}", entity.id);
                audit::log(call, "undropped", kind, dropped.name(), detail);
                return answer("undropped", &entity.id);
            }
        }
    }
}
