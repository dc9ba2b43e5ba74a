"""Holds a lease inside a span, which it reports to the URL in its argument. Prints the trace's id."""

import sys

import leasegate
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(sys.argv[1])))
with leasegate.Client() as client, provider.get_tracer("writer").start_as_current_span("job") as span:
    with client.acquire("orders", ttl=6) as guard:
        next(guard.renewals())
        client.metadata.create("table:orders")
print(f"{span.get_span_context().trace_id:032x}")
