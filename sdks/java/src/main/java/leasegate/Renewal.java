package leasegate;

import java.time.Duration;
import java.util.Optional;

/** One event of {@link Renewals}: a renewal, a failed attempt, or the lease's end. */
public final class Renewal {
  private final Duration remaining;
  private final LeasegateException error;
  private final Ended ended;

  Renewal(long remaining, LeasegateException error, Ended ended) {
    this.remaining = Duration.ofNanos(remaining);
    this.error = error;
    this.ended = ended;
  }

  /** For how long the lease was then safe. */
  public Duration remaining() {
    return remaining;
  }

  /** Why an attempt failed. The lease is still held, and another attempt follows. */
  public Optional<LeasegateException> error() {
    return Optional.ofNullable(error);
  }

  /** How the lease ended. It is present in the last event, and in no other. */
  public Optional<Ended> ended() {
    return Optional.ofNullable(ended);
  }

  @Override
  public String toString() {
    if (ended != null) {
      return "ended: " + ended.description;
    }
    return error == null ? "renewed for " + remaining : "retrying: " + error.getMessage();
  }
}
