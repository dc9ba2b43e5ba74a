//! A running sidecar: its services on its sockets, until it is told to stop.

mod health;
mod listen;

use std::time::Duration;

use axum::Router;
use axum::serve::ListenerExt;
use futures::future::{BoxFuture, FutureExt, try_join_all};
use leasegate_proto::FILE_DESCRIPTOR_SET;
use tokio::net::TcpListener;
use tokio_stream::wrappers::UnixListenerStream;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic_health::ServingStatus;
use tonic_health::pb::health_server::HealthServer;
use tonic_health::server::{HealthReporter, HealthService};

use self::health::Health;
pub use self::listen::{Listener, bind_tcp};
use crate::lease::{LeaseServer, Leases};

/// How long calls under way may take to finish once the sidecar is told to stop.
const DRAIN_LIMIT: Duration = Duration::from_secs(8);

pub struct Sidecar {
    pub leases: Leases,
    /// gRPC services beside leases, health and reflection.
    pub grpc: Routes,
    /// HTTP routes beside `/healthz` and `/readyz`.
    pub http: Router,
    pub grpc_listeners: Vec<Listener>,
    pub http_listener: TcpListener,
}

impl Sidecar {
    /// Calls `on_ready` as it starts to serve, and drains once `stop` resolves.
    pub async fn serve(
        self,
        on_ready: impl FnOnce(),
        stop: impl Future<Output = ()>,
    ) -> Result<(), String> {
        let reporter = HealthReporter::new();
        let health = Health::new(reporter.clone());
        health.report(ServingStatus::Serving).await;
        health.update(&self.leases).await;

        let grpc = (with_reflection(self.grpc)?)
            .add_service(LeaseServer::new(self.leases.clone()))
            .add_service(HealthServer::new(HealthService::from_health_reporter(
                reporter,
            )));
        let closing = CancellationToken::new();
        let mut servers: Vec<_> = (self.grpc_listeners.into_iter())
            .map(|listener| serve_grpc(listener, grpc.clone(), closing.clone()).boxed())
            .collect();
        servers.push(serve_http(
            self.http_listener,
            self.http.merge(health.routes()),
            closing.clone(),
        ));
        on_ready();

        let drain = async {
            tokio::select! {
                () = stop => {}
                _ = health.follow(&self.leases) => {}
            }
            tracing::info!("stopping; leases stay held");
            self.leases.drain();
            health.update(&self.leases).await;
            closing.cancel();
            tokio::time::sleep(DRAIN_LIMIT).await;
            tracing::warn!("closing the connections that were still busy after {DRAIN_LIMIT:?}");
        };
        tokio::select! {
            served = try_join_all(servers) => served.map(drop),
            () = drain => Ok(()),
        }
    }
}

/// Both versions, since older tools know only v1alpha.
fn with_reflection(routes: Routes) -> Result<Routes, String> {
    let builder = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    let broken = |error| format!("cannot set up reflection: {error}");
    Ok(routes
        .add_service(builder().build_v1().map_err(broken)?)
        .add_service(builder().build_v1alpha().map_err(broken)?))
}

async fn serve_grpc(
    listener: Listener,
    routes: Routes,
    closing: CancellationToken,
) -> Result<(), String> {
    // The pings take a vanished caller out of the queues that it waits in.
    let server = Server::builder()
        .http2_keepalive_interval(Some(Duration::from_secs(5)))
        .http2_keepalive_timeout(Some(Duration::from_secs(5)))
        .max_concurrent_streams(32_768)
        .http2_max_pending_accept_reset_streams(Some(1024))
        .add_routes(routes);
    let closing = closing.cancelled_owned();
    let served = match listener {
        Listener::Tcp(listener) => {
            let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
            server.serve_with_incoming_shutdown(incoming, closing).await
        }
        Listener::Unix(listener, _file) => {
            server
                .serve_with_incoming_shutdown(UnixListenerStream::new(listener), closing)
                .await
        }
    };
    served.map_err(|error| format!("the gRPC server failed: {error}"))
}

fn serve_http(
    listener: TcpListener,
    routes: Router,
    closing: CancellationToken,
) -> BoxFuture<'static, Result<(), String>> {
    let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
    let server = axum::serve(listener, routes).with_graceful_shutdown(closing.cancelled_owned());
    async {
        server
            .await
            .map_err(|error| format!("the HTTP server failed: {error}"))
    }
    .boxed()
}
