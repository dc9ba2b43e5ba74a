//! Lists for a caller that may see only a part of the catalog.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Identifier;

type Test = dyn Fn(&[&str]) -> bool + Send + Sync;

/// Whether the caller may read this name, or anything below it. The gate adds it to a request whose
/// answer must be narrowed.
#[derive(Clone)]
pub struct Shown(pub Arc<Test>);

impl Shown {
    /// The query without its paging, so that the catalog answers with the whole list: a page token
    /// may name what the caller must not see.
    pub(super) fn whole(query: &str) -> String {
        let is_kept = |pair: &&str| {
            form_urlencoded::parse(pair.as_bytes()).all(|(key, _)| !key.starts_with("page"))
        };
        Vec::from_iter(query.split('&').filter(is_kept)).join("&")
    }

    pub(super) fn narrow(&self, list: &mut Map<String, Value>) {
        let shows = |item: &Value| {
            let namespace = Vec::deserialize(item).map(|namespace| Identifier {
                namespace,
                name: String::new(),
            });
            let name = namespace.or_else(|_| Identifier::deserialize(item));
            name.is_ok_and(|name| self.0(&name.parts()))
        };
        list.retain(|field, _| field == "namespaces" || field == "identifiers");
        for items in list.values_mut().filter_map(Value::as_array_mut) {
            items.retain(shows);
        }
    }
}
