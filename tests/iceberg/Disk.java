import java.io.File;
import java.util.Map;
import org.apache.iceberg.Files;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.io.OutputFile;

/** Local files. Hadoop's own way starts a process for each, which would be most of a commit. */
public final class Disk implements FileIO {
  private static final long serialVersionUID = 1;

  /** Runs whenever its thread begins a manifest list, which is once in each attempt to commit. */
  static final ThreadLocal<Runnable> ON_ATTEMPT = ThreadLocal.withInitial(() -> () -> {});

  static File at(String location) {
    return new File(location.startsWith("file:") ? location.substring(5) : location);
  }

  @Override
  public InputFile newInputFile(String location) {
    return Files.localInput(at(location));
  }

  @Override
  public OutputFile newOutputFile(String location) {
    if (location.contains("/snap-")) {
      ON_ATTEMPT.get().run();
    }
    return Files.localOutput(at(location));
  }

  @Override
  public void deleteFile(String location) {
    at(location).delete();
  }

  @Override
  public Map<String, String> properties() {
    return Map.of();
  }
}
