package leasegate;

import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Function;
import leasegate.LeasegateException.Unknown;
import leasegate.v1.LeaseOuterClass.SessionRequest;
import leasegate.v1.LeaseOuterClass.SessionResponse;

/** A client's sidecars. Whatever gives a future runs on the scheduler. */
final class Core {
  final Settings settings;
  final Scheduler scheduler = new Scheduler();

  /** The leases that are still renewed. */
  final Set<Keeper> held = ConcurrentHashMap.newKeySet();

  /** The endpoint that last worked. */
  int preferred;

  private final Map<Integer, Link> current = new HashMap<>();
  private final Set<Link> open = new HashSet<>();
  private final String id = UUID.randomUUID().toString();
  private final AtomicLong requests = new AtomicLong();

  Core(Settings settings) {
    this.settings = settings;
    scheduler.drained.thenRun(() -> List.copyOf(open).forEach(Link::close));
  }

  String freshId() {
    return id + "-" + Long.toHexString(requests.getAndIncrement());
  }

  Link dial(int endpoint) {
    Link link = new Link(scheduler, settings.addresses.get(endpoint), settings.authorization);
    open.add(link);
    link.broken.thenRun(() -> open.remove(link));
    return link;
  }

  Link link(int endpoint) {
    if (!current.containsKey(endpoint) || current.get(endpoint).isRetired) {
      current.put(endpoint, dial(endpoint));
    }
    return current.get(endpoint);
  }

  static <T> CompletableFuture<Answer<T>> attempt(
      Link link, Function<Link, CompletableFuture<T>> call) {
    CompletableFuture<Answer<T>> outcome = new CompletableFuture<>();
    link.ready.whenComplete(
        (ready, error) -> {
          if (error != null) {
            outcome.completeExceptionally(error);
          }
          long sent = Clock.now();
          Scheduler.start(
              outcome, () -> Scheduler.map(call.apply(link), value -> new Answer<>(value, sent)));
        });
    return outcome;
  }

  /** Repeats a call that is safe to repeat, until it is answered or the timeout has passed. */
  <T> CompletableFuture<Answer<T>> persist(
      long waitsUntil, Function<Link, CompletableFuture<T>> call) {
    return Failover.start(this, waitsUntil, endpoint -> attempt(link(endpoint), call));
  }

  /** For a lease call that does not wait. */
  CompletableFuture<Answer<SessionResponse>> send(
      SessionRequest request, Map<String, String> trace) {
    return persist(0, link -> link.call(request, trace, 0));
  }

  /** As {@link #send}, on a caller's thread. */
  Answer<SessionResponse> ask(SessionRequest.Builder request) throws InterruptedException {
    Map<String, String> trace = Tracing.current();
    try {
      return scheduler.await(() -> send(request.build(), trace));
    } catch (Unknown error) {
      throw request.hasCheck() || request.hasList() ? error.harmless() : error;
    }
  }
}
