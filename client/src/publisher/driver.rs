//! Ferries events between the machine, the lease's guard and the clock.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::future::OptionFuture;
use futures::stream::{self, BoxStream, StreamExt};
use tokio::sync::{Notify, broadcast};
use tokio_util::sync::CancellationToken;

use super::machine::{Action, Claim, Machine, Timing};
use super::{Rival, State};
use crate::{Acquire, Client, Clock, Ended, Error, Guard, Moment, Renewals};

const STATE_BACKLOG: usize = 64;

pub(super) struct Shared {
    inner: Mutex<Inner>,
    resource: String,
    clock: Clock,
    origin: Moment,
    changes: broadcast::Sender<State>,
    wake: Notify,
    pub stopping: CancellationToken,
}

pub(super) struct Inner {
    pub machine: Machine,
    guard: Option<Guard>,
    /// Keeps "stopped" back until the release is answered, since the owner may exit on seeing it.
    releasing: bool,
    announced: State,
}

impl Inner {
    pub fn state(&self, now: Duration) -> State {
        if self.releasing {
            State::Stopping
        } else {
            self.machine.state(now)
        }
    }

    pub fn remaining(&self, token: i64, now: Duration) -> Duration {
        let guard = self
            .guard
            .as_ref()
            .filter(|_| self.machine.token(now) == Some(token));
        guard.map_or(Duration::ZERO, Guard::remaining)
    }

    /// The token, and a future that resolves when its lease ends.
    pub fn begin_publish(
        &mut self,
        now: Duration,
    ) -> Result<(i64, impl Future<Output = Ended> + use<>), State> {
        let begun = self
            .guard
            .as_ref()
            .and_then(|guard| Some((self.machine.begin_publish(now)?, guard.lost())));
        begun.ok_or_else(|| self.state(now))
    }
}

impl Shared {
    fn now(&self) -> Duration {
        self.clock.now().since(self.origin)
    }

    /// Brings the machine up to date with the guard, applies `change`, and announces a new state.
    pub fn update<T>(&self, change: impl FnOnce(&mut Inner, Duration) -> T) -> T {
        let mut inner = self.inner.lock().unwrap_or_else(PoisonError::into_inner);
        // Read before the guard is, so that the machine's deadline is never the later one.
        let now = self.now();
        match inner
            .guard
            .as_ref()
            .map(|guard| guard.check().map(|()| guard.remaining()))
        {
            Some(Ok(remaining)) => inner.machine.renewed(now, now + remaining),
            Some(Err(Error::Lost {
                reason: Ended::Refused,
                ..
            })) => inner.machine.refused(now),
            Some(Err(_)) | None => {}
        }
        // Time alone can change the state, and `change` may read what was announced.
        self.announce(&mut inner, now);
        let result = change(&mut inner, now);
        self.announce(&mut inner, now);
        result
    }

    fn announce(&self, inner: &mut Inner, now: Duration) {
        let state = inner.state(now);
        if state != inner.announced {
            tracing::info!(resource = ?self.resource, "the publisher is {state}");
            inner.announced = state.clone();
            // Nobody need be listening.
            _ = self.changes.send(state);
        }
    }

    pub fn states(&self) -> BoxStream<'static, State> {
        // Changes are sent under the lock, so none falls between these two.
        let (first, changes) =
            self.update(|inner, _| (inner.announced.clone(), self.changes.subscribe()));
        let rest = stream::unfold(
            (changes, first.is_final()),
            |(mut changes, over)| async move {
                loop {
                    match OptionFuture::from((!over).then(|| changes.recv())).await? {
                        Ok(state) => return Some((state.clone(), (changes, state.is_final()))),
                        Err(broadcast::error::RecvError::Lagged(_)) => {}
                        Err(broadcast::error::RecvError::Closed) => return None,
                    }
                }
            },
        );
        stream::iter([first]).chain(rest).fuse().boxed()
    }

    pub fn wake_driver(&self) {
        self.wake.notify_one();
    }

    pub fn stop(&self) {
        self.update(|inner, _| inner.machine.stop());
        self.stopping.cancel();
        self.wake_driver();
    }
}

