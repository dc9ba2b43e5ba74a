//! Pages of the names that a caller may see.
//!
//! An upstream lists in an order of its own, so each page is picked from the whole list, by name.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::{Narrowed, unless_missing};
use crate::paimon::Backend;
use crate::rest::RestError;

const NAMES: usize = 1000;
const DETAILS: usize = 100;
/// Each takes a connection of its own.
const UPSTREAM_LOADS: usize = 16;
/// Of the catalog's own pages, for one of ours.
const MOST_PAGES: usize = 10_000;

/// A database, or a database and something in it.
type Name = Vec<String>;

#[derive(Clone, Copy, PartialEq)]
enum Of {
    Databases,
    /// Or views, which share their names.
    Tables,
    /// They belong to the whole database.
    Functions,
}

pub struct List {
    pub(super) route: &'static str,
    of: Of,
    /// The reply's key for names, which is also the last segment of their route.
    names: &'static str,
    /// The reply's key, if it has each item as loading it would.
    details: Option<&'static str>,
}

macro_rules! lists {
    ($($route:literal $of:ident $names:literal $details:expr;)*) => {
        &[$(List { route: $route, of: Of::$of, names: $names, details: $details }),*]
    };
}

pub(super) static LISTS: &[List] = lists! {
    "/databases"                             Databases "databases" None;
    "/tables"                                Tables    "tables"    None;
    "/views"                                 Tables    "views"     None;
    "/functions"                             Functions "functions" None;
    "/databases/{database}/tables"           Tables    "tables"    None;
    "/databases/{database}/views"            Tables    "views"     None;
    "/databases/{database}/functions"        Functions "functions" None;
    "/databases/{database}/table-details"    Tables    "tables"    Some("tableDetails");
    "/databases/{database}/view-details"     Tables    "views"     Some("viewDetails");
    "/databases/{database}/function-details" Functions "functions" Some("functionDetails");
};

impl Narrowed<'_> {
    pub(super) async fn page(&self, list: &List) -> Result<Value, RestError> {
        let largest = list.details.map_or(NAMES, |_| DETAILS);
        let size = match self.call.query("maxResults").map(str::parse::<usize>) {
            None | Some(Ok(0)) => largest,
            Some(Ok(size)) => size.min(largest),
            Some(Err(_)) => return Err(RestError::invalid("maxResults must be a count")),
        };
        let mut after = self.call.query("pageToken").map(read_token).transpose()?;
        let (parent, _) = self.path.rsplit_once('/').unwrap_or_default();
        let path = format!("{parent}/{}", list.names);
        // Java stops at an empty page, and all of this one may have been dropped meanwhile.
        loop {
            let mut names = self.first_names(list, &path, after, size + 1).await?;
            let more = names.len() > size;
            names.truncate(size);
            after = names.last().filter(|_| more).cloned();
            let at_once = match self.backend {
                Backend::Local(_) => DETAILS,
                Backend::Upstream(_) => UPSTREAM_LOADS,
            };
            let mut items = Vec::new();
            for names in names.chunks(at_once) {
                let loads = names.iter().map(|name| self.item(list, &path, name));
                items.extend(try_join_all(loads).await?.into_iter().flatten());
            }
            if !items.is_empty() || !more {
                let next = after.map(|last| BASE64.encode(json!(last).to_string()));
                let key = list.details.unwrap_or(list.names);
                return Ok(json!({ key: items, "nextPageToken": next }));
            }
        }
    }

    /// The first `count` names after `after` that the caller may see.
    async fn first_names(
        &self,
        list: &List,
        path: &str,
        after: Option<Name>,
        count: usize,
    ) -> Result<Vec<Name>, RestError> {
        let mut filters = self.call.query.clone();
        filters.retain(|(key, _)| key != "pageToken" && key != "maxResults");
        let (mut names, mut query) = (BTreeSet::new(), filters.clone());
        for _ in 0..MOST_PAGES {
            let page = self.get_in_database(path, &query).await?;
            let page = page.unwrap_or_default();
            let items = page[list.names].as_array().map_or(&[][..], Vec::as_slice);
            for name in items
                .iter()
                .filter_map(|item| self.name_if_seen(list, item))
            {
                if Some(&name) > after.as_ref() && names.insert(name) && names.len() > count {
                    names.pop_last();
                }
            }
            match page["nextPageToken"].as_str() {
                Some(next) if !next.is_empty() && !items.is_empty() => {
                    query = [&filters[..], &[("pageToken".into(), next.into())]].concat();
                }
                _ => return Ok(names.into_iter().collect()),
            }
        }
        Err(RestError::internal(format!(
            "the catalog's list of {} has over {MOST_PAGES} pages",
            list.names
        )))
    }

    fn name_if_seen(&self, list: &List, item: &Value) -> Option<Name> {
        let name = match item.as_str() {
            Some(database) if list.of == Of::Databases => vec![database],
            Some(object) => vec![self.matched.database.as_str(), object],
            None => vec![item["database"].as_str()?, item["object"].as_str()?],
        };
        let is_seen = match list.of {
            Of::Databases => self.visibility.sees_into(name[0]),
            Of::Tables => self.visibility.sees(&name),
            Of::Functions => self.visibility.sees(&name[..1]),
        };
        is_seen.then(|| name.into_iter().map(str::to_owned).collect())
    }

    /// `None` if it is gone.
    async fn item(&self, list: &List, path: &str, name: &Name) -> Result<Option<Value>, RestError> {
        Ok(match &name[..] {
            [_, object] if list.details.is_some() => {
                let segment: String = form_urlencoded::byte_serialize(object.as_bytes()).collect();
                let loaded = unless_missing(self.get(&format!("{path}/{segment}"), &[]).await)?;
                // An upstream may have read the segment as another name.
                loaded.filter(|loaded| loaded["name"] == *object)
            }
            [database, object] if self.matched.database.is_empty() => {
                Some(json!({"database": database, "object": object}))
            }
            name => name.last().map(|last| json!(last)),
        })
    }
}

fn read_token(token: &str) -> Result<Name, RestError> {
    let json = BASE64.decode(token).ok();
    let name = json.and_then(|json| serde_json::from_slice(&json).ok());
    name.ok_or_else(|| RestError::invalid("the page marker is not one that this list gave out"))
}
