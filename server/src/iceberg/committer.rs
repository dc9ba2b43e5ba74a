//! Puts a commit in the terms of [`turns`], and sends it on without a turn if it can get none.
//!
//! That is safe, since the catalog checks each commit itself. It is also needed: a commit that was
//! built on the head may not be told 409, and no other answer makes its writer try again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::StatusCode;
use sha2::{Digest, Sha256};

use super::attempt::{Attempt, Error};
use super::commit::Commit;
use super::receipt::Receipt;
use super::refusals::Refusals;
use super::table::Finding;
use super::writer::identify;
use super::{Catalog, TABLE_KIND, TURNS_PROPERTY};
use crate::error::Failure;
use crate::lease::Leases;
use crate::lease::limits::MAX_RESOURCES;
use crate::rest::{Answer, Origin, RestError, was_away};
use crate::telemetry::metrics::METRICS;
use crate::turns::{self, Commit as _, CommitError, Outcome, Settings, Standing, Writer};

pub struct Committer {
    leases: Leases,
    pub catalog: Arc<dyn Catalog>,
    settings: Settings,
    /// Whether the latest load, or the settings, showed a catalog that needs no receipts. It decides
    /// for a commit whose own table cannot be loaded.
    pub shows_history: AtomicBool,
    refusals: Refusals,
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
            refusals: Refusals::default(),
            store_is_away: Arc::default(),
        }
    }

    /// Do not drop the future: cancel [`Origin::gone`] instead.
    pub async fn commit(&self, origin: &Origin, commit: &Commit) -> Result<Answer, RestError> {
        let receipt = Receipt::of(commit, &self.leases);
        let send_unseen = || receipt.need_if(!self.shows_history.load(Ordering::Relaxed));
        let attempt = Attempt::new(&*self.catalog, origin, commit, &receipt);
        let (outcome, mut loaded) = if commit.changes.iter().all(|it| it.creates_its_table()) {
            send_unseen();
            (attempt.publish(0).await, Vec::new())
        } else if let Some(table) = self.refusals.table_of_retry(commit) {
            attempt.presume_open(&table);
            (
                self.decide(origin, commit, &attempt, &[table]).await,
                Vec::new(),
            )
        } else {
            match attempt.first_look().await {
                Ok(tables) => {
                    if let Some(table) = tables.iter().find(|it| it.uuid.is_some()) {
                        (self.shows_history).store(!table.hides_history, Ordering::Relaxed);
                    }
                    (self.decide(origin, commit, &attempt, &tables).await, tables)
                }
                // The catalog will refuse the commit too, in its own words.
                Err(error) if matches!(error.status.as_u16(), 401 | 403 | 419) => {
                    (attempt.publish(0).await, Vec::new())
                }
                Err(_) => {
                    send_unseen();
                    (out_of_turn(&attempt, origin, "no_load").await, Vec::new())
                }
            }
        };
        turns::committed(&METRICS.iceberg_commits, &outcome);
        if attempt.has_landed() || !outcome.as_ref().is_err_and(Error::is_in_doubt) {
            receipt.settle(attempt.has_landed()).await;
        }
        let answer = attempt.answer(outcome)?;
        if answer.status == StatusCode::CONFLICT {
            self.refusals.add(commit, loaded.pop());
        }
        Ok(answer)
    }

    async fn decide(
        &self,
        origin: &Origin,
        commit: &Commit,
        attempt: &Attempt<'_>,
        findings: &[Finding],
    ) -> Result<Outcome, Error> {
        let Some((writer, length)) = self.writer(origin, commit, findings) else {
            return without_turn(attempt).await;
        };
        if self.store_is_away.load(Ordering::Relaxed) {
            return out_of_turn(attempt, origin, "no_lease").await;
        }
        let outcome = match writer.commit(attempt, Some(length)).await {
            Ok(Outcome::Published) => return Ok(Outcome::Published),
            Err(Error::NoLease(failure)) => {
                self.note_no_lease(&writer, failure);
                return out_of_turn(attempt, origin, "no_lease").await;
            }
            // The lease is left to expire, which gives the commit time to land.
            Err(error) if error.is_in_doubt() => return Err(error),
            Ok(Outcome::Stale | Outcome::Fenced) if attempt.is_refuted() => {
                return Ok(Outcome::Stale);
            }
            Ok(Outcome::Stale | Outcome::Fenced) => out_of_turn(attempt, origin, "no_turn").await,
            Err(_) if !attempt.was_sent() => out_of_turn(attempt, origin, "no_load").await,
            outcome => outcome,
        };
        // A writer that will not try again needs neither its turn nor its place.
        if !matches!(outcome, Ok(Outcome::Stale))
            && !outcome.as_ref().is_err_and(Error::is_in_doubt)
        {
            writer.log_unreleased(writer.release().await);
        }
        outcome
    }

    /// The writer and the length of its turn, unless none of the commit's tables has turns.
    fn writer(
        &self,
        origin: &Origin,
        commit: &Commit,
        findings: &[Finding],
    ) -> Option<(Writer, Duration)> {
        let (mut tables, mut length) = (BTreeMap::new(), Duration::ZERO);
        for (change, finding) in commit.changes.iter().zip(findings) {
            let turn =
                (self.settings.turn(TURNS_PROPERTY, &finding.properties)).unwrap_or_else(|error| {
                    tracing::warn!(table = %change.name, error, "using --commit-lease");
                    Some(self.settings.lease)
                });
            if let (Some(uuid), Some(turn), Some(_)) = (&finding.uuid, turn, change.added().next())
            {
                let uuid: String = form_urlencoded::byte_serialize(uuid.as_bytes()).collect();
                tables.insert(format!("iceberg/{uuid}"), change.name.to_string());
                length = length.max(turn);
            }
        }
        let (mut resources, names): (Vec<_>, Vec<_>) =
            tables.into_iter().take(MAX_RESOURCES).unzip();
        let (mut name, retry) = identify(&origin.headers, commit, self.refusals.has(commit));
        if resources.len() > 1 {
            // One name must always ask for the same leases.
            let digest = Sha256::digest(resources.concat());
            name += &format!(
                ", tables {:02x}{:02x}{:02x}{:02x}",
                digest[0], digest[1], digest[2], digest[3]
            );
        }
        let writer = Writer {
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

async fn out_of_turn(
    attempt: &Attempt<'_>,
    origin: &Origin,
    reason: &'static str,
) -> Result<Outcome, Error> {
    if origin.gone.is_cancelled() {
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
