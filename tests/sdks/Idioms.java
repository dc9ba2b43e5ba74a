import java.time.Duration;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import leasegate.Acquire;
import leasegate.Client;
import leasegate.Ended;
import leasegate.Guard;
import leasegate.LeasegateException.Invalid;
import leasegate.LeasegateException.Lost;
import leasegate.LeasegateException.Unknown;
import leasegate.Renewals;
import leasegate.Watch;

/**
 * What is particular to Java, against the sidecar in LEASEGATE_ENDPOINT. Run it with assertions on.
 */
final class Idioms {
  public static void main(String[] args) throws Exception {
    try (Client client = Client.builder().build()) {
      guardsShareDaemonThreads(client);
      aBlockedAnswerToALossHarmsNoOtherLease(client);
      protectInterruptsAndLeavesNoInterrupt(client);
      closingEndsWaitsAndReleases(client);
      anInterruptThatBlocksHarmsNoOtherLease(client);
    }
    System.out.println("passed");
  }

  private static void guardsShareDaemonThreads(Client client) throws InterruptedException {
    for (int index = 0; index < 300; index++) {
      client.acquire(Acquire.of("many/" + index).ttl(Duration.ofMinutes(10)));
    }
    Set<Thread> threads = Thread.getAllStackTraces().keySet();
    assert threads.size() < 30 : threads;
    assert threads.stream().allMatch(it -> it.isDaemon() || it == Thread.currentThread()) : threads;
  }

  private static void aBlockedAnswerToALossHarmsNoOtherLease(Client client) throws Exception {
    CompletableFuture<Ended> told = new CompletableFuture<>();
    CompletableFuture<Void> gate = new CompletableFuture<>();
    Guard doomed = client.acquire(Acquire.of("doomed").ttl(Duration.ofSeconds(3)));
    doomed.lost().cancel(true);
    doomed.lost().thenAccept(told::complete).thenRun(gate::join);
    client.revoke("doomed", doomed.token());
    assert told.get() == Ended.REFUSED && doomed.lost().isDone();
    try (Guard other = client.acquire(Acquire.of("other").ttl(Duration.ofSeconds(3)))) {
      assert other.renewals().next().ended().isEmpty();
    }
    gate.complete(null);
  }

  private static void protectInterruptsAndLeavesNoInterrupt(Client client) throws Exception {
    try (Guard guard = client.acquire(Acquire.of("work"))) {
      assert guard.protect(() -> 7) == 7;
      try {
        guard.protect(
            () -> {
              new Thread(guard::cancel).start();
              while (!Thread.currentThread().isInterrupted()) {
                Thread.onSpinWait();
              }
              return null;
            });
        assert false;
      } catch (Lost lost) {
        assert lost.reason() == Ended.CANCELLED && !Thread.interrupted();
      }
    }
    assert !client.check("work", 0).isHeld();
  }

  private static void anInterruptThatBlocksHarmsNoOtherLease(Client client) throws Exception {
    CompletableFuture<Void> blocked = new CompletableFuture<>();
    CompletableFuture<Void> gate = new CompletableFuture<>();
    Guard other = client.acquire(Acquire.of("bystander").ttl(Duration.ofSeconds(3)));
    Guard doomed = client.acquire(Acquire.of("slow").ttl(Duration.ofSeconds(3)));
    Thread worker =
        new Thread(
            new FutureTask<>(
                () ->
                    doomed.protect(
                        () -> client.revoke("slow", doomed.token()) && gate.join() == null))) {
          @Override
          public void interrupt() {
            blocked.complete(null);
            gate.join();
          }
        };
    worker.start();
    blocked.get();
    Renewals renewals = other.renewals();
    assert renewals.next().ended().isEmpty() && renewals.next().ended().isEmpty();
    gate.complete(null);
  }

  private static void closingEndsWaitsAndReleases(Client observer) throws Exception {
    Client client = Client.builder().build();
    Guard guard = client.acquire(Acquire.of("closing").ttl(Duration.ofMinutes(10)));
    ExecutorService thread = Executors.newSingleThreadExecutor();
    Future<Guard> waiting =
        thread.submit(() -> client.campaign(Acquire.of("closing").ttl(Duration.ofMinutes(10))));
    thread.shutdown();
    try (Watch watch = observer.watch("closing")) {
      while (observer.list("closing").get(0).waiterCount() == 0) {
        watch.next();
      }
    }
    Guard cancelled = client.acquire(Acquire.of("closing/cancelled").ttl(Duration.ofMinutes(10)));
    cancelled.cancel();
    assert client.check("closing/cancelled", 0).isHeld();
    client.close();
    assert guard.lost().get() == Ended.RELEASED && observer.list("closing").isEmpty();
    try {
      assert waiting.get() == null;
    } catch (ExecutionException ended) {
      assert ended.getCause() instanceof Unknown || ended.getCause() instanceof Invalid : ended;
    }
    guard.close();
  }
}
