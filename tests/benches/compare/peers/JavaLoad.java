import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.IntFunction;
import leasegate.Acquire;
import leasegate.Client;
import leasegate.Guard;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessLock;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreV2;
import org.apache.curator.framework.recipes.locks.Lease;
import org.apache.curator.retry.ExponentialBackoffRetry;

/**
 * Acquires and releases a lock in a closed loop, with a thread for each client.
 *
 * <p>Arguments: address, clients, warm-up and duration in milliseconds, and the recipe. That is
 * "leasegate" for the Java SDK, or one of Curator's: "mutex", for a path each, "shared", or a
 * semaphore's limit. Prints cycles a second. The recipe "hold" keeps a guard for each client instead,
 * and prints how many were lost.
 */
public final class JavaLoad {
    private JavaLoad() {}

    public static void main(String[] args) throws Exception {
        int clients = Integer.parseInt(args[1]);
        long warmUp = Long.parseLong(args[2]) * 1_000_000;
        long duration = Long.parseLong(args[3]) * 1_000_000;
        if (args[4].equals("hold") || args[4].equals("leasegate")) {
            try (Client client = Client.create(args[0])) {
                IntFunction<Cycle> own = index -> () -> client.acquire(Acquire.of("bench/" + index)).release();
                System.out.println(
                        args[4].equals("hold") ? lost(client, clients, duration) : rate(own, clients, warmUp, duration));
            }
            return;
        }
        // One instance for the whole program, as Curator recommends: its calls share a pipeline.
        try (CuratorFramework curator =
                CuratorFrameworkFactory.newClient(args[0], new ExponentialBackoffRetry(100, 3))) {
            curator.start();
            curator.blockUntilConnected();
            System.out.println(rate(index -> recipe(curator, args[4], index), clients, warmUp, duration));
        }
    }

    private static double rate(IntFunction<Cycle> recipe, int clients, long warmUp, long duration) throws Exception {
        ExecutorService threads = Executors.newFixedThreadPool(clients);
        try {
            long from = System.nanoTime() + warmUp;
            List<Callable<Long>> loops = new ArrayList<>();
            for (int client = 0; client < clients; client++) {
                Cycle cycle = recipe.apply(client);
                loops.add(() -> cycles(cycle, from, duration));
            }
            long cycles = 0;
            for (Future<Long> loop : threads.invokeAll(loops)) {
                cycles += loop.get();
            }
            return cycles * 1e9 / duration;
        } finally {
            threads.shutdownNow();
        }
    }

    private static long lost(Client client, int count, long duration) throws InterruptedException {
        List<Guard> guards = new ArrayList<>();
        for (int index = 0; index < count; index++) {
            guards.add(client.acquire(Acquire.of("held/" + index)));
        }
        Thread.sleep(Duration.ofNanos(duration).toMillis());
        long stored = client.list("held/").size();
        return count - Math.min(stored, guards.stream().filter(Guard::isHeld).count());
    }

    private interface Cycle {
        void run() throws Exception;
    }

    private static Cycle recipe(CuratorFramework curator, String name, int client) {
        if (name.equals("mutex")) {
            return of(new InterProcessMutex(curator, "/bench/" + client));
        }
        if (name.equals("shared")) {
            return of(new InterProcessReadWriteLock(curator, "/shared").readLock());
        }
        InterProcessSemaphoreV2 semaphore =
                new InterProcessSemaphoreV2(curator, "/counted", Integer.parseInt(name));
        return () -> {
            Lease lease = semaphore.acquire();
            lease.close();
        };
    }

    private static Cycle of(InterProcessLock lock) {
        return () -> {
            lock.acquire();
            lock.release();
        };
    }

    private static long cycles(Cycle cycle, long from, long duration) throws Exception {
        long cycles = 0;
        while (true) {
            cycle.run();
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
