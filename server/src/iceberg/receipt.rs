//! Receipts, for a catalog whose loads show only a table's newest snapshot, as Nessie's do. There a
//! commit that landed and was overtaken looks just like one that lost its race.
//!
//! A receipt is a lease, named after the attempt, that each copy takes or adopts before it is sent.
//! It is put to rest once the commit has landed, and released if its only copy was refused.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use leasegate_proto::{to_wire, v1};

use super::commit::Commit;
use super::table::Verdict;
use crate::error::Failure;
use crate::lease::{Acquired, Held, Leases, OnTimeout};
use crate::rest::RestError;
use crate::turns::short_digest;

/// Longer than Java goes on sending one request: six times three minutes.
const KEPT: Duration = Duration::from_secs(20 * 60);

pub struct Receipt<'a> {
    leases: &'a Leases,
    commit: &'a Commit,
    is_needed: AtomicBool,
    /// As this copy was granted it.
    own: OnceLock<Held>,
}

fn unavailable(failure: Failure) -> RestError {
    RestError::unavailable(format_args!(
        "the catalog shows no history, and the store of receipts is out of reach: {failure}"
    ))
}

impl<'a> Receipt<'a> {
    pub fn of(commit: &'a Commit, leases: &'a Leases) -> Self {
        Self {
            leases,
            commit,
            is_needed: AtomicBool::new(false),
            own: OnceLock::new(),
        }
    }

    /// Until this says that it is, the other calls do nothing.
    pub fn need_if(&self, history_is_hidden: bool) {
        self.is_needed
            .fetch_or(history_is_hidden, Ordering::Relaxed);
    }

    fn resource(&self) -> String {
        let hex = short_digest(&self.commit.body);
        format!("iceberg-receipt/{}/{hex}", self.commit.id())
    }

    pub async fn take(&self) -> Result<(), RestError> {
        if !self.is_needed.load(Ordering::Relaxed) || self.own.get().is_some() {
            return Ok(());
        }
        let request = v1::AcquireRequest {
            resource: self.resource(),
            holder: "receipt".into(),
            request_id: "receipt".into(),
            label: "Receipt of an Iceberg commit".into(),
            ttl: Some(to_wire(KEPT)),
            ..Default::default()
        };
        // If it is busy then it rests, which the look after the catalog's refusal will find.
        if let Acquired::Granted(own) =
            (self.leases.acquire(request, OnTimeout::Leave).await).map_err(unavailable)?
        {
            _ = self.own.set(own);
        }
        Ok(())
    }

    /// Corrects the verdict of a load that has ended, by when any copy that it hid had its receipt.
    pub async fn judge(&self, verdict: Verdict) -> Result<Verdict, RestError> {
        if !self.is_needed.load(Ordering::Relaxed)
            || !matches!(verdict, Verdict::Stale(_) | Verdict::Unmet)
        {
            return Ok(verdict);
        }
        Ok(
            match self
                .leases
                .inspect(&self.resource())
                .await
                .map_err(unavailable)?
            {
                None => verdict,
                Some(receipt) if receipt.record.resting => Verdict::Landed,
                Some(receipt)
                    if receipt.is_new()
                        && self.own.get().is_some_and(|it| it.token == receipt.token) =>
                {
                    verdict
                }
                Some(_) => Verdict::Unclear(
                    "another copy of the commit was sent, and the catalog shows no history".into(),
                ),
            },
        )
    }

    /// If this fails, a repeat is answered 500.
    pub async fn settle(&self, has_landed: bool) {
        let Some(own) = self.own.get() else { return };
        if has_landed {
            _ = self
                .leases
                .release_after(&self.resource(), own.token, KEPT)
                .await;
        } else if own.is_new() {
            _ = self
                .leases
                .release(&self.resource(), own.token, Some(own.version))
                .await;
        }
    }
}
