//! Many calls over one `Session` stream.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use leasegate_proto::v1::lease_service_client::LeaseServiceClient;
use leasegate_proto::v1::{Cancel, SessionRequest, SessionResponse};
use leasegate_proto::{from_wire, to_wire};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status, Streaming};

use super::channel::CONNECT_TIMEOUT;
use super::{ATTEMPT_TIMEOUT, Call, Channel, Dialer, Reply, Transport};
use crate::metadata::gather::Gatherer;
use crate::metadata::wire;
use crate::{Error, trace};

/// Calls that may wait to be written to one sidecar.
const MAX_UNSENT: usize = 1 << 18;
/// Far above any valid call. A larger message would break the stream for every other call on it.
const MAX_CALL_BYTES: usize = 64 * 1024;
/// Bounds how often an outage makes a client connect again.
const SHORTEST_STAY: Duration = Duration::from_millis(250);

type Answer = Result<Reply, Error>;
type Opening = Shared<BoxFuture<'static, Result<Arc<Stream>, Error>>>;

pub(crate) struct Session {
    name: String,
    dialer: Dialer,
    link: Mutex<Link>,
}

/// The connection that new calls use.
struct Link {
    channel: Channel,
    metadata: Arc<Gatherer>,
    dialed: Instant,
    stream: Option<Opening>,
}

impl Link {
    fn new(dialer: &Dialer) -> Self {
        let channel = dialer.dial();
        Self {
            metadata: Gatherer::new(channel.clone()),
            channel,
            dialed: Instant::now(),
            stream: None,
        }
    }
}

/// Dropping it ends the request stream, and with that the reader.
struct Stream {
    requests: mpsc::Sender<SessionRequest>,
    calls: Arc<Mutex<Calls>>,
}

#[derive(Default)]
struct Calls {
    last_id: u64,
    unanswered: HashMap<u64, oneshot::Sender<Answer>>,
    /// Why the stream has ended, if it has.
    broken: Option<String>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Session {
    pub fn new(name: String, dialer: Dialer) -> Self {
        let link = Mutex::new(Link::new(&dialer));
        Self { name, dialer, link }
    }

    /// Leaves the connection on which a call that began at `began` found no working sidecar. One
    /// address may stand for several, and a load balancer picks anew only for a new connection.
    /// The old one lasts until its other calls have been answered.
    fn move_on(&self, began: Instant) {
        let mut link = lock(&self.link);
        if link.dialed <= began && link.dialed.elapsed() >= SHORTEST_STAY {
            *link = Link::new(&self.dialer);
        }
    }

    fn open_stream(&self) -> Option<Arc<Stream>> {
        let link = lock(&self.link);
        let stream = link.stream.as_ref()?.peek()?.as_ref().ok()?;
        (lock(&stream.calls).broken.is_none()).then(|| stream.clone())
    }

    /// The attempt to connect that is under way, or a new one. Concurrent callers share it.
    fn opening(&self) -> Opening {
        let Link {
            channel,
            stream: current,
            ..
        } = &mut *lock(&self.link);
        // Polling, not peeking: an attempt whose callers all gave up may have finished long ago.
        let usable = |opening: &Opening| match opening.clone().now_or_never() {
            None => true,
            Some(opened) => opened.is_ok_and(|stream| lock(&stream.calls).broken.is_none()),
        };
        if let Some(opening) = current.as_ref().filter(|opening| usable(opening)) {
            return opening.clone();
        }
        let stopped = |_| Err(Error::Unavailable("the runtime is stopping".into()));
        let task = tokio::spawn(connect(channel.clone()));
        let opening = task.map(move |joined| joined.unwrap_or_else(stopped));
        current.insert(opening.boxed().shared()).clone()
    }
}

async fn connect(channel: Channel) -> Result<Arc<Stream>, Error> {
    let (requests, unsent) = mpsc::channel(MAX_UNSENT);
    let mut service = LeaseServiceClient::new(channel);
    let opened = service.session(ReceiverStream::new(unsent));
    let responses = tokio::time::timeout(CONNECT_TIMEOUT, opened)
        .await
        .map_err(|_| Error::Unavailable(format!("no answer in {CONNECT_TIMEOUT:?}")))?
        .map_err(|status| Error::from_status(&status).harmless())?;
    let calls = Arc::<Mutex<Calls>>::default();
    tokio::spawn(read(responses.into_inner(), calls.clone()));
    Ok(Arc::new(Stream { requests, calls }))
}

async fn read(mut responses: Streaming<SessionResponse>, calls: Arc<Mutex<Calls>>) {
    let cause = loop {
        let response = match responses.message().await {
            Ok(Some(response)) => response,
            Ok(None) => break "the sidecar closed the stream".into(),
            Err(status) => break format!("the stream broke: {}", status.message()),
        };
        let caller = lock(&calls).unanswered.remove(&response.id);
        if let Some(caller) = caller {
            let unreadable = || Error::Unknown("the sidecar's reply is of an unknown kind".into());
            let _ = caller.send(response.reply.ok_or_else(unreadable));
        }
    };
    // Whatever the stream's status says, it says nothing of the calls that were on it.
    let mut calls = lock(&calls);
    calls.broken = Some(cause.clone());
    for (_, caller) in calls.unanswered.drain() {
        let _ = caller.send(Err(Error::Unknown(cause.clone())));
    }
}

/// Forgets a call whose caller has given up.
struct Outstanding<'a> {
    session: &'a Session,
    stream: &'a Stream,
    began: Instant,
    timeout: Duration,
    id: u64,
    waits: bool,
}

