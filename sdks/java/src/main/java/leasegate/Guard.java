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
  private final List<Worker> workers = new ArrayList<>(0);

  /** The ending, on a thread that may be blocked. The tenure's lock guards it. */
  private CompletableFuture<Ended> announced;

  /** What {@link #protect(Work)} runs. */
  @FunctionalInterface
  public interface Work {
    /** It is interrupted if the lease ends. */
    void run() throws Exception;
  }

  private static final class Worker {
    final Thread thread = Thread.currentThread();
    boolean isOvertaken;
    private boolean hasLeft;
    private boolean wasInterrupted;

    synchronized void interrupt() {
      if (!hasLeft) {
        wasInterrupted = true;
        thread.interrupt();
      }
    }

    /** Clears our own interrupt, since an exception takes its place. */
    synchronized void leave() {
      hasLeft = true;
      if (wasInterrupted) {
        Thread.interrupted();
      }
    }
  }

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
   * other leases. Each call gives a new future, which is kept until then, so poll with {@link
   * #isHeld} instead.
   */
  public CompletableFuture<Ended> lost() {
    synchronized (tenure) {
      if (tenure.look() != null) {
        return CompletableFuture.completedFuture(tenure.look());
      }
      if (announced == null) {
        announced = tenure.ending.thenApplyAsync(why -> why, Scheduler.HELPERS);
      }
      return announced.copy();
    }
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
    Worker worker = new Worker();
    synchronized (tenure) {
      check();
      workers.add(worker);
    }
    T result;
    try {
      result = work.call();
    } catch (Exception | Error failure) {
      leave(worker, failure);
      throw failure;
    }
    leave(worker, null);
    return result;
  }

  /** As {@link #protect(Callable)}, for work that gives no result. */
  public void protect(Work work) throws Exception {
    protect(
        () -> {
          work.run();
          return null;
        });
  }

  private void leave(Worker worker, Throwable failure) {
    synchronized (tenure) {
      tenure.look();
      workers.remove(worker);
    }
    worker.leave();
    if (worker.isOvertaken) {
      throw (Lost) loss().initCause(failure);
    }
  }

  /**
   * It runs under the tenure's lock. An interrupt can block, while it closes the worker's file or
   * socket.
   */
  private void interruptWorkers(Ended why) {
    for (Worker worker : workers) {
      if (why.isLoss() || worker.thread != Thread.currentThread()) {
        worker.isOvertaken = true;
        Scheduler.HELPERS.execute(worker::interrupt);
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
