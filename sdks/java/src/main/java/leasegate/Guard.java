package leasegate;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import leasegate.LeasegateException.Lost;
import leasegate.LeasegateException.Unknown;

/**
 * A held lease, renewed in the background every third of its TTL. Any thread may use it.
 *
 * <p>It reports loss before anyone else is granted, without hearing from a server, and then stays
 * lost. A process can still be paused between a look at the guard and its write. Only the receiver
 * can stop that write, by checking the {@link #token} in the same transaction.
 */
public final class Guard implements AutoCloseable {
  private final Keeper keeper;
  private final Tenure tenure;

  /** The threads inside {@link #protect}. The tenure's lock guards it. */
  private final List<Thread> workers = new ArrayList<>(0);

  private final List<Thread> interrupted = new ArrayList<>(0);

  Guard(Keeper keeper) {
    this.keeper = keeper;
    tenure = keeper.tenure;
    tenure.ending.thenAccept(this::interruptWorkers);
  }

  /** The fencing token, to send with every write. */
  public long token() {
    return lease().token();
  }

  /** The lease, as it was granted. */
  public Lease lease() {
    return keeper.leases.get(0);
  }

  /** The lease of each resource that was asked for. They share a token. */
  public List<Lease> leases() {
    return keeper.leases;
  }

  /** Whether the lease is held, by the clock at this moment. */
  public boolean isHeld() {
    return tenure.look() == null;
  }

  /** Throws {@link LeasegateException.Lost} unless the lease is held. */
  public void check() {
    if (!isHeld()) {
      throw loss();
    }
  }

  /** How long the lease is safe if no further renewal gets through. */
  public Duration remaining() {
    return Duration.ofNanos(tenure.remaining());
  }

  /**
   * Completes when the lease ends, however it ends. What depends on it may block without harm to
   * other leases.
   */
  public CompletableFuture<Ended> lost() {
    return tenure.ending.thenApplyAsync(why -> why, Scheduler.HELPERS);
  }

  /** The renewals, starting with the latest if there has been one. */
  public Renewals renewals() {
    return new Renewals(tenure);
  }

  /**
   * Runs {@code work} on this thread, and interrupts it if the lease ends.
   *
   * @throws LeasegateException.Lost if the lease ended before the work did, unless the work itself
   *     ended it
   */
  public <T> T protect(Callable<T> work) throws Exception {
    synchronized (tenure) {
      check();
      workers.add(Thread.currentThread());
    }
    T result;
    try {
      result = work.call();
    } catch (Exception | Error failure) {
      leave(failure);
      throw failure;
    }
    leave(null);
    return result;
  }

  private void leave(Throwable failure) {
    synchronized (tenure) {
      tenure.look();
      workers.remove(Thread.currentThread());
      if (!interrupted.remove(Thread.currentThread())) {
        return;
      }
    }
    // The interrupt was ours, and the exception takes its place.
    Thread.interrupted();
    throw (Lost) loss().initCause(failure);
  }

  private void interruptWorkers(Ended why) {
    synchronized (tenure) {
      for (Thread worker : workers) {
        if (why.isLoss() || worker != Thread.currentThread()) {
          interrupted.add(worker);
          worker.interrupt();
        }
      }
    }
  }

  /** Stops renewing and ends the guard, at once. A release still frees the resource. */
  public void cancel() {
    tenure.end(Ended.CANCELLED);
  }

  /**
   * Stops renewing and leaves the lease to expire, which gives an unanswered write time to land.
   */
  public void abandon() {
    keeper.abandon();
  }

  /**
   * Frees the resource. A lease that had already ended is no error; after an error, the lease
   * expires by itself. After an interrupt the release goes on in the background.
   */
  public void release() throws InterruptedException {
    LeasegateException failure = null;
    boolean mayHaveFreed = false;
    for (var answer : keeper.release()) {
      try {
        Scheduler.get(answer);
        mayHaveFreed = true;
      } catch (LeasegateException error) {
        failure = error;
        mayHaveFreed |= error instanceof Unknown;
      }
    }
    if (failure != null) {
      throw mayHaveFreed && !(failure instanceof Unknown)
          ? new Unknown("released in part: " + failure.getMessage())
          : failure;
    }
  }

  /**
   * Releases the lease, and only logs a failure. A lost one is abandoned, since a write may be on
   * its way.
   */
  @Override
  public void close() {
    Ended ended = tenure.look();
    if (ended != null && ended.isLoss()) {
      abandon();
    }
    try {
      release();
    } catch (InterruptedException interrupt) {
      Thread.currentThread().interrupt();
    } catch (LeasegateException error) {
      Keeper.LOG.log(
          System.Logger.Level.WARNING,
          "the lease on " + lease() + " was not released, and will expire: " + error.getMessage());
    }
  }

  private Lost loss() {
    return new Lost(
        leases().stream().map(Lease::resource).collect(Collectors.joining(", ")), tenure.look());
  }

  @Override
  public String toString() {
    return "the guard of " + lease();
  }
}
