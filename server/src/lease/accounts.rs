//! Counts the leases and waiters of each bearer token that has a quota for them, over all sidecars.
//!
//! A request counts once, whether the mirror shows it, or a call on this sidecar stands for it, or both.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::BuildHasher;

use super::record::Record;
use super::{Leases, State};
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

    fn of(&self, quota: Quota) -> Self {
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
    fn admit(&mut self, claim: &Claim, quotas: &Quotas) -> Result<(), Failure> {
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

    /// Admits all of the claims, or none.
    fn admit_all(&mut self, claims: &[Claim], quotas: &Quotas) -> Result<(), Failure> {
        for (index, claim) in claims.iter().enumerate() {
            let admitted = self.admit(claim, quotas);
            admitted.inspect_err(|_| claims[..index].iter().for_each(|it| self.remove(it)))?;
        }
        Ok(())
    }

    pub fn mirrored(&mut self, revision: Revision) {
        let shown = self
            .unmirrored
            .extract_if(.., |(granted, _)| *granted <= revision);
        for (_, claim) in Vec::from_iter(shown) {
            self.remove(&claim);
        }
    }
}

/// A call's part of its caller's quotas: for each resource a lease until it queues, and then a waiter.
pub(super) struct Counted<'a> {
    leases: &'a Leases,
    quotas: &'a Quotas,
    claims: Vec<Claim>,
}

impl<'a> Counted<'a> {
    pub fn start(
        leases: &'a Leases,
        resources: &[String],
        record: &mut Record,
        quotas: &'a Quotas,
    ) -> Result<Self, Failure> {
        record.owner.clone_from(&quotas.owner);
        let claim = |resource: &String| Claim::new(resource, record, Quota::Leases);
        let claims = Vec::from_iter(resources.iter().map(claim));
        (leases.0.state().subscribers.accounts).admit_all(&claims, quotas)?;
        Ok(Self {
            leases,
            quotas,
            claims,
        })
    }

    pub fn queue(&mut self, state: &mut State) -> Result<(), Failure> {
        let accounts = &mut state.subscribers.accounts;
        let waiters = Vec::from_iter(self.claims.iter().map(|it| it.of(Quota::Waiters)));
        accounts.admit_all(&waiters, self.quotas)?;
        for claim in std::mem::replace(&mut self.claims, waiters) {
            accounts.remove(&claim);
        }
        Ok(())
    }

    /// Counts the leases until the mirror has reached the revision of their grant.
    pub fn granted(&self, revision: Revision) {
        let state = &mut *self.leases.0.state();
        let accounts = &mut state.subscribers.accounts;
        for claim in self
            .claims
            .iter()
            .filter(|_| state.mirror.revision() < revision)
        {
            let lease = claim.of(Quota::Leases);
            accounts.add(&lease);
            accounts.unmirrored.push((revision, lease));
        }
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        let accounts = &mut self.leases.0.state().subscribers.accounts;
        self.claims.iter().for_each(|claim| accounts.remove(claim));
    }
}
