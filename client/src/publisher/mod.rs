//! The publisher: one lease for the life of a service.
//!
//! A [`Publisher`] waits out its predecessor, publishes only while it holds the lease, keeps quiet
//! for a TTL after an unknown outcome, and takes the lease again when it has lost it. It gives up
//! only when one rival has held on for two TTLs. `examples/publisher.rs` is a whole program.

mod driver;
#[doc(hidden)]
pub mod machine;
#[cfg(test)]
mod machine_tests;
mod state;

use std::fmt;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::stream::{BoxStream, StreamExt};

use driver::Shared;
pub use state::{Rival, StartFailure, State};

use crate::commit::Outcome;
use crate::{Acquire, Client};

/// Holds one lease in the background, and lets publications through while it does.
///
/// Dropping it stops it in the background. Call [`stop`](Self::stop) before the process exits, or
/// a successor has to wait for the lease to expire.
#[must_use = "dropping the publisher stops it"]
pub struct Publisher {
    shared: Arc<Shared>,
    turn: tokio::sync::Mutex<()>,
}

/// Why [`Publisher::publish`] gave no result. Only after `Unknown` may the work have taken effect.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error<E> {
    /// The publisher does not hold its lease, so the work was not started.
    #[error("nothing was published: the publisher is {0}")]
    NotHeld(State),
    /// The work reported a conflict. The lease is kept.
    #[error("nothing was published: the head had moved")]
    Conflict,
    /// The work reported that its token was refused. The publisher asks for a new lease.
    #[error("nothing was published: the lease had ended")]
    Fenced,
    /// The work failed with no effect. The lease is kept.
    #[error("{0}")]
    Failed(E),
    /// The work reported an unknown outcome or, with `None`, was cut off because the lease ended or
    /// a stop could wait no longer. The publisher is in quarantine.
    #[error("the publication may or may not have taken effect: {}", match .0 {
        Some(cause) => cause.to_string(),
        None => "it was cut off".into(),
    })]
    Unknown(Option<E>),
}

impl Publisher {
    /// Starts asking for the lease. The resource, holder and TTL come from `request`; the publisher
    /// sets the wait, the request id and the label itself.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn start(client: Client, request: Acquire) -> Self {
        Self {
            shared: driver::start(client, request),
            turn: tokio::sync::Mutex::default(),
        }
    }

    /// The state, by the clock at this moment.
    pub fn state(&self) -> State {
        self.shared.update(|inner, now| inner.state(now))
    }

    /// The rival that is refusing its claims for a new lease. If that one stays for two TTLs, the
    /// publisher latches.
    pub fn rival(&self) -> Option<Rival> {
        self.shared
            .update(|inner, _| inner.machine.rival().cloned())
    }

    /// The present state, then each change, ending with the final state. A reader that falls 64
    /// changes behind misses the oldest. A change that is read late may no longer be true.
    pub fn states(&self) -> BoxStream<'static, State> {
        self.shared.states()
    }

    /// Waits until the lease is held, and gives its token. Fails with the final state if that
    /// comes first.
    pub async fn held(&self) -> Result<i64, State> {
        let mut states = self.states();
        while states.next().await.is_some() {
            // A change may have waited in the stream through a pause.
            if let State::Held { token } = self.state() {
                return Ok(token);
            }
        }
        Err(self.state())
    }

    /// Runs `work` if the lease is held. Publications take turns.
    ///
    /// When the lease ends, `work` is dropped where it waits, before anyone else is granted. That,
    /// a panic, and dropping this future all count as an unknown outcome.
    pub async fn publish<T, E, F>(&self, work: impl FnOnce(Permit) -> F) -> Result<T, Error<E>>
    where
        F: Future<Output = Outcome<T, E>>,
    {
        let _turn = self.turn.lock().await;
        let (token, lost) = self
            .shared
            .update(|inner, now| inner.begin_publish(now))
            .map_err(Error::NotHeld)?;
        let mut publication = Publication {
            shared: &self.shared,
            settled: false,
        };
        let permit = Permit {
            shared: self.shared.clone(),
            token,
        };

        let mut work = std::pin::pin!(work(permit.clone()));
        // A timer can fire late, so the clock is read before every step of the work.
        let checked = std::future::poll_fn(|context| match permit.is_held() {
            true => work.as_mut().poll(context).map(Some),
            false => Poll::Ready(None),
        });
        let outcome = tokio::select! {
            biased;
            outcome = checked => outcome,
            _ = lost => None,
        };
        let result = match outcome.ok_or(Error::Unknown(None))? {
            Outcome::Unknown(cause) => return Err(Error::Unknown(Some(cause))),
            Outcome::Published(output) => Ok(output),
            Outcome::Conflict => Err(Error::Conflict),
            Outcome::Failed(cause) => Err(Error::Failed(cause)),
            Outcome::Fenced => {
                self.shared.update(|inner, now| inner.machine.refused(now));
                Err(Error::Fenced)
            }
        };
        publication.settled = true;
        result
    }

    /// Stops, and gives the final state. A publication under way has one TTL to finish, with the
    /// lease still renewed. The lease is then released, unless a publication is in doubt: one that
    /// takes longer is, even if it blocks a thread or is no longer polled.
    pub async fn stop(&self) -> State {
        self.shared.stop();
        self.states().count().await;
        self.state()
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.shared.stop();
    }
}

impl fmt::Debug for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Publisher").field(&self.state()).finish()
    }
}

/// Reports the end of a publication, however it ends.
struct Publication<'a> {
    shared: &'a Shared,
    settled: bool,
}

impl Drop for Publication<'_> {
    fn drop(&mut self) {
        self.shared.update(|inner, now| match self.settled {
            true => inner.machine.publish_settled(),
            false => inner.machine.publish_unknown(now),
        });
        self.shared.wake_driver();
    }
}

/// A publication's view of its lease.
#[derive(Clone)]
pub struct Permit {
    shared: Arc<Shared>,
    token: i64,
}

impl Permit {
    /// The fencing token, to send with every write.
    pub fn token(&self) -> i64 {
        self.token
    }

    /// Whether the lease is held, by the clock at this moment. Work that blocks, or runs on another
    /// task or thread, cannot be cut off: it must ask before each write.
    pub fn is_held(&self) -> bool {
        !self.remaining().is_zero()
    }

    /// How long the lease is safe if no further renewal gets through. Zero once it has ended.
    pub fn remaining(&self) -> Duration {
        self.shared
            .update(|inner, now| inner.remaining(self.token, now))
    }

    /// Resolves once the publisher has been told to stop, so that long work can end early.
    pub async fn stopping(&self) {
        self.shared.stopping.cancelled().await;
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit")
            .field("token", &self.token)
            .finish_non_exhaustive()
    }
}
