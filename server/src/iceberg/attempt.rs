//! One request to commit: its looks at the table, its way to the catalog, and what it may be answered.
//!
//! Told 409 of a commit that has landed, Java moves the branch back to that commit, over all later
//! ones. So a 409 is made only from a load that shows the commit absent and unable to land.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::StatusCode;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::Catalog;
use super::commit::Commit;
use super::error::{Said, error_answer};
use super::look::{IDEMPOTENCY_KEY, Look};
use super::receipt::Receipt;
use super::table::{Finding, Verdict};
use crate::error::Failure;
use crate::rest::{Answer, Origin, RestError};
use crate::turns::{self, CommitError, Outcome, Standing};

/// Together these are under the three minutes that Java waits for its answer.
const PATIENCE: Duration = Duration::from_secs(140);
const LAST_LOOK: Duration = Duration::from_secs(30);
/// How often a commit is sent while the catalog says 409 and the table shows no reason.
const SENDS: usize = 3;
/// While a commit goes unanswered, its table is loaded after this long, and then ever less often.
const FIRST_POLL: Duration = Duration::from_secs(2);

pub enum Error {
    NoLease(Failure),
    Catalog(RestError),
}

impl CommitError for Error {
    fn no_lease(failure: Failure) -> Self {
        Self::NoLease(failure)
    }

    fn is_in_doubt(&self) -> bool {
        matches!(self, Self::Catalog(error) if error.is_in_doubt())
    }

    fn summary(&self) -> impl std::fmt::Display {
        match self {
            Self::NoLease(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Catalog(error) => error.status,
        }
    }
}

#[derive(Default)]
struct Seen {
    /// What the latest look found, until `turns` has asked.
    unasked: Option<Verdict>,
    success: Option<Answer>,
    /// The 409 that the latest look allows, or the catalog's refusal of another kind.
    refusal: Option<Answer>,
    was_sent: bool,
    /// While the commit is on its way: when it was sent, and when the next poll is due.
    polls: Option<(Instant, Instant)>,
}

pub struct Attempt<'a> {
    catalog: &'a dyn Catalog,
    pub origin: &'a Origin,
    pub commit: &'a Commit,
    pub receipt: &'a Receipt<'a>,
    deadline: Instant,
    seen: Mutex<Seen>,
    landed: CancellationToken,
}

