import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.paimon.Snapshot;
import org.apache.paimon.catalog.Catalog;
import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.options.Options;
import org.apache.paimon.predicate.Predicate;
import org.apache.paimon.predicate.Transform;
import org.apache.paimon.rest.RESTCatalog;
import org.apache.paimon.rest.RESTCatalogTest;
import org.apache.paimon.rest.RESTToken;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.schema.SchemaChange;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.platform.engine.FilterResult;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.engine.support.descriptor.MethodSource;
import org.junit.platform.launcher.PostDiscoveryFilter;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

/**
 * Runs Paimon's RESTCatalogTest against a sidecar, and prints a line for each test.
 *
 * <p>Arguments: the catalog's URL, a token with every right, a token with no right in the
 * catalog, and the tests to leave out.
 */
public class Suite extends RESTCatalogTest {
    private static String url;
    private static String insider;
    private static String outsider;

    public static void main(String[] args) {
        url = args[0];
        insider = args[1];
        outsider = args[2];
        Set<String> leftOut = Set.copyOf(List.of(args).subList(3, args.length));
        PostDiscoveryFilter filter = test -> {
            if (test.getSource().orElse(null) instanceof MethodSource method
                    && leftOut.contains(method.getMethodName())) {
                System.out.println("LEFT_OUT " + method.getMethodName());
                return FilterResult.excluded("listed");
            }
            return FilterResult.included("not listed");
        };
        var request = LauncherDiscoveryRequestBuilder.request()
                .selectors(DiscoverySelectors.selectClass(Suite.class))
                .filters(filter);
        LauncherFactory.create().execute(request.build(), new Report());
        // Paimon leaves threads running.
        System.exit(0);
    }

    private static final class Report implements TestExecutionListener {
        @Override
        public void executionFinished(TestIdentifier test, TestExecutionResult result) {
            if (test.isTest() || result.getThrowable().isPresent()) {
                System.out.println(result.getStatus() + " " + test.getLegacyReportingName());
            }
            for (var cause = result.getThrowable().orElse(null); cause != null; cause = cause.getCause()) {
                cause.toString().lines().limit(12).forEach(line -> System.out.println("    " + line));
                for (var frame : cause.getStackTrace()) {
                    if (frame.getClassName().matches(".*(RESTCatalogTest|CatalogTestBase)")) {
                        System.out.println("      at " + frame);
                    }
                }
            }
        }
    }

    /**
     * The test server refuses two requests with a status that a sidecar keeps for something else, and
     * the suite expects the exceptions for those. A sidecar answers 400. This lets the rest of these
     * long tests run, and they still check that each request is refused, and why.
     */
    @SuppressWarnings("try") // About the close() that it inherits.
    static class Client extends RESTCatalog {
        Client(CatalogContext context) {
            super(context);
        }

        /** There 501, on which Spark would drop the table. */
        @Override
        public void replaceTable(Identifier table, Schema schema, boolean ignoreIfMissing)
                throws TableNotExistException {
            try {
                super.replaceTable(table, schema, ignoreIfMissing);
            } catch (IllegalArgumentException refusal) {
                String why = refusal.getMessage();
                throw why.contains("partition keys") ? new UnsupportedOperationException(why) : refusal;
            }
        }

        /** There 500, which here means that a write may have happened. */
        @Override
        public void alterTable(Identifier table, List<SchemaChange> changes, boolean ignoreIfMissing)
                throws TableNotExistException, ColumnAlreadyExistException, ColumnNotExistException {
            try {
                super.alterTable(table, changes, ignoreIfMissing);
            } catch (RuntimeException refusal) {
                if (refusal.getCause() instanceof IllegalArgumentException cause
                        && cause.getMessage().contains("cannot be converted")) {
                    throw new IllegalStateException(cause.getMessage());
                }
                throw refusal;
            }
        }
    }

    private RESTCatalog connect(String token, Map<String, String> more) {
        options = new Options(more);
        options.set("uri", url);
        options.set("token.provider", "bear");
        options.set("token", token);
        return new Client(CatalogContext.create(options));
    }

    private void become(String token) {
        restCatalog = connect(token, Map.of());
        catalog = restCatalog;
    }

    @BeforeEach
    @Override
    public void setUp() throws Exception {
        super.setUp();
        become(insider);
    }

    /** Runs before the suite's own clean-up, which drops every database. */
    @AfterEach
    void regainRights() {
        become(insider);
    }

    @Override
    protected void revokeDatabasePermission(String database) {
        become(outsider);
    }

    @Override
    protected void revokeTablePermission(Identifier table) {
        become(outsider);
    }

    @Override
    protected void revokeViewPermission(Identifier view) {
        become(outsider);
    }

    @Override
    protected Catalog newRestCatalogWithDataToken() {
        return connect(insider, Map.of("data-token.enabled", "true"));
    }

    // Only tests that are left out call the rest.

    @Override
    protected Catalog newRestCatalogWithDataToken(Map<String, String> more) {
        throw unserved("storage credentials");
    }

    @Override
    protected RESTToken getDataTokenFromRestServer(Identifier table) {
        throw unserved("storage credentials");
    }

    @Override
    protected void setDataTokenToRestServerForMock(Identifier table, RESTToken token) {
        throw unserved("storage credentials");
    }

    @Override
    protected void resetDataTokenOnRestServer(Identifier table) {
        throw unserved("storage credentials");
    }

    @Override
    protected void authTableColumns(Identifier table, List<String> columns) {
        throw unserved("query auth");
    }

    @Override
    protected void setColumnMasking(Identifier table, Map<String, Transform> masks) {
        throw unserved("query auth");
    }

    @Override
    protected void setRowFilter(Identifier table, List<Predicate> filters) {
        throw unserved("query auth");
    }

    @Override
    protected void updateSnapshotOnRestServer(
            Identifier table, Snapshot snapshot, long records, long bytes, long files, long time) {
        throw unserved("call that sets a head to any id");
    }

    private static RuntimeException unserved(String what) {
        return new UnsupportedOperationException("the catalog has no " + what);
    }
}
