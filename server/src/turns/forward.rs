//! Sends a commit to a catalog that no lease can fence, and holds the lease while that takes.

use std::pin::pin;
use std::time::Duration;

use async_trait::async_trait;
use leasegate_client::{Error, Grant, Guard, Lease, Moment, Renewer, Verdict};
use tokio::sync::watch;
use tracing::Instrument;

use super::{Commit, CommitError, Outcome, Standing, Writer};
use crate::error::Failure;
use crate::lease::Held;

/// A grant needs no renewal to confirm it until this part of its TTL has passed.
const RECENT: u32 = 10;
/// The least and the most time between looks at the head, while a commit goes unanswered.
const BETWEEN_LOOKS: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(1));
const LONGEST_LOOK: Duration = Duration::from_secs(5);

/// The in-process transport of a forwarded commit's guard.
#[derive(Clone)]
struct Keeper {
    writer: Writer,
    /// At the last version that was written while the writer waited for our reply. A later one may
    /// lie over that of its next commit, and so must not be the one that a release compares.
    lease: watch::Sender<Held>,
}

impl Keeper {
    fn lease(&self) -> Held {
        self.lease.borrow().clone()
    }
}

#[async_trait]
impl Renewer for Keeper {
    async fn renew(&self, _: u32) -> Result<Verdict, Error> {
        let (writer, lease) = (&self.writer, self.lease());
        if !writer.may_extend(&lease) {
            return Ok(Verdict::Refused);
        }
        let renewed = writer.renew_all(&lease).await;
        let renewed = renewed.map_err(|failure| Error::Unknown(failure.message))?;
        Ok(renewed.map_or(Verdict::Refused, |renewed| {
            if !writer.gone.is_cancelled() {
                (self.lease).send_modify(|it| it.version = it.version.max(renewed.version));
            }
            Verdict::Renewed(renewed.ttl)
        }))
    }

    async fn release(&self) -> Result<(), Error> {
        let ended = self.writer.end_lease(self.lease()).await;
        ended.map(drop).map_err(|it| Error::Unknown(it.message))
    }
}

impl Writer {
    /// Publishes, and ends the lease once the commit has landed, whatever the catalog answers.
    /// Otherwise the lease stays, and `lease` gets its latest version.
    pub(super) async fn forward<C: Commit>(
        &self,
        commit: &C,
        lease: &mut Held,
        asked: Option<Moment>,
    ) -> Result<Outcome, C::Error> {
        let (clock, ttl) = (self.leases.clock(), lease.record.ttl());
        let now = clock.now();
        // A recent grant cannot have expired since the head was read. Any other must be confirmed.
        let recent = asked.filter(|&asked| now < asked + ttl / RECENT);
        if recent.is_none() && !self.confirm(lease).await.map_err(C::Error::no_lease)? {
            return Ok(Outcome::Fenced);
        }

        let keeper = Keeper {
            writer: self.clone(),
            lease: watch::Sender::new(lease.clone()),
        };
        let shown = Lease::new(&self.resource, &self.name, lease.token, ttl);
        let grant = Grant::new(shown, recent.unwrap_or(now));
        let guard = Guard::start(grant, keeper.clone(), clock);
        if !guard.is_held() {
            guard.abandon();
            return Ok(Outcome::Fenced);
        }
        // Not `protect`: a commit that was sent cannot be called back, and its answer is the truth.
        let mut publish = pin!(commit.publish(lease.token).instrument(guard.span().clone()));
        let answer = tokio::select! {
            biased;
            answer = &mut publish => Some(answer),
            () = until_landed(commit, ttl) => None,
        };
        let landed = match &answer {
            None | Some(Ok(Outcome::Published)) => true,
            Some(Err(error)) if error.is_in_doubt() => has_landed(commit).await,
            Some(_) => false,
        };

        let lost = guard.check().err();
        if let Some(error) = &lost {
            tracing::warn!(table = self.table, %error, "a commit outlasted its lease; only the upstream's own check guarded it");
        }
        if !landed {
            guard.abandon();
        } else if lost.is_none() {
            self.log_unreleased(guard.release().await);
        } else {
            // A guard sends no release after a refusal, yet the maximum hold refuses a live lease.
            guard.abandon();
            self.log_unreleased(keeper.release().await);
        }
        *lease = keeper.lease();
        // The next writer goes on, but the catalog may have more to do, and is not hung up on.
        let answer = match answer {
            Some(answer) => answer,
            None => publish.await,
        };
        if landed {
            Ok(Outcome::Published)
        } else {
            answer
        }
    }

    /// Whether the lease is still held. Within the maximum hold, this renews it.
    async fn confirm(&self, lease: &mut Held) -> Result<bool, Failure> {
        if !self.may_extend(lease) {
            let current = self.leases.check(&self.resource, lease.token).await?;
            return Ok(current.is_some_and(|current| current.token == lease.token));
        }
        let renewed = self.renew_all(lease).await?;
        let renewed = renewed.filter(|_| !self.gone.is_cancelled());
        Ok(renewed.map(|it| lease.version = it.version).is_some())
    }
}

async fn has_landed(commit: &impl Commit) -> bool {
    let look = tokio::time::timeout(LONGEST_LOOK, commit.standing());
    matches!(look.await, Ok(Ok(Standing::Landed)))
}

/// The first look comes before the first renewal: after that, the lease of a writer that has hung
/// up can only be left to expire.
async fn until_landed(commit: &impl Commit, ttl: Duration) {
    let interval = (ttl / 4).clamp(BETWEEN_LOOKS.0, BETWEEN_LOOKS.1);
    loop {
        tokio::time::sleep(interval).await;
        if has_landed(commit).await {
            return;
        }
    }
}
