//! The one commit flow, in which writers take turns whether or not they know of leases.

use std::fmt::Display;
use std::time::Duration;

use leasegate_client::Moment;
use tracing::{Instrument, Span};

use super::{Writer, observe};
use crate::error::Failure;
use crate::lease::{Fence, Held};

/// A request to commit, as its protocol understands it.
pub trait Commit: Sync {
    type Error: CommitError;

    /// For traces.
    fn snapshot_id(&self) -> i64;

    /// Whether `publish` checks and ends the lease in the transaction that publishes.
    fn fences(&self) -> bool;

    /// Whether, on a table that was free, the catalog's own check may stand in for a second look.
    fn spares_looks(&self) -> bool {
        false
    }

    /// Compares it with the table's head, read linearizably. This sends nothing.
    fn standing(&self) -> impl Future<Output = Result<Standing, Self::Error>> + Send;

    /// Makes it the table's head. Token 0 means that no lease may exist.
    fn publish(&self, token: i64) -> impl Future<Output = Result<Outcome, Self::Error>> + Send;

    /// Publishes it behind the fence, if that takes no look at the head. False means that nothing
    /// was written, and says nothing else.
    fn publish_unread(&self, _: Fence) -> impl Future<Output = Result<bool, Self::Error>> + Send {
        async { Ok(false) }
    }
}

pub trait CommitError: Send + Sync {
    /// For a failure before the commit is sent on: whatever became of the lease, nothing was published.
    fn no_lease(failure: Failure) -> Self;

    /// Whether the commit may have been published even so.
    fn is_in_doubt(&self) -> bool;

    /// For traces, so free of users' text.
    fn summary(&self) -> impl Display;
}

/// Where a commit stands, beside its table's history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It was built on the head.
    Next,
    /// It is in the history already.
    Landed,
    Behind,
    /// It was not built on the head, and the catalog shows no history. If it is sent again, the
    /// catalog can accept it only as a replay.
    BehindOrLanded,
}

/// What became of a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It is the new head.
    Published,
    /// It had been published before. Nothing was written.
    Replayed,
    /// It does not follow the head, or the branch takes no commit just now. Nothing was written.
    Stale,
    /// The token is not that of the branch's lease. Nothing was written.
    Fenced,
}

impl Outcome {
    pub fn has_landed(self) -> bool {
        matches!(self, Self::Published | Self::Replayed)
    }
}

type Answer<C> = Result<Outcome, <C as Commit>::Error>;

impl Writer {
    /// `length` is that of a turn, on a table that has turns.
    /// Do not drop the future: cancel [`Writer::gone`] instead.
    pub async fn commit<C: Commit>(&self, commit: &C, length: Option<Duration>) -> Answer<C> {
        match length {
            Some(length) => self.in_turn(commit, self.retry.turn(length)).await,
            None => self.without_turns(commit).await,
        }
    }

    /// Publishes in one step, if the turn is the writer's already or nobody wants one. The mirror
    /// only chooses the fence. `None` means that nothing was written, and [`commit`](Self::commit)
    /// must decide.
    pub async fn commit_at_once<C: Commit>(
        &self,
        commit: &C,
        has_turns: bool,
    ) -> Option<Answer<C>> {
        let own = self.seen_own_lease();
        let fence = match &own {
            _ if self.gone.is_cancelled() => return None,
            Some(lease) => Fence::new(&self.resource, lease.token),
            None if self.leases.is_in_use(&self.resource) => return None,
            None if has_turns => Fence::free(&self.resource),
            None => Fence::new(&self.resource, 0),
        };
        let span = match &own {
            Some(lease) => observe::of_lease("publish", lease),
            None => Span::none(),
        };
        let published = commit.publish_unread(fence).instrument(span.clone()).await;
        let outcome = published
            .map(|it| it.then_some(Outcome::Published))
            .transpose()?;
        observe::published(&span, commit.snapshot_id(), &outcome);
        if let (Some(lease), Ok(_)) = (own, &outcome) {
            self.leases.note_released(&self.resource, lease.token);
        }
        Some(outcome)
    }

    async fn without_turns<C: Commit>(&self, commit: &C) -> Answer<C> {
        match commit.publish(0).await? {
            // A lease from before the option was turned off binds everyone but its holder.
            Outcome::Fenced => match self.own_lease().await.map_err(C::Error::no_lease)? {
                Some(lease) => commit.publish(lease.token).await,
                None => Ok(Outcome::Fenced),
            },
            outcome => Ok(outcome),
        }
    }

