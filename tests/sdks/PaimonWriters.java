import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import org.apache.paimon.catalog.Catalog;
import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.catalog.CatalogFactory;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.options.Options;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.table.Table;
import org.apache.paimon.table.sink.BatchTableCommit;
import org.apache.paimon.table.sink.BatchTableWrite;
import org.apache.paimon.types.DataTypes;

/**
 * Usage: PaimonWriters KEY=VALUE... Four writers race on a filesystem catalog with these options.
 */
final class PaimonWriters {
  private static final Identifier NAME = Identifier.create("d", "t");

  public static void main(String[] args) throws Exception {
    Options options = new Options();
    Arrays.stream(args).map(it -> it.split("=", 2)).forEach(it -> options.set(it[0], it[1]));
    Catalog catalog = CatalogFactory.createCatalog(CatalogContext.create(options));
    catalog.createDatabase("d", false);
    catalog.createTable(NAME, Schema.newBuilder().column("n", DataTypes.INT()).build(), false);
    List<Race.Writer> writers = new ArrayList<>();
    while (writers.size() < 4) {
      Table table = CatalogFactory.createCatalog(CatalogContext.create(options)).getTable(NAME);
      writers.add((row, start) -> commit(table, row, start));
    }
    Race.run(
        writers,
        () -> {
          List<Integer> rows = new ArrayList<>();
          var builder = catalog.getTable(NAME).newReadBuilder();
          builder
              .newRead()
              .createReader(builder.newScan().plan())
              .forEachRemaining(it -> rows.add(it.getInt(0)));
          return rows;
        });
    System.exit(0);
  }

  @SuppressWarnings("try")
  private static boolean commit(Table table, int row, Callable<?> start) throws Exception {
    var builder = table.newBatchWriteBuilder();
    try (BatchTableWrite write = builder.newWrite();
        BatchTableCommit commit = builder.newCommit()) {
      write.write(GenericRow.of(row));
      var files = write.prepareCommit();
      start.call();
      commit.commit(files);
      return true;
    }
  }
}
