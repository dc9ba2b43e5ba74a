//! A span and a count for each of Paimon's requests.

use axum::Router;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use tracing::Instrument;
use tracing::field::Empty;

use super::route::Matched;
use crate::rest::observe::answered;
use crate::telemetry::metrics::METRICS;
use crate::telemetry::trace;

pub fn observed(router: Router) -> Router {
    router.route_layer(from_fn(paimon_request))
}

async fn paimon_request(request: Request, next: Next) -> Response {
    let matched = Matched::find(request.method().as_str(), request.uri().path());
    let (method, route) = match &matched {
        Ok(Some(matched)) => (matched.spec.method, matched.spec.pattern),
        _ => ("other", "other"),
    };
    let span = tracing::info_span!(
        "paimon",
        otel.name = format!("{method} {route}"),
        otel.kind = "server",
        url.path = trace::clip(request.uri().path()),
        http.response.status_code = Empty,
    );
    trace::continue_request(&span, request.headers());
    let response = next.run(request).instrument(span.clone()).await;
    let labels = [
        ("method", method),
        ("route", route),
        ("status", answered(&span, response.status())),
    ];
    METRICS.paimon_requests.get_or_create(&labels).inc();
    response
}
