package leasegate;

import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Collectors;

/**
 * A table's lease, as the lock plug-ins take it. It belongs to one thread, which may take it again.
 * Their interfaces make and close lock objects at will, so it has a client of its own, and depends
 * on none of them.
 */
final class TableLock {
  private static final ThreadLocal<Map<String, TableLock>> HELD =
      ThreadLocal.withInitial(HashMap::new);

  /** The endpoint that last worked, so that a frozen sidecar does not delay every lock. */
  private static final Map<List<String>, Integer> PREFERRED = new ConcurrentHashMap<>();

  private final Thread owner = Thread.currentThread();
  private final Client client;
  private final Guard guard;
  private int depth = 1;

  private TableLock(Client client, Guard guard) {
    this.client = client;
    this.guard = guard;
  }

  static void lock(String kind, String path, LockOptions options, Duration wait)
      throws InterruptedException {
    TableLock held = HELD.get().get(kind + place(path));
    if (held != null) {
      held.guard.check();
      held.depth++;
      return;
    }
    Acquire request =
        Acquire.all(places(path).stream().map(it -> kind + it).collect(Collectors.toList()))
            .ttl(options.ttl)
            .waitFor(wait)
            .label(label(path));
    Client client = options.connect();
    List<String> endpoints =
        client.core.settings.addresses.stream().map(it -> it.name).collect(Collectors.toList());
    client.core.preferred = PREFERRED.getOrDefault(endpoints, 0);
    try {
      TableLock lock = new TableLock(client, client.acquire(request));
      HELD.get().put(kind + place(path), lock);
      client.core.scheduler.execute(() -> PREFERRED.put(endpoints, client.core.preferred));
      lock.watchOwner();
    } catch (InterruptedException | RuntimeException failure) {
      client.close();
      throw failure;
    }
  }

  /**
   * Does nothing unless this thread holds the lease. If a write may still be on its way, the lease
   * is left to expire.
   */
  static void unlock(String kind, String path, boolean isInDoubt) {
    TableLock held = HELD.get().get(kind + place(path));
    if (held != null && isInDoubt) {
      held.guard.abandon();
    }
    if (held != null && --held.depth == 0) {
      HELD.get().remove(kind + place(path));
      held.guard.close();
      held.client.close();
    }
  }

  /** Nobody else can unlock for a thread that has died. */
  private void watchOwner() {
    if (owner.isAlive()) {
      client.core.scheduler.after(Clock.SECOND, this::watchOwner);
    } else {
      guard.abandon();
      Scheduler.HELPERS.execute(client::close);
    }
  }

  /** Without any credentials that the URL holds. */
  private static String label(String path) {
    String shown = path.replaceFirst("//[^/]*:[^/]*@", "//");
    return shown.substring(0, Math.min(shown.length(), 256));
  }

  /**
   * A path without its scheme, host and bucket. Nothing tells whether two hosts are one, and the
   * errors are not alike: two tables with one lease only wait for each other, while one table with
   * two loses commits.
   */
  static String place(String path) {
    String rest = path.strip().replaceFirst("^[a-zA-Z][a-zA-Z0-9+.-]*:(//[^/]*|(?=/))", "/");
    if (!rest.startsWith("/")) {
      rest = Path.of("").toAbsolutePath() + "/" + rest;
    }
    Deque<String> steps = new ArrayDeque<>();
    for (String step : rest.split("/")) {
      if (step.equals("..")) {
        steps.pollLast();
      } else if (!step.isEmpty() && !step.equals(".")) {
        steps.add(step);
      }
    }
    return "/" + String.join("/", steps);
  }

  /**
   * The place and, if a local link leads elsewhere, that too: another machine may know it by either
   * name.
   */
  static Set<String> places(String path) {
    Set<String> places = new TreeSet<>(Set.of(place(path)));
    if (path.strip().matches("(?is)file:.*|[^:]*(/.*)?")) {
      String place = place(path);
      // The table's own directory may not exist yet.
      File known = new File(place);
      while (!known.exists() && known.getParentFile() != null) {
        known = known.getParentFile();
      }
      try {
        places.add(
            place(known.getCanonicalPath() + "/" + place.substring(known.getPath().length())));
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
    }
    return places;
  }
}
