//! The calls that the commit flow makes to an upstream, each with the caller's own credentials.

use std::collections::BTreeMap;

use async_trait::async_trait;
use http::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::masking::is_masked;
use super::{Catalog, Commit, History, Identifier, Snapshot, Table};
use crate::rest::{Answer, GAVE_UP, Origin, RestError, Upstream, Verbatim, is_refusal};
use crate::turns::Outcome;

/// These pass. A plain 500 may not: it is how some servers answer a route that they lack.
const BUSY: [u16; 4] = [429, 502, 503, 504];

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ErrorBody {
    code: Option<u16>,
    message: Option<String>,
    resource_type: Option<String>,
}

#[derive(Deserialize)]
struct WithSnapshot<T> {
    snapshot: Option<T>,
}

impl Answer {
    fn error(&self) -> ErrorBody {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    fn is_missing_snapshot(&self) -> bool {
        let about = || {
            self.error()
                .resource_type
                .is_some_and(|kind| kind.eq_ignore_ascii_case("SNAPSHOT"))
        };
        self.status == StatusCode::NOT_FOUND && about()
    }

    /// The result, or the upstream's refusal as it came. Any other answer is given to `unclear`.
    fn read<T: DeserializeOwned>(self, unclear: fn(String) -> RestError) -> Result<T, RestError> {
        if self.status.is_success() {
            return serde_json::from_slice(&self.body).map_err(|error| {
                unclear(format!(
                    "cannot read the upstream catalog's answer: {error}"
                ))
            });
        }
        let error = self.error();
        let mut message = format!("the upstream catalog answered {}", self.status.as_u16());
        // Words that Java would mask may well hold a secret.
        let said = error.message.iter().filter(|said| !is_masked(said));
        message.extend(said.map(|said| format!(": {said}")));
        // Paimon's clients believe the body's code over the status, so both must be refusals.
        let refused = is_refusal(self.status.as_u16()) && error.code.is_none_or(is_refusal);
        let verbatim = Some(Box::new(Verbatim {
            body: error.code.filter(|_| refused).map(|_| self.body),
            retry_after: self.headers.get(http::header::RETRY_AFTER).cloned(),
        }));
        let error = match refused {
            true => RestError::new(self.status, message),
            false => unclear(message),
        };
        Err(RestError { verbatim, ..error })
    }

    /// A passing fault is an error: without the snapshot, a replay might be refused.
    fn history(self) -> Result<History, RestError> {
        if self.is_missing_snapshot() {
            return Ok(History::Absent);
        }
        let status = self.status.as_u16();
        match self.read::<WithSnapshot<Snapshot>>(RestError::unavailable) {
            Ok(found) => Ok(found.snapshot.map_or(History::Absent, History::Published)),
            Err(error) if BUSY.contains(&status) || GAVE_UP.contains(&status) => Err(error),
            Err(_) => Ok(History::Unavailable),
        }
    }
}

impl Upstream {
    /// The answer to any GET that the caller might make.
    pub async fn read(
        &self,
        origin: &Origin,
        path: &str,
        query: &[(String, String)],
    ) -> Result<serde_json::Value, RestError> {
        let query = (!query.is_empty()).then(|| {
            let mut text = form_urlencoded::Serializer::new(String::new());
            text.extend_pairs(query).finish()
        });
        let answer = self.get(origin, path, query.as_deref()).await?;
        answer.read(RestError::unavailable)
    }

    async fn get_of_table(&self, origin: &Origin, tail: &str) -> Result<Answer, RestError> {
        let path = format!("{}{tail}", origin.table_path);
        self.get(origin, &path, origin.query.as_deref()).await
    }
}

#[async_trait]
impl Catalog for Upstream {
    fn fences(&self) -> bool {
        false
    }

    async fn table(&self, origin: &Origin, name: &Identifier) -> Result<Table, RestError> {
        #[derive(Deserialize)]
        struct Loaded {
            id: String,
            name: Option<String>,
            schema: Schema,
        }
        #[derive(Deserialize)]
        struct Schema {
            options: Option<BTreeMap<String, Option<String>>>,
        }

        let loaded: Loaded = self
            .get_of_table(origin, "")
            .await?
            .read(RestError::unavailable)?;
        // The upstream's spelling of the branch, so that two spellings cannot get a lease each.
        let own = loaded
            .name
            .and_then(|own| Identifier::parse(&name.database, &own).ok()?.branch);
        let branch = own.as_deref().unwrap_or(name.branch_or_main());
        let id: String = form_urlencoded::byte_serialize(loaded.id.as_bytes()).collect();
        let options = loaded.schema.options.into_iter().flatten();
        Ok(Table {
            name: name.clone(),
            resource: format!("paimon/{id}/{branch}"),
            id: loaded.id,
            options: options
                .filter_map(|(key, value)| Some((key, value?)))
                .collect(),
        })
    }

    async fn head(&self, origin: &Origin, _: &Table) -> Result<Option<Snapshot>, RestError> {
        let answer = self.get_of_table(origin, "/snapshot").await?;
        if answer.is_missing_snapshot() {
            return Ok(None);
        }
        let head: WithSnapshot<WithSnapshot<Snapshot>> = answer.read(RestError::unavailable)?;
        Ok(head.snapshot.and_then(|head| head.snapshot))
    }

    async fn history(&self, origin: &Origin, _: &Table, id: i64) -> Result<History, RestError> {
        self.get_of_table(origin, &format!("/snapshots/{id}"))
            .await?
            .history()
    }

    async fn publish(
        &self,
        origin: &Origin,
        _: &Table,
        commit: &Commit,
        _: i64,
    ) -> Result<Outcome, RestError> {
        #[derive(Deserialize)]
        struct Committed {
            success: bool,
        }

        let path = format!("{}/commit", origin.table_path);
        let answer = self.post(origin, &path, commit.body.clone()).await?;
        let Committed { success } = answer.read(RestError::unknown)?;
        Ok(if success {
            Outcome::Published
        } else {
            Outcome::Stale
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(status: u16, body: &'static str) -> Answer {
        Answer::new(status.try_into().unwrap(), Default::default(), body)
    }

    #[test]
    fn a_gateways_timeout_is_no_refusal() {
        for (status, body, in_doubt) in [
            (408, "", true),
            (499, "", true),
            (400, r#"{"code":408}"#, true),
            (409, "", false),
            (429, "", false),
        ] {
            let error = answer(status, body).read::<bool>(RestError::unknown);
            assert_eq!(error.unwrap_err().is_in_doubt(), in_doubt, "{status}");
        }
    }

    #[test]
    fn a_passing_fault_is_not_taken_for_a_catalog_with_no_history() {
        for status in [408, 429, 502, 503, 504] {
            assert!(!answer(status, "").history().unwrap_err().is_in_doubt());
        }
        for status in [403, 404, 405, 500, 501] {
            let history = answer(status, "").history();
            assert!(matches!(history, Ok(History::Unavailable)), "{status}");
        }
    }
}
