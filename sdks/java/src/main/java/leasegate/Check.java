package leasegate;

import java.util.Optional;
import leasegate.v1.LeaseOuterClass.CheckResponse;

/** Who held a resource at one moment. It can be outdated on arrival, so it fences nothing. */
public final class Check {
  private final CheckResponse wire;

  Check(CheckResponse wire) {
    this.wire = wire;
  }

  /** Whether the token, or with token 0 anyone, held the resource. */
  public boolean isHeld() {
    return wire.getHeld();
  }

  /** The resource's lease. Of shared leases, that of the token, or else the oldest. */
  public Optional<Lease> current() {
    return Optional.ofNullable(Lease.ifSet(wire.getCurrent()));
  }

  @Override
  public String toString() {
    return "held: " + isHeld() + current().map(it -> "; " + it).orElse("");
  }
}
