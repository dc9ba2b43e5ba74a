import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.StringJoiner;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.Collectors;
import leasegate.Acquire;
import leasegate.Client;
import leasegate.Entity;
import leasegate.EntityPath;
import leasegate.Event;
import leasegate.Guard;
import leasegate.Leaders;
import leasegate.Lease;
import leasegate.LeasegateException;
import leasegate.LeasegateException.Refused;
import leasegate.Metadata;
import leasegate.Renewal;
import leasegate.Renewals;
import leasegate.Resource;
import leasegate.Waiter;
import leasegate.Watch;

/** The Java SDK's driver. See ../README.md. */
public final class Driver {
  private static final PrintStream OUT = new PrintStream(System.out, true, StandardCharsets.UTF_8);

  private final Client client = Client.builder().build();
  private final BlockingQueue<Optional<String>> lines = new LinkedBlockingQueue<>();
  private final Thread main = Thread.currentThread();
  private boolean isCancelled;
  private boolean isArmed;
  private Guard guard;
  private Renewals renewals;
  private Watch watch;
  private Leaders leaders;
  private Entity entity;

  private Driver() {}

  /** Answers lines until its input ends. */
  public static void main(String[] args) throws Exception {
    Driver driver = new Driver();
    new Thread(driver::read).start();
    for (var line = driver.lines.take(); line.isPresent(); line = driver.lines.take()) {
      StringJoiner answer = new StringJoiner("\t");
      try {
        List<?> values = driver.lease(line.get().split("\t", -1));
        answer.add("ok");
        values.forEach(it -> answer.add(it instanceof Enum ? lower(it) : it.toString()));
      } catch (InterruptedException interrupt) {
        answer.add("cancelled");
      } catch (Refused error) {
        answer.add(lower(error.refusal())).add(error.getMessage());
      } catch (LeasegateException error) {
        answer.add(lower(error.getClass().getSimpleName())).add(error.getMessage());
      }
      OUT.println(answer);
    }
  }

  private static String lower(Object value) {
    return value.toString().toLowerCase(Locale.ROOT);
  }

  private static byte[] bytes(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }

  private static String body(Entity entity) {
    return new String(entity.body(), StandardCharsets.UTF_8);
  }

  private void read() {
    new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))
        .lines()
        .forEach(this::take);
    lines.add(Optional.empty());
  }

  private synchronized void take(String line) {
    isCancelled = line.equals("cancel");
    if (!isCancelled) {
      lines.add(Optional.of(line));
    }
    arm(isArmed);
  }

  private synchronized void arm(boolean armed) {
    isArmed = armed;
    if (isArmed && isCancelled) {
      main.interrupt();
    }
  }

  private Guard acquire(String[] words) throws InterruptedException {
    Acquire request =
        Acquire.all(List.of(words[2].split(",")))
            .holder(words[1])
            .ttl(Duration.ofMillis(Long.parseLong(words[3])))
            .waitFor(Duration.ofMillis(Long.parseLong(words[4])));
    arm(true);
    try {
      return client.acquire(
          words[5].equals("exclusive") ? request : request.limit(Integer.parseInt(words[5])));
    } finally {
      arm(false);
      Thread.interrupted();
    }
  }

  private List<?> keep(Guard granted) {
    guard = granted;
    renewals = guard.renewals();
    return List.of(guard.token());
  }

  private List<?> lease(String[] words) throws Exception {
    switch (words[0]) {
      case "acquire":
        return keep(acquire(words));
      case "campaign":
        return keep(client.campaign(Acquire.of(words[2]).holder(words[1])));
      case "held":
        return List.of(guard.isHeld());
      case "remaining":
        return List.of(guard.remaining().toMillis());
      case "lost":
        return List.of(guard.lost().get());
      case "renewal":
        Renewal renewal = renewals.next();
        return List.of(
            renewal
                .ended()
                .map(Driver::lower)
                .orElse(renewal.error().isPresent() ? "retrying" : "renewed"));
      case "protect":
        return guard.protect(new LinkedBlockingQueue<List<?>>()::take);
      case "stop":
        renewals.cancel();
        return List.of();
      case "release":
        guard.release();
        return List.of();
      case "abandon":
        guard.abandon();
        return List.of();
      case "check":
        return List.of(client.check(words[1], Long.parseLong(words[2])).isHeld());
      case "revoke":
        return List.of(client.revoke(words[1], Long.parseLong(words[2])));
      case "list":
        return client.list(words[1]).stream().map(Driver::row).collect(Collectors.toList());
      case "watch":
        watch = client.watch(words[1]);
        return List.of();
      case "event":
        Event event = watch.next();
        return List.of(event.change(), event.resource());
      case "leaders":
        leaders = client.leaders(words[1]);
        return List.of();
      case "leader":
        return List.of(leaders.next().map(Lease::holder).orElse("nobody"));
      case "drop":
        client.metadata().drop(entity);
        return List.of();
      default:
        entity = entities(client.metadata(), words);
        return List.of(entity.version(), body(entity));
    }
  }

  private static String row(Resource resource) {
    String holders = resource.leases().stream().map(Lease::holder).collect(Collectors.joining(","));
    String waiters =
        resource.waiters().stream().map(Waiter::holder).collect(Collectors.joining(","));
    return String.join(":", resource.name(), holders, waiters);
  }

  private Entity entities(Metadata metadata, String[] words) throws InterruptedException {
    switch (words[0]) {
      case "create":
        return metadata.create(EntityPath.parse(words[1]), bytes(words[2]));
      case "get":
        return metadata.get(EntityPath.parse(words[1]));
      case "alter":
        return metadata.withToken(Long.parseLong(words[2])).alter(entity, bytes(words[1]));
      case "rename":
        return metadata.rename(entity, EntityPath.parse(words[1]));
      case "update":
        return metadata.update(
            EntityPath.parse(words[1]),
            current -> {
              OUT.println("change\t" + body(current));
              return bytes(lines.take().orElseThrow());
            });
      default:
        throw new IllegalArgumentException(words[0]);
    }
  }
}
