//! Asking for a lease from the command line: the flags, and the wait.

use std::time::Duration;

use futures::future::join_all;
use leasegate_client::{Acquire, Client, Error, Grant};
use tokio::time::{Instant, sleep, timeout};

use super::exit::{Exit, Failure};
use super::output::{note, span};
use super::signals::Signals;
use crate::lease::limits::MAX_SHARED;
use crate::values::{duration, integer};

/// What `acquire` and `run` ask for.
#[derive(clap::Args)]
pub struct Request {
    /// What to hold: any text of up to 1,024 bytes. Up to 32 are granted together, or not at all
    #[arg(required = true, value_name = "RESOURCE")]
    pub resources: Vec<String>,
    /// Hold it beside other shared holders, and no exclusive one
    #[arg(long, env = "LEASEGATE_SHARED")]
    shared: bool,
    /// Share it among at most this many holders, up to 1000
    #[arg(long, env = "LEASEGATE_LIMIT", value_name = "N", allow_negative_numbers = true, value_parser = limit)]
    limit: Option<u32>,
    /// The name that rivals and operators see [default: HOSTNAME:PID]
    #[arg(long, env = "LEASEGATE_HOLDER", value_name = "NAME")]
    holder: Option<String>,
    /// How long the lease outlives its last renewal, from 100ms to 24h
    #[arg(long, env = "LEASEGATE_TTL", default_value = "10s", value_parser = duration)]
    pub ttl: Duration,
    /// How long to queue if the resource is busy
    #[arg(long, env = "LEASEGATE_WAIT", default_value = "0s", value_parser = duration)]
    wait: Duration,
    /// A note that `list` shows beside the lease
    #[arg(long, env = "LEASEGATE_LABEL", value_name = "TEXT")]
    label: Option<String>,
}

fn limit(text: &str) -> Result<u32, String> {
    let limit = u32::try_from(integer(text)?).ok();
    (limit.filter(|it| *it <= MAX_SHARED.into()))
        .ok_or_else(|| format!("it must be from 1 to {MAX_SHARED}"))
}

impl Request {
    /// The resources, for a message.
    pub fn names(&self) -> String {
        Vec::from_iter(self.resources.iter().map(|it| format!("{it:?}"))).join(", ")
    }

    /// The sidecar's answer. A signal ends the wait, and gives the place in the queue back.
    pub async fn send(
        &self,
        client: &Client,
        request_id: Option<&str>,
        signals: &mut Signals,
    ) -> Result<Result<Grant, Error>, Failure> {
        let mut acquire = Acquire::all(&self.resources)
            .ttl(self.ttl)
            .label(self.label.as_deref().unwrap_or_default())
            .request_id(request_id.unwrap_or_default());
        if let Some(holder) = &self.holder {
            acquire = acquire.holder(holder);
        }
        match self.limit.unwrap_or(0) {
            0 if self.shared => acquire = acquire.shared(),
            // In the API, 0 is no limit. Here it could also mean that nobody may hold it.
            0 if self.limit.is_some() => {
                return Err(Failure::usage(
                    "--limit must be at least 1; for no limit, give --shared",
                ));
            }
            0 => {}
            limit => acquire = acquire.limit(limit),
        }
        let answer = tokio::select! {
            biased;
            signal = signals.next() => {
                let message = format!("interrupted while asking for {}", self.names());
                Err(Failure::new(Exit::signal(signal.as_raw()), "interrupted", message))
            }
            answer = self.try_then_wait(client, acquire) => Ok(answer),
        };
        if let Ok(Ok(grant)) = &answer
            && (self.shared || self.limit.is_some())
            && !grant.lease.shared
        {
            note("the lease is exclusive: the sidecar is too old to share it");
        }
        // Whatever is not taken back in time expires. A grant has no time to spare for that.
        if !matches!(answer, Ok(Ok(_))) {
            let _ = timeout(Duration::from_secs(2), client.flush()).await;
        }
        answer
    }

    async fn try_then_wait(&self, client: &Client, acquire: Acquire) -> Result<Grant, Error> {
        let began = Instant::now();
        let first = client.grant(acquire.clone()).await;
        let wait = self.wait.saturating_sub(began.elapsed());
        let (why, rival) = match &first {
            _ if wait.is_zero() => return first,
            Err(busy @ Error::Busy { current, cause, .. }) => (
                if self.resources.len() > 1 {
                    busy.to_string()
                } else {
                    cause.clone()
                },
                current.as_ref().map(|lease| lease.token),
            ),
            Err(error @ (Error::Unavailable(_) | Error::Unknown(_))) => (error.to_string(), None),
            _ => return first,
        };
        note(&format!(
            "waiting up to {} for {}: {why}",
            span(self.wait),
            self.names()
        ));
        let second = tokio::select! {
            biased;
            answer = client.grant(acquire.wait(wait)) => answer,
            never = self.report_new_holders(client, rival) => match never {},
        };
        match (first, second) {
            (Err(doubt @ Error::Unknown(_)), Err(Error::Unavailable(_))) => Err(doubt),
            (_, second) => second,
        }
    }

    async fn report_new_holders(
        &self,
        client: &Client,
        mut known: Option<i64>,
    ) -> std::convert::Infallible {
        loop {
            sleep(Duration::from_secs(2)).await;
            let checks = join_all(self.resources.iter().map(|it| client.check(it, 0))).await;
            let current = checks.into_iter().find_map(|check| check.ok()?.current);
            if let Some(lease) = current.filter(|lease| Some(lease.token) != known) {
                known = Some(lease.token);
                note(&format!(
                    "still waiting for {:?}: {}",
                    lease.resource,
                    lease.describe()
                ));
            }
        }
    }
}
