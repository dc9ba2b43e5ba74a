//! Writes for entities that mirror an external catalog, which has already been changed.

use bytes::Bytes;

use super::update::{MAX_ATTEMPTS, end_turn, was_beaten};
use super::{Entity, Error, Metadata, Refusal};

/// What became of a best-effort write.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
#[allow(clippy::large_enum_variant)]
pub enum Mirrored {
    /// It was applied.
    Written(Entity),
    /// A rival got there first, and what the rival wrote stays. With [`Refusal::LeaseHeld`] or
    /// [`Refusal::LeaseLost`] no turn could be had or kept, and the rival may have written nothing.
    Skipped(Refusal),
}

impl Metadata {
    /// Like [`alter`](Metadata::alter), but losing to a rival is no error.
    ///
    /// Use it after changing the external catalog: an error there would make the caller retry, and
    /// repeat the external change. It never touches an entity that has since taken the same name.
    ///
    /// If the entity is leased, it waits its turn, since the holder may never write. The write in
    /// that turn has a request id of its own.
    pub async fn alter_best_effort(
        &self,
        read: &Entity,
        body: impl Into<Bytes>,
    ) -> Result<Mirrored, Error> {
        let body = body.into();
        let mut outcome = self.alter(read, body.clone()).await;
        if matches!(outcome, Err(Error::Refused(Refusal::LeaseHeld, _))) {
            for _ in 1..MAX_ATTEMPTS {
                outcome = self.alter_in_turn(read, body.clone()).await;
                if !matches!(outcome, Err(Error::Refused(Refusal::LeaseLost, _))) {
                    break;
                }
            }
        }
        match outcome {
            Ok(entity) => Ok(Mirrored::Written(entity)),
            Err(Error::Refused(refusal, _)) => Ok(Mirrored::Skipped(refusal)),
            Err(error) => Err(error),
        }
    }

    async fn alter_in_turn(&self, read: &Entity, body: Bytes) -> Result<Entity, Error> {
        // `read` may be a bare reference, which names no lease.
        let current = self.get_by_id(&read.id).await?;
        let guard = self.take_turn(&current).await.map_err(|error| {
            let refusal = match error {
                Error::Call(crate::Error::Busy { .. }) => Refusal::LeaseHeld,
                Error::Call(crate::Error::Lost { .. }) => Refusal::LeaseLost,
                _ => return error,
            };
            Error::Refused(refusal, error.to_string())
        })?;
        let outcome = self.writer(Some(&guard)).alter(read, body).await;
        end_turn(guard, outcome.as_ref().is_err_and(Error::is_unknown)).await;
        outcome
    }

    /// Drops a mirror and all below it, after the external catalog has confirmed its own drop.
    /// `read` must have been read before that external call. `false` means that the entity had
    /// already been dropped, renamed or moved.
    ///
    /// No alter can defeat this: it ignores the version, waits its turn if the entity is leased, and
    /// follows a renamed ancestor. It spares an entity that has since taken the same name. After
    /// an error, call it again with the same `read`.
    pub async fn drop_mirror(&self, read: &Entity) -> Result<bool, Error> {
        let mut target = read.clone();
        let mut outcome = self.writer(None).send_drop(&target, None, true).await;
        for _ in 1..MAX_ATTEMPTS {
            let Err(error) = &outcome else { break };
            let leased = was_beaten(error);
            if !leased && error.refusal() != Some(Refusal::NotFound) {
                break;
            }
            match self.follow(read).await? {
                Some(found) => target = found,
                None => return Ok(false),
            }
            let guard = match leased {
                true => Some(self.take_turn(&target).await?),
                false => None,
            };
            let writer = self.writer(guard.as_ref());
            outcome = writer.send_drop(&target, None, true).await;
            if let Some(guard) = guard {
                end_turn(guard, outcome.as_ref().is_err_and(Error::is_unknown)).await;
            }
        }
        outcome.map(|()| true)
    }

    /// The entity, if it still has the same name under the same parent.
    async fn follow(&self, read: &Entity) -> Result<Option<Entity>, Error> {
        let found = match self.get_by_id(&read.id).await {
            Err(Error::Refused(Refusal::NotFound, _)) => return Ok(None),
            found => found?,
        };
        let same_name = found.path.segments().last() == read.path.segments().last();
        let stayed = found.path == read.path || (same_name && found.parent_id == read.parent_id);
        Ok(stayed.then_some(found))
    }
}
