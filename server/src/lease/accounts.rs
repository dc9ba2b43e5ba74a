//! Counts the leases and waiters of each bearer token that has a quota for them, over all sidecars.
//!
//! A request counts once, whether the mirror shows it, or a call on this sidecar stands for it, or both.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::BuildHasher;

use super::record::Record;
use crate::error::Failure;
use crate::quota::{Quota, Quotas};
use crate::store::Revision;

pub fn are_needed(quotas: &Quotas) -> bool {
    quotas
        .limit(Quota::Leases)
        .or(quotas.limit(Quota::Waiters))
        .is_some()
}

/// One request, counted as a lease or as a waiter.
#[derive(Clone)]
pub(super) struct Claim {
    owner: String,
    request: u64,
    quota: Quota,
}

impl Claim {
    pub fn new(resource: &str, record: &Record, quota: Quota) -> Self {
        let request = (resource, &record.holder, &record.request_id);
        Self {
            owner: record.owner.clone(),
            request: foldhash::quality::FixedState::default().hash_one(request),
            quota,
        }
    }

    pub fn of(&self, quota: Quota) -> Self {
        Self {
            quota,
            ..self.clone()
        }
    }
}

#[derive(Default)]
pub(super) struct Accounts {
    /// For each owner's leases and waiters, how often each request has been added.
    counts: HashMap<(String, u8), HashMap<u64, u32>>,
    /// Grants that were answered before the mirror showed them.
    unmirrored: Vec<(Revision, Claim)>,
}

impl Accounts {
    fn requests(&self, owner: &str, quota: Quota) -> Option<&HashMap<u64, u32>> {
        self.counts.get(&(owner.into(), quota as u8))
    }

    /// Adds a claim unless it is over the quota. A repeat of a request is never refused.
    pub fn admit(&mut self, claim: &Claim, quotas: &Quotas) -> Result<(), Failure> {
        let has = |quota| {
            (self.requests(&claim.owner, quota)).is_some_and(|it| it.contains_key(&claim.request))
        };
        let is_repeat = has(Quota::Waiters) || (claim.quota == Quota::Leases && has(Quota::Leases));
        if !is_repeat {
            let used = self
                .requests(&claim.owner, claim.quota)
                .map_or(0, HashMap::len);
            quotas.check(claim.quota, used as u64 + 1)?;
        }
        self.add(claim);
        Ok(())
    }

    pub fn add(&mut self, claim: &Claim) {
        let requests = self
            .counts
            .entry((claim.owner.clone(), claim.quota as u8))
            .or_default();
        *requests.entry(claim.request).or_default() += 1;
        claim.quota.report_use(&claim.owner, requests.len() as u64);
    }

    pub fn remove(&mut self, claim: &Claim) {
        let Some(requests) = self
            .counts
            .get_mut(&(claim.owner.clone(), claim.quota as u8))
        else {
            return;
        };
        match requests.entry(claim.request) {
            Entry::Occupied(mut times) if *times.get() > 1 => *times.get_mut() -= 1,
            Entry::Occupied(times) => _ = times.remove(),
            Entry::Vacant(_) => {}
        }
        claim.quota.report_use(&claim.owner, requests.len() as u64);
    }

    /// Counts a lease until the mirror has reached its token.
    pub fn granted(&mut self, claim: Claim, token: Revision) {
        self.add(&claim);
        self.unmirrored.push((token, claim));
    }

    pub fn mirrored(&mut self, revision: Revision) {
        let shown = self
            .unmirrored
            .extract_if(.., |(token, _)| *token <= revision);
        for (_, claim) in Vec::from_iter(shown) {
            self.remove(&claim);
        }
    }
}
