package leasegate;

/**
 * A guard's renewals, for one reader. Renewal does not depend on it: a slow reader skips to the
 * latest event.
 */
public final class Renewals {
  private final Tenure tenure;
  private Renewal seen;

  Renewals(Tenure tenure) {
    this.tenure = tenure;
  }

  /** Waits for the next event. Once the lease has ended, every event says how. */
  public Renewal next() throws InterruptedException {
    seen = tenure.after(seen);
    return seen;
  }

  /** The same as {@link Guard#cancel}. */
  public void cancel() {
    tenure.end(Ended.CANCELLED);
  }
}
