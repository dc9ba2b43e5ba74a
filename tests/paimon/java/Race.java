import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.apache.paimon.catalog.Catalog;
import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.catalog.CatalogFactory;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.options.Options;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.table.Table;
import org.apache.paimon.table.sink.BatchTableWrite;
import org.apache.paimon.table.sink.BatchWriteBuilder;
import org.apache.paimon.table.source.ReadBuilder;
import org.apache.paimon.types.DataTypes;

/**
 * Usage: Race.java URI... Sixteen writers commit the rows 0 to 47, with one retry allowed for each.
 * Prints the rows that it reads back.
 */
public class Race {
    static final Identifier NAME = Identifier.create("race", "java");

    public static void main(String[] args) throws Exception {
        Catalog catalog = connect(args[0]);
        catalog.createDatabase("race", true);
        Schema schema =
                Schema.newBuilder()
                        .column("n", DataTypes.INT())
                        .option("rest.commit.lock-enabled", "true")
                        .option("commit.max-retries", "1")
                        .build();
        catalog.createTable(NAME, schema, false);

        List<Callable<Void>> writers = new ArrayList<>();
        for (int writer = 0; writer < 16; writer++) {
            Table table = connect(args[writer % args.length]).getTable(NAME);
            int first = 3 * writer;
            writers.add(() -> write(table, first));
        }
        try {
            for (Future<Void> done : Executors.newCachedThreadPool().invokeAll(writers)) {
                done.get();
            }
        } catch (Exception failure) {
            failure.printStackTrace();
            System.exit(1);
        }

        ReadBuilder builder = catalog.getTable(NAME).newReadBuilder();
        List<Integer> rows = new ArrayList<>();
        builder.newRead()
                .createReader(builder.newScan().plan())
                .forEachRemaining(row -> rows.add(row.getInt(0)));
        rows.sort(null);
        System.out.println(rows);
        System.exit(0);
    }

    static Catalog connect(String uri) {
        Options options = new Options();
        options.set("metastore", "rest");
        options.set("uri", uri);
        options.set("warehouse", "tests");
        options.set("token.provider", "bear");
        options.set("token", "test-token");
        return CatalogFactory.createCatalog(CatalogContext.create(options));
    }

    static Void write(Table table, int first) throws Exception {
        for (int n = first; n < first + 3; n++) {
            BatchWriteBuilder builder = table.newBatchWriteBuilder();
            BatchTableWrite write = builder.newWrite();
            write.write(GenericRow.of(n));
            builder.newCommit().commit(write.prepareCommit());
            write.close();
        }
        return null;
    }
}
