import java.io.IOException;
import java.math.BigDecimal;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.apache.paimon.Snapshot;
import org.apache.paimon.catalog.Catalog;
import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.catalog.CatalogFactory;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.data.BinaryString;
import org.apache.paimon.data.Decimal;
import org.apache.paimon.data.GenericArray;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.data.Timestamp;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.options.Options;
import org.apache.paimon.reader.RecordReader;
import org.apache.paimon.table.BucketMode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.BatchTableCommit;
import org.apache.paimon.table.sink.BatchTableWrite;
import org.apache.paimon.table.sink.BatchWriteBuilder;
import org.apache.paimon.table.source.ReadBuilder;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.DataTypeChecks;
import org.apache.paimon.types.RowType;
import org.apache.paimon.utils.InternalRowUtils;

/** One database of one catalog, used by one thread. */
final class Side {
    final Catalog catalog;
    private final String database;
    private final String scratch;
    /** Tables whose alter was refused, and which so can serve the next case. */
    private final Map<Case.Shape, Identifier> untouched = new HashMap<>();
    private int tables;

    /** The table that a case left, or why it was refused. */
    record Result(Identifier table, Throwable refusal) {}

    Side(Map<String, String> options, String database, Path scratch) throws Exception {
        Options all = Options.fromMap(options);
        all.set("cache-enabled", "false");
        this.catalog = CatalogFactory.createCatalog(CatalogContext.create(all));
        this.database = database;
        this.scratch = scratch.toString();
        catalog.createDatabase(database, true);
    }

    static Side rest(String uri, String database, Path scratch) throws Exception {
        return new Side(
                Map.of("metastore", "rest", "uri", uri, "warehouse", "tests", "token.provider", "bear", "token", "test-token"),
                database,
                scratch);
    }

    FileStoreTable load(Identifier name) throws Catalog.TableNotExistException {
        return (FileStoreTable) catalog.getTable(name);
    }

    /** An alter starts from the rows of {@code model}. */
    Result apply(Case it, FileStoreTable model) throws Exception {
        Identifier name = it.change() == null ? null : untouched.remove(it.table());
        if (name == null) {
            name = Identifier.create(database, "t" + tables++);
            try {
                catalog.createTable(name, it.table().schema(), false);
            } catch (Exception | LinkageError refusal) {
                return new Result(null, refusal);
            }
            if (it.change() == null) {
                return new Result(name, null);
            }
            fill(name, model);
        }
        try {
            catalog.alterTable(name, it.change(), false);
            return new Result(name, null);
        } catch (Exception | LinkageError refusal) {
            untouched.put(it.table(), name);
            return new Result(null, refusal);
        }
    }

    /** Copying a commit is several times faster than writing it again. */
    private void fill(Identifier name, FileStoreTable model) throws Exception {
        FileStoreTable table = load(name);
        Path from = Path.of(model.location().toUri().getPath());
        Path to = Path.of(table.location().toUri().getPath());
        boolean commits = catalog.supportsVersionManagement();
        try (Stream<Path> files = Files.walk(from)) {
            for (Path file : files.filter(Files::isRegularFile).map(from::relativize).toList()) {
                if (!file.startsWith("schema") && !(commits && file.startsWith("snapshot"))) {
                    Files.createDirectories(to.resolve(file).getParent());
                    Files.copy(from.resolve(file), to.resolve(file));
                }
            }
        }
        for (long id = 1; commits && model.snapshotManager().snapshotExists(id); id++) {
            Snapshot snapshot = model.snapshot(id);
            if (!catalog.commitSnapshot(name, table.uuid(), id == 1 ? null : model.snapshot(id - 1).uuid(), snapshot, List.of())) {
                throw new IOException("the first rows of " + name + " were refused");
            }
        }
    }

    /** The columns, keys and options, without what a catalog adds by itself. */
    String describe(Identifier name) throws Catalog.TableNotExistException {
        FileStoreTable table = load(name);
        Map<String, String> options = new TreeMap<>(table.schema().options());
        options.keySet().removeIf(key -> key.matches("path|owner|(created|updated)(At|By)"));
        List<String> columns = table.schema().fields().stream().map(field -> field.id() + " " + field).toList();
        return columns + " " + table.partitionKeys() + " " + table.primaryKeys() + " " + options;
    }

    /** Loads, writes and reads the table. Returns what went wrong, or null. */
    Throwable use(Identifier name) {
        try {
            FileStoreTable table = load(name);
            write(table);
            rows(table);
            return null;
        } catch (Exception | LinkageError | AssertionError failure) {
            return failure;
        }
    }

    static List<String> rows(FileStoreTable table) throws IOException {
        List<InternalRow.FieldGetter> getters = List.of(InternalRowUtils.createFieldGetters(table.rowType().getFieldTypes()));
        List<String> rows = new ArrayList<>();
        ReadBuilder read = table.newReadBuilder();
        try (RecordReader<InternalRow> reader = read.newRead().createReader(read.newScan().plan())) {
            reader.forEachRemaining(row ->
                    rows.add(String.join(" ", getters.stream().map(it -> show(it.getFieldOrNull(row))).toList())));
        }
        return rows;
    }

    /** Some of Paimon's nested values throw from toString(). */
    private static String show(Object value) {
        return value == null || value instanceof Number || value instanceof BinaryString ? "" + value : "?";
    }

    // IOManager's close() is declared to throw any exception.
    @SuppressWarnings("try")
    private void write(FileStoreTable table) throws Exception {
        BatchWriteBuilder builder = table.newBatchWriteBuilder();
        RowType type = table.rowType();
        try (IOManager io = IOManager.create(scratch);
                BatchTableWrite write = builder.newWrite();
                BatchTableCommit commit = builder.newCommit()) {
            write.withIOManager(io);
            // The second row leaves c to its default.
            for (boolean full : new boolean[] {true, false}) {
                GenericRow row = new GenericRow(type.getFieldCount());
                for (int i = 0; i < type.getFieldCount(); i++) {
                    String column = type.getFieldNames().get(i);
                    if (column.equals("p")) {
                        row.setField(i, BinaryString.fromString("29990101"));
                    } else if (full || table.schema().fields().get(i).defaultValue() == null) {
                        row.setField(i, value(type.getTypeAt(i)));
                    }
                }
                if (table.bucketMode() == BucketMode.HASH_DYNAMIC || table.bucketMode() == BucketMode.KEY_DYNAMIC) {
                    write.write(row, 0);
                } else {
                    write.write(row);
                }
            }
            commit.commit(write.prepareCommit());
        }
    }

    private static Object value(DataType type) {
        return switch (type.getTypeRoot()) {
            case BOOLEAN -> true;
            case TINYINT -> (Object) (byte) 1;
            case SMALLINT -> (Object) (short) 1;
            case INTEGER, DATE, TIME_WITHOUT_TIME_ZONE -> 1;
            case BIGINT -> 1L;
            case FLOAT -> 1f;
            case DOUBLE -> 1d;
            case DECIMAL -> Decimal.fromBigDecimal(BigDecimal.ONE, DataTypeChecks.getPrecision(type), DataTypeChecks.getScale(type));
            // A row kind, in case 'rowkind.field' names the column.
            case CHAR, VARCHAR -> BinaryString.fromString("+I");
            case BINARY, VARBINARY -> new byte[] {1, 2, 3};
            case TIMESTAMP_WITHOUT_TIME_ZONE, TIMESTAMP_WITH_LOCAL_TIME_ZONE -> Timestamp.fromEpochMillis(1000);
            case ARRAY -> new GenericArray(new Object[0]);
            default -> null;
        };
    }
}
