package leasegate;

import java.util.Optional;
import leasegate.LeasegateException.Invalid;
import leasegate.LeasegateException.Unavailable;

/**
 * Who leads an election, for one reader. It is one sidecar's view, which can lag, but it never goes
 * back to an earlier leader. It moves to another sidecar by itself, and may then skip short terms.
 */
public final class Leaders implements AutoCloseable {
  /** Between the end of one watch and the next. */
  private static final long PAUSE_MILLIS = 200;

  private static final long NOTHING = -1;

  private final Client client;
  private final String name;
  private volatile Watch watch;
  private volatile boolean isClosed;
  private boolean isSynced;
  private Lease leader;

  /** The lowest token that may still lead. */
  private long newest;

  /** The token last given, with 0 for nobody. */
  private long told = NOTHING;

  Leaders(Client client, String name) {
    this.client = client;
    this.name = name;
  }

  /**
   * Gives the leader now, and after that waits for a change. It is empty while nobody leads.
   *
   * @throws LeasegateException.Unavailable while it reaches no sidecar; it may be called again
   */
  public Optional<Lease> next() throws InterruptedException {
    while (true) {
      if (isClosed) {
        throw new Invalid("the watch is closed");
      }
      if (watch == null) {
        open();
      }
      if (isNews()) {
        told = token();
        newest = Math.max(newest, told);
        return Optional.ofNullable(leader);
      }
      try {
        apply(watch.next());
      } catch (Unavailable ended) {
        watch = null;
        Thread.sleep(PAUSE_MILLIS);
      }
    }
  }

  private void open() throws InterruptedException {
    try {
      watch = client.watch(name);
    } catch (LeasegateException error) {
      // After an error, the next answer is news even if it is the same.
      told = NOTHING;
      throw error;
    }
    isSynced = false;
    leader = null;
    if (isClosed) {
      close();
    }
  }

  private void apply(Event event) {
    isSynced |= event.change() == Event.Change.SYNCED;
    Lease lease =
        event.lease().filter(it -> it.resource().equals(name) && !it.isShared()).orElse(null);
    if (lease != null
        && (event.change() == Event.Change.HELD || event.change() == Event.Change.GRANTED)) {
      leader = lease;
    } else if (lease != null) {
      leader = null;
      newest = Math.max(newest, lease.token() + 1);
    }
  }

  private long token() {
    return leader == null ? 0 : leader.token();
  }

  private boolean isNews() throws InterruptedException {
    if (!isSynced || token() == told || (leader != null && token() < newest)) {
      return false;
    }
    // A sidecar that lags may not have heard of the leader that another has shown.
    return leader != null || told != newest || !client.check(name, newest).isHeld();
  }

  /** Stops following, as {@link Watch#close} does. */
  @Override
  public void close() {
    isClosed = true;
    Watch open = watch;
    if (open != null) {
      open.close();
    }
  }
}
