//! W3C trace context, read from the caller's own `tracing` subscriber. Shared with the sidecar.

use opentelemetry::trace::TraceContextExt;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The span's `traceparent`, or an empty string if it is not part of a trace.
pub fn traceparent(span: &Span) -> String {
    if span.is_none() {
        return String::new();
    }
    let context = span.context();
    let span = context.span();
    let ids = span.span_context();
    if !ids.is_valid() {
        return String::new();
    }
    let sampled = u8::from(ids.is_sampled());
    format!("00-{}-{}-{sampled:02x}", ids.trace_id(), ids.span_id())
}

/// The span's `tracestate`, which is mostly empty.
pub(crate) fn tracestate(span: &Span) -> String {
    match span.is_none() {
        true => String::new(),
        false => span.context().span().span_context().trace_state().header(),
    }
}
