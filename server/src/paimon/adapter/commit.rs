//! The one commit flow, in which writers take turns whether or not they know of leases.

use std::cmp::Ordering;
use std::time::Duration;

use leasegate_client::Moment;
use tracing::Instrument;

use super::{Adapter, is_new, log_unreleased, observe, unpublished};
use crate::lease::Held;
use crate::paimon::{
    Caller, Commit, History, Identifier, Outcome, RestError, Snapshot, Table, rules,
};

/// One request to commit.
pub(super) struct Attempt<'a> {
    pub adapter: &'a Adapter,
    pub caller: &'a Caller,
    pub table: &'a Table,
    pub commit: &'a Commit,
    /// The name under which it takes its turn.
    pub user: &'a str,
    /// When it asked for its lease, if it was given a new one.
    pub asked: Option<Moment>,
}

impl Adapter {
    /// Whether the snapshot is published. `false` and every error but a 500 mean that this call
    /// published nothing. Do not drop the future: cancel [`Caller::gone`] instead.
    pub async fn commit(
        &self,
        caller: &Caller,
        name: &Identifier,
        commit: &Commit,
    ) -> Result<bool, RestError> {
        let table = &self.table(caller, name, commit.table_id.as_deref()).await?;
        let attempt = Attempt {
            adapter: self,
            caller,
            table,
            commit,
            user: &rules::writer(&commit.snapshot),
            asked: None,
        };
        let outcome = match self.settings.turn(&table.options)? {
            Some(length) => attempt.in_turn(length).await,
            None => attempt.without_turns().await,
        };
        observe::committed(&outcome);
        Ok(matches!(outcome?, Outcome::Published | Outcome::Replayed))
    }
}

impl Attempt<'_> {
    async fn own_lease(&self) -> Result<Option<Held>, RestError> {
        self.adapter
            .own_lease(self.table, self.user)
            .await
            .map_err(unpublished)
    }

    async fn head(&self) -> Result<Option<Snapshot>, RestError> {
        self.adapter.catalog.head(self.caller, self.table).await
    }

    pub async fn publish(&self, token: i64) -> Result<Outcome, RestError> {
        self.adapter
            .catalog
            .publish(self.caller, self.table, self.commit, token)
            .await
    }

    async fn without_turns(&self) -> Result<Outcome, RestError> {
        match self.publish(0).await? {
            // A lease from before the option was turned off binds everyone but its holder.
            Outcome::Fenced => match self.own_lease().await? {
                Some(lease) => self.publish(lease.token).await,
                None => Ok(Outcome::Fenced),
            },
            outcome => Ok(outcome),
        }
    }

    async fn in_turn(&self, length: Duration) -> Result<Outcome, RestError> {
        rules::check_commit_user(self.user)?;
        let own = self.own_lease().await?;
        let head = self.head().await?;
        if self.is_published(head.as_ref()).await? {
            return Ok(Outcome::Replayed);
        }
        if let Some(mut lease) = own {
            // Nothing here adopts the lease, so a commit on an old head does not extend it.
            return match self.commit.follows(head.as_ref()) {
                true => self.send_on(&mut lease).await,
                false => Ok(Outcome::Stale),
            };
        }

        let (wait, asked) = (
            self.adapter.settings.wait,
            self.adapter.leases.clock().now(),
        );
        let taken = tokio::select! {
            biased;
            // Its place lapses, unless it comes back for it.
            () = self.caller.gone.cancelled() => return Ok(Outcome::Fenced),
            taken = self.adapter.take_lease(self.table, self.user, length, wait) => taken,
        };
        match taken.map_err(unpublished)? {
            Some(lease) => {
                let asked = is_new(&lease).then_some(asked);
                Attempt { asked, ..*self }.with_grant(lease).await
            }
            None => self.held_back().await,
        }
    }

    async fn with_grant(&self, mut lease: Held) -> Result<Outcome, RestError> {
        let taken_here = is_new(&lease);
        let outcome = self.on_the_head_of_now(&mut lease).await;
        let unused = match &outcome {
            // A writer that has hung up keeps its turn: its retry may be using it, without a beat.
            Ok(outcome) => *outcome == Outcome::Replayed,
            Err(error) => !error.is_in_doubt(),
        };
        if taken_here && unused {
            self.adapter.give_back(self.table, &lease).await;
        }
        outcome
    }

    /// The head may have moved while the writer waited.
    async fn on_the_head_of_now(&self, lease: &mut Held) -> Result<Outcome, RestError> {
        if !self.adapter.catalog.fences() {
            let head = self.head().await?;
            if !self.commit.follows(head.as_ref()) {
                return self.unless_published(head, Ok(Outcome::Stale)).await;
            }
        }
        self.send_on(lease).await
    }

    async fn send_on(&self, lease: &mut Held) -> Result<Outcome, RestError> {
        // By now the lease may be that of the writer's next commit.
        if self.caller.gone.is_cancelled() {
            return Ok(Outcome::Fenced);
        }
        let span = observe::of_lease("publish", lease);
        let outcome = self.publish_under(lease).instrument(span.clone()).await;
        observe::published(&span, self.commit, &outcome);
        outcome
    }

    async fn publish_under(&self, lease: &mut Held) -> Result<Outcome, RestError> {
        if self.adapter.catalog.fences() {
            return self.publish(lease.token).await;
        }
        match self.forward(lease).await {
            Ok(Outcome::Published) => Ok(Outcome::Published),
            Err(error) if error.is_in_doubt() => Err(error),
            refused => self.unless_published(self.head().await?, refused).await,
        }
    }

    async fn held_back(&self) -> Result<Outcome, RestError> {
        let outcome = self
            .unless_published(self.head().await?, Ok(Outcome::Fenced))
            .await?;
        if outcome == Outcome::Replayed {
            let leave = self
                .adapter
                .leases
                .leave_queue(&self.table.resource, self.user, self.user);
            log_unreleased(self.table, leave.await);
        }
        Ok(outcome)
    }

    /// Another copy of this request may have got through meanwhile, and then it must not be refused.
    async fn unless_published(
        &self,
        head: Option<Snapshot>,
        refusal: Result<Outcome, RestError>,
    ) -> Result<Outcome, RestError> {
        match self.is_published(head.as_ref()).await? {
            true => Ok(Outcome::Replayed),
            false => refusal,
        }
    }

    /// Whether this very snapshot is in the branch's history.
    async fn is_published(&self, head: Option<&Snapshot>) -> Result<bool, RestError> {
        let (own, catalog) = (&self.commit.snapshot, &self.adapter.catalog);
        let Some(head) = head else {
            return Ok(false);
        };
        Ok(match own.id.cmp(&head.id) {
            Ordering::Greater => false,
            Ordering::Equal => head.same_as(own),
            Ordering::Less => match catalog.history(self.caller, self.table, own.id).await? {
                History::Published(published) => published.same_as(own),
                History::Absent => false,
                // It does not follow the head, so the catalog can accept it only as a replay.
                History::Unavailable => self.publish(0).await? == Outcome::Published,
            },
        })
    }
}
