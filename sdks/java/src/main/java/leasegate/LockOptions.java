package leasegate;

import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import leasegate.LeasegateException.Invalid;

/** A lock plug-in's own settings, among those of Hudi or Paimon. */
final class LockOptions {
  private static final List<String> NAMES =
      List.of(
          "ttl",
          "endpoint",
          "timeout",
          "auth-token",
          "auth-token-file",
          "ca",
          "client-cert",
          "client-key");

  final Duration ttl;
  private final Map<String, String> given = new HashMap<>();

  LockOptions(String prefix, Map<?, ?> all) {
    all.forEach(
        (key, value) -> {
          if (key.toString().startsWith(prefix)) {
            String name =
                key.toString()
                    .substring(prefix.length())
                    .toLowerCase(Locale.ROOT)
                    .replace('_', '-');
            if (!NAMES.contains(name)) {
              throw new Invalid(
                  Lease.quote(key.toString())
                      + " is no setting: after "
                      + prefix
                      + " comes one of "
                      + NAMES);
            }
            given.compute(name, (same, earlier) -> Settings.bare(value.toString()));
          }
        });
    ttl = Duration.ofNanos(Settings.nanos(prefix + "ttl", given.getOrDefault("ttl", "30s")));
  }

  Client connect() {
    Client.Builder builder = Client.builder();
    given.forEach(
        (name, value) -> builder.set(name.toUpperCase(Locale.ROOT).replace('-', '_'), value));
    return builder.build();
  }
}
