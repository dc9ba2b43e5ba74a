package leasegate;

/** One version of an entity. */
public final class Entity {
  private final leasegate.v1.Metadata.Entity wire;

  Entity(leasegate.v1.Metadata.Entity wire) {
    this.wire = wire;
  }

  /** It is permanent, and never reused: a name that is created again gets a new id. */
  public String id() {
    return wire.getId();
  }

  /** It starts at 1. Each alter and rename adds 1. */
  public long version() {
    return wire.getVersion();
  }

  /** A copy of the caller's data. */
  public byte[] body() {
    return wire.getBody().toByteArray();
  }

  /** Where it was when it was read. */
  public EntityPath path() {
    return new EntityPath(wire.getPathList());
  }

  /** The resource to acquire to keep other writers off this entity. */
  public String leaseResource() {
    return wire.getLeaseResource();
  }

  @Override
  public String toString() {
    return Lease.quote(path().toString()) + " at version " + version();
  }
}