impl Drop for Outstanding<'_> {
    fn drop(&mut self) {
        let unanswered = lock(&self.stream.calls).unanswered.remove(&self.id);
        // Its caller's timer started a moment before.
        if unanswered.is_some() && self.began.elapsed() + SHORTEST_STAY >= self.timeout {
            self.session.move_on(self.began);
        }
        if unanswered.is_some() && self.waits {
            let _ = self.stream.requests.try_send(SessionRequest {
                id: self.id,
                call: Some(Call::Cancel(Cancel {})),
                ..Default::default()
            });
        }
    }
}

#[async_trait]
impl Transport for Session {
    fn name(&self) -> &str {
        &self.name
    }

    async fn ready(&self) -> Result<(), Error> {
        if self.open_stream().is_none() {
            self.opening().await?;
        }
        Ok(())
    }

    async fn call(&self, call: Call) -> Answer {
        if call.encoded_len() > MAX_CALL_BYTES {
            return Err(oversized(&call));
        }
        let unsent = |cause: &str| Error::Unavailable(cause.into());
        let began = Instant::now();
        let stream = match self.open_stream() {
            Some(stream) => stream,
            None => self.opening().await?,
        };
        let wait = match &call {
            Call::Acquire(call) => from_wire(call.wait).unwrap_or_default(),
            Call::AcquireAll(call) => from_wire(call.wait).unwrap_or_default(),
            _ => Duration::ZERO,
        };
        let timeout = wait.saturating_add(ATTEMPT_TIMEOUT);
        let (caller, answer) = oneshot::channel();
        let id = {
            let mut calls = lock(&stream.calls);
            if let Some(cause) = &calls.broken {
                return Err(unsent(cause));
            }
            calls.last_id += 1;
            let id = calls.last_id;
            calls.unanswered.insert(id, caller);
            id
        };
        let _outstanding = Outstanding {
            session: self,
            stream: &stream,
            began,
            timeout,
            id,
            waits: matches!(call, Call::Acquire(_) | Call::AcquireAll(_)),
        };
        let span = tracing::Span::current();
        let request = SessionRequest {
            id,
            traceparent: trace::traceparent(&span),
            tracestate: trace::tracestate(&span),
            timeout: Some(to_wire(timeout)),
            call: Some(call),
        };
        if stream.requests.try_send(request).is_err() {
            return Err(unsent("the sidecar is not reading calls"));
        }
        let stopped = |_| Err(Error::Unknown("the runtime is stopping".into()));
        let answer = answer.await.unwrap_or_else(stopped);
        if matches!(&answer, Ok(Reply::Failure(it)) if it.code == i32::from(Code::Unavailable)) {
            self.move_on(began);
        }
        answer
    }

    async fn metadata(&self, call: wire::Call) -> Result<Result<wire::Reply, Status>, Error> {
        let (began, metadata) = (Instant::now(), lock(&self.link).metadata.clone());
        let answer = metadata.call(call).await;
        let is_away = |code| {
            matches!(
                code,
                Code::Unavailable | Code::DeadlineExceeded | Code::Cancelled
            )
        };
        if answer.as_ref().is_err_and(|status| is_away(status.code())) {
            self.move_on(began);
        }
        Ok(answer)
    }

    fn channel(&self) -> Option<Channel> {
        Some(lock(&self.link).channel.clone())
    }
}

fn oversized(call: &Call) -> Error {
    let longest = match call {
        Call::Acquire(call) => [
            ("resource", &call.resource),
            ("holder", &call.holder),
            ("request_id", &call.request_id),
            ("label", &call.label),
        ]
        .into_iter()
        .max_by_key(|(_, text)| text.len())
        .map_or("resource", |(field, _)| field),
        Call::AcquireAll(call) if call.resources.len() > 32 => {
            return Error::Invalid("there are more resources than the limit of 32".into());
        }
        Call::AcquireAll(_) => "a resource, holder, request_id or label",
        Call::List(_) => "prefix or page_token",
        _ => "resource",
    };
    Error::Invalid(format!("{longest} is longer than the limit of 1024 bytes"))
}
