package leasegate;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import leasegate.LeasegateException.Invalid;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class NamesTest {
  @Test
  void everySpellingOfATableIsOnePlace() {
    for (String path :
        List.of(
            "/lake/t",
            "/lake/t/",
            "//lake//t",
            "/lake/./x/../t",
            " /lake/t\n",
            "file:/lake/t",
            "file:///lake/t",
            "FILE://localhost/lake/t",
            "s3://bucket/lake/t",
            "s3a://bucket/lake/t/",
            "hdfs:///lake/t",
            "hdfs://nn:8020/lake/t",
            "hdfs://service/lake/t",
            "abfss://box@account.dfs.example/lake/t")) {
      assertEquals("/lake/t", TableLock.place(path), path);
    }
    assertEquals(Path.of("t").toAbsolutePath().toString(), TableLock.place("./t"));
    assertEquals("/lake/a:b c", TableLock.place("s3://bucket/lake/a:b c"));
  }

  @Test
  void aLocalLinkIsLockedUnderBothNames(@TempDir Path temporary) throws IOException {
    Path real = Files.createDirectory(temporary.toRealPath().resolve("real"));
    Path link = Files.createSymbolicLink(real.resolveSibling("link"), real);
    assertEquals(Set.of(link + "/t", real + "/t"), TableLock.places("file:" + link + "/t"));
    assertEquals(Set.of(real + "/t"), TableLock.places(real + "/t"));
    assertEquals(Set.of(link + "/t"), TableLock.places("s3://bucket" + link + "/t"));
  }

  @Test
  void anyEntityPathSurvivesItsText() {
    Random random = new Random(1);
    Supplier<String> text =
        () ->
            random
                .ints(1 + random.nextInt(4), 0, 6)
                .mapToObj(it -> "a:/\\é\n".substring(it, it + 1))
                .collect(Collectors.joining());
    for (int round = 0; round < 500; round++) {
      EntityPath path = EntityPath.of(text.get(), text.get()).child(text.get(), text.get());
      assertEquals(path, EntityPath.parse(path.toString()));
    }
  }

  @Test
  void aPlugInsSettingIsReadOrNamed() {
    assertEquals(
        90,
        new LockOptions("p.", Map.of("p.TTL", " 1m 30s", "p.auth_token", "", "other", 1))
            .ttl.toSeconds());
    for (var wrong :
        List.of(Map.entry("p.tll", "5s"), Map.entry("p.ttl", "30"), Map.entry("p.ttl", "5M"))) {
      String message =
          assertThrows(Invalid.class, () -> new LockOptions("p.", Map.ofEntries(wrong)))
              .getMessage();
      assertTrue(message.contains(wrong.getKey()), message);
    }
  }

  @Test
  void halfASurrogatePairIsNoName() {
    assertThrows(Invalid.class, () -> Acquire.of("a\uD800"));
  }
}