impl<'a> Attempt<'a> {
    pub fn new(
        catalog: &'a dyn Catalog,
        origin: &'a Origin,
        commit: &'a Commit,
        receipt: &'a Receipt<'a>,
    ) -> Self {
        Self {
            catalog,
            origin,
            commit,
            receipt,
            deadline: Instant::now() + PATIENCE,
            seen: Mutex::default(),
            landed: CancellationToken::new(),
        }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn was_sent(&self) -> bool {
        self.seen().was_sent
    }

    pub fn has_landed(&self) -> bool {
        self.seen().success.is_some()
    }

    /// Whether the latest look allows a 409.
    pub fn is_refuted(&self) -> bool {
        self.seen().refusal.is_some()
    }

    /// Whatever `turns` concluded, a success or a refusal needs this request's own proof.
    pub fn answer(self, outcome: Result<Outcome, Error>) -> Result<Answer, RestError> {
        let seen = std::mem::take(&mut *self.seen());
        match (seen.success, outcome, seen.refusal) {
            (Some(success), ..) => Ok(success),
            (_, Ok(Outcome::Stale), Some(refusal)) => Ok(refusal),
            (_, Err(Error::Catalog(error)), Some(refusal)) if error.status == refusal.status => {
                Ok(refusal)
            }
            (_, Err(Error::Catalog(error)), _) => Err(error),
            (_, Err(Error::NoLease(failure)), _) => Err(RestError::unavailable(failure)),
            (_, Ok(_), _) => Err(RestError::unknown(
                "the table does not show what became of the commit",
            )),
        }
    }

    /// Loads the commit's tables. The verdict also serves the first question of `turns`.
    pub async fn first_look(&self) -> Result<Vec<Finding>, RestError> {
        let (verdict, findings) = self.look().await?;
        self.seen().unasked = Some(verdict);
        Ok(findings)
    }

    /// In place of the first look. It is always safe to take a commit for one that may land.
    pub fn presume_open(&self, table: &Finding) {
        self.receipt.need_if(table.hides_history);
        self.seen().unasked = Some(Verdict::Open);
    }

    async fn look(&self) -> Result<(Verdict, Vec<Finding>), RestError> {
        let look = Look::at(self.catalog, self.origin, self.commit);
        let late = |_| RestError::unavailable("the table was not loaded in time");
        let Look {
            verdict,
            findings,
            success,
        } = (timeout_at(self.deadline + LAST_LOOK, look).await).map_err(late)??;
        (self.receipt).need_if(findings.iter().any(|it| it.hides_history));
        let verdict = self.receipt.judge(verdict).await?;
        let mut seen = self.seen();
        seen.refusal = None;
        match &verdict {
            Verdict::Landed => {
                seen.success.get_or_insert(success);
                self.landed.cancel();
            }
            Verdict::Stale(why) => {
                let message = format!("another writer committed first: {why}");
                seen.refusal = Some(error_answer(RestError::new(StatusCode::CONFLICT, message)));
            }
            _ => {}
        }
        Ok((verdict, findings))
    }

    /// Sends the commit once. `None` asks for another: the catalog said 409, and the table shows no reason.
    async fn send(&self, origin: &Origin, is_last: bool) -> Result<Option<Outcome>, RestError> {
        self.seen().was_sent = true;
        self.receipt.take().await?;
        let post = (self.catalog).post(origin, &self.commit.path, self.commit.body.clone());
        self.seen().polls = Some((Instant::now(), Instant::now() + FIRST_POLL));
        let sent = tokio::select! {
            biased;
            sent = timeout_at(self.deadline, post) => sent,
            () = self.landed.cancelled() => return Ok(Some(Outcome::Published)),
        };
        self.seen().polls = None;
        let late = |_| RestError::unknown("the upstream catalog did not answer in time");
        let (said, answer) = match sent.map_err(late).and_then(|sent| sent) {
            Ok(answer) => (Said::by(&answer), answer),
            Err(error) if error.is_in_doubt() => {
                (Said::Unclear(error.cause().into()), Answer::default())
            }
            Err(error) => return Err(error),
        };
        if said == Said::Done {
            self.seen().success = Some(answer);
            return Ok(Some(Outcome::Published));
        }
        let verdict = self.look().await.map(|(verdict, _)| verdict);
        let mut seen = self.seen();
        seen.refusal = None;
        // A caller who may not load the table gets the catalog's own refusal. A 400 needs the look,
        // since that is also how a catalog says that it has the snapshot already.
        let is_barred = |error: &RestError| {
            error.status == answer.status && answer.status != StatusCode::BAD_REQUEST
        };
        match (said, verdict) {
            _ if seen.success.is_some() => Ok(Some(Outcome::Published)),
            (_, Ok(Verdict::Unclear(why))) | (Said::Unclear(why), _) => {
                Err(RestError::unknown(why))
            }
            (Said::Conflict(why), Ok(Verdict::Open)) if is_last => Err(RestError::unknown(
                format_args!("the table shows no reason why the commit could not land, yet {why}"),
            )),
            (Said::Conflict(_), Ok(Verdict::Open)) => Ok(None),
            (Said::Conflict(_), Ok(verdict)) => {
                (seen.refusal, seen.unasked) = (Some(answer), Some(verdict));
                Ok(Some(Outcome::Stale))
            }
            (Said::Refused(_), Err(error)) if !is_barred(&error) => Err(unverified(error)),
            (Said::Refused(why), _) => {
                let error = RestError::new(answer.status, why);
                (seen.refusal, seen.unasked) = (Some(answer), Some(Verdict::Open));
                Err(error)
            }
            (Said::Conflict(_), Err(error)) => Err(unverified(error)),
            (Said::Done, _) => Ok(Some(Outcome::Published)),
        }
    }
}

fn unverified(error: RestError) -> RestError {
    let cause = error.cause();
    RestError::unknown(format_args!(
        "the upstream catalog refused the commit, but another copy of it may have landed: {cause}"
    ))
}

impl turns::Commit for Attempt<'_> {
    type Error = Error;

    fn snapshot_id(&self) -> i64 {
        self.commit.id()
    }

    fn fences(&self) -> bool {
        false
    }

    /// A load is dear. But Nessie 0.99 lets a snapshot with no parent replace whatever is there.
    fn spares_looks(&self) -> bool {
        self.commit
            .added()
            .all(|it| it.parent_snapshot_id.is_some())
    }

    async fn standing(&self) -> Result<Standing, Error> {
        if let Some((sent, due)) = &mut self.seen().polls {
            if Instant::now() < *due {
                return Ok(Standing::Next);
            }
            *due = Instant::now() + sent.elapsed();
        }
        let unasked = self.seen().unasked.take();
        let verdict = match unasked {
            Some(verdict) => verdict,
            None => self.look().await.map_err(Error::Catalog)?.0,
        };
        match verdict {
            Verdict::Open | Verdict::Unmet => Ok(Standing::Next),
            Verdict::Stale(_) => Ok(Standing::Behind),
            Verdict::Landed => Ok(Standing::Landed),
            Verdict::Unclear(why) => Err(Error::Catalog(RestError::unknown(why))),
        }
    }

    async fn publish(&self, _: i64) -> Result<Outcome, Error> {
        let (mut origin, mut sends) = (self.origin.clone(), 0);
        loop {
            sends += 1;
            if let Some(outcome) =
                (self.send(&origin, sends == SENDS).await).map_err(Error::Catalog)?
            {
                return Ok(outcome);
            }
            // A catalog gives the same answer to the same key.
            origin.headers.remove(IDEMPOTENCY_KEY);
        }
    }
}
