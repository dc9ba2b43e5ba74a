//! How much one bearer token may take. Each layer counts what is its own, and refuses through this.

use std::sync::{Mutex, PoisonError};

use leasegate_proto::reason;
use tokio::time::Instant;
use tonic::Code;

use crate::error::Failure;
use crate::telemetry::metrics::METRICS;
use crate::values;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quota {
    Leases,
    Waiters,
    Watches,
    /// In bytes.
    Metadata,
    /// In a second.
    Writes,
}

impl Quota {
    pub const ALL: [Self; 5] = [
        Self::Leases,
        Self::Waiters,
        Self::Watches,
        Self::Metadata,
        Self::Writes,
    ];

    pub fn word(self) -> &'static str {
        match self {
            Self::Leases => "leases",
            Self::Waiters => "waiters",
            Self::Watches => "watches",
            Self::Metadata => "metadata",
            Self::Writes => "writes",
        }
    }

    /// Reads a limit. No message quotes it.
    pub fn parse(self, text: &str) -> Result<u64, String> {
        let count = values::number(0..=u64::from(u32::MAX));
        match self {
            Self::Metadata => values::size(text),
            Self::Writes => count(text.trim_end_matches("/s").trim_end_matches("/S"))
                .map_err(|_| "write the number of writes in a second, as 100/s".into()),
            _ => count(text),
        }
    }

    pub fn show(self, limit: u64) -> String {
        match self {
            Self::Metadata => values::show_size(limit).to_string(),
            Self::Writes => format!("{limit}/s"),
            _ => limit.to_string(),
        }
    }

    fn labels(self, owner: &str) -> [(&'static str, String); 2] {
        [("token", owner.into()), ("quota", self.word().into())]
    }

    /// Shows how much of this quota a token uses.
    pub fn report_use(self, owner: &str, used: u64) {
        let gauge = METRICS.quota_used.get_or_create(&self.labels(owner));
        gauge.set(used.try_into().unwrap_or(i64::MAX));
    }
}

/// One token's limits. By default there is none.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Quotas {
    /// The token's name. It outlives a change of the secret, and means the same on every sidecar.
    pub owner: String,
    limits: [Option<u64>; 5],
}

impl Quotas {
    pub fn of(owner: &str) -> Self {
        let (owner, limits) = (owner.into(), Default::default());
        Self { owner, limits }
    }

    pub fn limit(&self, quota: Quota) -> Option<u64> {
        self.limits[quota as usize]
    }

    /// Gives the limit that it replaces.
    pub fn set(&mut self, quota: Quota, limit: u64) -> Option<u64> {
        self.limits[quota as usize].replace(limit)
    }

    pub fn limits(&self) -> impl Iterator<Item = (Quota, u64)> {
        (Quota::ALL.into_iter()).filter_map(|quota| Some((quota, self.limit(quota)?)))
    }

    /// Refuses a use that would be over the limit. Whoever passes that on calls [`Self::count`].
    pub fn check(&self, quota: Quota, used: u64) -> Result<(), Failure> {
        match self.limit(quota) {
            Some(limit) if used > limit => Err(self.refusal(quota)),
            _ => Ok(()),
        }
    }

    fn refusal(&self, quota: Quota) -> Failure {
        let (owner, word) = (&self.owner, quota.word());
        let limit = quota.show(self.limit(quota).unwrap_or_default());
        let mut message = format!("the bearer token {owner} has reached its quota {word}={limit}");
        if quota == Quota::Metadata {
            message += "; replaced and dropped versions count until their retention has passed";
        }
        match quota {
            // Clients wait and try again after this one.
            Quota::Writes => Failure::overloaded(message),
            _ => Failure::new(Code::ResourceExhausted, reason::LIMIT_REACHED, message),
        }
    }

    /// The quota that a failure is the refusal of.
    pub fn behind(&self, failure: &Failure) -> Option<Quota> {
        let mut quotas = self.limits().map(|(quota, _)| quota);
        quotas.find(|quota| {
            failure.code == Code::ResourceExhausted && *failure == self.refusal(*quota)
        })
    }

    /// Counts a failure that goes to the caller, if it is a quota's refusal.
    pub fn count(&self, failure: &Failure) {
        if let Some(quota) = self.behind(failure) {
            METRICS
                .quota_refusals
                .get_or_create(&quota.labels(&self.owner))
                .inc();
        }
    }

    /// Shows the limits that are in force, in place of the earlier ones.
    pub fn report<'a>(all: impl Iterator<Item = &'a Self>) {
        METRICS.quota_limit.clear();
        for quotas in all {
            for (quota, limit) in quotas.limits() {
                let labels = quota.labels(&quotas.owner);
                let limit = limit.try_into().unwrap_or(i64::MAX);
                METRICS.quota_limit.get_or_create(&labels).set(limit);
                // `increase()` misses the first count of a new series.
                drop(METRICS.quota_refusals.get_or_create(&labels));
            }
        }
    }
}

/// One token's writes on this sidecar. It may save up for one second.
#[derive(Default)]
pub struct Rate(Mutex<Option<(Instant, f64)>>);

impl Rate {
    pub fn take(&self, quotas: &Quotas) -> Result<(), Failure> {
        let Some(limit) = quotas.limit(Quota::Writes).map(|it| it as f64) else {
            return Ok(());
        };
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        let (then, saved) = state.unwrap_or((now, limit));
        let saved = limit.min(saved + limit * (now - then).as_secs_f64());
        if saved < 1.0 {
            return Err(quotas.refusal(Quota::Writes)).inspect_err(|it| quotas.count(it));
        }
        *state = Some((now, saved - 1.0));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_rate_allows_a_seconds_writes_at_once_and_saves_up_no_more() {
        let (rate, mut quotas) = (Rate::default(), Quotas::of("etl"));
        quotas.set(Quota::Writes, 8);
        let taken = || (0..100).filter(|_| rate.take(&quotas).is_ok()).count();
        assert_eq!(taken(), 8);
        for (millis, writes) in [(250, 2), (60_000, 8)] {
            tokio::time::advance(Duration::from_millis(millis)).await;
            assert_eq!(taken(), writes);
        }
    }
}
