package leasegate;

import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import leasegate.LeasegateException.Busy;
import leasegate.LeasegateException.Denied;
import leasegate.LeasegateException.Invalid;
import leasegate.LeasegateException.Lost;
import leasegate.LeasegateException.Unavailable;
import leasegate.LeasegateException.Unknown;
import leasegate.v1.LeaseOuterClass.AcquireAllResponse;
import leasegate.v1.LeaseOuterClass.AcquireResponse;
import leasegate.v1.LeaseOuterClass.SessionResponse;

/** Getting a lease under one request id, and not leaving one behind when the caller gives up. */
final class Acquisition {
  /** Renewals of a grant that arrived late, before it is handed out as it is. */
  private static final int MAX_REFRESHES = 3;

  /** Of a time by a sidecar's clock, the share that has surely passed by the caller's. */
  private static final double SURELY_PASSED = 0.98;

  private final Core core;
  private final Acquire request;
  private final long waitsUntil;
  private final String id;
  private final Map<String, String> trace = Tracing.current();
  private int tooOld;
  private long sent;
  private long validFor;
  private boolean mayBeThere = true;

  private Acquisition(Core core, Acquire request, long waitsUntil) {
    this.core = core;
    this.request = request;
    this.waitsUntil = waitsUntil;
    id = core.freshId();
  }

  static Guard acquire(Core core, Acquire request) throws InterruptedException {
    request.check();
    long waitsUntil = Clock.now() + request.wait;
    core.scheduler.checkOpen();
    // So that closing waits for the withdrawal.
    core.scheduler.enter();
    try {
      while (true) {
        try {
          return new Acquisition(core, request, waitsUntil).run();
        } catch (Lost lost) {
          // It was granted, and expired while this process was paused: queue again.
          if (Clock.now() >= waitsUntil) {
            throw lost;
          }
        }
      }
    } finally {
      core.scheduler.leave();
    }
  }

  private Guard run() throws InterruptedException {
    try {
      List<Lease> leases = grant();
      refresh(leases);
      Keeper keeper = new Keeper(core, leases, sent, validFor, trace);
      keeper.start();
      // After the start: either this sees the closing, or the closing sees the keeper.
      core.scheduler.checkOpen();
      mayBeThere = false;
      return new Guard(keeper);
    } finally {
      for (String resource : mayBeThere ? request.resources : List.<String>of()) {
        // If this fails too, the place or the lease expires.
        core.scheduler.chore(() -> core.send(request.withdrawal(resource, id), trace));
      }
    }
  }

  private List<Lease> grant() throws InterruptedException {
    Answer<SessionResponse> answer;
    try {
      answer = core.scheduler.await(() -> core.persist(waitsUntil, this::ask));
    } catch (Invalid | Denied | Unavailable unchanged) {
      mayBeThere = false;
      throw unchanged;
    }
    AcquireResponse one = answer.value.getAcquire();
    AcquireAllResponse all = answer.value.getAcquireAll();
    boolean isOne = answer.value.hasAcquire();
    if (!one.getGranted() && !all.getGranted()) {
      mayBeThere = answer.isAfterDoubt;
      throw new Busy(
          isOne ? request.resources.get(0) : all.getBusyResource(),
          Lease.ifSet(isOne ? one.getCurrent() : all.getCurrent()),
          one.getCause());
    }
    // The sidecar had the call after it was sent, and counts the TTL from after the wait.
    long waited =
        Math.min(Clock.nanos(isOne ? one.getWaited() : all.getWaited()), Clock.now() - answer.sent);
    sent = answer.sent + (long) (waited * SURELY_PASSED);
    validFor = Clock.nanos(isOne ? one.getValidFor() : all.getValidFor());
    return (isOne ? List.of(one.getLease()) : all.getLeasesList())
        .stream().map(Lease::new).collect(Collectors.toUnmodifiableList());
  }

  private CompletableFuture<SessionResponse> ask(Link link) {
    long wait = Math.max(waitsUntil - Clock.now(), 0);
    CompletableFuture<SessionResponse> call = link.call(request.call(id, wait), trace, wait);
    CompletableFuture<SessionResponse> outcome = new CompletableFuture<>();
    outcome.whenComplete((reply, error) -> call.cancel(false));
    call.whenComplete(
        (reply, error) -> {
          if (error == null) {
            outcome.complete(reply);
          } else {
            outcome.completeExceptionally(nameTooOld(error));
          }
        });
    return outcome;
  }

  /** A sidecar without AcquireAll says only that it lacks the call. The others get a try each. */
  private Throwable nameTooOld(Throwable error) {
    if (!(error instanceof Invalid && error.getMessage().endsWith("that this sidecar lacks"))) {
      return error;
    }
    String why = "the sidecar is too old to grant several leases at once";
    return ++tooOld < core.settings.addresses.size() ? new Unavailable(why) : new Invalid(why);
  }

  /**
   * A grant that was long on its way, or that an older sidecar kept waiting, has little time left.
   */
  private void refresh(List<Lease> leases) throws InterruptedException {
    for (int round = 0; round < MAX_REFRESHES && Clock.now() > sent + validFor / 3; round++) {
      for (Lease lease : leases) {
        Answer<SessionResponse> answer;
        try {
          answer = core.scheduler.await(() -> core.send(Keeper.renewal(lease), trace));
        } catch (LeasegateException error) {
          throw new Unknown("granted, but not renewed: " + error.getMessage());
        }
        if (!answer.value.getRenew().getRenewed()) {
          throw new Lost(lease.resource(), Ended.REFUSED);
        }
        // They are renewed in turn, so the first was sent earliest.
        sent = lease == leases.get(0) ? answer.sent : sent;
        validFor = Math.min(validFor, Clock.nanos(answer.value.getRenew().getValidFor()));
      }
    }
    if (Clock.now() >= Tenure.deadline(sent, validFor)) {
      throw new Lost(leases.get(0).resource(), Ended.EXPIRED);
    }
  }
}
