import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.paimon.catalog.Catalog;
import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.catalog.CatalogFactory;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.data.BinaryString;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.options.Options;
import org.apache.paimon.reader.RecordReader;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.schema.SchemaChange;
import org.apache.paimon.table.Table;
import org.apache.paimon.table.sink.BatchTableCommit;
import org.apache.paimon.table.sink.BatchTableWrite;
import org.apache.paimon.table.sink.BatchWriteBuilder;
import org.apache.paimon.table.source.ReadBuilder;
import org.apache.paimon.types.DataTypes;

/** Usage: Lifecycle.java URI. Creates, writes, alters, reads and time-travels, on both kinds of table. */
public class Lifecycle {
    public static void main(String[] args) throws Exception {
        Options options = new Options();
        options.set("metastore", "rest");
        options.set("uri", args[0]);
        options.set("warehouse", "tests");
        options.set("token.provider", "bear");
        options.set("token", "test-token");
        Catalog catalog = CatalogFactory.createCatalog(CatalogContext.create(options));
        catalog.createDatabase("life", false);
        live(catalog, Identifier.create("life", "appended"), false);
        live(catalog, Identifier.create("life", "keyed"), true);
        check("the tables", catalog.listTables("life").stream().sorted().toList(), "[appended, keyed]");
        catalog.dropDatabase("life", false, true);
        check("the databases", catalog.listDatabases().contains("life"), "false");
        System.out.println("ok");
        System.exit(0);
    }

    static void live(Catalog catalog, Identifier name, boolean keyed) throws Exception {
        Schema.Builder schema =
                Schema.newBuilder()
                        .column("p", DataTypes.INT())
                        .column("k", DataTypes.INT())
                        .column("v", DataTypes.STRING())
                        .partitionKeys("p")
                        .option("rest.commit.lock-enabled", "true");
        if (keyed) {
            schema.primaryKey("p", "k").option("bucket", "1");
        }
        catalog.createTable(name, schema.build(), false);
        Table table = catalog.getTable(name);
        check("a new table", read(table), "[]");

        write(table, GenericRow.of(0, 1, text("a")), GenericRow.of(0, 2, text("b")));
        write(table, GenericRow.of(0, 2, text("c")), GenericRow.of(1, 3, text("d")));
        String second = keyed ? "1a, 2c, 3d" : "1a, 2b, 2c, 3d";
        check("two commits", read(table), "[" + second + "]");
        check("the partitions", catalog.listPartitions(name).size(), "2");

        catalog.alterTable(
                name,
                List.of(
                        SchemaChange.addColumn("n", DataTypes.BIGINT()),
                        SchemaChange.renameColumn("v", "w")),
                false);
        table = catalog.getTable(name);
        check("the columns", table.rowType().getFieldNames(), "[p, k, w, n]");
        write(table, GenericRow.of(1, 4, text("e"), 40L));
        check("after the alter", read(table), "[" + second + ", 4e40]");
        check("snapshot 1", read(table.copy(Map.of("scan.snapshot-id", "1"))), "[1a, 2b]");
    }

    static BinaryString text(String text) {
        return BinaryString.fromString(text);
    }

    @SuppressWarnings("try") // Paimon's close methods may throw any exception.
    static void write(Table table, GenericRow... rows) throws Exception {
        BatchWriteBuilder builder = table.newBatchWriteBuilder();
        try (BatchTableWrite write = builder.newWrite();
                BatchTableCommit commit = builder.newCommit()) {
            for (GenericRow row : rows) {
                write.write(row);
            }
            commit.commit(write.prepareCommit());
        }
    }

    static List<String> read(Table table) throws Exception {
        ReadBuilder builder = table.newReadBuilder();
        List<String> rows = new ArrayList<>();
        RecordReader<InternalRow> reader = builder.newRead().createReader(builder.newScan().plan());
        reader.forEachRemaining(
                row -> {
                    boolean added = row.getFieldCount() > 3 && !row.isNullAt(3);
                    rows.add("" + row.getInt(1) + row.getString(2) + (added ? row.getLong(3) : ""));
                });
        rows.sort(null);
        return rows;
    }

    static void check(String what, Object found, String wanted) {
        if (!found.toString().equals(wanted)) {
            throw new AssertionError(what + ": found " + found + ", wanted " + wanted);
        }
    }
}
