import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.paimon.catalog.Catalog;
import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.catalog.CatalogFactory;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.data.BinaryString;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.options.Options;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.table.ChainGroupReadTable;
import org.apache.paimon.table.ChainTableFileStoreTable;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.Table;
import org.apache.paimon.table.sink.BatchTableCommit;
import org.apache.paimon.table.sink.BatchTableWrite;
import org.apache.paimon.table.sink.BatchWriteBuilder;
import org.apache.paimon.table.source.ReadBuilder;
import org.apache.paimon.types.DataTypes;

/** Usage: Branches.java URI. Works on a table of its own, then reads two that branches.py made. */
public class Branches {
    static Catalog catalog;

    public static void main(String[] args) throws Exception {
        Options options = new Options();
        options.set("metastore", "rest");
        options.set("uri", args[0]);
        options.set("warehouse", "tests");
        options.set("token.provider", "bear");
        options.set("token", "test-token");
        options.set("cache-enabled", "false");
        catalog = CatalogFactory.createCatalog(CatalogContext.create(options));
        history();
        chain();
        check("a fallback pair", read(table("pair")), "[x:1, x:2, x:4, y:3]");
        System.out.println("ok");
        System.exit(0);
    }

    static void chain() throws Exception {
        // Java gives the chain's branches main's identifier, so it plans them on main's head.
        ChainTableFileStoreTable loaded = (ChainTableFileStoreTable) table("chain");
        FileStoreTable delta = ((ChainGroupReadTable) loaded.other()).other();
        check("the delta branch's identifier", delta.catalogEnvironment().identifier().getFullName(), "b.chain");
        check("the chain as Java loads it", read(loaded), "[20231231:1]");

        // The last day is the snapshot branch's day before it, merged with its own deltas.
        FileStoreTable group = new ChainGroupReadTable(table("chain$branch_snapshot"), table("chain$branch_delta"));
        check(
                "the chain with its branches loaded by name",
                read(new ChainTableFileStoreTable(loaded.wrapped(), group)),
                "[20231231:1, 20240101:2, 20240102:2, 20240102:3, 20240102:4]");
    }

    static void history() throws Exception {
        Identifier name = Identifier.create("b", "java");
        Schema.Builder schema = Schema.newBuilder().column("dt", DataTypes.STRING()).column("k", DataTypes.INT());
        schema.option("snapshot.num-retained.min", "2").option("snapshot.num-retained.max", "2");
        catalog.createTable(name, schema.build(), false);
        add("java", 1);
        table("java").createTag("by-client", 1);
        add("java", 2);
        catalog.createTag(name, "by-catalog", null, "1d", false);
        add("java", 3);
        add("java", 4);
        check("what Java has not expired", catalog.loadSnapshot(name, "EARLIEST").orElseThrow().id(), "3");
        check("the tags", catalog.listTagsPaged(name, null, null, null).getElements(), "[by-catalog, by-client]");
        check("a tag", read(table("java").copy(Map.of("scan.tag-name", "by-catalog"))), "[x:1, x:2]");

        table("java").createBranch("work", "by-client");
        add("java$branch_work", 5);
        check("a branch from an expired snapshot", read(table("java$branch_work")), "[x:1, x:5]");
        table("java").rollbackTo(2);
        add("java", 6);
        check("a commit after a rollback", read(table("java")), "[x:1, x:2, x:6]");
        table("java").fastForward("work");
        add("java", 7);
        check("a commit after a fast-forward", read(table("java")), "[x:1, x:5, x:7]");
    }

    static FileStoreTable table(String object) throws Exception {
        return (FileStoreTable) catalog.getTable(Identifier.create("b", object));
    }

    @SuppressWarnings("try") // Paimon's close methods may throw any exception.
    static void add(String object, int k) throws Exception {
        BatchWriteBuilder builder = table(object).newBatchWriteBuilder();
        try (BatchTableWrite write = builder.newWrite();
                BatchTableCommit commit = builder.newCommit()) {
            write.write(GenericRow.of(BinaryString.fromString("x"), k));
            commit.commit(write.prepareCommit());
        }
    }

    static List<String> read(Table table) throws Exception {
        ReadBuilder builder = table.newReadBuilder();
        List<String> rows = new ArrayList<>();
        builder.newRead()
                .createReader(builder.newScan().plan())
                .forEachRemaining(row -> rows.add(row.getString(0) + ":" + row.getInt(1)));
        rows.sort(null);
        return rows;
    }

    static void check(String what, Object found, String wanted) {
        if (!found.toString().equals(wanted)) {
            throw new AssertionError(what + ": found " + found + ", wanted " + wanted);
        }
    }
}
