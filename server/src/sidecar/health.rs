//! Whether the sidecar can serve, for gRPC health and for `/readyz`.

use std::time::Duration;

use axum::extract::State;
use axum::routing::get;
use axum::{Extension, Router};
use http::StatusCode;
use tokio::sync::watch;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use crate::access::{Caller, PROBES};
use crate::lease::Leases;

const INTERVAL: Duration = Duration::from_millis(500);
/// The empty name stands for the whole server.
const SERVICES: [&str; 3] = [
    "",
    "leasegate.v1.LeaseService",
    "leasegate.v1.MetadataService",
];

#[derive(Clone)]
pub struct Health {
    /// Why the sidecar cannot serve, if it cannot.
    trouble: watch::Sender<Option<String>>,
    reporter: HealthReporter,
}

impl Health {
    pub fn new(reporter: HealthReporter) -> Self {
        let trouble = watch::Sender::new(None);
        Self { trouble, reporter }
    }

    pub async fn update(&self, leases: &Leases) {
        let trouble = leases.probe().await.err().map(|failure| failure.message);
        let status = match trouble {
            None => ServingStatus::Serving,
            Some(_) => ServingStatus::NotServing,
        };
        let before = self.trouble.send_replace(trouble.clone());
        match (&before, &trouble) {
            (None, Some(cause)) => tracing::warn!(cause, "not ready"),
            (Some(_), None) => tracing::info!("ready again"),
            _ => return,
        }
        self.report(status).await;
    }

    pub async fn report(&self, status: ServingStatus) {
        for service in SERVICES {
            self.reporter.set_service_status(service, status).await;
        }
    }

    /// Ends the health watches, which would otherwise hold up the drain.
    pub async fn close(&self) {
        for service in SERVICES {
            self.reporter.clone().clear_service_status(service).await;
        }
    }

    pub async fn follow(&self, leases: &Leases) -> ! {
        loop {
            tokio::time::sleep(INTERVAL).await;
            self.update(leases).await;
        }
    }

    /// `/healthz` ignores the store: restarting a sidecar does not mend etcd.
    pub fn routes(&self) -> Router {
        let ready = async |State(health): State<Self>, caller: Option<Extension<Caller>>| {
            let text = match (&*health.trouble.borrow(), caller) {
                (None, _) => return (StatusCode::OK, "ready\n".to_owned()),
                (Some(cause), Some(_)) => format!("{cause}\n"),
                // The cause names etcd's members.
                (Some(_), None) => "not ready\n".to_owned(),
            };
            (StatusCode::SERVICE_UNAVAILABLE, text)
        };
        Router::new()
            .route(PROBES[0], get(async || "alive\n"))
            .route(PROBES[1], get(ready))
            .with_state(self.clone())
    }
}
