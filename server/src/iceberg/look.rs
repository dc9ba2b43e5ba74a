//! Loads a commit's tables with its writer's credentials.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use http::{StatusCode, header};

use super::Catalog;
use super::commit::{Change, Commit};
use super::error::Said;
use super::table::{Finding, Verdict, together};
use crate::rest::{Answer, Origin, RestError};

pub const IDEMPOTENCY_KEY: &str = "idempotency-key";
const LOADS_AT_ONCE: usize = 8;
/// Parsing more than this would hold up the renewals on its thread.
const QUICK_TO_PARSE: usize = 1 << 20;

pub struct Look {
    pub verdict: Verdict,
    /// One for each of the commit's changes.
    pub findings: Vec<Finding>,
    /// What the commit is answered, if it has landed.
    pub success: Answer,
}

impl Look {
    pub async fn at(
        catalog: &dyn Catalog,
        origin: &Origin,
        commit: &Commit,
    ) -> Result<Self, RestError> {
        let mut origin = origin.clone();
        // The second would have the catalog make storage credentials that nobody uses.
        for name in [IDEMPOTENCY_KEY, "x-iceberg-access-delegation"] {
            origin.headers.remove(name);
        }
        let query = (origin.query.as_ref()).map_or(String::new(), |it| format!("&{it}"));
        origin.query = Some(format!("snapshots=all{query}"));

        let (changes, origin) = (&commit.changes, &origin);
        let mut findings = Vec::from_iter(changes.iter().map(|_| Finding::default()));
        let mut success = Answer::new(StatusCode::NO_CONTENT, Default::default(), "");
        // Several loads cannot show one moment. The tables that would show a transaction landed are
        // loaded last, so that its own changes to the others never pass for a rival's.
        for adds in [false, true] {
            let indices =
                Vec::from_iter((0..changes.len()).filter(|it| changes[*it].adds() == adds));
            let load = |index: usize| async move {
                Ok::<_, RestError>((index, load(catalog, origin, &changes[index]).await?))
            };
            let mut loads = stream::iter(indices)
                .map(load)
                .buffer_unordered(LOADS_AT_ONCE);
            while let Some((index, (finding, loaded))) = loads.try_next().await? {
                findings[index] = finding;
                if !commit.is_transaction {
                    success = loaded;
                    // It stands for the load, which may hold more than a commit's answer does.
                    success.headers.remove(header::ETAG);
                }
            }
        }
        let adds = changes.iter().map(|it| it.adds());
        Ok(Self {
            verdict: together(adds.zip(findings.iter().map(|it| &it.verdict))),
            findings,
            success,
        })
    }
}

async fn load(
    catalog: &dyn Catalog,
    origin: &Origin,
    change: &Arc<Change>,
) -> Result<(Finding, Answer), RestError> {
    let answer = (catalog.get(origin, &change.path, origin.query.as_deref())).await?;
    let unloaded = |why| format!("cannot load the table {}: {why}", change.name);
    match Said::by(&answer) {
        Said::Done => {}
        _ if answer.status == StatusCode::NOT_FOUND => return Ok((Finding::default(), answer)),
        Said::Refused(why) => return Err(RestError::new(answer.status, unloaded(why))),
        Said::Conflict(why) | Said::Unclear(why) => {
            return Err(RestError::unavailable(unloaded(why)));
        }
    }
    let (own, body) = (change.clone(), answer.body.clone());
    let find = move || Finding::of(&own, &body).map_err(|it| it.to_string());
    let finding = match answer.body.len() {
        ..=QUICK_TO_PARSE => find(),
        _ => (tokio::task::spawn_blocking(find).await).unwrap_or_else(|it| Err(it.to_string())),
    };
    Ok((
        finding.map_err(|why| RestError::unavailable(unloaded(why)))?,
        answer,
    ))
}
