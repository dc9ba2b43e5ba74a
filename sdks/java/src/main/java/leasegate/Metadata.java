package leasegate;

import com.google.protobuf.ByteString;
import com.google.protobuf.Message;
import java.time.Duration;
import java.util.Map;
import java.util.Set;
import leasegate.LeasegateException.Invalid;
import leasegate.LeasegateException.Lost;
import leasegate.LeasegateException.Refused;
import leasegate.LeasegateException.Unknown;
import leasegate.v1.Metadata.AlterRequest;
import leasegate.v1.Metadata.AlterResponse;
import leasegate.v1.Metadata.CreateRequest;
import leasegate.v1.Metadata.CreateResponse;
import leasegate.v1.Metadata.DropRequest;
import leasegate.v1.Metadata.DropResponse;
import leasegate.v1.Metadata.GetRequest;
import leasegate.v1.Metadata.GetResponse;
import leasegate.v1.Metadata.RenameRequest;
import leasegate.v1.Metadata.RenameResponse;

/**
 * A tree of versioned entities. Each write has a request id and is repeated until a sidecar answers
 * it, so it is applied at most once. The {@code with} methods give a copy with one setting changed.
 */
public final class Metadata {
  private static final int MAX_BODY = 1 << 20;

  /** An attempt under the lease is beaten only if the lease is lost or the entity is replaced. */
  private static final int MAX_ATTEMPTS = 5;

  private final Core core;
  private final long token;
  private final String requestId;

  /**
   * Makes an entity's next body.
   *
   * @param <E> what it may throw
   */
  @FunctionalInterface
  public interface Change<E extends Exception> {
    /** It may be called again with a later version. */
    byte[] apply(Entity current) throws E;
  }

  Metadata(Core core) {
    this(core, 0, "");
  }

  private Metadata(Core core, long token, String requestId) {
    this.core = core;
    this.token = token;
    this.requestId = requestId;
  }

  /**
   * Writes under the entity's lease. Without a token, a write is refused while anyone holds that
   * lease.
   */
  public Metadata withToken(long token) {
    return new Metadata(core, token, requestId);
  }

  /**
   * Names one write, so that it can be repeated after an unknown outcome and get its first answer.
   */
  public Metadata withRequestId(String requestId) {
    return new Metadata(core, token, requestId);
  }

  /** Reads an entity. */
  public Entity get(EntityPath path) throws InterruptedException {
    try {
      return new Entity(
          send(
                  "Get",
                  GetRequest.newBuilder().addAllPath(path.segments),
                  GetResponse.getDefaultInstance())
              .getEntity());
    } catch (Unknown error) {
      throw error.harmless();
    }
  }

  /** Adds an entity, unless the name is taken. */
  public Entity create(EntityPath path, byte[] body) throws InterruptedException {
    return create(path, body, false);
  }

  /** Like {@link #create}, and adds missing ancestors with empty bodies. */
  public Entity createWithParents(EntityPath path, byte[] body) throws InterruptedException {
    return create(path, body, true);
  }

  private Entity create(EntityPath path, byte[] body, boolean parents) throws InterruptedException {
    var request = CreateRequest.newBuilder().addAllPath(path.segments).setBody(checked(body));
    request.setCreateParents(parents).setRequestId(requestId());
    return new Entity(send("Create", request, CreateResponse.getDefaultInstance()).getEntity());
  }

  /** Replaces the body, if the entity is still at the version read. */
  public Entity alter(Entity read, byte[] body) throws InterruptedException {
    var request = AlterRequest.newBuilder().addAllPath(read.path().segments).setId(read.id());
    request
        .setVersion(read.version())
        .setBody(checked(body))
        .setToken(token)
        .setRequestId(requestId());
    return new Entity(send("Alter", request, AlterResponse.getDefaultInstance()).getEntity());
  }

  /** Renames or moves the entity and all below it, if it is still at the version read. */
  public Entity rename(Entity read, EntityPath to) throws InterruptedException {
    var request = RenameRequest.newBuilder().addAllPath(read.path().segments).setId(read.id());
    request
        .setVersion(read.version())
        .addAllTo(to.segments)
        .setToken(token)
        .setRequestId(requestId());
    return new Entity(send("Rename", request, RenameResponse.getDefaultInstance()).getEntity());
  }

