//! The three calls that list partitions.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::filter::Filter;
use super::keys::Spec;
use super::partition::{Partition, named};
use super::source::Source;
use crate::catalog::aside::aside;
use crate::catalog::paging::{Paged, Pager, Pattern, token};
use crate::catalog::{Builtin, Result};
use crate::paimon::{Call, Identifier};
use crate::rest::{Reply, RestError};

const PATTERN: &str = "partitionNamePattern";

/// As in Paimon's client.
const MAX_NAMES: usize = 1000;

/// It is tried on every partition. A longer one is left to the client, which filters anyway.
const MAX_FILTER_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
pub struct Specs {
    pub specs: Vec<Spec>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ByFilter {
    filter: String,
    partition_name_pattern: Option<String>,
    max_results: Option<i64>,
    page_token: Option<String>,
}

fn reply(source: &Source, page: &[&Partition], next: Option<String>) -> Result<Reply> {
    let page = page.iter().map(|it| it.to_json(&source.keys));
    Paged::reply("partitions", page.collect(), next)
}

impl Builtin {
    pub(crate) async fn list_partitions(&self, name: &Identifier, call: &Call) -> Result<Reply> {
        self.partition_page(&self.source(name).await?, call, &Filter::EVERYTHING)
            .await
    }

    pub(crate) async fn list_partitions_by_filter(
        &self,
        name: &Identifier,
        call: &Call,
    ) -> Result<Reply> {
        let request: ByFilter = call.json()?;
        let source = self.source(name).await?;
        if request.filter.trim().is_empty() {
            return Err(RestError::invalid("the filter is empty"));
        }
        let json = Some(&request.filter).filter(|json| json.len() <= MAX_FILTER_BYTES);
        let json = json.and_then(|json| serde_json::from_str(json).ok());
        let filter = Filter::parse(&json.unwrap_or_default(), &source.keys);
        // This call has in its body what the plain list has in its query.
        let query = [
            (PATTERN, request.partition_name_pattern),
            ("maxResults", request.max_results.map(|it| it.to_string())),
            ("pageToken", request.page_token),
        ];
        let query = query.map(|(key, value)| (key.to_owned(), value.unwrap_or_default()));
        let call = Call {
            query: query.into(),
            ..call.clone()
        };
        self.partition_page(&source, &call, &filter).await
    }

    async fn partition_page(&self, source: &Source, call: &Call, filter: &Filter) -> Result<Reply> {
        let (pager, pattern) = (Pager::of_names(call)?, Pattern::parse(call.query(PATTERN))?);
        let (listing, keys) = (self.listing(source).await?, &source.keys);
        aside(|| {
            let is_sent =
                |it: &Partition| pager.after(0).is_some_and(|last| it.id.as_str() >= last);
            let mut wanted = listing[listing.partition_point(is_sent)..]
                .iter()
                .filter(|it| pattern.matches(&keys.name(&it.values)))
                .filter(|it| filter.may_match(keys, &it.values))
                .peekable();
            let mut page = Vec::from_iter(wanted.by_ref().take(pager.size));
            let last = page.last().map(|it| it.id.as_str());
            // The next page starts after this name, so all that have it go now.
            page.extend(std::iter::from_fn(|| {
                wanted.next_if(|it| Some(it.id.as_str()) == last)
            }));
            let next = last.filter(|_| wanted.peek().is_some());
            reply(source, &page, next.map(|last| token(&[last])))
        })
        .await
    }

    pub(crate) async fn list_partitions_by_names(
        &self,
        name: &Identifier,
        call: &Call,
    ) -> Result<Reply> {
        let Specs { specs } = call.json()?;
        if specs.len() > MAX_NAMES {
            return Err(RestError::invalid(
                "one call may ask for at most 1,000 partitions",
            ));
        }
        let source = self.source(name).await?;
        let listing = self.listing(&source).await?;
        // What is no partition of this table is just not found.
        let values = specs.iter().filter_map(|spec| source.values(spec).ok());
        let ids: BTreeSet<_> = values.map(|values| source.keys.id(&values)).collect();
        let found = ids.iter().rev().flat_map(|id| named(&listing, id));
        reply(&source, &Vec::from_iter(found), None)
    }
}
