package leasegate;

import java.util.ArrayList;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import leasegate.LeasegateException.Unavailable;
import leasegate.v1.LeaseOuterClass.ReleaseRequest;
import leasegate.v1.LeaseOuterClass.RenewRequest;
import leasegate.v1.LeaseOuterClass.SessionRequest;
import leasegate.v1.LeaseOuterClass.SessionResponse;

/**
 * Keeps the leases of one grant alive, through whichever sidecar answers. It costs a timer on the
 * scheduler.
 */
final class Keeper {
  static final System.Logger LOG = System.getLogger("leasegate");

  /** Unanswered attempts at one renewal. */
  private static final int MAX_IN_FLIGHT = 3;

  /** Later attempts are left out of the trace, or a long hold would make an endless one. */
  private static final int TRACED_ATTEMPTS = 20;

  private static final long NEVER = Long.MAX_VALUE;

  final List<Lease> leases;
  final Tenure tenure;

  private final Core core;
  private final Map<String, String> trace;
  private final long ttl;

  /** Whether it has been decided between a release and none. */
  private final CompletableFuture<Void> settled = new CompletableFuture<>();

  /** The endpoint of each unanswered attempt. This and what follows belong to the scheduler. */
  private final Map<List<CompletableFuture<Answer<SessionResponse>>>, Integer> inFlight =
      new IdentityHashMap<>(4);

  private long nextAt;
  private int attempts;
  private long total;
  private int latest;
  private Future<?> timer;

  Keeper(Core core, List<Lease> leases, long sent, long validFor, Map<String, String> trace) {
    this.core = core;
    this.leases = leases;
    this.trace = trace;
    tenure = new Tenure(Clock::now, sent, validFor);
    ttl = leases.get(0).ttl().toNanos();
    nextAt = sent + validFor / 3;
  }

  void start() {
    core.held.add(this);
    tenure.ending.thenAcceptAsync(this::windUp, core.scheduler);
    core.scheduler.execute(this::tick);
  }

  /**
   * Ends the lease here, and then frees the resources, if there are still any to free. Any thread
   * may call it.
   */
  List<CompletableFuture<Answer<SessionResponse>>> release() {
    // Of several leases, a refusal may have ended only one.
    boolean isGone = tenure.end(Ended.RELEASED) == Ended.REFUSED && leases.size() == 1;
    List<CompletableFuture<Answer<SessionResponse>>> answers = new ArrayList<>();
    if (settled.complete(null) && !isGone) {
      for (Lease lease : leases) {
        ReleaseRequest.Builder release =
            ReleaseRequest.newBuilder().setResource(lease.resource()).setToken(lease.token());
        answers.add(
            core.scheduler.chore(
                () -> core.send(SessionRequest.newBuilder().setRelease(release).build(), trace)));
      }
    }
    return answers;
  }

  void abandon() {
    settled.complete(null);
    tenure.end(Ended.CANCELLED);
  }

  static SessionRequest renewal(Lease lease) {
    return SessionRequest.newBuilder()
        .setRenew(RenewRequest.newBuilder().setResource(lease.resource()).setToken(lease.token()))
        .build();
  }

  private void tick() {
    if (timer != null) {
      timer.cancel(false);
    }
    if (tenure.look() != null) {
      return;
    }
    long now = Clock.now();
    if (nextAt <= now && inFlight.size() < MAX_IN_FLIGHT) {
      begin(now);
    }
    long sendIn = inFlight.size() < MAX_IN_FLIGHT ? nextAt - now : NEVER;
    // Timers skip suspend, so it looks at the clock every second.
    timer =
        core.scheduler.after(
            Math.min(Math.min(sendIn, tenure.remaining()), Clock.SECOND), this::tick);
  }

  private void windUp(Ended why) {
    stopAttempts();
    tick();
    if (why == Ended.CANCELLED && !settled.isDone()) {
      // Until it has expired, closing the client still frees it.
      Future<?> expiry = core.scheduler.after(ttl, this::abandon);
      settled.thenRun(() -> expiry.cancel(false));
      settled.thenRun(() -> core.held.remove(this));
      return;
    }
    core.held.remove(this);
    if (why.isLoss()) {
      String line = "the lease on " + leases.get(0) + " is lost: " + why.description;
      Scheduler.LOGGER.execute(() -> LOG.log(System.Logger.Level.WARNING, line));
    }
  }

  private void stopAttempts() {
    var stopped = List.copyOf(inFlight.keySet());
    inFlight.clear();
    stopped.forEach(answers -> answers.forEach(it -> it.cancel(false)));
  }

  private void begin(long sent) {
    int count = core.settings.addresses.size();
    int endpoint = attempts == 0 ? core.preferred : nextEndpoint(count);
    latest = endpoint;
    attempts++;
    // With one sidecar, a second attempt could only queue behind the first.
    nextAt = count > 1 ? sent + Math.min(ttl / 6, 2 * Clock.SECOND) : NEVER;
    Map<String, String> traced = ++total <= TRACED_ATTEMPTS ? trace : Map.of();
    List<CompletableFuture<Answer<SessionResponse>>> answers = new ArrayList<>();
    inFlight.put(answers, endpoint);
    for (Lease lease : leases) {
      CompletableFuture<Answer<SessionResponse>> answer = new CompletableFuture<>();
      answers.add(answer);
      // A refusal does not wait for the other answers.
      answer.thenAccept(
          it -> {
            if (!it.value.getRenew().getRenewed()) {
              tenure.end(Ended.REFUSED);
            }
          });
      Scheduler.start(
          answer,
          () -> Core.attempt(core.link(endpoint), link -> link.call(renewal(lease), traced, 0)));
    }
    CompletableFuture.allOf(answers.toArray(new CompletableFuture<?>[0]))
        .whenCompleteAsync((all, error) -> answered(answers, sent, error), core.scheduler);
  }

  /**
   * The last slot goes to a sidecar that is not silent already, or a frozen one would take them
   * all.
   */
  private int nextEndpoint(int count) {
    for (int step = 1; step <= count; step++) {
      int endpoint = (latest + step) % count;
      if (inFlight.size() + 1 < MAX_IN_FLIGHT || !inFlight.containsValue(endpoint)) {
        return endpoint;
      }
    }
    return (latest + 1) % count;
  }

  private void answered(
      List<CompletableFuture<Answer<SessionResponse>>> answers, long sent, Throwable error) {
    Integer endpoint = inFlight.remove(answers);
    if (endpoint == null) {
      return;
    }
    if (error == null) {
      long validFor =
          answers.stream()
              .mapToLong(it -> Clock.nanos(it.join().value.getRenew().getValidFor()))
              .min()
              .orElseThrow();
      tenure.confirm(sent, validFor);
      stopAttempts();
      if (attempts > 1) {
        core.preferred = endpoint;
      }
      attempts = 0;
      nextAt = sent + validFor / 3;
    } else {
      Throwable cause = error.getCause();
      tenure.publish(
          cause instanceof LeasegateException
              ? (LeasegateException) cause
              : new Unavailable(error.toString()));
      // Short at first, since the next endpoint is probably well.
      long pause =
          Math.min(
              (2 * Clock.MILLISECOND) << Math.min(attempts, 10),
              Math.min(ttl / 20, Clock.SECOND / 2));
      nextAt = Math.min(nextAt, Clock.now() + Failover.jitter(pause));
    }
    tick();
  }
}
