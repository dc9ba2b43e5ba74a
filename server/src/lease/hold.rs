//! The calls on a lease that exists: inspect, renew, release, withdraw and revoke.

use std::time::{Duration, SystemTime};

use futures::future::OptionFuture;
use tokio::sync::oneshot;

use super::keys::Slot;
use super::record::{Held, Record, Version};
use super::rules::{self, Place};
use super::waiter::HandOff;
use super::{Ending, LeaseKeys, Leases, limits, observe};
use crate::error::Failure;
use crate::store::{Priority, Revision, StoreError, Txn, TxnResult};

/// How long the end of a shared lease waits for the mirror to show whether it was the last.
const CATCH_UP: Duration = Duration::from_millis(500);
/// How often a shared lease is put to rest while other grants keep getting in first.
const REST_TRIES: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Renewed {
    pub ttl: Duration,
    /// For a [`release`](Leases::release) that must not end a lease that was renewed since.
    pub version: Version,
}

impl Leases {
    /// The resource's exclusive lease, read linearizably.
    pub async fn inspect(&self, resource: &str) -> Result<Option<Held>, Failure> {
        limits::name("resource", resource)?;
        let inspect = rules::inspect(&LeaseKeys::new(resource));
        Ok(rules::held(&self.0.store.txn(inspect).await?))
    }

    /// The resource's lease, without its version. Of shared ones, that of `token`, or else the oldest.
    pub async fn check(&self, resource: &str, token: Revision) -> Result<Option<Held>, Failure> {
        limits::name("resource", resource)?;
        let (store, keys) = (&self.0.store, LeaseKeys::new(resource));
        let read = store.txn(rules::check(&keys)).await?;
        Ok(match rules::held(&read) {
            None if rules::found_marker(&read) => {
                rules::leases(&store.txn(rules::check_all(&keys, token)).await?).next()
            }
            lease => lease,
        })
    }

    /// A shared lease that the mirror has yet to show.
    async fn find_shared(
        &self,
        keys: &LeaseKeys,
        token: Revision,
    ) -> Result<Option<Held>, Failure> {
        let read = rules::check(&keys.clone().at(Slot::Shared(token)));
        let read = self.0.store.txn(read.priority(Priority::Renewal)).await?;
        Ok(rules::leases(&read).next())
    }

    /// `None` means that the lease has ended.
    pub async fn renew(&self, resource: &str, token: Revision) -> Result<Option<Renewed>, Failure> {
        limits::lease(resource, token)?;
        let known = self.0.state().mirror.find(resource, token);
        let Some((slot, granted, ttl)) = known else {
            // Rare paths are boxed: 100,000 of these futures may wait at once.
            return Box::pin(self.renew_unseen(resource, token)).await;
        };
        let renew = rules::renew(&LeaseKeys::new(resource).at(slot), granted, false);
        Ok(self.renewed(&self.0.store.txn(renew).await?, ttl))
    }

    async fn renew_unseen(
        &self,
        resource: &str,
        token: Revision,
    ) -> Result<Option<Renewed>, Failure> {
        let (store, keys) = (&self.0.store, LeaseKeys::new(resource));
        let renew = rules::unless_shared(&keys, rules::renew(&keys, token, true));
        let result = store.txn(renew).await?;
        if result.succeeded {
            return Ok(rules::held(&result).and_then(|it| self.renewed(&result, it.record.ttl())));
        }
        let Some(lease) = self.find_shared(&keys, token).await? else {
            return Ok(None);
        };
        let renew = rules::renew(&lease.keys(&keys), lease.granted, false);
        Ok(self.renewed(&store.txn(renew).await?, lease.record.ttl()))
    }

    fn renewed(&self, result: &TxnResult, ttl: Duration) -> Option<Renewed> {
        result.succeeded.then(|| {
            self.0.lag.wrote(result.revision, self.0.clock);
            let version = Version(result.revision);
            Renewed { ttl, version }
        })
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
        let known = self.0.state().mirror.find(resource, token);
        let granted = match known {
            Some((Slot::Sole, ..)) => {
                return self.release_sole(resource, token, seen, |_, txn| txn).await;
            }
            Some((Slot::Shared(_), granted, _)) => granted,
            None => {
                if (self.release_sole(resource, token, seen, rules::unless_shared)).await? {
                    return Ok(true);
                }
                match Box::pin(self.find_shared(&LeaseKeys::new(resource), token)).await? {
                    Some(lease) => lease.granted,
                    None => return Ok(false),
                }
            }
        };
        let keys = LeaseKeys::new(resource).at(Slot::Shared(token));
        let release = rules::release(&keys, granted, seen);
        let released = self.0.store.txn(release).await?;
        if released.succeeded {
            self.note_released(resource, token);
            Box::pin(self.clear_marker(resource, released.revision)).await;
        }
        Ok(released.succeeded)
    }

