//! From a listener to the routes: TLS, the gate, and limits on callers that stall.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use http::{HeaderMap, HeaderValue, StatusCode, Version, header};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::Status;
use tower::ServiceExt;

use super::listen::{Listener, Socket};
use crate::access::{Gate, Peer};
use crate::error::Failure;
use crate::store::Caller;

/// For the TLS handshake, and then again for the head of the first request.
const GREETING: Duration = Duration::from_secs(10);
/// For the head of a later HTTP/1 request, idle time included. A client that reuses a connection
/// just as it is closed cannot tell whether its commit was read, so this is long.
const NEXT_HEAD: Duration = Duration::from_secs(120);
/// What a connection without a request gets to close in good order.
const FAREWELL: Duration = Duration::from_secs(1);
/// The pings take a vanished caller out of the queues that it waits in.
const PING: Duration = Duration::from_secs(5);
/// What one stream may have waiting for a caller that does not read its socket.
const UNSENT_BYTES: usize = 64 << 10;
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Grpc,
    Http,
}

/// What the listeners share.
#[derive(Clone)]
pub struct Connections {
    gate: Arc<Gate>,
    room: Arc<Semaphore>,
    closing: CancellationToken,
    shedding: Arc<Notify>,
    tasks: TaskTracker,
}

impl Connections {
    /// Callers get three quarters of the file descriptors: the store needs some too.
    pub fn new(gate: Gate) -> Self {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let room = descriptors.min(1 << 24) as usize / 4 * 3;
        Self {
            gate: gate.into(),
            room: Semaphore::new(room).into(),
            closing: CancellationToken::new(),
            shedding: Arc::default(),
            tasks: TaskTracker::new(),
        }
    }

    pub fn serve(&self, listener: Listener, protocol: Protocol, routes: Router) {
        let door = Door {
            shared: self.clone(),
            protocol,
            routes,
        };
        let accept = Arc::new(door).accept(listener);
        (self.tasks).spawn(self.closing.clone().run_until_cancelled_owned(accept));
    }

    /// Tells gRPC callers to make their next calls on a new connection. Open calls go on.
    pub fn shed(&self) {
        self.shedding.notify_waiters();
    }

    /// Stops listening, and returns once every request under way has been answered.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

struct Door {
    shared: Connections,
    protocol: Protocol,
    routes: Router,
}

impl Door {
    /// No error ends it: a sidecar that is out of descriptors gets some back as connections close.
    async fn accept(self: Arc<Self>, listener: Listener) {
        let mut next_warning = Instant::now();
        let mut warn = |cause: &dyn std::fmt::Display| {
            if Instant::now() >= next_warning {
                tracing::warn!(%listener, %cause, "cannot accept connections for now");
                next_warning = Instant::now() + WARNING_INTERVAL;
            }
        };
        loop {
            let socket = match listener.accept().await {
                Ok(socket) => socket,
                Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => continue,
                Err(error) => {
                    warn(&error);
                    sleep(ACCEPT_PAUSE).await;
                    continue;
                }
            };
            if self.shared.room.available_permits() == 0 {
                warn(&"too many are open for the limit on open files");
            }
            let place = self.shared.room.clone().acquire_owned().await;
            let door = self.clone();
            self.shared.tasks.spawn(async move {
                door.greet(socket).await;
                drop(place);
            });
        }
    }

    async fn greet(self: Arc<Self>, socket: Socket) {
        match (socket, self.shared.gate.tls().map(|tls| tls.acceptor())) {
            (Socket::Unix(stream), _) => self.talk(Box::new(stream), Peer::default()).await,
            (Socket::Tcp(stream, from), None) => {
                self.talk(Box::new(stream), Peer::new(from, None)).await;
            }
            (Socket::Tcp(stream, from), Some(acceptor)) => {
                let handshake = timeout(GREETING, acceptor.accept(stream));
                match self.shared.closing.run_until_cancelled(handshake).await {
                    Some(Ok(Ok(stream))) => {
                        let chain = stream.get_ref().1.peer_certificates();
                        let peer = Peer::new(from, chain.and_then(<[_]>::first));
                        self.talk(Box::new(stream), peer).await;
                    }
                    Some(Ok(Err(error))) => tracing::debug!(%from, %error, "TLS failed"),
                    Some(Err(_)) | None => {}
                }
            }
        }
    }

    async fn talk(self: Arc<Self>, stream: Box<dyn Stream>, peer: Peer) {
        let (peer, asked) = (Arc::new(peer), Arc::new(AtomicBool::new(false)));
        let (door, asking, caller) = (self.clone(), asked.clone(), Caller::unique());
        let service = hyper::service::service_fn(move |request: http::Request<Incoming>| {
            asking.store(true, Ordering::Relaxed);
            door.clone()
                .answer(peer.clone(), caller, request.map(Body::new))
        });
        let builder = builder(self.protocol);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        let has_asked = || asked.load(Ordering::Relaxed);
        let silent = async {
            sleep(GREETING).await;
            if has_asked() {
                std::future::pending().await
            }
        };
        // A child of its own, or every connection would poll one lock.
        let closing = self.shared.closing.child_token();
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = closing.cancelled() => {}
            () = self.shared.shedding.notified(), if self.protocol == Protocol::Grpc => {}
            () = silent => {}
        }
        connection.as_mut().graceful_shutdown();
        if timeout(FAREWELL, &mut connection).await.is_err() && has_asked() {
            let _ = connection.await;
        }
    }

    async fn answer(
        self: Arc<Self>,
        peer: Arc<Peer>,
        caller: Caller,
        mut request: axum::extract::Request,
    ) -> Result<axum::response::Response, Infallible> {
        let refusal = match self.protocol {
            Protocol::Grpc => self.shared.gate.grpc(&peer, &mut request),
            Protocol::Http => self.shared.gate.http(&peer, &mut request).await,
        };
        if let Some(refusal) = refusal {
            return Ok(refusal);
        }
        let (limit, version) = (grpc_timeout(request.headers()), request.version());
        let answer = self.routes.clone().oneshot(request);
        if let (Protocol::Grpc, Some(limit)) = (self.protocol, limit) {
            let answer = timeout(limit, caller.within(Some(limit)).run(answer)).await;
            return answer.unwrap_or_else(|_| Ok(Status::from(Failure::too_late()).into_http()));
        }
        let mut answer = caller.run(answer).await?;
        // The caller's next try may then reach a sidecar that can serve it.
        if answer.status() == StatusCode::SERVICE_UNAVAILABLE && version == Version::HTTP_11 {
            (answer.headers_mut()).insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(answer)
    }
}

/// Up to eight digits, and a letter for the unit.
fn grpc_timeout(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("grpc-timeout")?.to_str().ok()?;
    let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(count.parse().ok()?)
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

fn builder(protocol: Protocol) -> Builder<TokioExecutor> {
    let mut builder = Builder::new(TokioExecutor::new());
    (builder.http1().timer(TokioTimer::new())).header_read_timeout(NEXT_HEAD);
    (builder.http2().timer(TokioTimer::new()))
        .keep_alive_interval(PING)
        .keep_alive_timeout(PING);
    if protocol == Protocol::Http {
        return builder;
    }
    (builder.http2().max_concurrent_streams(32_768)).max_pending_accept_reset_streams(1024);
    builder.http2().max_send_buf_size(UNSENT_BYTES);
    builder.http2_only()
}
