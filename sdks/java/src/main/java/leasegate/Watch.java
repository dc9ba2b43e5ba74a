package leasegate;

import io.grpc.CallOptions;
import io.grpc.ClientCall;
import io.grpc.Status;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import leasegate.LeasegateException.Invalid;
import leasegate.LeasegateException.Unavailable;
import leasegate.v1.LeaseOuterClass.WatchRequest;
import leasegate.v1.LeaseOuterClass.WatchResponse;

/**
 * The leases held now, then {@link Event.Change#SYNCED}, then every change.
 *
 * <p>It ends with {@link LeasegateException.Unavailable} if its sidecar goes away or it is read too
 * slowly. Changes may have been missed by then: watch again.
 */
public final class Watch implements AutoCloseable {
  private static final int READ_AHEAD = 64;

  private final Core core;
  private final Deque<Event> events = new ArrayDeque<>();
  private LeasegateException end;

  /**
   * A connection of its own, where events that nobody reads cannot hold up renewals. It and the
   * call are the scheduler's.
   */
  private Link link;

  private ClientCall<WatchRequest, WatchResponse> call;

  private Watch(Core core) {
    this.core = core;
  }

  static Watch open(Core core, String prefix, boolean eachHolder) throws InterruptedException {
    WatchRequest request =
        WatchRequest.newBuilder().setPrefix(prefix).setEachHolder(eachHolder).build();
    Map<String, String> trace = Tracing.current();
    Watch watch = new Watch(core);
    try {
      core.scheduler.await(
          () ->
              Failover.start(
                  core,
                  0,
                  endpoint -> {
                    watch.hangUp();
                    watch.link = core.dial(endpoint);
                    return Core.attempt(watch.link, link -> watch.start(link, request, trace));
                  }));
      return watch;
    } catch (InterruptedException | RuntimeException failure) {
      watch.close();
      throw failure;
    }
  }

  /** Completes at the first event. */
  private CompletableFuture<Void> start(Link own, WatchRequest request, Map<String, String> trace) {
    CompletableFuture<Void> opened = new CompletableFuture<>();
    Consumer<LeasegateException> fail =
        error -> {
          opened.completeExceptionally(error.harmless());
          if (!opened.isCompletedExceptionally()) {
            LeasegateException cause = error.harmless();
            finish(
                cause instanceof Unavailable
                    ? new Unavailable(own.address.name + ": " + cause.getMessage())
                    : cause);
          }
          own.close();
        };
    own.broken.thenAccept(fail);
    call =
        own.open(
            Rpc.WATCH,
            CallOptions.DEFAULT,
            trace,
            new ClientCall.Listener<>() {
              @Override
              public void onMessage(WatchResponse event) {
                if (!opened.isCompletedExceptionally()) {
                  add(event);
                  opened.complete(null);
                }
              }

              @Override
              public void onClose(Status status, io.grpc.Metadata trailers) {
                fail.accept(Rpc.error(status, trailers));
              }
            });
    call.request(READ_AHEAD);
    call.sendMessage(request);
    call.halfClose();
    return opened;
  }

  /** Waits for the next event. */
  public synchronized Event next() throws InterruptedException {
    while (events.isEmpty() && end == null) {
      wait();
    }
    if (events.isEmpty()) {
      throw end;
    }
    core.scheduler.execute(() -> call.request(1));
    return events.remove();
  }

  /**
   * Ends the watch. From then on {@link #next} throws {@link LeasegateException.Invalid}, in a
   * waiting thread too.
   */
  @Override
  public synchronized void close() {
    events.clear();
    end = new Invalid("the watch is closed");
    notifyAll();
    core.scheduler.execute(this::hangUp);
  }

  private void hangUp() {
    if (link != null) {
      link.close();
    }
  }

  private synchronized void add(WatchResponse event) {
    if (Event.isKnown(event) && end == null) {
      events.add(new Event(event));
      notifyAll();
    } else {
      call.request(1);
    }
  }

  private synchronized void finish(LeasegateException error) {
    end = end == null ? error : end;
    notifyAll();
  }
}
