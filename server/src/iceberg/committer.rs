//! Puts a commit in the terms of [`turns`], and sends it on without a turn if it can get none.
//!
//! That is safe, since the catalog checks each commit itself. It is also needed: a commit that was
//! built on the head may not be told 409, and no other answer makes its writer try again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::attempt::{Attempt, Error};
use super::commit::Commit;
use super::receipt::Receipt;
use super::recent::Recent;
use super::table::Finding;
use super::{Catalog, TABLE_KIND, TURNS_PROPERTY, writer};
use crate::error::Failure;
use crate::lease::Leases;
use crate::lease::limits::MAX_RESOURCES;
use crate::rest::{Answer, Origin, RestError, was_away};
use crate::telemetry::metrics::METRICS;
use crate::turns::{self, Commit as _, CommitError, Outcome, Retry, Settings, Standing, Writer};

pub struct Committer {
    leases: Leases,
    pub catalog: Arc<dyn Catalog>,
    settings: Settings,
    /// Whether the latest load, or the settings, showed a catalog that needs no receipts. It decides
    /// for a commit whose own table cannot be loaded.
    pub shows_history: AtomicBool,
    recent: Recent,
    /// While this is set, commits do not each wait for the store to fail again.
    store_is_away: Arc<AtomicBool>,
}

impl Committer {
    pub fn new(leases: Leases, catalog: Arc<dyn Catalog>, settings: Settings) -> Self {
        Self {
            leases,
            catalog,
            settings,
            shows_history: AtomicBool::new(false),
            recent: Recent::default(),
            store_is_away: Arc::default(),
        }
    }

    /// Do not drop the future: cancel [`Origin::gone`] instead.
    pub async fn commit(&self, origin: &Origin, commit: &Commit) -> Result<Answer, RestError> {
        let receipt = Receipt::of(commit, &self.leases);
        let attempt = Attempt::new(&*self.catalog, origin, commit, &receipt);
        let (name, mut loaded) = (writer::name(&origin.headers, commit), Vec::new());
        let outcome = match self.recent.table_of_retry(commit, &name) {
            Some(table) => {
                attempt.presume_open(&table);
                self.take_turn(&attempt, &name, &[table]).await
            }
            None => self.look_first(&attempt, &name, &mut loaded).await,
        };
        turns::committed(&METRICS.iceberg_commits, &outcome);
        let is_in_doubt = !attempt.has_landed() && outcome.as_ref().is_err_and(Error::is_in_doubt);
        if !is_in_doubt {
            receipt.settle(attempt.has_landed()).await;
        }
        // A caller that the catalog does not admit must not push the others out of memory.
        if outcome.is_ok() || is_in_doubt {
            let is_refused = !attempt.has_landed() && !is_in_doubt;
            self.recent.add(commit, &name, is_refused, loaded.pop());
        }
        attempt.answer(outcome)
    }

    async fn look_first(
        &self,
        attempt: &Attempt<'_>,
        name: &str,
        loaded: &mut Vec<Finding>,
    ) -> Result<Outcome, Error> {
        let changes = &attempt.commit.changes;
        let look = match changes.iter().all(|it| it.creates_its_table()) {
            true => None,
            false => Some(attempt.first_look().await),
        };
        let Some(Ok(findings)) = look else {
            attempt
                .receipt
                .need_if(!self.shows_history.load(Ordering::Relaxed));
            return match look {
                Some(Err(error)) if !matches!(error.status.as_u16(), 401 | 403 | 419) => {
                    out_of_turn(attempt, "no_load").await
                }
                // The catalog will refuse such a caller's commit too, in its own words.
                _ => attempt.publish(0).await,
            };
        };
        *loaded = findings;
        for (change, finding) in changes.iter().zip(&*loaded) {
            if finding.uuid.is_some() {
                (self.shows_history).store(!finding.hides_history, Ordering::Relaxed);
            } else if let Some(uuid) = change.uuid()
                // After a 404, Java would delete the files of a snapshot that lives on under another name.
                && self.has_come_before(attempt.commit, name, &uuid)
            {
                let why = format!(
                    "{} was renamed or dropped after a copy of this commit came",
                    change.name
                );
                return Err(Error::Catalog(RestError::unknown(why)));
            }
        }
        self.take_turn(attempt, name, loaded).await
    }

    /// Other sidecars' copies show only in the turns, and only if the writer's name is the commit's own.
    fn has_come_before(&self, commit: &Commit, name: &str, uuid: &str) -> bool {
        let is_own = writer::is_own(name, commit);
        self.recent.may_have_landed(commit)
            || (is_own && self.leases.was_held_by(&resource(uuid), name))
    }

