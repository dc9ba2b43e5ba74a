package leasegate;

import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.IntFunction;
import leasegate.LeasegateException.Refused;
import leasegate.LeasegateException.Unavailable;
import leasegate.LeasegateException.Unknown;

/**
 * Tries a call on one sidecar after another. Once an attempt is in doubt, every error is unknown.
 */
final class Failover<T> {
  private final Core core;
  private final IntFunction<CompletableFuture<Answer<T>>> attempt;
  private final CompletableFuture<Answer<T>> outcome = new CompletableFuture<>();
  private final int first;
  private final int count;
  private final long giveUp;

  /** A sidecar that says "etcd is down" tells more than another that refuses the connection. */
  private final Map<Integer, String> causes = new TreeMap<>();

  private CompletableFuture<Answer<T>> underWay;
  private String doubt;
  private long tried;

  private Failover(Core core, long waitsUntil, IntFunction<CompletableFuture<Answer<T>>> attempt) {
    this.core = core;
    this.attempt = attempt;
    first = core.preferred;
    count = core.settings.addresses.size();
    giveUp = Math.max(waitsUntil, Clock.now()) + core.settings.timeout;
  }

  static <T> CompletableFuture<Answer<T>> start(
      Core core, long waitsUntil, IntFunction<CompletableFuture<Answer<T>>> attempt) {
    Failover<T> failover = new Failover<>(core, waitsUntil, attempt);
    failover.next();
    failover.outcome.whenComplete((answer, error) -> failover.underWay.cancel(false));
    return failover.outcome;
  }

  private void next() {
    if (outcome.isDone()) {
      return;
    }
    int endpoint = (int) ((first + tried++) % count);
    underWay = new CompletableFuture<>();
    underWay.whenComplete(
        (answer, error) -> {
          if (error != null) {
            failed(endpoint, error);
            return;
          }
          if (tried > 1) {
            core.preferred = endpoint;
          }
          answer.isAfterDoubt = doubt != null;
          outcome.complete(answer);
        });
    Scheduler.start(underWay, () -> attempt.apply(endpoint));
  }

  private void failed(int endpoint, Throwable error) {
    boolean mayPass = error instanceof Unavailable || error instanceof Unknown;
    // A sidecar makes sure that no copy of a write that it refuses can be applied later.
    if (error instanceof Refused || (!mayPass && doubt == null)) {
      outcome.completeExceptionally(error);
      return;
    }
    String cause = core.settings.addresses.get(endpoint).name + ": " + error.getMessage();
    if (error instanceof Unknown) {
      doubt = cause;
    } else {
      causes.put(endpoint, cause);
    }
    if (!mayPass || (tried >= count && Clock.now() >= giveUp)) {
      String all = String.join("; ", causes.values());
      outcome.completeExceptionally(
          doubt == null
              ? new Unavailable(all)
              : new Unknown(all.isEmpty() ? doubt : doubt + "; also " + all));
      return;
    }
    long pause = tried % count == 0 ? (10 * Clock.MILLISECOND) << Math.min(tried / count, 5) : 0;
    core.scheduler.after(jitter(pause), this::next);
  }

  static long jitter(long pause) {
    return (long) (pause * ThreadLocalRandom.current().nextDouble(0.5, 1));
  }
}
