//! Places spans in traces. A `traceparent`, whether sent or stored, is a caller's text: it is only
//! ever used as the ids that it parses to.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};

use opentelemetry::Context;
use opentelemetry::propagation::{Extractor, TextMapPropagator};
use opentelemetry::trace::{SpanContext, Status, TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

pub const HEADER: &str = "traceparent";
pub const STATE_HEADER: &str = "tracestate";
/// As much as the specification asks to be passed on.
const LONGEST_STATE: usize = 512;
/// Version 00 has 55 bytes, and later ones may add to them.
const LONGEST_TRACEPARENT: usize = 256;
/// Spans are made before a call is validated, and a collector refuses a batch that is too large.
const LONGEST_ATTRIBUTE: usize = 1024;

static ON: AtomicBool = AtomicBool::new(false);

tokio::task_local! {
    static QUIET: ();
}

/// Marks a trace that began here, because its caller sent no context.
#[derive(Debug)]
struct Unparented;

pub(super) fn switch_on() {
    ON.store(true, Ordering::Relaxed);
}

/// Whether spans are exported.
pub fn is_on() -> bool {
    ON.load(Ordering::Relaxed)
}

/// Whether the running code is part of a trace.
pub fn is_active() -> bool {
    is_on() && QUIET.try_with(|()| ()).is_err() && Context::map_current(Context::has_active_span)
}

/// Keeps the store calls of `work` out of the trace, for what repeats without end.
pub fn quietly<F: Future>(work: F) -> impl Future<Output = F::Output> {
    QUIET.scope((), work)
}

/// Continues the trace that a request brings, if it brings one.
pub fn continue_request(span: &Span, headers: &http::HeaderMap) {
    if !span.is_disabled() {
        continue_from(span, Sent::in_headers(headers).parse());
    }
}

/// A remote caller's trace context. Either part may be empty.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sent<'a> {
    pub parent: &'a str,
    pub state: &'a str,
}

impl<'a> Sent<'a> {
    pub fn in_headers(headers: &'a http::HeaderMap) -> Self {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let [parent, state] = [HEADER, STATE_HEADER].map(|name| text(name).unwrap_or_default());
        Self { parent, state }
    }

    pub fn parse(self) -> Option<SpanContext> {
        let ids = parse(self.parent)?;
        let members = self
            .state
            .split(',')
            .map(str::trim)
            .filter(|it| !it.is_empty());
        let state = (self.state.len() <= LONGEST_STATE).then(|| Vec::from_iter(members).join(","));
        let state = state.and_then(|it| it.parse().ok()).unwrap_or_default();
        let (trace, span, flags) = (ids.trace_id(), ids.span_id(), ids.trace_flags());
        Some(SpanContext::new(trace, span, flags, true, state))
    }
}

pub fn parse(traceparent: &str) -> Option<SpanContext> {
    struct Only<'a>(&'a str);
    impl Extractor for Only<'_> {
        fn get(&self, key: &str) -> Option<&str> {
            (key == HEADER).then_some(self.0)
        }

        fn keys(&self) -> Vec<&str> {
            vec![HEADER]
        }
    }
    if traceparent.is_empty() || traceparent.len() > LONGEST_TRACEPARENT {
        return None;
    }
    let context =
        TraceContextPropagator::new().extract_with_context(&Context::new(), &Only(traceparent));
    Some(context.span().span_context().clone()).filter(SpanContext::is_valid)
}

/// Puts a span that has not been entered under `parent`, or makes it the start of a trace.
pub fn continue_from(span: &Span, parent: Option<SpanContext>) {
    let _ = span.set_parent(match parent {
        Some(parent) => Context::new().with_remote_span_context(parent),
        None => Context::new().with_value(Unparented),
    });
}

/// Ties a span that has not been entered to the trace in which its lease was acquired. It moves
/// there, unless the caller asked for a trace of its own; either way, a link leads to the other.
pub fn join_lease(span: &Span, stored: &str) {
    if span.is_disabled() {
        return;
    }
    let current = Context::current();
    let request = current.span().span_context().clone();
    let Some(lease) = parse(stored).filter(|lease| lease.trace_id() != request.trace_id()) else {
        return;
    };
    if current.get::<Unparented>().is_some() {
        Span::current().add_link(lease.clone());
        span.add_link(request);
        continue_from(span, Some(lease));
    } else {
        span.add_link(lease);
    }
}

pub fn link(span: &Span, traceparent: &str) {
    if let Some(other) = parse(traceparent) {
        span.add_link(other);
    }
}

/// Gives the span its `outcome`.
pub fn outcome(span: &Span, outcome: &'static str) {
    if !span.is_disabled() {
        span.set_attribute("outcome", outcome);
    }
}

pub fn fail(span: &Span, cause: impl Display) {
    if !span.is_disabled() {
        span.set_status(Status::error(clip(&cause.to_string()).to_owned()));
    }
}

/// A caller's text, short enough for an attribute.
pub fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(LONGEST_ATTRIBUTE)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_well_formed_traceparent_gives_ids() {
        let (trace, span) = ("0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331");
        let parsed = parse(&format!("00-{trace}-{span}-01")).unwrap();
        assert_eq!(parsed.trace_id().to_string(), trace);
        for bad in [
            String::new(),
            "00-\"><script>-x-01".into(),
            format!("00-{}-{span}-01", "0".repeat(32)),
            format!("00-{}-{span}-01", "é".repeat(16)),
            format!("01-{trace}-{span}-01-{}", "x".repeat(1000)),
        ] {
            assert_eq!(parse(&bad), None, "{bad}");
        }
    }
}
