//! A span and a count for each of Paimon's requests.

use axum::Router;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::Response;

use super::route::Matched;
use crate::rest::observe::serve;
use crate::telemetry::metrics::METRICS;

pub fn observed(router: Router) -> Router {
    router.route_layer(from_fn(paimon_request))
}

async fn paimon_request(request: Request, next: Next) -> Response {
    let matched = Matched::find(request.method().as_str(), request.uri().path());
    let route = (matched.ok().flatten()).map(|it| (it.spec.method, it.spec.pattern));
    serve(route, &METRICS.paimon_requests, request, next).await
}
