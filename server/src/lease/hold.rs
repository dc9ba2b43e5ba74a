//! The calls on a lease that exists: inspect, renew, release, withdraw and revoke.

use std::time::{Duration, SystemTime};

use tokio::sync::oneshot;

use super::record::{Held, Record, Version};
use super::rules::{self, Place};
use super::waiter::HandOff;
use super::{Ending, LeaseKeys, Leases, State, limits, observe};
use crate::error::Failure;
use crate::store::{Revision, StoreError};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Renewed {
    pub ttl: Duration,
    /// For a [`release`](Leases::release) that must not end a lease that was renewed since.
    pub version: Version,
}

struct Successor {
    place: Place,
    lease: Record,
    offer: oneshot::Sender<HandOff>,
}

impl Leases {
    /// The resource's lease, read linearizably.
    pub async fn inspect(&self, resource: &str) -> Result<Option<Held>, Failure> {
        limits::name("resource", resource)?;
        let read = self
            .0
            .store
            .txn(rules::inspect(&LeaseKeys::new(resource)))
            .await?;
        Ok(rules::held(&read))
    }

    /// Like [`inspect`](Self::inspect), at half the cost: the version is not read.
    pub async fn check(&self, resource: &str) -> Result<Option<Held>, Failure> {
        limits::name("resource", resource)?;
        let read = self
            .0
            .store
            .txn(rules::check(&LeaseKeys::new(resource)))
            .await?;
        Ok(rules::held(&read))
    }

    /// `None` means that the lease has ended.
    pub async fn renew(&self, resource: &str, token: Revision) -> Result<Option<Renewed>, Failure> {
        limits::lease(resource, token)?;
        let known = self.0.state().mirror.ttl(resource, token);
        let renew = rules::renew(&LeaseKeys::new(resource), token, known.is_none());
        let result = self.0.store.txn(renew).await?;
        if !result.succeeded {
            return Ok(None);
        }
        self.0.lag.wrote(result.revision, self.0.clock);
        let ttl = known.or_else(|| rules::held(&result).map(|held| held.record.ttl()));
        let ttl = ttl.ok_or_else(|| Failure::unknown("the store did not return the lease"))?;
        Ok(Some(Renewed {
            ttl,
            version: Version(result.revision),
        }))
    }

    /// Says whether this call ended the lease. With `seen`, a lease that has been renewed or adopted
    /// since that version is left alone.
    pub async fn release(
        &self,
        resource: &str,
        token: Revision,
        seen: Option<Version>,
    ) -> Result<bool, Failure> {
        limits::lease(resource, token)?;
        let keys = LeaseKeys::new(resource);
        if let Some(Successor {
            place,
            lease,
            offer,
        }) = self.successor(resource)
        {
            match self
                .0
                .store
                .txn(rules::hand_off(&keys, token, seen, place, &lease))
                .await
            {
                Ok(passed) if passed.succeeded => {
                    self.0.state().mirror.mark_served(resource, place);
                    let _ = offer.send(HandOff::Granted(Held::new(lease, passed.revision)));
                    return Ok(true);
                }
                Err(unknown @ StoreError::Unknown(_)) => return Err(unknown.into()),
                // The waiter may have gone, or the store be too full for a put: release alone.
                Ok(_) | Err(_) => _ = offer.send(HandOff::Refused),
            }
        }
        let released = self.0.store.txn(rules::release(&keys, token, seen)).await?;
        if released.succeeded {
            self.note_released(resource, token);
        }
        Ok(released.succeeded)
    }

    /// Ends a lease, and keeps its resource taken for `rest`. Says whether this call did.
    pub async fn release_after(
        &self,
        resource: &str,
        token: Revision,
        rest: Duration,
    ) -> Result<bool, Failure> {
        limits::lease(resource, token)?;
        let Some(lease) = self.check(resource).await?.filter(|it| it.token == token) else {
            return Ok(false);
        };
        let mut record = lease.record.lasting(rest).stamped(SystemTime::now());
        // No repeat of the Acquire may adopt it.
        (record.request_id, record.resting) = (format!("{:032x}", fastrand::u128(..)), true);
        let rest = rules::rest(&LeaseKeys::new(resource), token, &record);
        Ok(self.0.store.txn(rest).await?.succeeded)
    }

    /// Tells the status page that a lease has been released, which the store does not show.
    pub fn note_released(&self, resource: &str, token: Revision) {
        self.0.note_ending(resource, token, Ending::Released);
    }

    /// The first waiter, if its call is live on this sidecar. It is told to await the outcome.
    fn successor(&self, resource: &str) -> Option<Successor> {
        let State {
            mirror,
            subscribers,
            ..
        } = &mut *self.0.state();
        let place = mirror.first(resource)?;
        let caller = subscribers
            .of(resource, place.id)
            .rfind(|caller| caller.idle == Some(place))?;
        let (offer, outcome) = oneshot::channel();
        (caller.idle, caller.offer) = (None, Some(outcome));
        caller.wake.notify_one();
        let lease = Record::clone(&caller.request).stamped(SystemTime::now());
        Some(Successor {
            place,
            lease,
            offer,
        })
    }

    /// Takes a request out of the queue. Gives whether it was there, and its lease if it has one.
    pub async fn leave_queue(
        &self,
        resource: &str,
        holder: &str,
        request_id: &str,
    ) -> Result<(bool, Option<Held>), Failure> {
        limits::name("resource", resource)?;
        limits::name("holder", holder)?;
        limits::name("request_id", request_id)?;
        let request = Record::default().held_by(holder, request_id);
        let withdraw = rules::withdraw(&LeaseKeys::new(resource), request.waiter_id());
        let result = self.0.store.txn(withdraw).await?;
        let own = rules::held(&result).filter(|held| held.record.same_request(&request));
        Ok((result.deleted(1), own))
    }

    /// Takes a request back: its place, and its lease if it was granted.
    pub async fn withdraw(
        &self,
        resource: &str,
        holder: &str,
        request_id: &str,
    ) -> Result<bool, Failure> {
        let (left, own) = self.leave_queue(resource, holder, request_id).await?;
        let Some(own) = own else { return Ok(left) };
        match self.release(resource, own.token, None).await {
            Ok(released) => Ok(left || released),
            Err(failure) if left => Err(Failure::unknown(failure.message)),
            Err(failure) => Err(failure),
        }
    }

    /// Gives the lease that this call ended, if it did.
    pub async fn revoke(
        &self,
        resource: &str,
        token: Revision,
        now: bool,
    ) -> Result<Option<Held>, Failure> {
        limits::lease(resource, token)?;
        let Some(lease) = self
            .check(resource)
            .await?
            .filter(|held| held.token == token)
        else {
            return Ok(None);
        };
        // Nobody works under a resting lease, so nothing is to be waited for.
        let now = now || lease.record.resting;
        let revoked = self
            .0
            .store
            .txn(rules::revoke(&LeaseKeys::new(resource), &lease, now))
            .await?;
        if revoked.succeeded {
            self.0.note_ending(resource, token, Ending::Revoked);
            observe::lost(
                resource,
                &lease,
                if now { "revoked_now" } else { "revoked" },
            );
        }
        Ok(revoked.succeeded.then_some(lease))
    }
}
