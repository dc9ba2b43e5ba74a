package leasegate;

import java.net.InetAddress;
import java.net.UnknownHostException;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Objects;
import leasegate.LeasegateException.Invalid;
import leasegate.v1.LeaseOuterClass.AcquireRequest;
import leasegate.v1.LeaseOuterClass.SessionRequest;
import leasegate.v1.LeaseOuterClass.WithdrawRequest;

/** A request for a lease. Each method gives a copy with one setting changed. */
public final class Acquire {
  final List<String> resources;
  final long wait;

  /** Without its resource, wait and request id. */
  private final AcquireRequest template;

  private Acquire(List<String> resources, long wait, AcquireRequest.Builder template) {
    this.resources = resources;
    this.wait = wait;
    this.template = template.build();
  }

  /**
   * Tries once, for a TTL of 10 s, as {@code HOSTNAME:PID}. The resource is any text of 1 to 1,024
   * bytes.
   */
  public static Acquire of(String resource) {
    return all(List.of(resource));
  }

  /**
   * Asks for exclusive leases on up to 32 different resources: for all at once, or none. They get
   * one guard.
   */
  public static Acquire all(Collection<String> resources) {
    resources.forEach(it -> text("a resource", it));
    return new Acquire(
        List.copyOf(resources),
        0,
        AcquireRequest.newBuilder()
            .setHolder(ProcessName.VALUE)
            .setTtl(Clock.toWire(10 * Clock.SECOND)));
  }

  /** How long the lease outlives its last renewal: from 100 ms to 24 h. */
  public Acquire ttl(Duration ttl) {
    return with(template.toBuilder().setTtl(Clock.toWire(Clock.nanos("ttl", ttl))));
  }

  /** How long to queue if the resource is busy. */
  public Acquire waitFor(Duration wait) {
    return new Acquire(resources, Clock.nanos("wait", wait), template.toBuilder());
  }

  /**
   * Holds the resource beside other shared holders, and no exclusive one. Its token fences no
   * write.
   */
  public Acquire shared() {
    return with(template.toBuilder().setShared(true));
  }

  /** Makes the lease shared among at most this many holders, up to 1,000. */
  public Acquire limit(int limit) {
    return with(template.toBuilder().setShared(true).setLimit(limit));
  }

  /** The name that rivals and operators see. Two requests of one holder are still rivals. */
  public Acquire holder(String holder) {
    return with(template.toBuilder().setHolder(text("the holder", holder)));
  }

  /** A note for operators, such as the name of the table behind an id. */
  public Acquire label(String label) {
    return with(template.toBuilder().setLabel(label));
  }

  /** For work that relies on being the only holder of one resource. */
  Acquire exclusiveOn(String resource) {
    return new Acquire(List.of(resource), wait, template.toBuilder().clearShared().clearLimit());
  }

  /** Protobuf would send half a surrogate pair as a question mark, and so make two names one. */
  static String text(String name, String text) {
    if (text.codePoints().anyMatch(it -> Character.getType(it) == Character.SURROGATE)) {
      throw new Invalid(name + " is not valid Unicode: " + Lease.quote(text));
    }
    return text;
  }

  private Acquire with(AcquireRequest.Builder changed) {
    return new Acquire(resources, wait, changed);
  }

  void check() {
    if (template.getShared() && resources.size() != 1) {
      throw new Invalid(resources + " are not one resource, and only a lease on one can be shared");
    }
  }

  SessionRequest call(String id, long waitLeft) {
    SessionRequest.Builder call = SessionRequest.newBuilder();
    if (resources.size() == 1) {
      return call.setAcquire(
              template.toBuilder()
                  .setResource(resources.get(0))
                  .setRequestId(id)
                  .setWait(Clock.toWire(waitLeft)))
          .build();
    }
    call.getAcquireAllBuilder()
        .addAllResources(resources)
        .setHolder(template.getHolder())
        .setTtl(template.getTtl())
        .setLabel(template.getLabel())
        .setRequestId(id)
        .setWait(Clock.toWire(waitLeft));
    return call.build();
  }

  SessionRequest withdrawal(String resource, String id) {
    return SessionRequest.newBuilder()
        .setWithdraw(
            WithdrawRequest.newBuilder()
                .setResource(resource)
                .setHolder(template.getHolder())
                .setRequestId(id))
        .build();
  }

  private static final class ProcessName {
    static final String VALUE = host() + ":" + ProcessHandle.current().pid();

    private static String host() {
      try {
        return InetAddress.getLocalHost().getHostName();
      } catch (UnknownHostException unlisted) {
        return Objects.requireNonNullElse(System.getenv("HOSTNAME"), "localhost");
      }
    }
  }
}
