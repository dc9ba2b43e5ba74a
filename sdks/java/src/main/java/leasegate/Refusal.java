package leasegate;

/** Why the sidecar said no to a metadata call. Later releases may add constants. */
public enum Refusal {
  /** The entity is at another version. Read it again. */
  CONFLICT("VERSION_CONFLICT"),
  /** The entity or an ancestor does not exist, or was dropped, renamed or moved. */
  NOT_FOUND("ENTITY_NOT_FOUND"),
  /** The name is taken. */
  ALREADY_EXISTS("NAME_TAKEN"),
  /** The entity has children. */
  NOT_EMPTY("NOT_EMPTY"),
  /** Someone holds the entity's lease, and the write had no token. */
  LEASE_HELD("LEASE_HELD"),
  /** The write's token no longer holds the entity's lease. */
  LEASE_LOST("LEASE_LOST");

  final String reason;

  Refusal(String reason) {
    this.reason = reason;
  }
}
