//! Read, change, write: optimistically at first, and under the entity's lease after a conflict.

use std::time::Duration;

use bytes::Bytes;

use super::{Entity, Error, Metadata, Path, Refusal};
use crate::{Acquire, Guard};

pub(super) const DEFAULT_WAIT: Duration = Duration::from_secs(60);
/// An attempt under the lease is beaten only if the lease is lost or the entity is replaced.
pub(super) const MAX_ATTEMPTS: usize = 5;

/// Why [`Metadata::update`] gave no result.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum UpdateError<E> {
    /// The caller's function failed. Nothing was changed.
    #[error("{0}")]
    Change(E),
    /// The read, the lease or the write failed.
    #[error(transparent)]
    Metadata(#[from] Error),
}

impl Metadata {
    /// Sets the holder, TTL and wait of the leases that `update` and the mirror calls take: by
    /// default `HOSTNAME:PID`, 10 s and 60 s. Its resource, label and request id are not used.
    #[must_use]
    pub fn with_lease(&self, template: Acquire) -> Self {
        Self {
            turn: template,
            ..self.clone()
        }
    }

    /// Replaces an entity's body with what `change` makes of it.
    ///
    /// The first attempt takes no lease. If a rival gets in first, the second waits its turn for the
    /// entity's lease and holds it while `change` runs again, so a slow change cannot be starved.
    /// `change` is dropped where it waits if the lease is lost, and runs 5 times at most.
    ///
    /// An unknown outcome is not retried, and leaves the lease to expire. This call makes its own
    /// tokens and request ids.
    pub async fn update<B, E, F>(
        &self,
        path: &Path,
        mut change: impl FnMut(Entity) -> F,
    ) -> Result<Entity, UpdateError<E>>
    where
        B: Into<Bytes>,
        F: Future<Output = Result<B, E>>,
    {
        let mut read = self.get(path).await?;
        let body = change(read.clone()).await.map_err(UpdateError::Change)?;
        let mut outcome = self.writer(None).alter(&read, body).await;

        for _ in 1..MAX_ATTEMPTS {
            if !outcome.as_ref().is_err_and(was_beaten) {
                break;
            }
            let guard = match self.take_turn(&read).await {
                Ok(guard) => guard,
                Err(error) => {
                    outcome = Err(error);
                    continue;
                }
            };
            let attempt = async {
                let current = self.get(path).await?;
                // The name now belongs to another entity, which this lease does not cover.
                if current.id != read.id {
                    let message = format!("{path} was dropped, renamed or moved");
                    return Ok(Err(Error::Refused(Refusal::NotFound, message)));
                }
                read = current;
                let body = match guard.protect(change(read.clone())).await {
                    Ok(changed) => changed.map_err(UpdateError::Change)?,
                    Err(lost) => return Ok(Err(lost.into())),
                };
                Ok::<_, UpdateError<E>>(self.writer(Some(&guard)).alter(&read, body).await)
            };
            let attempted = attempt.await;
            let in_doubt = matches!(&attempted, Ok(Err(error)) if error.is_unknown());
            end_turn(guard, in_doubt).await;
            outcome = attempted?;
        }
        Ok(outcome?)
    }

    /// For one of several writes that a single call may make.
    pub(super) fn writer(&self, guard: Option<&Guard>) -> Self {
        Self {
            token: guard.map_or(0, Guard::token),
            request_id: None,
            ..self.clone()
        }
    }

    pub(super) async fn take_turn(&self, entity: &Entity) -> Result<Guard, Error> {
        let mut label = entity.path.to_string();
        label.truncate(label.floor_char_boundary(1024));
        let acquire = Acquire {
            resource: entity.lease_resource.clone(),
            others: Vec::new(),
            label,
            request_id: None,
            ..self.turn.clone().exclusive()
        };
        // A lease in doubt does not put the entity in doubt.
        let guard = self.client.acquire(acquire).await;
        Ok(guard.map_err(crate::Error::harmless)?)
    }
}

pub(super) async fn end_turn(guard: Guard, in_doubt: bool) {
    if in_doubt {
        guard.abandon();
    } else {
        // The outcome stands either way, and an unreleased lease expires.
        _ = guard.release().await;
    }
}

/// Whether taking the lease, or taking it again, would help.
pub(super) fn was_beaten(error: &Error) -> bool {
    matches!(
        error,
        Error::Refused(
            Refusal::Conflict | Refusal::LeaseHeld | Refusal::LeaseLost,
            _
        ) | Error::Call(crate::Error::Lost { .. })
    )
}
