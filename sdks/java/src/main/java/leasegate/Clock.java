package leasegate;

import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.OptionalLong;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import leasegate.LeasegateException.Invalid;

/**
 * The clock that deadlines are read from, in nanoseconds.
 *
 * <p>{@code System.nanoTime} stops during a suspend. The time of day does not, so a jump between
 * the two is the sign to ask Linux's {@code /proc/uptime}, which counts suspended time and which
 * nobody can set.
 */
final class Clock {
  static final long MILLISECOND = 1_000_000;
  static final long SECOND = 1000 * MILLISECOND;

  /** Stands in for anything longer, such as a wait without end. */
  private static final Duration CENTURY = Duration.ofDays(100 * 365);

  private static final long UPTIME_STEP = 10 * MILLISECOND;
  private static final Clock SYSTEM =
      new Clock(System::nanoTime, () -> System.currentTimeMillis() * MILLISECOND, Clock::uptime);

  private final LongSupplier awake;
  private final LongSupplier timeOfDay;
  private final Supplier<OptionalLong> uptime;
  private final long origin;
  private final OptionalLong uptimeAtOrigin;
  private long skew;
  private long suspended;

  Clock(LongSupplier awake, LongSupplier timeOfDay, Supplier<OptionalLong> uptime) {
    this.awake = awake;
    this.timeOfDay = timeOfDay;
    this.uptime = uptime;
    uptimeAtOrigin = uptime.get();
    origin = awake.getAsLong();
    skew = timeOfDay.getAsLong();
  }

  static long now() {
    return SYSTEM.read();
  }

  synchronized long read() {
    long elapsed = awake.getAsLong() - origin;
    long skewNow = timeOfDay.getAsLong() - elapsed;
    if (uptimeAtOrigin.isPresent() && Math.abs(skewNow - skew) > 5 * MILLISECOND) {
      OptionalLong up = uptime.get();
      elapsed = awake.getAsLong() - origin;
      if (up.isPresent()) {
        // Rounded up: a clock that is ahead only gives a lease up early.
        suspended =
            Math.max(
                suspended, up.getAsLong() + UPTIME_STEP - uptimeAtOrigin.getAsLong() - elapsed);
        skew = skewNow;
      }
    }
    return elapsed + suspended;
  }

  static OptionalLong uptime() {
    // Unlike a channel, this stream is not closed by an interrupt.
    try (InputStream file = new FileInputStream("/proc/uptime")) {
      String seconds = new String(file.readAllBytes(), StandardCharsets.US_ASCII).split(" ")[0];
      return OptionalLong.of(Math.round(Double.parseDouble(seconds) * SECOND));
    } catch (IOException | NumberFormatException absent) {
      return OptionalLong.empty();
    }
  }

  static long nanos(String name, Duration duration) {
    if (duration.isNegative()) {
      throw new Invalid(name + " is " + duration + ", which is below zero");
    }
    return (duration.compareTo(CENTURY) < 0 ? duration : CENTURY).toNanos();
  }

  static long nanos(com.google.protobuf.Duration wire) {
    return wire.getSeconds() * SECOND + wire.getNanos();
  }

  static com.google.protobuf.Duration toWire(long nanos) {
    return com.google.protobuf.Duration.newBuilder()
        .setSeconds(nanos / SECOND)
        .setNanos((int) (nanos % SECOND))
        .build();
  }
}
