package leasegate;

import io.grpc.ChannelCredentials;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.UnaryOperator;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import leasegate.LeasegateException.Invalid;

/** How to reach the sidecars: from a builder's values, or else from the LEASEGATE_* variables. */
final class Settings {
  private static final Pattern DURATION =
      Pattern.compile("\\G(\\d{1,9}(?:\\.\\d+)?) *([a-zA-Z]+) *");
  private static final Map<String, Long> UNITS =
      Map.of(
          "ms|msecs?|millis(econds?)?",
          Clock.MILLISECOND,
          "s|secs?|seconds?",
          Clock.SECOND,
          "m|mins?|minutes?",
          60 * Clock.SECOND,
          "h|hrs?|hours?",
          3600 * Clock.SECOND);

  final List<Address> addresses = new ArrayList<>();
  final long timeout;

  /** Null if there is no token. */
  final String authorization;

  /** The keys of {@code given} are the variables' names without their prefix. */
  Settings(Map<String, String> given, UnaryOperator<String> environment) {
    UnaryOperator<String> variable = name -> bare(environment.apply("LEASEGATE_" + name));
    UnaryOperator<String> setting =
        name -> given.containsKey(name) ? given.get(name) : variable.apply(name);
    timeout = nanos("the timeout", Objects.requireNonNullElse(setting.apply("TIMEOUT"), "5s"));
    boolean hasToken = given.containsKey("AUTH_TOKEN") || given.containsKey("AUTH_TOKEN_FILE");
    UnaryOperator<String> secrets = hasToken ? given::get : variable;
    authorization = bearer(secrets.apply("AUTH_TOKEN"), secrets.apply("AUTH_TOKEN_FILE"));
    ChannelCredentials tls =
        Tls.of(setting.apply("CA"), setting.apply("CLIENT_CERT"), setting.apply("CLIENT_KEY"));
    for (String name :
        Objects.requireNonNullElse(setting.apply("ENDPOINT"), "127.0.0.1:7420").split(",")) {
      if (!name.isBlank()) {
        addresses.add(new Address(name.strip(), tls));
      }
    }
    if (addresses.isEmpty()) {
      throw new Invalid("no endpoint was given");
    }
  }

  /**
   * Without the blanks and the quotes that an environment file leaves on a value. Null if nothing
   * is left.
   */
  static String bare(String value) {
    String text = value == null ? "" : value.strip().replaceAll("^([\"'])(.*)\\1$", "$2").strip();
    return text.isEmpty() ? null : text;
  }

  /** Reads {@code 300ms}, {@code 1m 30s} or {@code 5 Minutes}. A lone M could be months. */
  static long nanos(String name, String text) {
    Matcher part = DURATION.matcher(text);
    double total = 0;
    int end = 0;
    while (part.find()) {
      String unit = part.group(2);
      Optional<String> known =
          UNITS.keySet().stream().filter(unit.toLowerCase(Locale.ROOT)::matches).findAny();
      if (known.isEmpty() || unit.equals("M")) {
        break;
      }
      total += Double.parseDouble(part.group(1)) * UNITS.get(known.get());
      end = part.end();
    }
    if (end == 0 || end < text.length()) {
      throw new Invalid(
          name + " is " + Lease.quote(text) + ": write a duration as 300ms, 10s or 5m");
    }
    return Clock.nanos(name, Duration.ofNanos((long) total));
  }

  private static String bearer(String token, String file) {
    if (token != null && file != null) {
      throw new Invalid("there is both an auth token and an auth token file: give one");
    }
    String secret = file == null ? token : read(file);
    if (secret != null && !secret.strip().matches("[ -~]+")) {
      throw new Invalid(
          (file == null ? "the auth token" : file)
              + " must hold the secret alone, as one line of ASCII");
    }
    return secret == null ? null : "Bearer " + secret.strip();
  }

  static String home(String path) {
    return path.startsWith("~/") ? System.getProperty("user.home") + path.substring(1) : path;
  }

  static String read(String file) {
    try {
      return Files.readString(Path.of(home(file))).replaceFirst("^\uFEFF", "");
    } catch (IOException | InvalidPathException error) {
      throw new Invalid(file + " cannot be read: " + error);
    }
  }
}
