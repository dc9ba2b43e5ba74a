import io.opentelemetry.api.trace.Span;
import io.opentelemetry.context.Scope;
import io.opentelemetry.exporter.otlp.http.trace.OtlpHttpSpanExporter;
import io.opentelemetry.sdk.trace.SdkTracerProvider;
import io.opentelemetry.sdk.trace.export.SimpleSpanProcessor;
import java.time.Duration;
import leasegate.Acquire;
import leasegate.Client;
import leasegate.EntityPath;
import leasegate.Guard;

/** Does what traced.py does. */
final class Traced {
  @SuppressWarnings("try")
  public static void main(String[] args) throws InterruptedException {
    var exporter =
        SimpleSpanProcessor.create(OtlpHttpSpanExporter.builder().setEndpoint(args[0]).build());
    try (SdkTracerProvider provider =
        SdkTracerProvider.builder().addSpanProcessor(exporter).build()) {
      Span span = provider.get("writer").spanBuilder("job").startSpan();
      try (Scope scope = span.makeCurrent();
          Client client = Client.builder().build();
          Guard guard = client.acquire(Acquire.of("orders").ttl(Duration.ofSeconds(6)))) {
        guard.renewals().next();
        client.metadata().create(EntityPath.of("table", "orders"), new byte[0]);
      }
      span.end();
      System.out.println(span.getSpanContext().getTraceId());
    }
  }
}
