import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.UUID;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.DataFiles;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.Schema;
import org.apache.iceberg.SnapshotUpdate;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.rest.RESTCatalog;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.util.SnapshotUtil;

/** One stock client of one table, which marks each of its commits. */
final class Writer implements AutoCloseable {
  private static final String MARK = "test.work";
  private static final String SETTING = "catalog.";

  private final RESTCatalog catalog = new RESTCatalog();
  private final Table table;
  private final DataFile sample;

  /** Makes the table if it is missing. -Dcatalog.KEY=VALUE sets a property of the client. */
  Writer(String uri, String name, Map<String, String> properties) {
    var settings = new HashMap<>(Map.of("uri", uri, "io-impl", "Disk"));
    for (String key : System.getProperties().stringPropertyNames()) {
      if (key.startsWith(SETTING)) {
        settings.put(key.substring(SETTING.length()), System.getProperty(key));
      }
    }
    catalog.initialize("test", settings);
    var id = TableIdentifier.parse(name);
    if (!catalog.namespaceExists(id.namespace())) {
      catalog.createNamespace(id.namespace());
    }
    if (!catalog.tableExists(id)) {
      var schema = new Schema(Types.NestedField.optional(1, "n", Types.LongType.get()));
      catalog.createTable(id, schema, PartitionSpec.unpartitioned(), properties);
    }
    table = catalog.loadTable(id);
    var head = table.currentSnapshot();
    var isReal = head != null && !head.summary().containsKey(MARK);
    sample = isReal ? table.newScan().planFiles().iterator().next().file() : null;
  }

  /** A copy of a file that an engine has written to the table, or else only a name. */
  private DataFile newFile() {
    String location = table.location() + "/data/" + UUID.randomUUID() + ".parquet";
    var file = DataFiles.builder(table.spec());
    if (sample == null) {
      return file.withPath(location).withRecordCount(1).withFileSizeInBytes(1).build();
    }
    try {
      Files.copy(Disk.at(sample.location()).toPath(), Disk.at(location).toPath());
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    return file.copy(sample).withPath(location).build();
  }

  /** Gives the commit's mark. */
  String append() {
    return commit(table.newAppend().appendFile(newFile()));
  }

  /** Replaces every row, and so truly conflicts with any append that comes first. */
  String overwrite() {
    table.refresh();
    return commit(
        table
            .newOverwrite()
            .overwriteByRowFilter(Expressions.alwaysTrue())
            .addFile(newFile())
            .validateFromSnapshot(table.currentSnapshot().snapshotId())
            .validateNoConflictingData());
  }

  private static String commit(SnapshotUpdate<?> update) {
    String mark = UUID.randomUUID().toString();
    update.set(MARK, mark);
    update.commit();
    return mark;
  }

  /** The marks of the commits that the main branch has. */
  List<String> history() {
    table.refresh();
    var marks = new ArrayList<String>();
    SnapshotUtil.currentAncestors(table).forEach(it -> marks.add(it.summary().get(MARK)));
    marks.removeIf(Objects::isNull);
    return marks;
  }

  @Override
  public void close() throws IOException {
    catalog.close();
  }
}
