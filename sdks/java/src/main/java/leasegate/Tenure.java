package leasegate;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;

/** A deadline that moves forward until the lease ends, and never after. Any thread may ask. */
final class Tenure {
  /** What depends on it runs under this object's lock, and must not block. */
  final CompletableFuture<Ended> ending = new CompletableFuture<>();

  private final LongSupplier clock;
  private long deadline;
  private Ended ended;
  private Renewal latest;

  Tenure(LongSupplier clock, long sent, long validFor) {
    this.clock = clock;
    deadline = deadline(sent, validFor);
  }

  /**
   * A sidecar starts its count after the send. The margin is for two clocks that each run 1% off,
   * and for timers.
   */
  static long deadline(long sent, long validFor) {
    return sent + validFor - validFor / 50 - 10 * Clock.MILLISECOND;
  }

  /** How the lease ended by the clock at this moment, or null if it is held. */
  synchronized Ended look() {
    if (ended == null && clock.getAsLong() >= deadline) {
      finish(Ended.EXPIRED);
    }
    return ended;
  }

  /** The first ending stands. */
  synchronized Ended end(Ended why) {
    if (look() == null) {
      finish(why);
    }
    return ended;
  }

  synchronized void confirm(long sent, long validFor) {
    if (look() == null) {
      deadline = Math.max(deadline, deadline(sent, validFor));
      publish(null);
    }
  }

  synchronized void publish(LeasegateException error) {
    latest = new Renewal(remaining(), error, null);
    notifyAll();
  }

  synchronized long remaining() {
    return look() == null ? Math.max(deadline - clock.getAsLong(), 0) : 0;
  }

  /** It keeps its own watch on the deadline, so it does not depend on the scheduler. */
  synchronized Renewal after(Renewal seen) throws InterruptedException {
    while (look() == null && latest == seen) {
      TimeUnit.NANOSECONDS.timedWait(this, Math.min(remaining(), Clock.SECOND));
    }
    return ended == null ? latest : new Renewal(0, null, ended);
  }

  private void finish(Ended why) {
    ended = why;
    notifyAll();
    ending.complete(why);
  }
}