    async fn release_sole(
        &self,
        resource: &str,
        token: Revision,
        seen: Option<Version>,
        guard: impl Fn(&LeaseKeys, Txn) -> Txn,
    ) -> Result<bool, Failure> {
        let (store, keys) = (&self.0.store, LeaseKeys::new(resource));
        let hand_off = self.successor(resource).map(|(place, lease, offer)| {
            let hand_off = guard(&keys, rules::hand_off(&keys, token, seen, place, &lease));
            Box::pin(async move {
                let result = store.txn(hand_off).await;
                if result.as_ref().is_ok_and(|it| it.succeeded) {
                    self.0.state().mirror.mark_served(resource, place);
                }
                let _ = offer.send(HandOff::after(&result, Held::new(lease, 0)));
                result
            })
        });
        match OptionFuture::from(hand_off).await {
            Some(Ok(passed)) if passed.succeeded => return Ok(true),
            Some(Err(unknown @ StoreError::Unknown(_))) => return Err(unknown.into()),
            // The waiter may have gone, or the store be too full for a put: release alone.
            _ => {}
        }
        let release = guard(&keys, rules::release(&keys, token, seen));
        let released = store.txn(release).await?;
        if released.succeeded {
            self.note_released(resource, token);
        }
        Ok(released.succeeded)
    }

    /// The first waiter, if it is exclusive and its call is live on this sidecar. It is told to
    /// await the outcome.
    fn successor(&self, resource: &str) -> Option<(Place, Record, oneshot::Sender<HandOff>)> {
        let state = &mut *self.0.state();
        let place = state.mirror.first(resource)?;
        let request = (state.subscribers.idle_request(resource, place)).filter(|it| !it.shared)?;
        let offer = (state.subscribers).offer(resource, place, self.0.clock.now())?;
        let lease = Record::clone(&request).stamped(SystemTime::now());
        Some((place, lease, offer))
    }

    /// If the shared lease that ended at this revision was the last, lets writers in before its
    /// caller is answered. Should that fail, the marker expires.
    async fn clear_marker(&self, resource: &str, ended: Revision) {
        let is_awaited = self.0.state().mirror.waiter_count(resource) > 0;
        if is_awaited || !self.0.catches_up(ended, CATCH_UP).await {
            return;
        }
        let leftover = self.0.state().mirror.leftover(resource);
        if let Some(marker) = leftover {
            let clear = rules::clear_markers([(&LeaseKeys::new(resource), marker)]);
            let _ = self.0.store.txn(clear).await;
        }
    }

    /// Ends a lease, and keeps its slot taken for `rest`. Says whether this call did.
    pub async fn release_after(
        &self,
        resource: &str,
        token: Revision,
        rest: Duration,
    ) -> Result<bool, Failure> {
        limits::lease(resource, token)?;
        let (store, keys) = (&self.0.store, LeaseKeys::new(resource));
        for _ in 0..REST_TRIES {
            let read = store.txn(rules::check_all(&keys, token)).await?;
            let own = rules::leases(&read).find(|it| it.token == token);
            let (Some(lease), Some(sole)) = (own, read.got(0)) else {
                return Ok(false);
            };
            let mut record = lease
                .record
                .clone()
                .lasting(rest)
                .stamped(SystemTime::now());
            // No repeat of the Acquire may adopt it.
            (record.request_id, record.resting) = (format!("{:032x}", fastrand::u128(..)), true);
            let rest = match lease.slot() {
                Slot::Sole => rules::rest(&keys, token, &record),
                Slot::Shared(_) => rules::rest_shared(&keys, sole.mod_revision, &lease, &record),
            };
            if store.txn(rest).await?.succeeded {
                self.note_released(resource, token);
                return Ok(true);
            }
        }
        Err(Failure::unavailable("other grants kept getting in first"))
    }

    /// Tells the status page that a lease has been released, which the store does not show.
    pub fn note_released(&self, resource: &str, token: Revision) {
        self.0.note_ending(resource, token, Ending::Released);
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
        let (store, keys) = (&self.0.store, [LeaseKeys::new(resource)]);
        let request = Record::default().held_by(holder, request_id);
        let mut read = store
            .txn(rules::withdraw(&keys[0], request.waiter_id()))
            .await?;
        let left = read.deleted(1);
        if rules::found_marker(&read) {
            let found = store.txn(rules::find_own(&keys, true)).await;
            read = found.map_err(|error| after_leaving(left, error.into()))?;
        }
        let own = rules::leases(&read).find(|held| held.record.same_request(&request));
        Ok((left, own))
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
        let released = self.release(resource, own.token, None).await;
        Ok(released.map_err(|failure| after_leaving(left, failure))? || left)
    }

    /// If this call ended the lease, says for how long its slot stays closed.
    pub async fn revoke(
        &self,
        resource: &str,
        token: Revision,
        now: bool,
    ) -> Result<Option<Duration>, Failure> {
        limits::lease(resource, token)?;
        let Some(lease) = self
            .check(resource, token)
            .await?
            .filter(|it| it.token == token)
        else {
            return Ok(None);
        };
        // Nobody works under a resting lease, so nothing is to be waited for.
        let now = now || lease.record.resting;
        let revoke = rules::revoke(&LeaseKeys::new(resource), &lease, now);
        let revoked = self.0.store.txn(revoke).await?;
        if !revoked.succeeded {
            return Ok(None);
        }
        self.0.note_ending(resource, token, Ending::Revoked);
        observe::lost(
            resource,
            &lease,
            if now { "revoked_now" } else { "revoked" },
        );
        if now && lease.record.shared {
            self.clear_marker(resource, revoked.revision).await;
        }
        Ok(Some(if now {
            Duration::ZERO
        } else {
            lease.record.ttl()
        }))
    }
}

/// A call that has changed something can no longer say that it has not.
fn after_leaving(left: bool, failure: Failure) -> Failure {
    match left {
        true => Failure::unknown(failure.message),
        false => failure,
    }
}
