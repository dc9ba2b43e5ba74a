package leasegate;

import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.function.Supplier;
import leasegate.LeasegateException.Invalid;
import leasegate.LeasegateException.Unknown;

/**
 * The one thread on which all of a client's calls and renewals run, and the way to it from other
 * threads.
 */
final class Scheduler implements Executor {
  /** For what may block, such as a DNS lookup or the user's answer to a loss. */
  static final Executor HELPERS =
      new ThreadPoolExecutor(
          0,
          Integer.MAX_VALUE,
          5,
          TimeUnit.SECONDS,
          new SynchronousQueue<>(),
          daemon("leasegate-helper"));

  /** A log may block, which must cost no lease. Lines that it falls far behind on are dropped. */
  static final Executor LOGGER =
      new ThreadPoolExecutor(
          0,
          1,
          5,
          TimeUnit.SECONDS,
          new LinkedBlockingQueue<>(1000),
          daemon("leasegate-log"),
          new ThreadPoolExecutor.DiscardPolicy());

  /** Completes on this thread, once it is closing and all callers and chores are done. */
  final CompletableFuture<Void> drained = new CompletableFuture<>();

  private final ScheduledThreadPoolExecutor thread =
      new ScheduledThreadPoolExecutor(
          1, daemon("leasegate"), new ThreadPoolExecutor.DiscardPolicy());
  private final Set<CompletableFuture<?>> calls = new HashSet<>();
  private volatile boolean isClosing;
  private boolean isOver;

  /** The callers and chores that closing waits for. The client itself is one, until it closes. */
  private int users = 1;

  Scheduler() {
    thread.setRemoveOnCancelPolicy(true);
    thread.setExecuteExistingDelayedTasksAfterShutdownPolicy(false);
  }

  private static ThreadFactory daemon(String name) {
    return work -> {
      Thread daemon = new Thread(work, name);
      daemon.setDaemon(true);
      return daemon;
    };
  }

  @Override
  public void execute(Runnable work) {
    thread.execute(work);
  }

  Future<?> after(long nanos, Runnable work) {
    return thread.schedule(work, nanos, TimeUnit.NANOSECONDS);
  }

  /** Makes a call for another thread. An interrupt cancels it, and so does closing. */
  <T> T await(Supplier<CompletableFuture<T>> call) throws InterruptedException {
    if (Thread.interrupted()) {
      throw new InterruptedException();
    }
    checkOpen();
    enter();
    CompletableFuture<T> outcome = new CompletableFuture<>();
    try {
      execute(
          () -> {
            calls.add(outcome);
            outcome.whenComplete((value, error) -> calls.remove(outcome));
            start(
                outcome,
                () -> {
                  checkOpen();
                  return call.get();
                });
          });
      return get(outcome);
    } finally {
      if (!outcome.isDone()) {
        execute(() -> outcome.cancel(false));
      }
      leave();
    }
  }

  /** Starts a release or a withdrawal, which nothing cancels and closing waits for. */
  <T> CompletableFuture<T> chore(Supplier<CompletableFuture<T>> call) {
    CompletableFuture<T> outcome = new CompletableFuture<>();
    try {
      enter();
    } catch (Invalid closed) {
      return CompletableFuture.failedFuture(closed);
    }
    outcome.whenComplete((value, error) -> leave());
    execute(() -> start(outcome, call));
    return outcome;
  }

  void checkOpen() {
    if (isClosing) {
      throw new Invalid("the client is closed");
    }
  }

  synchronized void enter() {
    if (isOver) {
      throw new Invalid("the client is closed");
    }
    users++;
  }

  synchronized void leave() {
    if (--users == 0) {
      isOver = true;
      execute(
          () -> {
            drained.complete(null);
            thread.shutdown();
          });
    }
  }

  /** Ends the callers' calls. {@code letGo} starts the last chores. */
  void close(Runnable letGo) {
    synchronized (this) {
      if (isClosing) {
        return;
      }
      isClosing = true;
    }
    execute(
        () ->
            List.copyOf(calls)
                .forEach(
                    it ->
                        it.completeExceptionally(
                            new Unknown("the client was closed during the call"))));
    letGo.run();
    leave();
  }

  /** Waits, and throws a failure as the waiting thread's own. */
  static <T> T get(CompletableFuture<T> future) throws InterruptedException {
    try {
      return future.get();
    } catch (ExecutionException failed) {
      if (failed.getCause() instanceof LeasegateException) {
        throw (LeasegateException) failed.getCause().fillInStackTrace();
      }
      throw new IllegalStateException(failed.getCause());
    }
  }

  /**
   * Gives {@code outcome} the call's result. An outcome that is complete before that cancels the
   * call.
   */
  static <T> void start(CompletableFuture<T> outcome, Supplier<CompletableFuture<T>> call) {
    try {
      if (!outcome.isDone()) {
        pass(call.get(), outcome, value -> value);
      }
    } catch (RuntimeException | LinkageError error) {
      outcome.completeExceptionally(error);
    }
  }

  /**
   * As {@code thenApply}, but errors are not wrapped, and cancelling the result cancels the source.
   */
  static <S, T> CompletableFuture<T> map(CompletableFuture<S> source, Function<S, T> change) {
    CompletableFuture<T> outcome = new CompletableFuture<>();
    pass(source, outcome, change);
    return outcome;
  }

  private static <S, T> void pass(
      CompletableFuture<S> source, CompletableFuture<T> outcome, Function<S, T> change) {
    outcome.whenComplete((value, error) -> source.cancel(false));
    source.whenComplete(
        (value, error) -> {
          try {
            if (error == null) {
              outcome.complete(change.apply(value));
            } else {
              outcome.completeExceptionally(error);
            }
          } catch (RuntimeException thrown) {
            outcome.completeExceptionally(thrown);
          }
        });
  }
}
