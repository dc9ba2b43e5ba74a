package leasegate;

import leasegate.v1.LeaseOuterClass;

/** A caller in a resource's queue. */
public final class Waiter {
  private final LeaseOuterClass.Waiter wire;

  Waiter(LeaseOuterClass.Waiter wire) {
    this.wire = wire;
  }

  /** Its name. */
  public String holder() {
    return wire.getHolder();
  }

  /** A note for operators. It may be empty. */
  public String label() {
    return wire.getLabel();
  }

  /** Whether it asks for a shared lease. */
  public boolean isShared() {
    return wire.getShared();
  }

  @Override
  public String toString() {
    return Lease.quote(holder());
  }
}
