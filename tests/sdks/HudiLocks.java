import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import leasegate.Client;
import leasegate.HudiLockProvider;
import org.apache.hudi.common.config.LockConfiguration;

/** The ways in which Hudi uses a lock provider. Run it with assertions on. */
final class HudiLocks {
  private static HudiLockProvider provider(String ttl) {
    Properties settings = new Properties();
    settings.putAll(
        Map.of("hoodie.base.path", "s3://bucket/t", "hoodie.write.lock.leasegate.ttl", ttl));
    return new HudiLockProvider(new LockConfiguration(settings), null);
  }

  private static boolean onAnotherThread(Callable<Boolean> work) throws Exception {
    FutureTask<Boolean> task = new FutureTask<>(work);
    new Thread(task).start();
    return task.get();
  }

  public static void main(String[] args) throws Exception {
    Client client = Client.builder().build();
    Callable<Boolean> isHeld = () -> client.check("hudi:/t", 0).isHeld();
    HudiLockProvider lock = provider("10m");

    assert lock.tryLock(0, TimeUnit.SECONDS) && lock.tryLock(0, TimeUnit.SECONDS);
    assert !onAnotherThread(
        () -> {
          lock.unlock();
          lock.close();
          return lock.tryLock(0, TimeUnit.SECONDS);
        });
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    new ObjectOutputStream(bytes).writeObject(lock);
    var copy =
        (HudiLockProvider)
            new ObjectInputStream(new ByteArrayInputStream(bytes.toByteArray())).readObject();
    copy.close();
    // After each unlock, Hudi closes the provider and makes another.
    lock.unlock();
    lock.close();
    assert isHeld.call();
    copy.unlock();
    assert !isHeld.call();

    assert lock.tryLock(0, TimeUnit.SECONDS) && lock.tryLock(0, TimeUnit.SECONDS);
    lock.close();
    assert !isHeld.call();

    // That thread dies with the lock.
    assert onAnotherThread(() -> provider("2s").tryLock(0, TimeUnit.SECONDS));
    assert lock.tryLock(1, TimeUnit.MINUTES);
    System.out.println("passed");
  }
}
