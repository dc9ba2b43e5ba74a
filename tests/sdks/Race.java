import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;

/** Writers that commit at the same moment, round after round. */
final class Race {
  private static final int ROUNDS = 4;

  /** One writer. */
  interface Writer {
    /** Writes a row, waits at {@code start}, commits, and says whether that was acknowledged. */
    boolean commit(int row, Callable<?> start) throws Exception;
  }

  private Race() {}

  /** Prints the rows that were acknowledged, and then those that the table has. */
  static void run(List<Writer> writers, Callable<Collection<Integer>> read) throws Exception {
    CyclicBarrier start = new CyclicBarrier(writers.size());
    Set<Integer> acknowledged = ConcurrentHashMap.newKeySet();
    ExecutorService threads = Executors.newCachedThreadPool();
    try {
      for (int round = 0; round < ROUNDS; round++) {
        List<Callable<Boolean>> commits = new ArrayList<>();
        for (Writer writer : writers) {
          int row = round * writers.size() + commits.size();
          commits.add(
              () ->
                  writer.commit(row, () -> start.await(2, TimeUnit.MINUTES))
                      && acknowledged.add(row));
        }
        for (Future<Boolean> commit : threads.invokeAll(commits)) {
          commit.get();
        }
      }
    } finally {
      threads.shutdownNow();
    }
    System.out.println(new TreeSet<>(acknowledged));
    System.out.println(read.call().stream().sorted().collect(Collectors.toList()));
  }
}
