import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.ExponentialBackoffRetry;

/**
 * Acquires and releases Curator's mutex in a closed loop, a thread and a path for each client.
 *
 * <p>Arguments: address, clients, warm-up and duration in milliseconds. Prints cycles a second.
 */
public final class CuratorLoad {
    private CuratorLoad() {}

    public static void main(String[] args) throws Exception {
        int clients = Integer.parseInt(args[1]);
        long warmUp = Long.parseLong(args[2]) * 1_000_000;
        long duration = Long.parseLong(args[3]) * 1_000_000;
        ExecutorService threads = Executors.newFixedThreadPool(clients);
        // One instance for the whole program, as Curator recommends: its calls share a pipeline.
        try (CuratorFramework curator =
                CuratorFrameworkFactory.newClient(args[0], new ExponentialBackoffRetry(100, 3))) {
            curator.start();
            curator.blockUntilConnected();
            long from = System.nanoTime() + warmUp;
            List<Callable<Long>> loops = new ArrayList<>();
            for (int client = 0; client < clients; client++) {
                InterProcessMutex mutex = new InterProcessMutex(curator, "/bench/" + client);
                loops.add(() -> cycles(mutex, from, duration));
            }
            long cycles = 0;
            for (Future<Long> loop : threads.invokeAll(loops)) {
                cycles += loop.get();
            }
            System.out.println(cycles * 1e9 / duration);
        } finally {
            threads.shutdownNow();
        }
    }

    private static long cycles(InterProcessMutex mutex, long from, long duration) throws Exception {
        long cycles = 0;
        while (true) {
            mutex.acquire();
            mutex.release();
            long elapsed = System.nanoTime() - from;
            if (elapsed >= duration) {
                return cycles;
            }
            if (elapsed >= 0) {
                cycles++;
            }
        }
    }
}
