//! Spans and counts for REST requests. No header, query or body is recorded, since any of them may
//! hold a secret.

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use http::StatusCode;
use leasegate_client::trace::traceparent;
use tokio::time::Instant;
use tracing::field::Empty;
use tracing::{Instrument, Span};

use crate::telemetry::metrics::{By, METRICS};
use crate::telemetry::trace;

/// Serves a client's request, which has this method and pattern if it is for a known route.
pub async fn serve(
    route: Option<(&'static str, &'static str)>,
    count: &By<3>,
    request: Request,
    next: Next,
) -> Response {
    let (method, route) = route.unwrap_or(("other", "other"));
    let span = tracing::info_span!(
        "rest",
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
    count.get_or_create(&labels).inc();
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
