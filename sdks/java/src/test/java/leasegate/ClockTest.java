package leasegate;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.List;
import java.util.OptionalLong;
import org.junit.jupiter.api.Test;

class ClockTest {
  private static final long SECOND = Clock.SECOND;
  private long awake = -7 * SECOND;
  private long timeOfDay = 1_800_000_000 * SECOND;
  private long uptime = 100 * SECOND;
  private final Clock clock =
      new Clock(() -> awake, () -> timeOfDay, () -> OptionalLong.of(uptime));

  @Test
  void aSuspendCounts() {
    awake += SECOND;
    timeOfDay += 61 * SECOND;
    uptime += 61 * SECOND;
    assertEquals(61_010, clock.read() / Clock.MILLISECOND);
  }

  @Test
  void settingTheTimeOfDayCostsOneStepOfUptimeAtMost() {
    for (long step : List.of(3600 * SECOND, -7200 * SECOND, 60 * SECOND)) {
      timeOfDay += step;
      assertEquals(10, clock.read() / Clock.MILLISECOND);
    }
  }

  @Test
  void linuxTellsItsUptime() {
    assertEquals(System.getProperty("os.name").equals("Linux"), Clock.uptime().orElse(0) > 0);
  }
}
