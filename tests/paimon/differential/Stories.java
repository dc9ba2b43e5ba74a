import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.schema.SchemaChange;
import org.apache.paimon.table.Instant;
import org.apache.paimon.types.DataTypes;

/** Usage: Stories mend URI LENIENT_URI LEASEGATE, or Stories replace URI. */
public final class Stories {
    private static final Identifier TABLE = Identifier.create("d", "t");
    private static final String ROW = "29990101 1 1 +I";

    public static void main(String[] args) {
        try {
            Side side = Side.rest(args[1], "d", Path.of("").toAbsolutePath());
            side.catalog.createTable(TABLE, Case.Shape.KEYED.schema(), false);
            check("the first write", side.use(TABLE), null);
            side.catalog.createTag(TABLE, "first", 1L, null, false);
            if (args[0].equals("mend")) {
                mend(side, Side.rest(args[2], "d", Path.of("")), List.of(args[3], "catalog"), args[1]);
            } else {
                replace(side);
            }
        } catch (Exception | AssertionError failure) {
            failure.printStackTrace();
            System.exit(1);
        }
        System.out.println("ok");
        System.exit(0);
    }

    private static void mend(Side side, Side lenient, List<String> leasegate, String uri) throws Exception {
        side.catalog.createBranch(TABLE, "b", "first");
        for (Identifier name : List.of(TABLE, Identifier.create("d", "t$branch_b"))) {
            lenient.catalog.alterTable(name, SchemaChange.setOption("file.format", "parquett"), false);
            lenient.catalog.alterTable(name, SchemaChange.setOption("file-index.blom.columns", "v"), false);
            for (String step : List.of("set-option %s file.format orc", "unset-option %s file-index.blom.columns")) {
                check("a broken table fails", side.use(name) != null, true);
                List<String> command = new ArrayList<>(leasegate);
                command.addAll(List.of((step.formatted(name.getFullName()) + " --catalog " + uri).split(" ")));
                Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
                check(new String(process.getInputStream().readAllBytes()), process.waitFor(), 0);
            }
            check("the mended table", Side.rows(side.load(name)), List.of(ROW));
            check("a write to it", side.use(name), null);
        }
    }

    private static void replace(Side side) throws Exception {
        Schema other = Schema.newBuilder()
                .column("n", DataTypes.STRING())
                .column("v", DataTypes.DOUBLE())
                .column("k", DataTypes.INT())
                .column("p", DataTypes.STRING())
                .partitionKeys("p")
                .primaryKey("p", "k")
                .option("bucket", "2")
                .build();
        side.catalog.replaceTable(TABLE, other, false);
        check("the replaced table", Side.rows(side.load(TABLE)), List.of());
        check("a write to it", side.use(TABLE), null);
        check("its rows", Side.rows(side.load(TABLE)), List.of("+I 1.0 1 29990101"));
        for (Map<String, String> past : List.of(Map.of("scan.snapshot-id", "1"), Map.of("scan.tag-name", "first"))) {
            check(past.toString(), Side.rows(side.load(TABLE).copy(past)), List.of(ROW));
        }
        side.catalog.rollbackTo(TABLE, Instant.snapshot(1L));
        check("the old rows in the new columns", Side.rows(side.load(TABLE)), List.of("null 1.0 1 29990101"));
    }

    private static void check(String what, Object got, Object expected) {
        if (!String.valueOf(got).equals(String.valueOf(expected))) {
            throw new AssertionError(what + ": " + got + " in place of " + expected, got instanceof Throwable cause ? cause : null);
        }
    }
}
