package leasegate;

import java.io.IOException;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.stream.Stream;
import leasegate.LeasegateException.Invalid;
import org.apache.paimon.catalog.CatalogLock;
import org.apache.paimon.catalog.CatalogLockContext;
import org.apache.paimon.catalog.CatalogLockFactory;
import org.apache.paimon.options.CatalogOptions;
import org.apache.paimon.options.Options;

/**
 * Paimon's catalog lock, as a lease on the table's path. Set {@code lock.enabled=true} and {@code
 * lock.type=leasegate}; its own settings start with {@code lock.leasegate.}. Paimon can be given no
 * token and told of no loss.
 */
public final class PaimonLockFactory implements CatalogLockFactory {
  private static final long serialVersionUID = 1;
  private static final String KIND = "paimon-lock:";

  /** Paimon calls this. */
  public PaimonLockFactory() {}

  @Override
  public String identifier() {
    return "leasegate";
  }

  @Override
  public CatalogLock createLock(CatalogLockContext context) {
    return new Lock(context.options());
  }

  private static final class Lock implements CatalogLock {
    private final Options options;
    private final LockOptions own;

    Lock(Options options) {
      this.options = options;
      own = new LockOptions("lock.leasegate.", options.toMap());
    }

    @Override
    public <T> T runWithLock(String database, String table, Callable<T> work) throws Exception {
      String warehouse = options.get(CatalogOptions.WAREHOUSE);
      if (warehouse == null) {
        throw new Invalid("the catalog has no warehouse option, and the lease is named after it");
      }
      // A table's branches share its lease: t and t$branch_main are one.
      String path = warehouse + "/" + database + ".db/" + table.replaceFirst("(?s)\\$.*", "");
      TableLock.lock(KIND, path, own, options.get(CatalogOptions.LOCK_ACQUIRE_TIMEOUT));
      boolean isInDoubt = false;
      try {
        return work.call();
      } catch (Exception failure) {
        isInDoubt =
            Stream.<Throwable>iterate(failure, Objects::nonNull, Throwable::getCause)
                .limit(20)
                .anyMatch(it -> it instanceof IOException || it instanceof InterruptedException);
        throw failure;
      } finally {
        TableLock.unlock(KIND, path, isInDoubt);
      }
    }

    @Override
    public void close() {}
  }
}
