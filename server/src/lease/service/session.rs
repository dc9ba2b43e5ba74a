//! The Session stream: many calls at once, on one task.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::{AbortHandle, Abortable};
use futures::stream::{BoxStream, FuturesUnordered, Stream, StreamExt, TryStreamExt};
use leasegate_client::transport::{Call, Reply};
use leasegate_proto::from_wire;
use leasegate_proto::v1::{SessionRequest, SessionResponse};
use prost::Message;
use tokio::sync::{Notify, mpsc};
use tokio::task::coop::{consume_budget, unconstrained};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Status;

use super::Permissions;
use crate::error::Failure;
use crate::lease::Leases;
use crate::store::Caller;
use crate::telemetry::trace::Sent;

/// Unanswered calls on one stream. Renewals may go beyond it.
const MAX_CALLS: usize = 1 << 17;
/// With this many under way, further calls are left in the stream, where they take far less memory.
const MAX_RENEWALS: usize = 1 << 15;
/// A page is large, so few are built at once.
const MAX_LISTS: usize = 8;
/// With this much unread by the caller, no further call is taken from it.
const MAX_UNREAD_BYTES: usize = 4 << 20;
/// How long a stopping sidecar goes on refusing calls that were already on their way, so that
/// their callers know that nothing happened.
const LINGER: Duration = Duration::from_millis(50);

type Item = Result<SessionResponse, Status>;

#[derive(Default)]
struct Unread {
    bytes: AtomicUsize,
    shrank: Notify,
}

fn weight(response: &SessionResponse) -> usize {
    size_of::<Item>() + response.encoded_len()
}

/// The calls run on their own task, not in the response stream: a caller that stops reading must
/// not stall a hand-off that another caller is waiting for.
pub(super) fn start(
    leases: Leases,
    permissions: Arc<dyn Permissions>,
    requests: impl Stream<Item = Result<SessionRequest, Status>> + Send + Unpin + 'static,
) -> Result<BoxStream<'static, Item>, Failure> {
    if leases.0.draining.is_cancelled() {
        return Err(Failure::stopping());
    }
    let (replies, responses) = mpsc::unbounded_channel();
    let unread = Arc::<Unread>::default();
    let session = Session {
        caller: Caller::current(),
        replies,
        unread: unread.clone(),
        acquires: HashMap::new(),
        lists: 0,
        renewals: 0,
    };
    tokio::spawn(session.run(leases, permissions, requests));
    let taken = move |item: &Item| {
        if let Ok(response) = item
            && unread.bytes.fetch_sub(weight(response), Ordering::Relaxed) >= MAX_UNREAD_BYTES
        {
            unread.shrank.notify_one();
        }
    };
    Ok(UnboundedReceiverStream::new(responses)
        .inspect(taken)
        .boxed())
}

struct Session {
    caller: Caller,
    replies: mpsc::UnboundedSender<Item>,
    unread: Arc<Unread>,
    acquires: HashMap<u64, AbortHandle>,
    lists: usize,
    renewals: usize,
}

#[derive(Clone, Copy)]
enum Kind {
    Acquire,
    List,
    Renew,
    Other,
}

impl Session {
    async fn run(
        mut self,
        leases: Leases,
        permissions: Arc<dyn Permissions>,
        mut requests: impl Stream<Item = Result<SessionRequest, Status>> + Unpin,
    ) {
        let mut calls = FuturesUnordered::new();
        let (mut open, mut lingered) = (true, false);
        let replies = self.replies.clone();
        let mut hung_up = std::pin::pin!(replies.closed());
        let mut dismissed = permissions.dismissed();
        let mut drained = std::pin::pin!(async {
            leases.0.draining.cancelled().await;
            tokio::time::sleep(LINGER).await;
        });
        while (open && !lingered) || !calls.is_empty() {
            let reads = open
                && self.renewals < MAX_RENEWALS
                && self.unread.bytes.load(Ordering::Relaxed) < MAX_UNREAD_BYTES;
            // Tokio's budget would make every ready call return early, only to be polled again.
            tokio::select! {
                biased;
                Some((id, kind, reply)) = unconstrained(calls.next()) => self.finished(id, kind, reply),
                request = requests.try_next(), if reads => match request {
                    Ok(Some(SessionRequest { id, call, traceparent, tracestate, timeout })) => {
                        if let Some((call, kind, stop)) = self.admit(&leases, id, call, calls.len()) {
                            let (leases, permissions) = (&leases, &*permissions);
                            let timeout = from_wire(timeout).filter(|it| !it.is_zero());
                            calls.push(self.caller.within(timeout).run(async move {
                                let sent = Sent { parent: &traceparent, state: &tracestate };
                                let reply = match stop {
                                    Some(stop) => Abortable::new(Box::pin(leases.dispatch_remote(permissions, call, sent)), stop).await.ok(),
                                    None => Some(leases.dispatch_remote(permissions, call, sent).await),
                                };
                                (id, kind, reply)
                            }));
                        }
                    }
                    Ok(None) => open = false,
                    Err(status) => return drop(self.replies.send(Err(status))),
                },
                () = self.unread.shrank.notified(), if open && !reads => {}
                () = &mut hung_up => return,
                why = &mut dismissed => return drop(self.replies.send(Err(why.into()))),
                () = &mut drained, if !lingered => lingered = true,
            }
            consume_budget().await;
        }
    }

