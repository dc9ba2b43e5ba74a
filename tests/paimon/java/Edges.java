import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TimeZone;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BooleanSupplier;
import java.util.stream.IntStream;
import org.apache.paimon.catalog.Catalog;
import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.catalog.CatalogFactory;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.data.BinaryString;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.options.Options;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.Table;
import org.apache.paimon.table.sink.BatchTableWrite;
import org.apache.paimon.table.sink.BatchWriteBuilder;
import org.apache.paimon.table.source.ReadBuilder;
import org.apache.paimon.types.DataTypes;

/** Usage: Edges.java URI tags ZONE... | expire | messages | write STOP_FILE */
public class Edges {
    static final Map<String, String> TURNS = Map.of("rest.commit.lock-enabled", "true");
    static final String FUTURE = "2999-01-01";

    static Catalog catalog;

    public static void main(String[] args) {
        try {
            catalog =
                    CatalogFactory.createCatalog(
                            CatalogContext.create(
                                    Options.fromMap(
                                            Map.of(
                                                    "metastore", "rest",
                                                    "uri", args[0],
                                                    "warehouse", "tests",
                                                    "token.provider", "bear",
                                                    "token", "test-token"))));
            catalog.createDatabase("d", true);
            switch (args[1]) {
                case "tags" -> tags(List.of(args).subList(2, args.length));
                case "expire" -> expire();
                case "messages" -> messages();
                default -> writeUntil(Path.of(args[2]));
            }
            System.exit(0);
        } catch (Exception | AssertionError failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }

    /** Prints the tags that a commit leaves, for a writer in each zone. */
    static void tags(List<String> zones) throws Exception {
        for (String zone : zones) {
            TimeZone.setDefault(TimeZone.getTimeZone(ZoneId.of(zone)));
            Identifier name = Identifier.create("d", "t" + zones.indexOf(zone));
            FileStoreTable table = create(name.getObjectName(), Map.of());
            write(table, FUTURE, 0);
            long before = System.currentTimeMillis();
            catalog.createTag(name, "brief", 1L, "1 ms", false);
            catalog.createTag(name, "kept", 1L, "6 h", false);
            table.createTag("own", 1, Duration.ofHours(6));
            long after = System.currentTimeMillis();
            write(table, FUTURE, 1);
            for (String tag : List.of("kept", "own")) {
                long created = catalog.getTag(name, tag).tagCreateTime();
                check(before <= created && created <= after, zone + " " + tag + " " + created);
                check(read(table.copy(Map.of("scan.tag-name", tag))).equals(List.of(0)), tag);
            }
            List<String> left = table.tagManager().allTagNames();
            System.out.println(zone + " " + left.stream().sorted().toList());
        }
    }

    /** Expires partitions as the procedure does, among busy writers and with one retry allowed. */
    static void expire() throws Exception {
        FileStoreTable table = create("t", TURNS);
        AtomicBoolean done = new AtomicBoolean();
        List<Future<Integer>> rivals = new ArrayList<>();
        for (int rival = 0; rival < 3; rival++) {
            rivals.add(start(() -> writeOn(table, done::get)));
        }
        FileStoreTable expiring =
                table.copy(
                        Map.of(
                                "partition.expiration-time", "1 d",
                                "partition.expiration-check-interval", "0 s",
                                "commit.max-retries", "1"));
        for (int day = 1; day <= 5; day++) {
            write(table, "2001-01-0" + day, -day);
            System.out.println(
                    expiring.store().newPartitionExpire("", expiring).expire(Long.MAX_VALUE));
        }
        done.set(true);
        int written = 0;
        for (Future<Integer> rival : rivals) {
            written += rival.get();
        }
        List<Integer> rows = read(table);
        check(rows.size() == written && rows.get(0) == 0, "the rows are " + rows);
    }

    /** Prints what a user sees of three refusals. */
    static void messages() throws Exception {
        write(create("t", Map.of()), FUTURE, 0);
        List<Callable<?>> calls =
                List.of(
                        () -> create("u", Map.of("leasegate.commit-lease", "secret")),
                        () -> catalog.listDatabasesPaged(1, null, "%visas"),
                        () -> create("u", Map.of("scan.fallback-branch", "api_keys")));
        for (Callable<?> call : calls) {
            try {
                call.call();
            } catch (RuntimeException refusal) {
                System.out.println(refusal.getMessage());
            }
        }
    }

    /** Commits to a table with turns and to one without, and then checks their rows. */
    static void writeUntil(Path stop) throws Exception {
        List<Table> tables = List.of(create("java_turns", TURNS), create("java_plain", Map.of()));
        List<Future<Integer>> counts = new ArrayList<>();
        tables.forEach(table -> counts.add(start(() -> writeOn(table, () -> Files.exists(stop)))));
        for (int index = 0; index < tables.size(); index++) {
            List<Integer> written = IntStream.range(0, counts.get(index).get()).boxed().toList();
            List<Integer> rows = read(tables.get(index));
            check(rows.equals(written), "wrote " + written + " and read " + rows);
        }
    }

    static <T> Future<T> start(Callable<T> work) {
        return Executors.newSingleThreadExecutor().submit(work);
    }

    static FileStoreTable create(String table, Map<String, String> options) throws Exception {
        Schema.Builder schema = Schema.newBuilder().options(options).partitionKeys("day");
        schema.column("day", DataTypes.STRING()).column("n", DataTypes.INT());
        catalog.createTable(Identifier.create("d", table), schema.build(), false);
        return (FileStoreTable) catalog.getTable(Identifier.create("d", table));
    }

    /** Commits 0, 1 and so on, and gives their number. */
    static int writeOn(Table table, BooleanSupplier done) throws Exception {
        int count = 0;
        do {
            write(table, FUTURE, count++);
        } while (!done.getAsBoolean());
        return count;
    }

    static void write(Table table, String day, int n) throws Exception {
        BatchWriteBuilder builder = table.newBatchWriteBuilder();
        BatchTableWrite write = builder.newWrite();
        write.write(GenericRow.of(BinaryString.fromString(day), n));
        builder.newCommit().commit(write.prepareCommit());
        write.close();
    }

    static List<Integer> read(Table table) throws Exception {
        ReadBuilder builder = table.newReadBuilder();
        List<Integer> rows = new ArrayList<>();
        builder.newRead()
                .createReader(builder.newScan().plan())
                .forEachRemaining(row -> rows.add(row.getInt(1)));
        rows.sort(null);
        return rows;
    }

    static void check(boolean holds, String otherwise) {
        if (!holds) {
            throw new AssertionError(otherwise);
        }
    }
}
