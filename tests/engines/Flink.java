import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.table.functions.ScalarFunction;
import org.apache.flink.types.Row;

/**
 * Runs Flink SQL for the tests, in as many sessions as they name, and speaks as spark.py does. A
 * session is in batch mode and waits for its jobs, unless its name starts with "streaming".
 */
public class Flink {
    private static final Pattern SET = Pattern.compile("SET '(.*)' = '(.*)'");

    /** For CREATE FUNCTION. */
    public static class Twice extends ScalarFunction {
        private static final long serialVersionUID = 1;

        public Integer eval(Integer value) {
            return 2 * value;
        }
    }

    /** For ALTER FUNCTION. */
    public static class Thrice extends ScalarFunction {
        private static final long serialVersionUID = 1;

        public Integer eval(Integer value) {
            return 3 * value;
        }
    }

    private static TableEnvironment session(String name) {
        boolean streaming = name.startsWith("streaming");
        Configuration settings = new Configuration();
        for (String key : List.of("rest.address", "rest.bind-address", "jobmanager.rpc.address",
                "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host")) {
            settings.setString(key, "127.0.0.1");
        }
        settings.setString("rest.bind-port", "0");
        settings.setString("web.submit.enable", "false");
        settings.setString("execution.runtime-mode", streaming ? "streaming" : "batch");
        settings.setString("table.dml-sync", String.valueOf(!streaming));
        settings.setString("table.local-time-zone", "UTC");
        settings.setString("parallelism.default", "1");
        // A job that fails must show, and not be mended by a restart.
        settings.setString("restart-strategy.type", "none");
        // Each job starts a cluster, which a loaded machine must not time out.
        settings.setString("heartbeat.timeout", "10 min");
        settings.setString("pekko.ask.timeout", "5 min");
        return TableEnvironment.create(settings);
    }

    private static List<String> run(TableEnvironment session, String statement) {
        List<String> rows = new ArrayList<>();
        // SET belongs to Flink's SQL client.
        Matcher set = SET.matcher(statement);
        if (set.matches()) {
            session.getConfig().set(set.group(1), set.group(2));
            return rows;
        }
        TableResult result = session.executeSql(statement);
        // The others answer "OK", or a count of -1.
        if (statement.matches("(?s)(SELECT|SHOW|DESCRIBE|CALL) .*")) {
            result.collect().forEachRemaining(row -> rows.add(text(row)));
        }
        return rows;
    }

    private static String text(Row row) {
        StringJoiner text = new StringJoiner("|");
        for (int index = 0; index < row.getArity(); index++) {
            Object value = row.getField(index);
            text.add(value == null ? "NULL" : value.toString());
        }
        return text.toString();
    }

    public static void main(String[] args) throws IOException {
        PrintStream answers = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        System.setOut(System.err);
        ObjectMapper json = new ObjectMapper();
        Map<String, TableEnvironment> sessions = new HashMap<>();
        var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = requests.readLine(); line != null; line = requests.readLine()) {
            JsonNode request = json.readTree(line);
            Map<String, Object> answer;
            try {
                var session = sessions.computeIfAbsent(request.get("session").asText(), Flink::session);
                answer = Map.of("rows", run(session, request.get("statement").asText()));
            } catch (Exception | LinkageError error) {
                error.printStackTrace();
                StringJoiner causes = new StringJoiner("\n");
                for (Throwable cause = error; cause != null; cause = cause.getCause()) {
                    causes.add(cause.toString());
                }
                answer = Map.of("error", causes.toString());
            }
            answers.println(json.writeValueAsString(answer));
        }
        // Streaming jobs would keep the JVM alive.
        Runtime.getRuntime().halt(0);
    }
}
