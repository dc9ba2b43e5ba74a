//! One attempt, and the bounded loop around it.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Attempt, Commit, Committed, Error, LeaseSource, Outcome};

/// Which attempts take the lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Policy {
    /// Every attempt.
    Always,
    /// All but the first, so that a commit with no rival costs no lease.
    OnRetry,
    /// None.
    Never,
}

/// Runs commits. It keeps no state between them.
#[derive(Clone, Debug)]
pub struct Committer<L> {
    source: Option<L>,
    policy: Policy,
    retries: u32,
    timeout: Duration,
    backoff: (Duration, Duration),
}

type Ended<C, L> = Result<
    Committed<<C as Commit>::Output>,
    Error<<C as Commit>::Error, <L as LeaseSource>::Error>,
>;

impl<L: LeaseSource> Committer<L> {
    /// A loop with 10 retries, a timeout of 5 minutes, and a backoff from 10 ms to 10 s.
    pub fn new(source: L, policy: Policy) -> Self {
        Self {
            source: Some(source),
            policy,
            ..Self::without_lease()
        }
    }

    pub(crate) fn without_lease() -> Self {
        Self {
            source: None,
            policy: Policy::Never,
            retries: 10,
            timeout: Duration::from_secs(300),
            backoff: (Duration::from_millis(10), Duration::from_secs(10)),
        }
    }

    /// How many attempts may follow the first. Conflicts and lease failures share them.
    pub fn retries(mut self, retries: u32) -> Self {
        self.retries = retries;
        self
    }

    /// How long after the start the loop may wait for a lease or begin another attempt. It never
    /// interrupts a step.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// The pause after the first failed attempt, which then doubles up to `longest`. Each pause is
    /// shortened at random by up to a half.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.backoff = (first, longest);
        self
    }

    /// Commits, trying again after a conflict or a lease failure.
    ///
    /// If this future is dropped, nothing is cleaned up. The lease is released, unless a
    /// publication had begun: then it is left to expire.
    pub async fn run<C: Commit>(&self, commit: &mut C) -> Ended<C, L> {
        let started = Instant::now();
        let left = || self.timeout.saturating_sub(started.elapsed());
        let mut number = 1;
        loop {
            let leased =
                self.policy == Policy::Always || (self.policy == Policy::OnRetry && number > 1);
            let error = match self.attempt(commit, number, leased.then(left)).await {
                Err(
                    error @ (Error::Conflict { .. }
                    | Error::NoLease { .. }
                    | Error::LeaseLost { .. }),
                ) => error,
                ended => return ended,
            };
            let pause = self.pause_after(number);
            if number > self.retries || number == u32::MAX || pause >= left() {
                return Err(error);
            }
            sleep(pause).await;
            number += 1;
        }
    }

    /// Makes one attempt, for work such as a rollback that must not be redone on a newer head. It
    /// takes the lease unless the policy is [`Policy::Never`].
    pub async fn once<C: Commit>(&self, commit: &mut C) -> Ended<C, L> {
        self.attempt(
            commit,
            1,
            (self.policy != Policy::Never).then_some(self.timeout),
        )
        .await
    }

    /// With no `wait`, it takes no lease.
    async fn attempt<C: Commit>(
        &self,
        commit: &mut C,
        attempts: u32,
        wait: Option<Duration>,
    ) -> Ended<C, L> {
        let mut attempt = Attempt {
            number: attempts,
            guard: None,
            in_doubt: false,
        };
        if let Some((source, wait)) = self.source.as_ref().zip(wait) {
            let granted = source.acquire(wait).await;
            attempt.guard = Some(granted.map_err(|cause| Error::NoLease { attempts, cause })?);
        }
        let prepared = async {
            let head = commit.read_head().await?;
            commit.prepare(head, &attempt).await
        };
        let prepared = match prepared.await {
            Ok(prepared) => prepared,
            Err(error) => {
                attempt.release().await;
                return Err(Error::Failed(error));
            }
        };

        attempt.in_doubt = true;
        let outcome = if attempt.is_lost() {
            Outcome::Fenced
        } else {
            commit.publish(&prepared, &attempt).await
        };
        let ended = match outcome {
            Outcome::Unknown(error) => return Err(Error::Unknown(error)),
            Outcome::Published(output) => Ok(Committed { output, attempts }),
            // A store without tokens shows a lost lease as a conflict with the next holder.
            Outcome::Conflict if !attempt.is_lost() => Err(Error::Conflict { attempts }),
            Outcome::Conflict | Outcome::Fenced => Err(Error::LeaseLost { attempts }),
            Outcome::Failed(error) => Err(Error::Failed(error)),
        };
        attempt.in_doubt = false;
        attempt.release().await;
        if ended.is_err() {
            commit.clean_up(prepared).await;
        }
        ended
    }

    fn pause_after(&self, attempt: u32) -> Duration {
        let (first, longest) = self.backoff;
        let full = first
            .saturating_mul(2u32.saturating_pow(attempt - 1))
            .min(longest);
        full - full / 2000 * fastrand::u32(0..=1000)
    }
}
