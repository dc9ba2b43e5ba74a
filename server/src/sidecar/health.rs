//! Whether the sidecar can serve, for gRPC health and for the HTTP probes.

use std::time::Duration;

use axum::routing::get;
use axum::{Extension, Router};
use http::StatusCode;
use tokio::sync::watch;
use tokio::time::Instant;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use crate::access::{Caller, PROBES};
use crate::lease::Leases;

const INTERVAL: Duration = Duration::from_millis(500);
/// Longer than an election, and than the store waits for one.
const SHED_AFTER: Duration = Duration::from_secs(8);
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

    /// Calls `shed` now and then while the sidecar has been unable to serve for a while.
    pub async fn follow(&self, leases: &Leases, shed: impl Fn(&str)) -> ! {
        let mut calm = Instant::now();
        loop {
            tokio::time::sleep(INTERVAL).await;
            self.update(leases).await;
            match &*self.trouble.borrow() {
                Some(_) if calm.elapsed() < SHED_AFTER => continue,
                Some(cause) => shed(cause),
                None => {}
            }
            calm = Instant::now();
        }
    }

    /// Only `/readyz` heeds an outage of the store: neither a restart nor another pod mends etcd.
    pub fn routes(&self, leases: &Leases) -> Router {
        let probe = |word: &'static str, trouble: fn(&Self, &Leases) -> Option<String>| {
            let (health, leases) = (self.clone(), leases.clone());
            get(async move |caller: Option<Extension<Caller>>| {
                let text = match (trouble(&health, &leases), caller) {
                    (None, _) => return (StatusCode::OK, format!("{word}\n")),
                    (Some(cause), Some(_)) => format!("{cause}\n"),
                    // The cause names etcd's members.
                    (Some(_), None) => format!("not {word}\n"),
                };
                (StatusCode::SERVICE_UNAVAILABLE, text)
            })
        };
        let [alive, ready, serving] = PROBES;
        Router::new()
            .route(
                alive,
                probe("alive", |_, leases| {
                    Some(leases.stopped().filter(|it| it.restart_is_safe)?.reason)
                }),
            )
            .route(
                ready,
                probe("ready", |health, _| health.trouble.borrow().clone()),
            )
            .route(
                serving,
                probe("serving", |_, leases| Some(leases.stopped()?.reason)),
            )
    }
}
