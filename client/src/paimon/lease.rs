//! Paimon's commit lease, under the SDK's guard.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::http::{self, Failure};
use super::{Catalog, Error, Table, TableName};
use crate::commit::{Committer, LeaseSource, Policy};
use crate::{Clock, Grant, Guard, Lease, Renewer, Verdict};

const LOCK_ENABLED: &str = "rest.commit.lock-enabled";
const ACQUIRE_LOCK: &str = "rest.commit.acquire-lock";
const RETRY_ACQUIRE_LOCK: &str = "rest.commit.retry-acquire-lock";
const MAX_USER_CHARS: usize = 255;

const POLL: Duration = Duration::from_millis(100);
/// How long a release, or a request for the lease at the end of the wait, may go unanswered.
const PATIENCE: Duration = Duration::from_secs(5);

/// The lease calls of one writer on one branch.
#[async_trait]
pub(super) trait Calls: Send + Sync + 'static {
    async fn post(&self, call: &str) -> Result<Vec<u8>, Failure>;
}

struct OverHttp {
    catalog: Catalog,
    table: TableName,
    request: Value,
}

#[async_trait]
impl Calls for OverHttp {
    async fn post(&self, call: &str) -> Result<Vec<u8>, Failure> {
        self.catalog.post(&self.table, call, &self.request).await
    }
}

/// One writer's right to ask for the commit lease of one branch.
///
/// The lease has no fencing token: its owner is the commit user, so each writer needs its own.
/// It makes writers take turns, and the catalog's snapshot check stays the last word.
#[derive(Clone)]
pub struct CommitLease {
    calls: Arc<dyn Calls>,
    table: String,
    user: String,
    clock: Clock,
    /// Cleared once the server has shown that it has no release call.
    can_release: Arc<AtomicBool>,
    /// Counts calls of `acquire`, and is locked while a release is under way. A release names only
    /// the user, so one that crossed the next request for the lease would end the next lease.
    turns: Arc<Mutex<u64>>,
}

impl Catalog {
    /// A commit loop for this table, which takes the commit lease when the writer's options ask for
    /// it: on every attempt with `rest.commit.acquire-lock`, on retries with
    /// `rest.commit.retry-acquire-lock`, and else never. With either, it needs what
    /// [`CommitLease::new`] needs.
    pub fn committer(
        &self,
        table: &Table,
        commit_user: &str,
        writer_options: &BTreeMap<String, String>,
    ) -> Result<Committer<CommitLease>, Error> {
        Ok(match policy(table, writer_options)? {
            Policy::Never => Committer::without_lease(),
            policy => Committer::new(
                CommitLease::new(self, table, commit_user, writer_options)?,
                policy,
            ),
        })
    }
}

fn is_on(key: &str, value: Option<&String>) -> Result<bool, Error> {
    let Some(value) = value else { return Ok(false) };
    let wrong = |_| Error::Misconfigured(format!("{key} must be true or false, not {value:?}"));
    value.to_ascii_lowercase().parse().map_err(wrong)
}

fn policy(table: &Table, writer_options: &BTreeMap<String, String>) -> Result<Policy, Error> {
    // As in Paimon, a table's options are its writers' defaults.
    let asked = |key| is_on(key, writer_options.get(key).or(table.options.get(key)));
    Ok(match (asked(ACQUIRE_LOCK)?, asked(RETRY_ACQUIRE_LOCK)?) {
        (true, _) => Policy::Always,
        (false, true) => Policy::OnRetry,
        (false, false) => Policy::Never,
    })
}

impl CommitLease {
    /// Sends nothing. It fails unless the table has an id and `rest.commit.lock-enabled`, the writer
    /// has `rest.commit.acquire-lock` or `rest.commit.retry-acquire-lock`, and the commit user has
    /// 1 to 255 characters.
    pub fn new(
        catalog: &Catalog,
        table: &Table,
        commit_user: &str,
        writer_options: &BTreeMap<String, String>,
    ) -> Result<Self, Error> {
        let needs = |what: String| format!("the commit lease of {} needs {what}", table.name);
        if !is_on(LOCK_ENABLED, table.options.get(LOCK_ENABLED))? {
            return Err(Error::Misconfigured(needs(format!(
                "the table option {LOCK_ENABLED}=true"
            ))));
        }
        if policy(table, writer_options)? == Policy::Never {
            let either =
                format!("the writer option {ACQUIRE_LOCK}=true or {RETRY_ACQUIRE_LOCK}=true");
            return Err(Error::Misconfigured(needs(either)));
        }
        let Some(id) = table.id.as_ref().filter(|id| !id.is_empty()) else {
            return Err(Error::Misconfigured(needs(
                "a table id, and the catalog gave none".into(),
            )));
        };
        // The protocol's reference is Java, which counts UTF-16 units.
        if commit_user.trim().is_empty() || commit_user.encode_utf16().count() > MAX_USER_CHARS {
            return Err(Error::Invalid(needs(format!(
                "a commit user of 1 to {MAX_USER_CHARS} characters"
            ))));
        }
        let request = json!({"tableId": id, "commitUser": commit_user});
        let calls = OverHttp {
            catalog: catalog.clone(),
            table: table.name.clone(),
            request,
        };
        Ok(Self::over(
            Arc::new(calls),
            &table.name.to_string(),
            commit_user,
            Clock::default(),
        ))
    }