    async fn take_turn(
        &self,
        attempt: &Attempt<'_>,
        name: &str,
        findings: &[Finding],
    ) -> Result<Outcome, Error> {
        let Some((writer, length)) = self.writer(attempt, name, findings) else {
            return without_turn(attempt).await;
        };
        if self.store_is_away.load(Ordering::Relaxed) {
            return out_of_turn(attempt, "no_lease").await;
        }
        let outcome = match writer.commit(attempt, Some(length)).await {
            Ok(Outcome::Published) => return Ok(Outcome::Published),
            Err(Error::NoLease(failure)) => {
                self.note_no_lease(&writer, failure);
                return out_of_turn(attempt, "no_lease").await;
            }
            Ok(Outcome::Stale | Outcome::Fenced) if attempt.is_refuted() => {
                return Ok(Outcome::Stale);
            }
            Ok(Outcome::Stale | Outcome::Fenced) => out_of_turn(attempt, "no_turn").await,
            Err(error) if !attempt.was_sent() && !error.is_in_doubt() => {
                out_of_turn(attempt, "no_load").await
            }
            outcome => outcome,
        };
        // Only a 409 makes a writer try again. After any other answer the table need not wait for it.
        if !matches!(outcome, Ok(Outcome::Stale)) {
            writer.log_unreleased(writer.release().await);
        }
        outcome
    }

    /// The writer and the length of its turn, unless none of the commit's tables has turns.
    fn writer(
        &self,
        attempt: &Attempt<'_>,
        name: &str,
        findings: &[Finding],
    ) -> Option<(Writer, Duration)> {
        let (origin, commit) = (attempt.origin, attempt.commit);
        let (mut tables, mut length) = (BTreeMap::new(), Duration::MAX);
        for (change, finding) in commit.changes.iter().zip(findings) {
            if let Err(error) = turns::check_options(TURNS_PROPERTY, &finding.properties) {
                tracing::warn!(table = %change.name, error, "ignoring a table's property");
            }
            let turn = self.settings.turn(TURNS_PROPERTY, &finding.properties);
            let turn = turn.unwrap_or(Some(self.settings.lease));
            if let (Some(uuid), Some(turn), true) = (&finding.uuid, turn, change.adds()) {
                tables.insert(resource(uuid), change.name.to_string());
                length = length.min(turn);
            }
        }
        let (mut resources, names): (Vec<_>, Vec<_>) =
            tables.into_iter().take(MAX_RESOURCES).unzip();
        let retry = writer::retry(
            &origin.headers,
            commit,
            self.recent.retry(commit, name),
            length,
        );
        let mut name = name.to_owned();
        if resources.len() > 1 {
            // One name must always ask for the same leases.
            name += &format!(", tables {:.8}", turns::short_digest(resources.concat()));
        }
        let mut writer = Writer {
            leases: self.leases.clone(),
            settings: self.settings,
            resource: resources.pop()?,
            others: resources,
            name,
            retry,
            kind: TABLE_KIND,
            table: names.join(", "),
            gone: origin.gone.clone(),
        };
        if retry != Retry::Never && writer::is_own(&writer.name, commit) && writer.has_overrun() {
            writer.retry = Retry::Proven;
        }
        Some((writer, length))
    }

    fn note_no_lease(&self, writer: &Writer, failure: Failure) {
        tracing::warn!(table = writer.table, error = %failure, "no commit lease can be had, so the commit is sent on without its turn");
        let is_outage = failure.is_unknown() || failure.code == tonic::Code::Unavailable;
        if is_outage && !self.store_is_away.swap(true, Ordering::Relaxed) {
            let (leases, store_is_away) = (self.leases.clone(), self.store_is_away.clone());
            tokio::spawn(async move {
                _ = was_away(&leases).await;
                store_is_away.store(false, Ordering::Relaxed);
            });
        }
    }
}

fn resource(uuid: &str) -> String {
    let uuid: String = form_urlencoded::byte_serialize(uuid.as_bytes()).collect();
    format!("iceberg/{uuid}")
}

async fn out_of_turn(attempt: &Attempt<'_>, reason: &'static str) -> Result<Outcome, Error> {
    if attempt.origin.gone.is_cancelled() {
        let cause = "the caller left, or its bearer token ended, before the commit was sent on";
        return Err(Error::Catalog(RestError::unavailable(cause)));
    }
    METRICS
        .out_of_turn
        .get_or_create(&[("reason", reason)])
        .inc();
    without_turn(attempt).await
}

async fn without_turn(attempt: &Attempt<'_>) -> Result<Outcome, Error> {
    match attempt.standing().await {
        Ok(Standing::Landed) => Ok(Outcome::Replayed),
        Ok(Standing::Behind) => Ok(Outcome::Stale),
        Err(error) if error.is_in_doubt() => Err(error),
        _ => attempt.publish(0).await,
    }
}
