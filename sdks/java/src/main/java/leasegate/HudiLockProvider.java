package leasegate;

import java.io.Serializable;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import leasegate.LeasegateException.Busy;
import leasegate.LeasegateException.Invalid;
import leasegate.LeasegateException.Lost;
import leasegate.LeasegateException.Unavailable;
import leasegate.LeasegateException.Unknown;
import org.apache.hudi.common.config.LockConfiguration;
import org.apache.hudi.common.lock.LockProvider;
import org.apache.hudi.exception.HoodieLockException;
import org.apache.hudi.storage.StorageConfiguration;

/**
 * Hudi's lock, as a lease on the table's path. Set {@code hoodie.write.lock.provider} to this
 * class; its own settings start with {@code hoodie.write.lock.leasegate.}. Hudi can be given no
 * token and told of no loss.
 */
public final class HudiLockProvider implements LockProvider<String>, Serializable {
  private static final long serialVersionUID = 1;
  private static final String KIND = "hudi:";

  private final String path;
  private final LockConfiguration settings;
  private final transient LockOptions options;

  /** How often each thread has locked through this instance since it last unlocked. */
  private final transient Map<Thread, Integer> holds = new ConcurrentHashMap<>();

  private volatile String rival = "";

  /** Hudi calls this. */
  public HudiLockProvider(LockConfiguration lock, StorageConfiguration<?> storage) {
    settings = lock;
    options = new LockOptions("hoodie.write.lock.leasegate.", lock.getConfig());
    path = Settings.bare(lock.getConfig().getString("hoodie.base.path", null));
    if (path == null) {
      throw new Invalid("hoodie.base.path is not set, and the lease is named after it");
    }
  }

  /** Spark serializes Hudi's executors with their lock. The copy holds nothing. */
  private Object readResolve() {
    return new HudiLockProvider(settings, null);
  }

  @Override
  public boolean tryLock(long time, TimeUnit unit) throws InterruptedException {
    try {
      TableLock.lock(KIND, path, options, Duration.ofNanos(unit.toNanos(Math.max(time, 0))));
      holds.merge(Thread.currentThread(), 1, Integer::sum);
      return true;
    } catch (Busy busy) {
      rival = busy.getMessage();
      return false;
    } catch (Unavailable | Unknown | Lost passing) {
      // Hudi tries again after this type only.
      throw new HoodieLockException(passing.getMessage(), passing);
    }
  }

  /**
   * Hudi may call it on another instance than the one that locked, and on a thread that holds
   * nothing.
   */
  @Override
  public void unlock() {
    holds.remove(Thread.currentThread());
    TableLock.unlock(KIND, path, false);
  }

  @Override
  public String getLock() {
    return KIND + TableLock.place(path);
  }

  @Override
  public String getCurrentOwnerLockInfo() {
    return rival;
  }

  /**
   * Unlocks if this thread has locked through this instance. Another thread's lease is not touched.
   */
  @Override
  public void close() {
    for (int left = holds.getOrDefault(Thread.currentThread(), 0); left > 0; left--) {
      unlock();
    }
  }
}
