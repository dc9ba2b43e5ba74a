"""The caller's W3C trace context, if the program uses OpenTelemetry."""

import sys

Trace = dict[str, str]


def current() -> Trace:
    """`traceparent` and `tracestate`. The scheduler runs each call in a copy of its caller's context."""
    trace: Trace = {}
    if "opentelemetry.trace" in sys.modules:
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(trace)
    return trace
