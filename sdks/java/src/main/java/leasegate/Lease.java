package leasegate;

import java.io.Serializable;
import java.time.Duration;
import leasegate.v1.LeaseOuterClass;

/** The right to a resource, for a while. */
public final class Lease implements Serializable {
  private static final long serialVersionUID = 1;
  private final LeaseOuterClass.Lease wire;

  Lease(LeaseOuterClass.Lease wire) {
    this.wire = wire;
  }

  static Lease ifSet(LeaseOuterClass.Lease wire) {
    return wire.getToken() == 0 ? null : new Lease(wire);
  }

  /** What is held. */
  public String resource() {
    return wire.getResource();
  }

  /** Who holds it. */
  public String holder() {
    return wire.getHolder();
  }

  /** The fencing token. Every later lease on this resource has a higher one. */
  public long token() {
    return wire.getToken();
  }

  /** How long the lease lasts after each renewal. */
  public Duration ttl() {
    return Duration.ofNanos(Clock.nanos(wire.getTtl()));
  }

  /** A note for operators. It may be empty. */
  public String label() {
    return wire.getLabel();
  }

  /** Whether others may hold the resource beside it. A shared token never fences a write. */
  public boolean isShared() {
    return wire.getShared();
  }

  /** The most holders that a shared lease admits, or 0 if it set no limit. */
  public int limit() {
    return wire.getLimit();
  }

  String describe() {
    return (isShared() ? "shared" : "held") + " by " + quote(holder()) + " with token " + token();
  }

  /** Keeps a user's text from forging a line of a log. */
  static String quote(String text) {
    return '"' + text.replaceAll("\\p{Cntrl}", "?") + '"';
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Lease && wire.equals(((Lease) other).wire);
  }

  @Override
  public int hashCode() {
    return wire.hashCode();
  }

  @Override
  public String toString() {
    return quote(resource()) + " " + describe();
  }
}
