import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;

/**
 * Appenders and one slow writer race on a table. Each argument is a race, as
 * URI,TABLE[,PROPERTY=VALUE...], and gets a line of JSON.
 *
 * <p>-Dseconds is its length, -Duntil a file whose coming ends it sooner, -Dappenders their number,
 * -Dattempt.ms what each of their attempts takes beside its work, and -Dslow is "appends",
 * "overwrites" or "none". The slow writer's attempts take a second more, and it rests for two.
 */
public final class Race {
  private static final String SLOW = System.getProperty("slow", "appends");

  /** One writer's commits. */
  private static final class Tally {
    final List<String> marks = new ArrayList<>();
    final List<Double> millis = new ArrayList<>();
    final Map<String, Integer> errors = new TreeMap<>();
    int attempts;
    int mostAttempts;

    Tally run(Supplier<String> commit, long attemptMillis, long rest, BooleanSupplier goesOn) {
      Disk.ON_ATTEMPT.set(
          () -> {
            attempts++;
            pause(attemptMillis);
          });
      for (pause(rest); goesOn.getAsBoolean(); pause(rest)) {
        long began = System.nanoTime();
        attempts = 0;
        try {
          marks.add(commit.get());
          millis.add((System.nanoTime() - began) / 1e6);
        } catch (RuntimeException error) {
          errors.merge(error.getClass().getSimpleName(), 1, Integer::sum);
        }
        mostAttempts = Math.max(mostAttempts, attempts);
      }
      return this;
    }

    void add(Tally other) {
      marks.addAll(other.marks);
      millis.addAll(other.millis);
      other.errors.forEach((kind, count) -> errors.merge(kind, count, Integer::sum));
      mostAttempts = Math.max(mostAttempts, other.mostAttempts);
    }

    Map<String, Object> figures() {
      return Map.of(
          "commits", marks.size(),
          "failed", errors.values().stream().mapToInt(it -> it).sum(),
          "errors", errors,
          "most_attempts", mostAttempts,
          "median_ms", quantile(0.5),
          "p99_ms", quantile(0.99));
    }

    private double quantile(double share) {
      return millis.stream().sorted().skip((long) (millis.size() * share)).findFirst().orElse(0.0);
    }
  }

  private static void pause(long millis) {
    long end = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(millis);
    while (System.nanoTime() < end) {
      LockSupport.parkNanos(end - System.nanoTime());
    }
  }

  private static Map<String, Object> race(String[] words) throws Exception {
    var properties = new HashMap<String, String>();
    for (String property : List.of(words).subList(2, words.length)) {
      properties.put(property.split("=")[0], property.split("=")[1]);
    }
    var writers = new ArrayList<Writer>();
    while (writers.size() <= Integer.getInteger("appenders", 8)) {
      writers.add(new Writer(words[0], words[1], properties));
    }
    long began = System.nanoTime();
    long end = began + TimeUnit.SECONDS.toNanos(Long.getLong("seconds", 20));
    var stop = Disk.at(System.getProperty("until", ""));
    BooleanSupplier goesOn = () -> System.nanoTime() < end && !stop.exists();

    Writer slowOne = writers.get(0);
    Supplier<String> slowly = SLOW.equals("overwrites") ? slowOne::overwrite : slowOne::append;
    var work = new ArrayList<Callable<Tally>>();
    work.add(() -> SLOW.equals("none") ? new Tally() : new Tally().run(slowly, 1000, 2000, goesOn));
    for (Writer writer : writers.subList(1, writers.size())) {
      work.add(() -> new Tally().run(writer::append, Long.getLong("attempt.ms", 20), 0, goesOn));
    }
    var threads = Executors.newCachedThreadPool();
    List<Future<Tally>> done = threads.invokeAll(work);
    threads.shutdown();

    Tally slow = done.get(0).get();
    Tally fast = new Tally();
    for (Future<Tally> each : done.subList(1, done.size())) {
      fast.add(each.get());
    }
    List<String> extra = slowOne.history();
    long missing = 0;
    for (Tally tally : List.of(fast, slow)) {
      missing += tally.marks.stream().filter(mark -> !extra.remove(mark)).count();
    }
    for (Writer writer : writers) {
      writer.close();
    }
    return Map.of(
        "fast", fast.figures(), "slow", slow.figures(), "missing", missing, "extra", extra.size());
  }

  public static void main(String[] races) throws Exception {
    for (String race : races) {
      System.out.println(new ObjectMapper().writeValueAsString(race(race.split(","))));
    }
    // Iceberg's own threads would keep the program alive.
    System.exit(0);
  }
}
