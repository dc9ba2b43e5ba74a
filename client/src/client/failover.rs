//! Tries a call on one sidecar after another, keeping track of whether it may have taken effect.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::Client;
use crate::transport::{ATTEMPT_TIMEOUT, Call, Reply, Transport};
use crate::{Error, Moment};

pub(crate) struct Answered<T> {
    pub value: T,
    /// When the attempt that was answered began.
    pub sent: Moment,
    /// Whether an earlier attempt may have taken effect, or may yet.
    pub after_doubt: bool,
}

impl Client {
    pub(crate) fn endpoints(&self) -> &[std::sync::Arc<dyn Transport>] {
        &self.0.transports
    }

    pub(crate) fn preferred(&self) -> usize {
        self.0.preferred.load(Ordering::Relaxed)
    }

    pub(crate) fn prefer(&self, endpoint: usize) {
        self.0.preferred.store(endpoint, Ordering::Relaxed);
    }

    pub(super) async fn reach_any(&self) -> Result<(), Error> {
        let mut causes = Vec::new();
        for (endpoint, transport) in self.endpoints().iter().enumerate() {
            match transport.ready().await {
                Ok(()) => {
                    self.prefer(endpoint);
                    return Ok(());
                }
                Err(Error::Unavailable(cause)) => {
                    causes.push(format!("{}: {cause}", transport.name()));
                }
                Err(other) => return Err(other),
            }
        }
        Err(Error::Unavailable(causes.join("; ")))
    }

    /// Makes one attempt, which may be held by the sidecar until `waits_until`.
    pub(crate) async fn attempt<'a, T, F>(
        &'a self,
        endpoint: usize,
        waits_until: Moment,
        call: impl FnOnce(&'a dyn Transport) -> F,
    ) -> Result<(Moment, T), Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let transport = &*self.endpoints()[endpoint];
        let named = |error| match error {
            Error::Unavailable(cause) => {
                Error::Unavailable(format!("{}: {cause}", transport.name()))
            }
            Error::Unknown(cause) => Error::Unknown(format!("{}: {cause}", transport.name())),
            other => other,
        };
        transport
            .ready()
            .await
            .map_err(|error| named(error.harmless()))?;
        let sent = self.clock().now();
        let limit = waits_until.since(sent).saturating_add(ATTEMPT_TIMEOUT);
        let silent = |_| Err(Error::Unknown(format!("no answer in {limit:.1?}")));
        let answer = tokio::time::timeout(limit, call(transport)).await;
        Ok((sent, answer.unwrap_or_else(silent).map_err(named)?))
    }

    /// Repeats a call that is safe to repeat, until it is answered or the timeout has passed.
    /// Once an attempt is in doubt, every error is [`Error::Unknown`].
    pub(crate) async fn persist<'a, T, F>(
        &'a self,
        waits_until: Moment,
        mut call: impl FnMut(&'a dyn Transport) -> F,
    ) -> Result<Answered<T>, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let clock = self.clock();
        let count = self.endpoints().len();
        let give_up = waits_until.max(clock.now()) + self.0.timeout;
        let first = self.preferred();
        let mut doubt = None;
        // A sidecar that says "etcd is down" tells more than another that refuses the connection.
        let mut causes = Vec::new();
        for tried in 1_usize.. {
            let endpoint = (first + tried - 1) % count;
            match self.attempt(endpoint, waits_until, &mut call).await {
                Ok((sent, value)) => {
                    if tried > 1 {
                        self.prefer(endpoint);
                    }
                    let after_doubt = doubt.is_some();
                    return Ok(Answered {
                        value,
                        sent,
                        after_doubt,
                    });
                }
                Err(Error::Unavailable(cause)) => causes.push(cause),
                Err(Error::Unknown(cause)) => doubt = Some(cause),
                Err(other) if doubt.is_none() => return Err(other),
                Err(other) => {
                    causes.push(other.to_string());
                    break;
                }
            }
            if causes.len() > count {
                causes.remove(0);
            }
            if tried >= count && clock.now() >= give_up {
                break;
            }
            if tried % count == 0 {
                let pause = Duration::from_millis(10 << (tried / count).min(5));
                clock
                    .sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0))
                    .await;
            }
        }
        Err(match doubt {
            Some(doubt) if causes.is_empty() => Error::Unknown(doubt),
            Some(doubt) => Error::Unknown(format!("{doubt}; also {}", causes.join("; "))),
            None => Error::Unavailable(causes.join("; ")),
        })
    }

    /// [`persist`](Self::persist), for a lease call that does not wait.
    pub(super) async fn send(&self, call: Call) -> Result<Answered<Reply>, Error> {
        self.persist(Moment::default(), |transport| ask(transport, call.clone()))
            .await
    }
}

/// One call, with a failure turned into an error.
pub(super) async fn ask(transport: &dyn Transport, call: Call) -> Result<Reply, Error> {
    match transport.call(call).await? {
        Reply::Failure(failure) => Err(Error::from_failure(failure)),
        reply => Ok(reply),
    }
}

pub(super) fn mismatched() -> Error {
    Error::Unknown("the sidecar's reply does not match the call".into())
}
