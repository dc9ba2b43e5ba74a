//! Asking for a lease from the command line: the flags, and the wait.

use std::time::Duration;

use leasegate_client::{Acquire, Client, Error, Grant, Lease};
use tokio::time::{Instant, sleep, timeout};

use super::exit::{Exit, Failure};
use super::output::{note, span};
use super::signals::Signals;
use crate::values::duration;

/// What `acquire` and `run` ask for.
#[derive(clap::Args)]
pub struct Request {
    /// What to hold: any text of up to 1,024 bytes
    pub resource: String,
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

impl Request {
    /// The sidecar's answer. A signal ends the wait, and gives the place in the queue back.
    pub async fn send(
        &self,
        client: &Client,
        request_id: Option<&str>,
        signals: &mut Signals,
    ) -> Result<Result<Grant, Error>, Failure> {
        let mut acquire = Acquire::new(&self.resource)
            .ttl(self.ttl)
            .label(self.label.as_deref().unwrap_or_default())
            .request_id(request_id.unwrap_or_default());
        if let Some(holder) = &self.holder {
            acquire = acquire.holder(holder);
        }
        let answer = tokio::select! {
            biased;
            signal = signals.next() => {
                let message = format!("interrupted while asking for {:?}", self.resource);
                Err(Failure::new(Exit::signal(signal.as_raw()), "interrupted", message))
            }
            answer = self.try_then_wait(client, acquire) => Ok(answer),
        };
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
            Err(Error::Busy { current, .. }) => (
                obstacle(current.as_deref()),
                current.as_ref().map(|lease| lease.token),
            ),
            Err(error @ (Error::Unavailable(_) | Error::Unknown(_))) => (error.to_string(), None),
            _ => return first,
        };
        note(&format!(
            "waiting up to {} for {:?}: {why}",
            span(self.wait),
            self.resource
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
            let current = client
                .check(&self.resource, 0)
                .await
                .ok()
                .and_then(|check| check.current);
            if let Some(lease) = current.filter(|lease| Some(lease.token) != known) {
                known = Some(lease.token);
                note(&format!(
                    "still waiting for {:?}: {}",
                    self.resource,
                    obstacle(Some(&lease))
                ));
            }
        }
    }
}

/// What keeps a caller from a resource.
pub fn obstacle(current: Option<&Lease>) -> String {
    match current {
        Some(lease) => format!("held by {:?} with token {}", lease.holder, lease.token),
        None => "it is passing to a waiter, or is closed after a revoke".into(),
    }
}
