package leasegate;

import static org.junit.jupiter.api.Assertions.assertEquals;

import org.junit.jupiter.api.Test;

class TenureTest {
  private static final long MS = Clock.MILLISECOND;
  private static final long TTL = 10_000 * MS;
  private long now;
  private final Tenure tenure = new Tenure(() -> now, 0, TTL);

  @Test
  void theDeadlineCountsFromTheSend() {
    now = 9000 * MS;
    tenure.confirm(3000 * MS, TTL);
    assertEquals(3790 * MS, tenure.remaining());
  }

  @Test
  void aLateReplyRevivesNothingEvenIfNobodyLooked() {
    now = 9790 * MS;
    tenure.confirm(9000 * MS, TTL);
    assertEquals(Ended.EXPIRED, tenure.ending.getNow(null));
  }

  @Test
  void theFirstEndingStands() {
    tenure.end(Ended.REFUSED);
    now = 60_000 * MS;
    assertEquals(Ended.REFUSED, tenure.end(Ended.RELEASED));
  }
}
