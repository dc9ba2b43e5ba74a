//! Spans and counts for metadata calls, REST requests and requests to the upstream. No header,
//! query or body is recorded, since any of them may hold a secret.

use axum::Router;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use http::{HeaderMap, StatusCode};
use leasegate_client::trace::traceparent;
use tokio::time::Instant;
use tonic::Code;
use tonic::service::Routes;
use tracing::field::Empty;
use tracing::{Instrument, Span};

use super::metrics::METRICS;
use super::trace;
use crate::paimon::route::Matched;

const METADATA_SERVICE: &str = "/leasegate.v1.MetadataService/";
const METADATA_CALLS: [&str; 8] = [
    "Create",
    "Get",
    "Alter",
    "Rename",
    "Drop",
    "ListChildren",
    "History",
    "Import",
];

/// Observes `MetadataService`, which must already be among the routes.
pub fn metadata(routes: Routes) -> Routes {
    routes
        .into_axum_router()
        .layer(from_fn(metadata_call))
        .into()
}

/// Observes the routes under `/v1/`.
pub fn paimon(router: Router) -> Router {
    router.route_layer(from_fn(paimon_request))
}

fn continue_from(span: &Span, headers: &HeaderMap) {
    if !span.is_disabled() {
        let sent = headers
            .get(trace::HEADER)
            .and_then(|value| value.to_str().ok());
        trace::continue_from(span, sent.and_then(trace::parse));
    }
}

async fn metadata_call(request: Request, next: Next) -> Response {
    let name = request.uri().path().strip_prefix(METADATA_SERVICE);
    let Some(call) = METADATA_CALLS.into_iter().find(|call| Some(*call) == name) else {
        return next.run(request).await;
    };
    let span = tracing::info_span!(
        "metadata",
        otel.name = format!("MetadataService/{call}"),
        otel.kind = "server"
    );
    continue_from(&span, request.headers());
    let response = next.run(request).instrument(span.clone()).await;
    // A unary call that fails has no body, so its status is among the headers.
    let status = response.headers().get("grpc-status");
    let code = status.map_or(Code::Ok, |status| Code::from_bytes(status.as_bytes()));
    let outcome = match code {
        Code::Ok => "ok",
        Code::Aborted => "conflict",
        Code::NotFound | Code::AlreadyExists | Code::FailedPrecondition => "refused",
        Code::InvalidArgument | Code::OutOfRange => "invalid",
        Code::Unauthenticated | Code::PermissionDenied => "denied",
        _ => {
            trace::fail(&span, code);
            "failed"
        }
    };
    trace::outcome(&span, outcome);
    METRICS
        .metadata_calls
        .get_or_create(&[("call", call), ("outcome", outcome)])
        .inc();
    response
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
    continue_from(&span, request.headers());
    let response = next.run(request).instrument(span.clone()).await;
    let labels = [
        ("method", method),
        ("route", route),
        ("status", answered(&span, response.status())),
    ];
    METRICS.paimon_requests.get_or_create(&labels).inc();
    response
}

/// Sends a request to the upstream catalog, which continues the trace from this span.
pub async fn send_upstream(request: reqwest::RequestBuilder) -> reqwest::Result<reqwest::Response> {
    let (client, request) = request.build_split();
    let mut request = request?;
    let span = tracing::info_span!(
        "upstream",
        otel.kind = "client",
        http.request.method = trace::clip(request.method().as_str()),
        url.path = trace::clip(request.url().path()),
        http.response.status_code = Empty,
    );
    // Without tracing, the caller's own header goes on unchanged.
    if let (false, Ok(value)) = (span.is_disabled(), traceparent(&span).parse()) {
        request.headers_mut().insert(trace::HEADER, value);
    }
    let sent = Instant::now();
    let answer = client.execute(request).instrument(span.clone()).await;
    let status = match &answer {
        Ok(answer) => answered(&span, answer.status()),
        Err(_) => {
            trace::fail(&span, "no answer");
            "none"
        }
    };
    METRICS
        .upstream_requests
        .get_or_create(&[("status", status)])
        .observe(sent.elapsed().as_secs_f64());
    answer
}

/// Notes a status in the span, and gives its label.
fn answered(span: &Span, status: StatusCode) -> &'static str {
    span.record("http.response.status_code", i64::from(status.as_u16()));
    match status.as_u16() {
        ..=299 => "2xx",
        300..=399 => "3xx",
        400..=499 => "4xx",
        // Clients ask for optional features, and expect this answer.
        501 => "501",
        _ => {
            trace::fail(span, status);
            "5xx"
        }
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use prost_types::FileDescriptorSet;

    #[test]
    fn every_metadata_call_is_observed() {
        let set = FileDescriptorSet::decode(leasegate_proto::FILE_DESCRIPTOR_SET).unwrap();
        let mut services = set.file.iter().flat_map(|file| &file.service);
        let service = services
            .find(|service| service.name() == "MetadataService")
            .unwrap();
        for method in &service.method {
            assert!(
                super::METADATA_CALLS.contains(&method.name()),
                "{}",
                method.name()
            );
        }
    }
}
