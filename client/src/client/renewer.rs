//! Renews the leases of one grant through whichever sidecar answers.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::{join_all, try_join_all};
use leasegate_proto::{from_wire, v1};

use super::Client;
use super::failover::{ask, mismatched};
use crate::guard::MAX_IN_FLIGHT;
use crate::transport::{Call, Reply};
use crate::{Error, Grant, Moment, Renewer, Verdict};

pub(super) struct SidecarRenewer {
    client: Client,
    resources: Vec<String>,
    token: i64,
    ttl: Duration,
    attempts: Mutex<Attempts>,
}

/// The endpoints of the latest attempt, and of those still unanswered.
#[derive(Default)]
struct Attempts {
    latest: usize,
    unanswered: Vec<usize>,
}

impl Attempts {
    /// The next endpoint in turn. The last free slot goes to one that is not silent already, or a
    /// frozen sidecar would take them all while the others are briefly down.
    fn next(&self, count: usize) -> usize {
        let last_slot = self.unanswered.len() + 1 >= MAX_IN_FLIGHT;
        let mut in_turn = (1..=count).map(|step| (self.latest + step) % count);
        let chosen = in_turn.find(|endpoint| !(last_slot && self.unanswered.contains(endpoint)));
        chosen.unwrap_or((self.latest + 1) % count)
    }
}

/// Counts an attempt as unanswered until it is dropped.
struct Unanswered<'a>(&'a SidecarRenewer, usize);

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        let unanswered = &mut self.0.attempts().unanswered;
        if let Some(index) = unanswered.iter().position(|endpoint| *endpoint == self.1) {
            unanswered.swap_remove(index);
        }
    }
}

impl SidecarRenewer {
    pub fn new(client: Client, grant: &Grant) -> Self {
        Self {
            client,
            resources: grant.leases().map(|it| it.resource.clone()).collect(),
            token: grant.lease.token,
            ttl: grant.lease.ttl,
            attempts: Mutex::default(),
        }
    }

    fn attempts(&self) -> MutexGuard<'_, Attempts> {
        self.attempts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn begin(&self, attempt: u32) -> Unanswered<'_> {
        let mut attempts = self.attempts();
        let endpoint = match attempt {
            0 => self.client.preferred(),
            _ => attempts.next(self.client.endpoints().len()),
        };
        attempts.latest = endpoint;
        attempts.unanswered.push(endpoint);
        Unanswered(self, endpoint)
    }

    async fn renew_one(&self, endpoint: usize, resource: &str) -> Result<Verdict, Error> {
        let call = Call::Renew(v1::RenewRequest {
            resource: resource.into(),
            token: self.token,
        });
        let answer = (self.client).attempt(endpoint, Moment::default(), |it| ask(it, call));
        let (_, Reply::Renew(reply)) = answer.await? else {
            return Err(mismatched());
        };
        Ok(match from_wire(reply.valid_for) {
            Some(valid_for) if reply.renewed => Verdict::Renewed(valid_for),
            _ => Verdict::Refused,
        })
    }
}

#[async_trait]
impl Renewer for SidecarRenewer {
    async fn renew(&self, attempt: u32) -> Result<Verdict, Error> {
        let unanswered = self.begin(attempt);
        let endpoint = unanswered.1;
        // A refusal comes as an error, so that it does not wait for the other answers.
        let renewals = self.resources.iter().map(|resource| {
            self.renew_one(endpoint, resource)
                .map(|answer| match answer {
                    Ok(Verdict::Renewed(valid_for)) => Ok(valid_for),
                    other => Err(other),
                })
        });
        let verdict = match try_join_all(renewals).await {
            Ok(valid_for) => Verdict::Renewed(valid_for.into_iter().min().unwrap_or_default()),
            Err(other) => other?,
        };
        if attempt > 0 {
            self.client.prefer(endpoint);
        }
        Ok(verdict)
    }

    async fn release(&self) -> Result<(), Error> {
        let releases = self.resources.iter().map(|resource| {
            self.client.send(Call::Release(v1::ReleaseRequest {
                resource: resource.clone(),
                token: self.token,
                after: None,
            }))
        });
        let answers = join_all(releases).await;
        let is_mixed = answers
            .iter()
            .any(|it| matches!(it, Ok(_) | Err(Error::Unknown(_))));
        match answers.into_iter().find_map(Result::err) {
            None => Ok(()),
            Some(unknown @ Error::Unknown(_)) => Err(unknown),
            Some(error) if is_mixed => Err(Error::Unknown(format!("released in part: {error}"))),
            Some(error) => Err(error),
        }
    }

    /// With one sidecar, a second attempt could only queue behind the first, and make it slower.
    fn patience(&self) -> Option<Duration> {
        let has_others = self.client.endpoints().len() > 1;
        has_others.then(|| (self.ttl / 6).min(Duration::from_secs(2)))
    }
}
