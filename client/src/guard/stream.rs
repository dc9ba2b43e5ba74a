//! The renewal stream.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::stream::{BoxStream, Stream, StreamExt, unfold};

use super::Ended;
use super::state::State;
use crate::Error;

/// One event of [`Renewals`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Renewal {
    /// The lease was renewed, and was then safe for this long.
    Renewed(Duration),
    /// An attempt failed. The lease is still held, and another attempt follows.
    Retrying(Error),
    /// The lease is over. This is always the last event.
    Ended(Ended),
}

/// A guard's renewals, as a stream that ends with the reason.
///
/// Renewal does not depend on it: it may be read slowly, which skips to the latest event, or dropped.
pub struct Renewals {
    state: Arc<State>,
    events: BoxStream<'static, Renewal>,
}

impl Renewals {
    pub(super) fn new(state: Arc<State>) -> Self {
        let events = unfold(Some((state.clone(), 0)), |next| async move {
            let (state, seen) = next?;
            let (seen, event) = state.event_after(seen).await;
            let more = !matches!(event, Renewal::Ended(_));
            Some((event, more.then_some((state, seen))))
        });
        Self {
            state,
            events: events.fuse().boxed(),
        }
    }

    /// The same as [`Guard::cancel`](super::Guard::cancel).
    pub fn cancel(&self) {
        self.state.end(Ended::Cancelled);
    }
}

impl Stream for Renewals {
    type Item = Renewal;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Renewal>> {
        self.events.poll_next_unpin(context)
    }
}

impl fmt::Debug for Renewals {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("Renewals")
            .field(&self.state.lease)
            .finish()
    }
}
