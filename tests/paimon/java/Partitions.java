import java.math.BigDecimal;
import java.time.LocalDateTime;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;
import org.apache.paimon.PagedList;
import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.catalog.CatalogUtils;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.data.BinaryString;
import org.apache.paimon.data.Decimal;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.data.Timestamp;
import org.apache.paimon.options.Options;
import org.apache.paimon.partition.Partition;
import org.apache.paimon.predicate.Predicate;
import org.apache.paimon.predicate.PredicateBuilder;
import org.apache.paimon.rest.RESTApi;
import org.apache.paimon.rest.RESTCatalog;
import org.apache.paimon.rest.exceptions.NotImplementedException;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.schema.SchemaChange;
import org.apache.paimon.table.Table;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.DataTypeRoot;
import org.apache.paimon.types.DataTypes;

/**
 * Usage: Partitions.java URI, after partitions.py. Compares the catalog's partition listings with
 * those that the client makes from the manifests.
 */
public class Partitions {
    static RESTCatalog catalog;
    static RESTApi api;
    static int tables;

    /** Whether the catalog judges a filter on it, or lets every partition through. */
    record Column(DataType type, boolean isJudged, Object... values) {}

    static final List<Column> COLUMNS = List.of(
            new Column(DataTypes.STRING(), true, text("a"), text("7 bytes"), text("8 bytes!"), text("\u00e9/b=%")),
            new Column(DataTypes.CHAR(3), true, text("abc"), text("b")),
            new Column(DataTypes.BOOLEAN(), true, true, false),
            new Column(DataTypes.TINYINT(), true, (byte) -128, (byte) 9, (byte) 10),
            new Column(DataTypes.SMALLINT(), true, (short) -300, Short.MAX_VALUE),
            new Column(DataTypes.INT(), true, Integer.MIN_VALUE, 9, 10),
            new Column(DataTypes.BIGINT(), true, Long.MIN_VALUE, Long.MAX_VALUE, Long.MAX_VALUE - 1),
            new Column(DataTypes.FLOAT(), false, 0.1f, -0f, 1e7f, 1e-3f, 9.9e-4f, Float.NaN, Float.MAX_VALUE),
            new Column(DataTypes.DOUBLE(), false, 0.1, 9999999.0, 1e7, Double.MIN_VALUE, -1 / 0.0),
            decimals(5, 2, "-0.05", "0", "999.99"),
            decimals(18, 0, "-999999999999999999"),
            decimals(38, 10, "-1234567890123456789012345678.0123456789", "0", "0.0000000128"),
            new Column(DataTypes.DATE(), true, 19782, -1, -719162, 2932896),
            new Column(DataTypes.TIME(0), true, 0, 3723000),
            new Column(DataTypes.TIME(3), true, 0, 3723400, 86399999),
            times(DataTypes.TIMESTAMP(0), "2024-01-02T03:04", "1969-12-31T23:59:59"),
            times(DataTypes.TIMESTAMP(3), "2024-01-02T00:00", "1969-12-31T23:59:59.990"),
            times(DataTypes.TIMESTAMP(6), "2024-01-02T03:04:00.000010", "0001-01-01T00:00:00.100"),
            times(DataTypes.TIMESTAMP(9), "2024-01-02T03:04:05.000000001"),
            times(DataTypes.TIMESTAMP_WITH_LOCAL_TIME_ZONE(6), "2024-01-02T03:04:05.000006"));

    public static void main(String[] args) throws Exception {
        var options = Map.of("uri", args[0], "token.provider", "bear", "token", "test-token");
        catalog = new RESTCatalog(CatalogContext.create(new Options(options)));
        api = new RESTApi(new Options(options));
        catalog.createDatabase("java", false);
        List<String> fromPython = catalog.listTables("python");
        check("pypaimon's tables", fromPython.size(), 14);
        for (String table : fromPython) {
            compare(Identifier.create("python", table));
        }
        for (Column column : COLUMNS) {
            ofType(column, true);
            ofType(column, false);
        }
        blanksAndBytes();
        throughAHistory();
        withAnotherBranch();
        withTwoColumns();
        System.out.println("ok");
        System.exit(0);
    }