pub(super) fn start(client: Client, request: Acquire) -> Arc<Shared> {
    // Replicas often share a holder name, so the label is what tells our own leases from a rival's.
    let label = format!("publisher {}", client.fresh_id());
    let request = Acquire {
        request_id: None,
        ..request.exclusive()
    }
    .wait(Duration::ZERO)
    .label(label);
    let machine = Machine::new(Timing::new(request.ttl), Duration::ZERO);
    let shared = Arc::new(Shared {
        inner: Mutex::new(Inner {
            machine,
            guard: None,
            releasing: false,
            announced: State::Starting,
        }),
        resource: request.resource.clone(),
        clock: client.clock(),
        origin: client.clock().now(),
        changes: broadcast::Sender::new(STATE_BACKLOG),
        wake: Notify::new(),
        stopping: CancellationToken::new(),
    });
    tokio::spawn(drive(shared.clone(), client, request));
    shared
}

async fn drive(shared: Arc<Shared>, client: Client, request: Acquire) {
    let mut renewals: Option<Renewals> = None;
    loop {
        let (action, disposed, wake_at, over) = shared.update(|inner, now| {
            let action = inner.machine.poll(now);
            inner.releasing = matches!(action, Some(Action::Release(_)));
            let disposed = inner
                .guard
                .take_if(|_| matches!(action, Some(Action::Release(_) | Action::Abandon(_))));
            (
                action,
                disposed,
                inner.machine.wake_at(),
                inner.state(now).is_final(),
            )
        });
        match (action, disposed) {
            (Some(Action::Claim), _) => {
                let answer = client.acquire(request.clone()).await;
                renewals = answer.as_ref().ok().map(Guard::renewals);
                shared.update(|inner, now| {
                    inner.machine.claimed(now, classify(&answer, &request, now));
                    inner.guard = answer.ok();
                });
            }
            (Some(Action::Release(_)), Some(guard)) => {
                if let Err(error) = guard.release().await {
                    tracing::warn!(resource = ?request.resource, %error, "the publisher's lease is left to expire");
                }
            }
            (_, Some(guard)) => guard.abandon(),
            (_, None) if over => return,
            (_, None) => {
                let renewal = OptionFuture::from(renewals.as_mut().map(StreamExt::next));
                let due = OptionFuture::from(
                    wake_at.map(|at| shared.clock.sleep_until(shared.origin + at)),
                );
                tokio::select! {
                    biased;
                    () = shared.wake.notified() => {}
                    Some(event) = renewal => drop(renewals.take_if(|_| event.is_none())),
                    Some(()) = due => {}
                }
            }
        }
    }
}

/// Whether a claim was sent comes from its own result, and from nothing else.
fn classify(answer: &Result<Guard, Error>, request: &Acquire, now: Duration) -> Claim {
    let error = match answer {
        Ok(guard) => {
            return Claim::Granted {
                token: guard.token(),
                deadline: now + guard.remaining(),
            };
        }
        Err(error) => error,
    };
    let failed: fn(String) -> Claim = match error {
        Error::Busy {
            current: Some(lease),
            ..
        } if lease.label != request.label => {
            return Claim::Refused(Rival::new(&lease.holder, lease.token, lease.ttl));
        }
        Error::Busy { .. } | Error::Lost { .. } => return Claim::NotFree,
        Error::Unavailable(_) => Claim::Unsent,
        Error::Unknown(_) => Claim::Unknown,
        Error::Invalid(_) | Error::Denied(_) => Claim::Rejected,
    };
    tracing::warn!(resource = ?request.resource, %error, "the publisher's claim failed");
    failed(error.to_string())
}