    /// Gives the call to run, unless it has been dealt with here.
    fn admit(
        &mut self,
        leases: &Leases,
        id: u64,
        call: Option<Call>,
        running: usize,
    ) -> Option<(Call, Kind, Option<futures::future::AbortRegistration>)> {
        let refusal = match call {
            None => Failure::invalid("the call is missing, or of a kind that this sidecar lacks"),
            Some(Call::Cancel(_)) => {
                self.acquires.get(&id)?.abort();
                return None;
            }
            Some(_) if leases.0.draining.is_cancelled() => Failure::stopping(),
            Some(call @ Call::Renew(_)) => {
                self.renewals += 1;
                return Some((call, Kind::Renew, None));
            }
            Some(_) if running >= MAX_CALLS => {
                Failure::overloaded(format!("this session has {MAX_CALLS} unanswered calls"))
            }
            Some(Call::Acquire(_) | Call::AcquireAll(_)) if self.acquires.contains_key(&id) => {
                Failure::invalid(format!("id {id} belongs to an unanswered call"))
            }
            Some(call @ (Call::Acquire(_) | Call::AcquireAll(_))) => {
                let (handle, stop) = AbortHandle::new_pair();
                self.acquires.insert(id, handle);
                return Some((call, Kind::Acquire, Some(stop)));
            }
            Some(Call::List(_)) if self.lists >= MAX_LISTS => {
                Failure::overloaded(format!("this session has {MAX_LISTS} unanswered lists"))
            }
            Some(call @ Call::List(_)) => {
                self.lists += 1;
                return Some((call, Kind::List, None));
            }
            Some(call) => return Some((call, Kind::Other, None)),
        };
        self.reply(id, Err(refusal));
        None
    }

    fn finished(&mut self, id: u64, kind: Kind, reply: Option<Result<Reply, Failure>>) {
        match kind {
            Kind::Acquire => _ = self.acquires.remove(&id),
            Kind::List => self.lists -= 1,
            Kind::Renew => self.renewals -= 1,
            Kind::Other => {}
        }
        if let Some(reply) = reply {
            self.reply(id, reply);
        }
    }

    fn reply(&self, id: u64, reply: Result<Reply, Failure>) {
        let reply = Some(reply.unwrap_or_else(|failure| Reply::Failure(failure.into())));
        let response = SessionResponse { id, reply };
        self.unread
            .bytes
            .fetch_add(weight(&response), Ordering::Relaxed);
        let _ = self.replies.send(Ok(response));
    }
}

#[cfg(test)]
mod tests {
    use leasegate_client::Clock;
    use leasegate_proto::v1;
    use tokio::sync::Semaphore;

    use super::*;
    use crate::store::in_memory;

    /// Answers one call for each permit.
    struct Turnstile(Semaphore);

    #[async_trait::async_trait]
    impl Permissions for Turnstile {
        fn passes(&self, _: &Call) -> bool {
            false
        }

        async fn dispatch(&self, _: &Leases, _: Call, _: Sent<'_>) -> Result<Reply, Failure> {
            self.0.acquire().await.unwrap().forget();
            Ok(Reply::Renew(v1::RenewResponse::default()))
        }

        async fn watch(
            &self,
            _: &Leases,
            _: &v1::WatchRequest,
        ) -> Result<BoxStream<'static, Result<v1::WatchResponse, Failure>>, Failure> {
            unreachable!("a session does not watch")
        }

        async fn dismissed(&self) -> Failure {
            std::future::pending().await
        }
    }

    #[tokio::test(start_paused = true)]
    async fn renewals_past_the_limit_wait_in_the_stream_and_none_is_refused() {
        const CALLS: usize = MAX_RENEWALS + 100;
        let leases = Leases::start_with(in_memory(), Clock::tokio(), Duration::ZERO);
        let turnstile = Arc::new(Turnstile(Semaphore::new(0)));
        let taken = Arc::new(AtomicUsize::new(0));
        let counter = taken.clone();
        let renewals = futures::stream::iter(0..CALLS as u64).map(move |id| {
            counter.fetch_add(1, Ordering::Relaxed);
            Ok(SessionRequest {
                id,
                call: Some(Call::Renew(v1::RenewRequest::default())),
                ..Default::default()
            })
        });
        let replies = start(leases, turnstile.clone(), renewals).unwrap();
        // The clock moves only once every task is idle.
        let settle = || tokio::time::sleep(Duration::from_millis(1));

        settle().await;
        assert_eq!(taken.load(Ordering::Relaxed), MAX_RENEWALS);
        turnstile.0.add_permits(10);
        settle().await;
        assert_eq!(taken.load(Ordering::Relaxed), MAX_RENEWALS + 10);

        turnstile.0.add_permits(CALLS);
        let replies: Vec<_> = replies.try_collect().await.unwrap();
        let renewed = |it: &&SessionResponse| matches!(it.reply, Some(Reply::Renew(_)));
        assert_eq!(replies.iter().filter(renewed).count(), CALLS);
    }
}