    static void ofType(Column column, boolean isLegacy) throws Exception {
        Identifier name = create(column.type, Map.of("partition.legacy-name", "" + isLegacy));
        List<Object> values = new ArrayList<>(Arrays.asList(column.values));
        values.add(null);
        write(name, values.toArray());
        if (column.type.is(DataTypeRoot.TIMESTAMP_WITH_LOCAL_TIME_ZONE) && !isLegacy) {
            leftToTheClient(name);
            return;
        }
        compare(name);
        var on = new PredicateBuilder(catalog.getTable(name).rowType().project("p"));
        Object first = column.values[0];
        Object last = column.values[column.values.length - 1];
        for (Predicate filter : List.of(
                on.equal(0, first),
                on.notEqual(0, first),
                on.lessThan(0, last),
                on.between(0, first, last),
                PredicateBuilder.or(on.isNull(0), on.greaterOrEqual(0, last)))) {
            long matching = values.stream().filter(it -> filter.test(GenericRow.of(it))).count();
            long found = catalog.listPartitionsByFilterPaged(name, filter, null, null, null).getElements().size();
            check(column.type + " " + filter, column.isJudged ? found : Math.min(found, matching), matching);
        }
    }

    static void blanksAndBytes() throws Exception {
        Identifier name = create(DataTypes.STRING(), Map.of("partition.default-name", "none"));
        write(name, null, text(""), text(" \t"), text("x"));
        check("blanks", compare(name), 4);
        name = create(DataTypes.BYTES(), Map.of("partition.legacy-name", "false"));
        write(name, "abc".getBytes(), "more than seven".getBytes());
        check("bytes", compare(name), 2);
    }

    static void throughAHistory() throws Exception {
        Identifier name = create(DataTypes.INT(), Map.of("manifest.merge-min-count", "3"));
        for (int round = 0; round < 5; round++) {
            write(name, round, round + 1);
            check("after a commit", compare(name), round + 2);
        }
        catalog.createTag(name, "two", 2L, null, false);
        catalog.createBranch(name, "b", "two");
        Identifier branch = new Identifier("java", name.getTableName(), "b");
        write(branch, 100);
        check("a branch", compare(branch), 4);
        catalog.dropPartitions(name, List.of(Map.of("p", "1"), Map.of("p", "5")));
        check("after a drop", compare(name), 4);
        catalog.getTable(name).rollbackTo(3);
        write(name, 50);
        check("after a rollback", compare(name), 5);

        catalog.markDonePartitions(name, List.of(Map.of("p", "50")));
        catalog.createPartitions(name, List.of(Map.of("p", "60")));
        List<String> rows = new ArrayList<>();
        read("java", name.getTableName() + "$partitions", row ->
                rows.add(row.getString(0) + ":" + row.getLong(1) + (row.getBoolean(10) ? " done" : "")));
        check("$partitions", rows.toString(), "[p=0:1, p=1:2, p=2:2, p=3:1, p=50:1 done, p=60:0]");
        List<String> done = new ArrayList<>();
        read("sys", "partitions", row -> {
            if (row.getBoolean(7)) {
                done.add(row.getString(1) + " " + row.getString(2));
            }
        });
        check("sys.partitions", done, List.of(name.getTableName() + " p=50"));
        List<Long> records = new ArrayList<>();
        read("sys", "tables", row -> {
            if (row.getString(0).toString().equals("java") && row.getString(1).toString().equals(name.getTableName())) {
                records.add(row.getLong(10));
            }
        });
        check("sys.tables", records, List.of(7L));
    }

    static void withAnotherBranch() throws Exception {
        Identifier name = create(DataTypes.INT(), Map.of());
        catalog.createBranch(name, "old", null);
        write(name, 1, 2, 2);
        write(new Identifier("java", name.getTableName(), "old"), 2, 3);
        for (String option : List.of("scan.fallback-branch", "scan.primary-branch")) {
            catalog.alterTable(name, SchemaChange.setOption(option, "old"), false);
            check(option, compare(name), 3);
            catalog.alterTable(name, SchemaChange.removeOption(option), false);
        }
    }