    pub(super) fn over(calls: Arc<dyn Calls>, table: &str, user: &str, clock: Clock) -> Self {
        Self {
            calls,
            table: table.into(),
            user: user.into(),
            clock,
            can_release: Arc::new(true.into()),
            turns: Arc::default(),
        }
    }

    /// The lease's length, or `None` if it was refused. `expiresAtMillis` is ignored: it is a
    /// reading of someone else's clock.
    async fn ask(&self, call: &str) -> Result<Option<Duration>, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Reply {
            acquired: bool,
            commit_user: Option<String>,
            lease_millis: Option<i64>,
        }
        let reply: Reply = http::parse(&self.calls.post(call).await?)?;
        if !reply.acquired {
            return Ok(None);
        }
        if reply.commit_user.as_ref() != Some(&self.user) {
            return Err(Error::Protocol(format!(
                "the lease's commitUser is not {:?}",
                self.user
            )));
        }
        match reply.lease_millis {
            Some(millis @ 1..) => Ok(Some(Duration::from_millis(millis.unsigned_abs()))),
            _ => Err(Error::Protocol(
                "the lease has no positive leaseMillis".into(),
            )),
        }
    }
}

impl LeaseSource for CommitLease {
    type Error = Error;

    async fn acquire(&self, wait: Duration) -> Result<Guard, Error> {
        let give_up = self.clock.now() + wait;
        let turn = {
            let mut turns = self.turns.lock().await;
            *turns += 1;
            *turns
        };
        loop {
            let sent = self.clock.now();
            let limit = give_up.since(sent).max(PATIENCE);
            let answer = tokio::time::timeout(limit, self.ask("commit-lock")).await;
            let silent = |_| Error::Unknown(format!("commit-lock was not answered in {limit:.1?}"));
            if let Some(length) = answer.map_err(silent)?? {
                let grant = Grant::new(Lease::new(&self.table, &self.user, 0, length), sent);
                return Ok(Guard::start(
                    grant,
                    Held {
                        lease: self.clone(),
                        length,
                        turn,
                    },
                    self.clock,
                ));
            }
            let left = give_up.since(self.clock.now());
            if left.is_zero() {
                return Err(Error::Busy(self.table.clone()));
            }
            self.clock.sleep(POLL.min(left)).await;
        }
    }
}

impl std::fmt::Debug for CommitLease {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CommitLease")
            .field("table", &self.table)
            .field("user", &self.user)
            .finish_non_exhaustive()
    }
}

struct Held {
    lease: CommitLease,
    length: Duration,
    turn: u64,
}

#[async_trait]
impl Renewer for Held {
    /// One failure voids the lease. With no token, a retry could not tell this lease from a later
    /// one of the same user.
    async fn renew(&self, _attempt: u32) -> Result<Verdict, crate::Error> {
        let cause = match self.lease.ask("commit-lock/renew").await {
            Ok(Some(length)) if length == self.length => return Ok(Verdict::Renewed(length)),
            Ok(None) => return Ok(Verdict::Refused),
            Ok(Some(length)) => format!("its length changed from {:?} to {length:?}", self.length),
            Err(error) => error.to_string(),
        };
        tracing::warn!(table = ?self.lease.table, ?cause, "the commit lease was not renewed");
        Ok(Verdict::Refused)
    }

    async fn release(&self) -> Result<(), crate::Error> {
        let turns = self.lease.turns.lock().await;
        if *turns != self.turn || !self.lease.can_release.load(Ordering::Relaxed) {
            return Ok(());
        }
        let limit = self.length.min(PATIENCE);
        let Ok(answer) =
            tokio::time::timeout(limit, self.lease.calls.post("commit-lock/release")).await
        else {
            return Err(crate::Error::Unknown(format!(
                "the release was not answered in {limit:?}"
            )));
        };
        let Err(Failure { error, missing }) = answer else {
            return Ok(());
        };
        match error {
            // A lease ends with its table.
            Error::NotFound(_) if missing.is_some() => Ok(()),
            Error::NotFound(_) | Error::Unsupported(_) => {
                self.lease.can_release.store(false, Ordering::Relaxed);
                Ok(())
            }
            Error::Unavailable(cause) => Err(crate::Error::Unavailable(cause)),
            Error::BadRequest(cause) => Err(crate::Error::Invalid(cause)),
            Error::Unauthenticated(cause) | Error::Forbidden(cause) => {
                Err(crate::Error::Denied(cause))
            }
            other => Err(crate::Error::Unknown(other.to_string())),
        }
    }
}
