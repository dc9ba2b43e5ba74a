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
    /// A rival got there first, and what the rival wrote stays.
    Skipped(Refusal),
}

impl Metadata {
    /// Like [`alter`](Metadata::alter), but losing to a rival is no error.
    ///
    /// Use it after changing the external catalog: an error there would make the caller retry, and
    /// repeat the external change. It never touches an entity that has since taken the same name.
    pub async fn alter_best_effort(
        &self,
        read: &Entity,
        body: impl Into<Bytes>,
    ) -> Result<Mirrored, Error> {
        match self.alter(read, body).await {
            Ok(entity) => Ok(Mirrored::Written(entity)),
            Err(Error::Refused(refusal, _)) => Ok(Mirrored::Skipped(refusal)),
            Err(error) => Err(error),
        }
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