    static void withTwoColumns() throws Exception {
        Identifier name = Identifier.create("java", "two");
        var schema = Schema.newBuilder().column("k", DataTypes.INT());
        schema.column("at", DataTypes.STRING()).column("day", DataTypes.DATE());
        catalog.createTable(name, schema.partitionKeys("day", "at").build(), false);
        writeRows(name, Stream.of(
                GenericRow.of(1, text("longer than seven"), 1),
                GenericRow.of(1, null, 1),
                GenericRow.of(1, text("b"), 10),
                GenericRow.of(1, text("b"), null)));
        check("two columns", compare(name), 4);
        catalog.markDonePartitions(name, List.of(Map.of("day", "1970-01-02")));
        var done = api.listPartitions(name).stream().filter(Partition::done).map(Partition::spec);
        String wanted = "[{day=1, at=longer than seven}, {day=1, at=__DEFAULT_PARTITION__}]";
        check("a day that is done", done.toList().toString(), wanted);
    }

    /** Asks through the bare API, which has no fallback. Returns the number of partitions. */
    static int compare(Identifier name) throws Exception {
        Table table = catalog.getTable(name);
        String what = name + " " + table.rowType();
        List<Partition> own = CatalogUtils.listPartitionsFromFileSystem(table);
        check(what + " has partitions", own.isEmpty(), false);
        List<Partition> paged =
                PagedList.listAllFromPagedApi(token -> api.listPartitionsPaged(name, 2, token, null));
        check(what, shown(paged), shown(own));
        var specs = own.stream().map(Partition::spec).toList();
        check(what + " by name", shown(api.listPartitionsByNames(name, specs)), shown(own));
        return own.size();
    }

    static void leftToTheClient(Identifier name) throws Exception {
        try {
            throw new AssertionError("the catalog listed " + api.listPartitions(name));
        } catch (NotImplementedException expected) {
            List<Partition> own = CatalogUtils.listPartitionsFromFileSystem(catalog.getTable(name));
            check("the fallback", shown(catalog.listPartitions(name)), shown(own));
        }
    }

    static List<String> shown(List<Partition> partitions) {
        return partitions.stream().map(Partition::toString).sorted().toList();
    }

    static Identifier create(DataType type, Map<String, String> options) throws Exception {
        Identifier name = Identifier.create("java", "t" + tables++);
        var schema = Schema.newBuilder().column("k", DataTypes.INT()).column("p", type);
        catalog.createTable(name, schema.partitionKeys("p").options(options).build(), false);
        return name;
    }

    static void write(Identifier name, Object... partitions) throws Exception {
        writeRows(name, Stream.of(partitions).map(partition -> GenericRow.of(1, partition)));
    }

    static void writeRows(Identifier name, Stream<GenericRow> rows) throws Exception {
        var builder = catalog.getTable(name).newBatchWriteBuilder();
        var write = builder.newWrite();
        for (GenericRow row : rows.toList()) {
            write.write(row);
        }
        var commit = builder.newCommit();
        commit.commit(write.prepareCommit());
        commit.close();
        write.close();
    }

    static void read(String database, String table, java.util.function.Consumer<InternalRow> visit)
            throws Exception {
        var builder = catalog.getTable(Identifier.create(database, table)).newReadBuilder();
        builder.newRead().createReader(builder.newScan().plan()).forEachRemaining(visit);
    }

    static BinaryString text(String text) {
        return BinaryString.fromString(text);
    }

    static Column decimals(int digits, int scale, String... values) {
        var parsed = Stream.of(values).map(it -> Decimal.fromBigDecimal(new BigDecimal(it), digits, scale));
        return new Column(DataTypes.DECIMAL(digits, scale), digits <= 15, parsed.toArray());
    }

    static Column times(DataType type, String... values) {
        var parsed = Stream.of(values).map(it -> Timestamp.fromLocalDateTime(LocalDateTime.parse(it)));
        return new Column(type, type.is(DataTypeRoot.TIMESTAMP_WITHOUT_TIME_ZONE), parsed.toArray());
    }

    static void check(String what, Object found, Object wanted) {
        if (!Objects.equals(found, wanted)) {
            throw new AssertionError(what + ":\n found " + found + "\nwanted " + wanted);
        }
    }
}
