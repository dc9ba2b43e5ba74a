//! Answers for a caller that may see only a part of the catalog, over either kind of catalog.
//!
//! They are made from the catalog's own answers to other GETs. Its page tokens never reach the
//! caller, since they may name what the caller must not see.

mod lists;

use std::sync::Arc;

use http::StatusCode;
use serde_json::{Value, json};

use self::lists::{LISTS, List};
use super::route::{Matched, RouteSpec};
use crate::paimon::{Backend, Call, Identifier};
use crate::rest::{Origin, Reply, ResourceType, RestError};

/// Spark and Flink load this database when they start, and create it if it is missing.
pub const DEFAULT_DATABASE: &str = "default";

/// What a caller may read. The gate adds it to a request that needs a narrowed answer.
pub trait Visibility: Send + Sync {
    /// Whether it may read this database, or this table or view, with all that is in it.
    fn sees(&self, name: &[&str]) -> bool;
    /// Whether it may read anything in the database.
    fn sees_into(&self, database: &str) -> bool;
}

/// A GET that engines make about things which are none of their business.
#[derive(Clone, Copy)]
pub enum Lookup {
    Database,
    TableById,
    Dropped,
    List(&'static List),
    /// A table, a view or a function, by its name.
    Object(ResourceType),
}

impl Lookup {
    pub fn of(spec: &RouteSpec) -> Option<Self> {
        let tail = spec.pattern.strip_prefix("/v1/{prefix}");
        Some(match tail.filter(|_| spec.method == "GET")? {
            "/tables/id/{item}" => Self::TableById,
            "/leasegate/dropped" => Self::Dropped,
            "/databases/{database}" => Self::Database,
            "/databases/{database}/tables/{table}" => Self::Object(ResourceType::Table),
            "/databases/{database}/views/{item}" => Self::Object(ResourceType::View),
            "/databases/{database}/functions/{item}" => Self::Object(ResourceType::Function),
            tail => Self::List(LISTS.iter().find(|list| list.route == tail)?),
        })
    }
}

/// One request, and the catalog that it is for.
pub struct Narrowed<'a> {
    pub visibility: &'a Arc<dyn Visibility>,
    pub matched: &'a Matched,
    /// Undecoded.
    pub path: &'a str,
    pub call: &'a Call,
    pub origin: &'a Origin,
    pub backend: &'a Backend,
}

impl Narrowed<'_> {
    pub async fn answer(&self) -> Result<Reply, RestError> {
        Reply::json(&match Lookup::of(self.matched.spec) {
            Some(Lookup::Database) => self.database().await?,
            Some(Lookup::TableById) => self.table_by_id().await?,
            Some(Lookup::Dropped) => self.dropped().await?,
            Some(Lookup::List(list)) => self.page(list).await?,
            _ => return Err(RestError::internal("this call cannot be narrowed")),
        })
    }

    async fn database(&self) -> Result<Value, RestError> {
        let name = &self.matched.database;
        let Some(mut database) = self.get_in_database(self.path, &self.call.query).await? else {
            return Ok(json!({
                "id": name, "name": name, "location": "", "options": {},
                "owner": "", "createdAt": 0, "createdBy": "", "updatedAt": 0, "updatedBy": "",
            }));
        };
        if let Some(options) = database.get_mut("options")
            && !self.visibility.sees(&[name])
        {
            *options = json!({});
        }
        Ok(database)
    }

    /// Its page token is an id, and names nothing.
    async fn dropped(&self) -> Result<Value, RestError> {
        let mut page = self.get(self.path, &self.call.query).await?;
        let is_seen = |item: &Value| {
            let name = [&item["database"], &item["table"]].map(Value::as_str);
            self.visibility
                .sees(&Vec::from_iter(name.into_iter().flatten()))
        };
        if let Some(items) = page.get_mut("dropped").and_then(Value::as_array_mut) {
            items.retain(is_seen);
        }
        Ok(page)
    }

    async fn table_by_id(&self) -> Result<Value, RestError> {
        let is_seen = |table: &Value| match (table["database"].as_str(), table["name"].as_str()) {
            (Some(database), Some(object)) => Identifier::parse(database, object)
                .is_ok_and(|name| self.visibility.sees(&[database, &name.table])),
            _ => false,
        };
        let table = unless_missing(self.get(self.path, &self.call.query).await)?;
        let missing = || RestError::not_found(ResourceType::Table, &self.matched.item);
        table.filter(is_seen).ok_or_else(missing)
    }

    /// `None` stands for an empty default database, in place of one that is hidden or missing.
    async fn get_in_database(
        &self,
        path: &str,
        query: &[(String, String)],
    ) -> Result<Option<Value>, RestError> {
        if self.matched.database != DEFAULT_DATABASE {
            self.get(path, query).await.map(Some)
        } else if self.visibility.sees_into(DEFAULT_DATABASE) {
            unless_missing(self.get(path, query).await)
        } else {
            Ok(None)
        }
    }

    /// The catalog's whole answer.
    async fn get(&self, path: &str, query: &[(String, String)]) -> Result<Value, RestError> {
        match self.backend {
            Backend::Local(catalog) => {
                let unrouted = || RestError::internal(format!("{path} is not a route"));
                let call = Call {
                    route: Matched::find("GET", path)?.ok_or_else(unrouted)?.route()?,
                    query: query.to_vec(),
                    ..self.call.clone()
                };
                let Reply(json) = catalog.call(call).await?;
                serde_json::from_slice(&json).map_err(|e| RestError::internal(e.to_string()))
            }
            Backend::Upstream(upstream) => upstream.read(self.origin, path, query).await,
        }
    }
}

fn unless_missing(found: Result<Value, RestError>) -> Result<Option<Value>, RestError> {
    match found {
        Err(error) if error.status == StatusCode::NOT_FOUND => Ok(None),
        found => found.map(Some),
    }
}
