//! Many calls over one `Session` stream.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use leasegate_proto::v1::lease_service_client::LeaseServiceClient;
use leasegate_proto::v1::{Cancel, SessionRequest, SessionResponse};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;

use super::channel::CONNECT_TIMEOUT;
use super::{Call, Channel, Reply, Transport};
use crate::{Error, trace};

/// Calls that may wait to be written to one sidecar.
const MAX_UNSENT: usize = 1 << 18;
/// Far above any valid call. A larger message would break the stream for every other call on it.
const MAX_CALL_BYTES: usize = 32 * 1024;

type Answer = Result<Reply, Error>;
type Opening = Shared<BoxFuture<'static, Result<Arc<Stream>, Error>>>;

pub(crate) struct Session {
    name: String,
    channel: Channel,
    stream: Mutex<Option<Opening>>,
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
    broken: bool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Session {
    pub fn new(name: String, channel: Channel) -> Self {
        Self {
            name,
            channel,
            stream: Mutex::default(),
        }
    }

    fn open_stream(&self) -> Option<Arc<Stream>> {
        let current = lock(&self.stream);
        let stream = current.as_ref()?.peek()?.as_ref().ok()?;
        (!lock(&stream.calls).broken).then(|| stream.clone())
    }

    /// The attempt to connect that is under way, or a new one. Concurrent callers share it.
    fn opening(&self) -> Opening {
        let mut current = lock(&self.stream);
        // Polling, not peeking: an attempt whose callers all gave up may have finished long ago.
        let usable = |opening: &Opening| match opening.clone().now_or_never() {
            None => true,
            Some(opened) => opened.is_ok_and(|stream| !lock(&stream.calls).broken),
        };
        if let Some(opening) = current.as_ref().filter(|opening| usable(opening)) {
            return opening.clone();
        }
        let stopped = |_| Err(Error::Unavailable("the runtime is stopping".into()));
        let task = tokio::spawn(connect(self.channel.clone()));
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
    calls.broken = true;
    for (_, caller) in calls.unanswered.drain() {
        let _ = caller.send(Err(Error::Unknown(cause.clone())));
    }
}

/// Forgets a call whose caller has given up.
struct Outstanding<'a> {
    stream: &'a Stream,
    id: u64,
    waits: bool,
}

impl Drop for Outstanding<'_> {
    fn drop(&mut self) {
        let unanswered = lock(&self.stream.calls).unanswered.remove(&self.id);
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
        let stream = self.open_stream().ok_or_else(|| unsent("not connected"))?;
        let (caller, answer) = oneshot::channel();
        let id = {
            let mut calls = lock(&stream.calls);
            if calls.broken {
                return Err(unsent("not connected"));
            }
            calls.last_id += 1;
            let id = calls.last_id;
            calls.unanswered.insert(id, caller);
            id
        };
        let _outstanding = Outstanding {
            stream: &stream,
            id,
            waits: matches!(call, Call::Acquire(_)),
        };
        let request = SessionRequest {
            id,
            traceparent: trace::traceparent(&tracing::Span::current()),
            call: Some(call),
        };
        if stream.requests.try_send(request).is_err() {
            return Err(unsent("the sidecar is not reading calls"));
        }
        let stopped = |_| Err(Error::Unknown("the runtime is stopping".into()));
        answer.await.unwrap_or_else(stopped)
    }

    fn channel(&self) -> Option<Channel> {
        Some(self.channel.clone())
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
        Call::List(_) => "prefix or page_token",
        _ => "resource",
    };
    Error::Invalid(format!("{longest} is longer than the limit of 1024 bytes"))
}
