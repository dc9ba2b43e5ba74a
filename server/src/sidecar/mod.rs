//! A running sidecar: its services on its sockets, until it is told to stop.

mod connection;
mod health;
mod listen;

use std::time::Duration;

use axum::Router;
use leasegate_proto::FILE_DESCRIPTOR_SET;
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_health::pb::health_server::HealthServer;
use tonic_health::server::{HealthReporter, HealthService};

use self::connection::{Connections, Protocol};
use self::health::Health;
pub use self::listen::{Address, Listener};
use crate::access::Gate;
use crate::error::Failure;
use crate::lease::{LeaseServer, Leases};

/// How long calls under way may take to finish once the sidecar is told to stop.
const DRAIN_LIMIT: Duration = Duration::from_secs(8);

pub struct Sidecar {
    pub leases: Leases,
    /// gRPC services beside leases, health and reflection.
    pub grpc: Routes,
    /// HTTP routes beside the probes.
    pub http: Router,
    pub gate: Gate,
    pub grpc_listeners: Vec<Listener>,
    pub http_listener: Listener,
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
            )))
            .prepare()
            .into_axum_router();
        let http = self.http.merge(health.routes(&self.leases)).with_state(());
        let connections = Connections::new(self.gate);
        for listener in self.grpc_listeners {
            connections.serve(listener, Protocol::Grpc, grpc.clone());
        }
        connections.serve(self.http_listener, Protocol::Http, http);
        on_ready();

        // Behind one address, a caller stays with this sidecar for as long as its connection lasts.
        let shed = |cause: &str| {
            self.leases.end_watches(&Failure::unavailable(cause));
            connections.shed();
        };
        tokio::select! {
            () = stop => {}
            _ = health.follow(&self.leases, shed) => {}
        }
        tracing::info!("stopping; leases stay held");
        self.leases.drain();
        health.update(&self.leases).await;
        health.close().await;
        let closed = tokio::time::timeout(DRAIN_LIMIT, connections.close());
        if closed.await.is_err() {
            tracing::warn!("closing the connections that were still busy after {DRAIN_LIMIT:?}");
        }
        Ok(())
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
