package leasegate;

import io.grpc.Status;
import java.util.Optional;
import java.util.Set;

/** Why a call gave no result. Only after {@link Unknown} may it have taken effect. */
public abstract class LeasegateException extends RuntimeException {
  private static final long serialVersionUID = 1;

  LeasegateException(String message) {
    super(message);
  }

  /** Someone else has the resource, or is ahead in its queue. */
  public static final class Busy extends LeasegateException {
    private static final long serialVersionUID = 1;
    private final String resource;
    private final Lease current;

    Busy(String resource, Lease current, String more) {
      super(Lease.quote(resource) + " is busy: " + cause(current, more));
      this.resource = resource;
      this.current = current;
    }

    private static String cause(Lease current, String more) {
      if (current != null) {
        return current.describe() + (more.isEmpty() ? "" : ", and " + more);
      }
      return more.isEmpty()
          ? "an earlier request waits for it, or it is closed after a revoke"
          : more;
    }

    /** The resource that was not free. */
    public String resource() {
      return resource;
    }

    /** The rival's lease, unless the resource is closed or is passing to a waiter. */
    public Optional<Lease> current() {
      return Optional.ofNullable(current);
    }
  }

  /** The lease has ended, for good. */
  public static final class Lost extends LeasegateException {
    private static final long serialVersionUID = 1;
    private final Ended reason;

    Lost(String resource, Ended reason) {
      super("the lease on " + Lease.quote(resource) + " is lost: " + reason.description);
      this.reason = reason;
    }

    /** How it ended. */
    public Ended reason() {
      return reason;
    }
  }

  /** No sidecar could serve the call. Nothing was changed. */
  public static final class Unavailable extends LeasegateException {
    private static final long serialVersionUID = 1;

    Unavailable(String message) {
      super(message);
    }
  }

  /** The call was sent and not confirmed. It may have taken effect, or may yet. */
  public static final class Unknown extends LeasegateException {
    private static final long serialVersionUID = 1;

    Unknown(String message) {
      super(message);
    }
  }

  /** The request or a setting is malformed or beyond a limit, or the store needs an upgrade. */
  public static final class Invalid extends LeasegateException {
    private static final long serialVersionUID = 1;

    Invalid(String message) {
      super(message);
    }
  }

  /** The credentials are missing, or do not allow this. */
  public static final class Denied extends LeasegateException {
    private static final long serialVersionUID = 1;

    Denied(String message) {
      super(message);
    }
  }

  /** The sidecar said no to a metadata call. Nothing was changed. */
  public static final class Refused extends LeasegateException {
    private static final long serialVersionUID = 1;
    private final Refusal refusal;

    Refused(Refusal refusal, String message) {
      super(message);
      this.refusal = refusal;
    }

    /** Why it said no. */
    public Refusal refusal() {
      return refusal;
    }
  }

  /**
   * Only the sidecar's own reason shows that nothing was changed: a proxy gives the same codes
   * afterwards.
   */
  static LeasegateException classify(int code, String reason, String message) {
    for (Refusal refusal : Refusal.values()) {
      if (refusal.reason.equals(reason)) {
        return new Refused(refusal, message);
      }
    }
    if (Set.of("UNAVAILABLE", "OVERLOADED").contains(reason)) {
      return new Unavailable(message);
    }
    Status.Code status = Status.fromCodeValue(code).getCode();
    if (Set.of("LIMIT_REACHED", "UPGRADE_NEEDED").contains(reason)
        || status == Status.Code.INVALID_ARGUMENT) {
      return new Invalid(message);
    }
    boolean isDenied =
        status == Status.Code.UNAUTHENTICATED || status == Status.Code.PERMISSION_DENIED;
    return isDenied ? new Denied(message) : new Unknown(message);
  }

  /** The same error for a call that changes nothing, where no outcome is in doubt. */
  LeasegateException harmless() {
    return this instanceof Unknown ? new Unavailable(getMessage()) : this;
  }
}
