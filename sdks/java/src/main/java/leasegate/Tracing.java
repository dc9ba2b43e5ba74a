package leasegate;

import io.opentelemetry.api.trace.propagation.W3CTraceContextPropagator;
import io.opentelemetry.context.Context;
import java.util.HashMap;
import java.util.Map;

/** The caller's W3C trace context, if the program uses OpenTelemetry. */
final class Tracing {
  private static volatile boolean isAbsent;

  private Tracing() {}

  /** {@code traceparent} and {@code tracestate}, or nothing. */
  static Map<String, String> current() {
    try {
      return isAbsent ? Map.of() : Present.current();
    } catch (NoClassDefFoundError absent) {
      isAbsent = true;
      return Map.of();
    }
  }

  /** A class of its own, which cannot be loaded without OpenTelemetry. */
  private static final class Present {
    static Map<String, String> current() {
      Map<String, String> trace = new HashMap<>();
      W3CTraceContextPropagator.getInstance().inject(Context.current(), trace, Map::put);
      return trace;
    }
  }
}
