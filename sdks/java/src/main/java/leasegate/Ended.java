package leasegate;

/** How a lease ended. Later releases may add constants. */
public enum Ended {
  /** The holder released it, or closed its guard or its client. */
  RELEASED("it was released"),
  /** The holder cancelled its renewals, or abandoned it. */
  CANCELLED("its renewal was cancelled"),
  /** A renewal was refused: it had expired or been revoked. */
  REFUSED("its renewal was refused"),
  /** Its deadline passed with no renewal confirmed. */
  EXPIRED("it expired with no renewal confirmed");

  final String description;

  Ended(String description) {
    this.description = description;
  }

  boolean isLoss() {
    return this == REFUSED || this == EXPIRED;
  }
}
