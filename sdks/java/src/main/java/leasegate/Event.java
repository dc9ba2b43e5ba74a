package leasegate;

import java.util.Optional;
import leasegate.v1.LeaseOuterClass.WatchResponse;

/** One event of a {@link Watch}. */
public final class Event {
  /** What happened. Later releases may add constants. */
  public enum Change {
    /** The lease is from before the watch. */
    HELD,
    /** Every {@link #HELD} has been sent. */
    SYNCED,
    /** The lease was granted. */
    GRANTED,
    /** The lease was released, expired, or was revoked at once. */
    ENDED,
    /** The lease was revoked, and its resource is closed for one TTL. */
    REVOKED,
    /** The waiter joined the queue. */
    QUEUED,
    /** The waiter left the queue, with or without the lease. */
    LEFT
  }

  private final WatchResponse wire;

  Event(WatchResponse wire) {
    this.wire = wire;
  }

  /** The constants stand in the order of their numbers on the wire, which start at 1. */
  static boolean isKnown(WatchResponse wire) {
    return wire.getChangeValue() >= 1 && wire.getChangeValue() <= Change.values().length;
  }

  /** What happened. */
  public Change change() {
    return Change.values()[wire.getChangeValue() - 1];
  }

  /** The resource. It is empty for {@link Change#SYNCED}. */
  public String resource() {
    return wire.getResource();
  }

  /** The lease concerned. */
  public Optional<Lease> lease() {
    return Optional.ofNullable(Lease.ifSet(wire.getLease()));
  }

  /** The waiter concerned. */
  public Optional<Waiter> waiter() {
    return wire.hasWaiter() ? Optional.of(new Waiter(wire.getWaiter())) : Optional.empty();
  }

  @Override
  public String toString() {
    return change() + " " + lease().map(Lease::toString).orElse(Lease.quote(resource()));
  }
}
