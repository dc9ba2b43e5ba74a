package leasegate;

import java.time.Duration;
import java.util.List;
import java.util.stream.Collectors;
import leasegate.v1.LeaseOuterClass;

/** A resource that is held, awaited or closed. */
public final class Resource {
  private final LeaseOuterClass.Resource wire;

  Resource(LeaseOuterClass.Resource wire) {
    this.wire = wire;
  }

  /** Its name. */
  public String name() {
    return wire.getName();
  }

  /** Its leases, oldest first. */
  public List<Lease> leases() {
    if (wire.getSharedLeasesCount() == 0 && wire.hasLease()) {
      return List.of(new Lease(wire.getLease()));
    }
    return wire.getSharedLeasesList().stream().map(Lease::new).collect(Collectors.toList());
  }

  /** How long ago the oldest was granted. For display only. */
  public Duration age() {
    return Duration.ofNanos(Clock.nanos(wire.getAge()));
  }

  /** How many callers wait. */
  public int waiterCount() {
    return wire.getWaiterCount();
  }

  /** The first 100 of them, in the order in which they will be served. */
  public List<Waiter> waiters() {
    return wire.getWaitersList().stream().map(Waiter::new).collect(Collectors.toList());
  }

  /** Whether a revoke blocks grants for now. */
  public boolean isClosed() {
    return wire.getClosed();
  }

  @Override
  public String toString() {
    return Lease.quote(name()) + ": " + leases() + ", waiting: " + waiters();
  }
}