    async fn in_turn<C: Commit>(&self, commit: &C, length: Duration) -> Answer<C> {
        // Taking the lease would adopt one that the mirror has yet to show, and so extend it. The
        // store is asked first only where that matters.
        let was_free = !self.leases.is_in_use(&self.resource);
        let mut own = None;
        if !was_free {
            own = self.own_lease().await.map_err(C::Error::no_lease)?;
        }
        let standing = look_or_resend(commit).await?;
        if was_free && standing == Standing::Behind {
            own = self.own_lease().await.map_err(C::Error::no_lease)?;
        }
        match (standing, own) {
            (Standing::Landed, _) => return Ok(Outcome::Replayed),
            (Standing::Next, Some(mut lease)) => {
                return self.send_on(commit, &mut lease, None).await;
            }
            // Nothing here adopts the lease, so a commit on an old head does not extend it.
            (_, Some(_)) => return Ok(Outcome::Stale),
            // It would wait for a turn only to give that back.
            (Standing::Behind, None) if self.withholds_turn(length) => return Ok(Outcome::Stale),
            (_, None) => {}
        }
        let asked = self.leases.clock().now();
        let taken = tokio::select! {
            biased;
            // Its place lapses, unless it comes back for it.
            () = self.gone.cancelled() => return Ok(Outcome::Fenced),
            taken = self.take_lease(length, self.settings.wait) => taken,
        };
        let Some(mut lease) = taken.map_err(C::Error::no_lease)? else {
            return self.held_back(commit).await;
        };
        let asked = lease.is_new().then_some(asked);
        let outcome = match was_free && standing == Standing::Next && commit.spares_looks() {
            true => self.send_on(commit, &mut lease, asked).await,
            false => self.after_the_wait(commit, &mut lease, asked).await,
        };
        let unused = match &outcome {
            Ok(Outcome::Stale) => self.withholds_turn(length),
            // A writer that has hung up keeps its turn: its retry may be using it, without adopting it.
            Ok(outcome) => *outcome == Outcome::Replayed,
            Err(error) => !error.is_in_doubt(),
        };
        if asked.is_some() && unused {
            self.give_back(&lease).await;
        }
        outcome
    }

    /// The head may have moved while the writer waited.
    async fn after_the_wait<C: Commit>(
        &self,
        commit: &C,
        lease: &mut Held,
        asked: Option<Moment>,
    ) -> Answer<C> {
        if !commit.fences() {
            match look_or_resend(commit).await? {
                Standing::Next => {}
                Standing::Landed => return Ok(Outcome::Replayed),
                _ => return Ok(Outcome::Stale),
            }
        }
        self.send_on(commit, lease, asked).await
    }

    /// `asked` is when this call asked for the lease, if it was given a new one.
    async fn send_on<C: Commit>(
        &self,
        commit: &C,
        lease: &mut Held,
        asked: Option<Moment>,
    ) -> Answer<C> {
        // By now the lease may be that of the writer's next commit.
        if self.gone.is_cancelled() {
            return Ok(Outcome::Fenced);
        }
        let span = observe::of_lease("publish", lease);
        let publish = async {
            if commit.fences() {
                let outcome = commit.publish(lease.token).await;
                if let Ok(Outcome::Published) = outcome {
                    self.leases.note_released(&self.resource, lease.token);
                }
                return outcome;
            }
            match self.forward(commit, lease, asked).await {
                Ok(Outcome::Published) => Ok(Outcome::Published),
                Err(error) if error.is_in_doubt() => Err(error),
                refusal => unless_landed(commit, refusal).await,
            }
        };
        let outcome = publish.instrument(span.clone()).await;
        observe::published(&span, commit.snapshot_id(), &outcome);
        outcome
    }

    async fn held_back<C: Commit>(&self, commit: &C) -> Answer<C> {
        let outcome = unless_landed(commit, Ok(Outcome::Fenced)).await?;
        if outcome == Outcome::Replayed {
            self.log_unreleased(self.leave_queue().await);
        }
        Ok(outcome)
    }
}

/// Another copy of this request may have got through meanwhile, and then it must not be refused.
async fn unless_landed<C: Commit>(commit: &C, refusal: Answer<C>) -> Answer<C> {
    match look_or_resend(commit).await? {
        Standing::Landed => Ok(Outcome::Replayed),
        _ => refusal,
    }
}

/// Where the commit stands. If a look cannot tell, it is sent, for the catalog to judge.
async fn look_or_resend<C: Commit>(commit: &C) -> Result<Standing, C::Error> {
    Ok(match commit.standing().await? {
        Standing::BehindOrLanded => match commit.publish(0).await? {
            Outcome::Published => Standing::Landed,
            _ => Standing::Behind,
        },
        standing => standing,
    })
}
