import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.regex.Pattern;
import org.apache.paimon.table.FileStoreTable;

/**
 * Usage: Differential URI DIRECTORY SEED [PATTERN]. Applies each case, or those that match, to Paimon's
 * filesystem catalog and to the catalog at URI. Prints the counts, and writes each verdict to
 * DIRECTORY/verdicts.
 */
public final class Differential {
    /** What Paimon's filesystem catalog takes and ours refuses on purpose. docs/schemas.md has the same list. */
    private static final Pattern UNSERVED = Pattern.compile(
            "query-auth\\.enabled=true" // There is no query authorization.
                    + "|set path=|[ \\[]branch=" // The catalog decides where files are.
                    + "|scan\\.fallback-(snapshot|delta)-branch=junk"); // A pinned read needs the branch.

    /** Other types of table, and external ones, have no counterpart in the filesystem catalog. */
    private static final Pattern NO_CONTROL = Pattern.compile("[ \\[](type=(format|object|lance|iceberg)-table|path=).*: create");

    enum Verdict {
        BOTH_ACCEPT,
        BOTH_REFUSE,
        BOTH_ACCEPT_AND_BREAK,
        ONLY_WE_ACCEPT_AND_IT_WORKS,
        ONLY_PAIMON_ACCEPTS_AND_BREAKS,
        UNSERVED,
        WRONG_ACCEPTED_AND_BROKEN,
        WRONG_REFUSED,
        WRONG_SCHEMA,
        WRONG_MESSAGE
    }

    record Finding(Case of, Verdict verdict, String detail) {
        Finding(Case of, Verdict verdict, Throwable cause) {
            this(of, verdict, cause == null ? "" : root(cause).toString());
        }

        @Override
        public String toString() {
            return verdict + "\t" + of.name() + "\t" + detail.replace('\n', ' ');
        }
    }

    private final Side control;
    private final Side ours;
    private final Map<Case.Shape, Optional<FileStoreTable>> models = new HashMap<>();

    private Differential(String uri, Path directory, String database) throws Exception {
        control = new Side(Map.of("warehouse", directory.resolve("control").toString()), database, directory);
        ours = Side.rest(uri, database, directory);
    }

    public static void main(String[] args) throws Exception {
        Path directory = Path.of(args[1]);
        Pattern only = Pattern.compile(args.length > 3 ? args[3] : "");
        List<Case> cases = Cases.generate(Long.parseLong(args[2])).stream()
                .filter(it -> only.matcher(it.name()).find() && !NO_CONTROL.matcher(it.name()).find())
                .toList();
        List<Callable<List<Finding>>> halves = new ArrayList<>();
        for (int half : List.of(0, 1)) {
            Differential test = new Differential(args[0], directory, "d" + half + "_" + System.nanoTime());
            halves.add(() -> test.judgeAll(cases.stream().filter(it -> (it.table().toString().hashCode() & 1) == half).toList()));
        }
        List<Finding> findings = new ArrayList<>();
        try {
            for (Future<List<Finding>> half : Executors.newFixedThreadPool(2).invokeAll(halves)) {
                findings.addAll(half.get());
            }
        } catch (Exception failure) {
            failure.printStackTrace();
            System.exit(2);
        }
        Files.write(directory.resolve("verdicts"), findings.stream().map(Finding::toString).toList());
        Map<Verdict, Integer> counts = new TreeMap<>();
        findings.forEach(it -> counts.merge(it.verdict(), 1, Integer::sum));
        counts.forEach((verdict, count) -> System.out.println(verdict + " " + count));
        List<Finding> wrong = findings.stream().filter(it -> it.verdict().name().startsWith("WRONG")).toList();
        wrong.stream().limit(100).forEach(System.err::println);
        System.exit(wrong.isEmpty() ? 0 : 1);
    }

    private List<Finding> judgeAll(List<Case> cases) throws Exception {
        List<Finding> findings = new ArrayList<>();
        for (Case it : cases) {
            // There is nothing to alter if Paimon cannot make and write the table.
            if (it.change() == null || model(it.table()).isPresent()) {
                findings.add(judge(it, it.change() == null ? null : model(it.table()).get()));
            }
        }
        return findings;
    }

    private Optional<FileStoreTable> model(Case.Shape shape) throws Exception {
        if (!models.containsKey(shape)) {
            Side.Result made = control.apply(Case.create("model", shape), null);
            boolean works = made.refusal() == null && control.use(made.table()) == null;
            models.put(shape, works ? Optional.of(control.load(made.table())) : Optional.empty());
        }
        return models.get(shape);
    }

    private Finding judge(Case it, FileStoreTable model) throws Exception {
        Side.Result theirs = control.apply(it, model);
        Side.Result own = ours.apply(it, model);
        if (own.refusal() != null) {
            return judgeRefusal(it, theirs, own.refusal());
        }
        if (theirs.refusal() != null) {
            Throwable failure = ours.use(own.table());
            return failure == null
                    ? new Finding(it, Verdict.ONLY_WE_ACCEPT_AND_IT_WORKS, theirs.refusal())
                    : new Finding(it, Verdict.WRONG_ACCEPTED_AND_BROKEN, failure);
        }
        Throwable failure = it.exercised() ? ours.use(own.table()) : null;
        if (failure != null) {
            boolean both = control.use(theirs.table()) != null;
            return new Finding(it, both ? Verdict.BOTH_ACCEPT_AND_BREAK : Verdict.WRONG_ACCEPTED_AND_BROKEN, failure);
        }
        String expected = describe(control, theirs);
        String got = describe(ours, own);
        return expected.equals(got)
                ? new Finding(it, Verdict.BOTH_ACCEPT, "")
                : new Finding(it, Verdict.WRONG_SCHEMA, got + " in place of " + expected);
    }

    private Finding judgeRefusal(Case it, Side.Result theirs, Throwable refusal) {
        // Java blanks some messages, and reports a 500 as an illegal state.
        if (String.valueOf(root(refusal).getMessage()).contains("******") || refusal.toString().contains("ServiceFailure")) {
            return new Finding(it, Verdict.WRONG_MESSAGE, refusal);
        }
        if (theirs.refusal() != null) {
            return new Finding(it, Verdict.BOTH_REFUSE, refusal);
        }
        if (UNSERVED.matcher(it.name()).find()) {
            return new Finding(it, Verdict.UNSERVED, refusal);
        }
        Throwable failure = control.use(theirs.table());
        return failure == null
                ? new Finding(it, Verdict.WRONG_REFUSED, refusal)
                : new Finding(it, Verdict.ONLY_PAIMON_ACCEPTS_AND_BREAKS, failure);
    }

    private static String describe(Side side, Side.Result result) {
        try {
            return side.describe(result.table());
        } catch (Exception | LinkageError failure) {
            return "a table that does not load";
        }
    }

    static Throwable root(Throwable error) {
        return error.getCause() == null ? error : root(error.getCause());
    }
}
