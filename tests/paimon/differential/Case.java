import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.schema.SchemaChange;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.DataTypeJsonParser;
import org.apache.paimon.types.DataTypes;

/**
 * A create if {@code change} is null, or else an alter of {@code table} once that has rows.
 *
 * @param exercised false if Java must not write the table when both catalogs take the case: it could
 *     loop for ever, or call out to a service
 */
record Case(String group, Case.Shape table, String action, List<SchemaChange> change, boolean exercised) {
    static Case create(String group, Shape table) {
        return new Case(group, table, "create", null, true);
    }

    static Case alter(String group, Shape table, String action, SchemaChange... change) {
        return new Case(group, table, action, List.of(change), true);
    }

    Case exercised(boolean exercised) {
        return new Case(group, table, action, change, exercised);
    }

    String name() {
        return group + ": " + table + ": " + action;
    }

    /** A table with the columns p, k, v and s, perhaps a column c, and options written KEY=VALUE. */
    record Shape(boolean keyed, DataType extra, List<String> options) {
        static final Shape APPEND = new Shape(false, null, List.of());
        static final Shape KEYED = new Shape(true, null, List.of("bucket=1"));

        /** Several options may be joined by "; ". */
        Shape with(String more) {
            List<String> all = new ArrayList<>(options);
            if (!more.isEmpty()) {
                all.addAll(List.of(more.split("; ")));
            }
            return new Shape(keyed, extra, all);
        }

        Shape and(DataType column) {
            return new Shape(keyed, column, options);
        }

        Schema schema() {
            Map<String, String> map = new HashMap<>();
            options.stream().map(option -> option.split("=", 2)).forEach(pair -> map.put(pair[0], pair[1]));
            // A bare "bucket=" stands for no bucket count.
            map.remove("bucket", "");
            Schema.Builder schema = Schema.newBuilder()
                    .column("p", DataTypes.STRING())
                    .column("k", DataTypes.INT())
                    .column("v", DataTypes.BIGINT())
                    .column("s", DataTypes.STRING())
                    .options(map);
            if (extra != null) {
                schema.column("c", extra);
            }
            if (!map.containsKey("partition")) {
                schema.partitionKeys("p");
            }
            if (keyed && !map.containsKey("primary-key")) {
                schema.primaryKey("p", "k");
            }
            return schema.build();
        }

        @Override
        public String toString() {
            return (keyed ? "keyed " : "append ") + (extra == null ? "" : "c " + extra + " ") + options;
        }
    }

    static DataType type(String sql) {
        return DataTypeJsonParser.parseAtomicTypeSQLString(sql);
    }
}