  /** Drops the entity, if it is still at the version read and has no children. */
  public void drop(Entity read) throws InterruptedException {
    drop(read, false);
  }

  /** Drops the entity and all below it, if it is still at the version read. */
  public void dropCascade(Entity read) throws InterruptedException {
    drop(read, true);
  }

  private void drop(Entity read, boolean cascade) throws InterruptedException {
    var request = DropRequest.newBuilder().addAllPath(read.path().segments).setId(read.id());
    request
        .setVersion(read.version())
        .setCascade(cascade)
        .setToken(token)
        .setRequestId(requestId());
    send("Drop", request, DropResponse.getDefaultInstance());
  }

  /**
   * Replaces an entity's body with what {@code change} makes of it.
   *
   * <p>The first attempt takes no lease. After a conflict it waits up to 60 s for the entity's
   * lease and holds it while {@code change} runs again, so a slow change cannot be starved. That
   * runs 5 times at most, and not again after an unknown outcome. This call makes its own tokens
   * and request ids.
   */
  public <E extends Exception> Entity update(EntityPath path, Change<E> change)
      throws E, InterruptedException {
    return update(path, Acquire.of("").waitFor(Duration.ofSeconds(60)), change);
  }

  /**
   * Like {@link #update(EntityPath, Change)}, with the holder, TTL and wait of {@code turn}, whose
   * resource is not used.
   */
  public <E extends Exception> Entity update(EntityPath path, Acquire turn, Change<E> change)
      throws E, InterruptedException {
    Entity read = get(path);
    for (int attempt = 1; ; attempt++) {
      try (Guard guard = attempt == 1 ? null : takeTurn(read, turn)) {
        if (guard != null) {
          read = sameEntity(read, get(path));
        }
        byte[] body = change.apply(read);
        try {
          return write(read, body, guard);
        } catch (Refused | Lost beaten) {
          if (attempt == MAX_ATTEMPTS || !wasBeaten(beaten)) {
            throw beaten;
          }
        }
      }
    }
  }

  private static boolean wasBeaten(LeasegateException error) {
    return error instanceof Lost
        || Set.of(Refusal.CONFLICT, Refusal.LEASE_HELD, Refusal.LEASE_LOST)
            .contains(((Refused) error).refusal());
  }

  /** The name may now belong to another entity, which the lease does not cover. */
  private static Entity sameEntity(Entity before, Entity now) {
    if (!now.id().equals(before.id())) {
      throw new Refused(Refusal.NOT_FOUND, before.path() + " was dropped, renamed or moved");
    }
    return now;
  }

  private Guard takeTurn(Entity entity, Acquire turn) throws InterruptedException {
    String path = entity.path().toString();
    try {
      return Acquisition.acquire(
          core,
          turn.exclusiveOn(entity.leaseResource())
              .label(path.substring(0, Math.min(path.length(), 256))));
    } catch (Unknown error) {
      // A lease in doubt does not put the entity in doubt.
      throw error.harmless();
    }
  }

  private Entity write(Entity read, byte[] body, Guard guard) throws InterruptedException {
    if (guard == null) {
      return new Metadata(core).alter(read, body);
    }
    guard.check();
    try {
      return new Metadata(core, guard.token(), "").alter(read, body);
    } catch (Unknown | InterruptedException inDoubt) {
      // The write gets the rest of the lease to land in.
      guard.abandon();
      throw inDoubt;
    }
  }

  private String requestId() {
    return requestId.isEmpty() ? core.freshId() : requestId;
  }

  /** A body beyond gRPC's own limit would be refused without a reason, which reads as unknown. */
  private static ByteString checked(byte[] body) {
    if (body.length > MAX_BODY) {
      throw new Invalid(
          "the body has "
              + body.length
              + " bytes, over the limit of 1 MiB ("
              + MAX_BODY
              + " bytes)");
    }
    return ByteString.copyFrom(body);
  }

  // The reply was parsed by the prototype's own class.
  @SuppressWarnings("unchecked")
  private <R extends Message> R send(String name, Message.Builder call, R prototype)
      throws InterruptedException {
    Message request = call.build();
    Map<String, String> trace = Tracing.current();
    var method = Rpc.metadata(name, request, prototype);
    return (R)
        core.scheduler.await(() -> core.persist(0, link -> link.unary(method, request, trace)))
            .value;
  }
}
